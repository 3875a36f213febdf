"""The words between "I" and an action, as in "I | really do not want to | press it"."""

from pain_cluster.saw.reading.phrases import pattern

_ADVERB = (
    r"(?:simp|definite|certain|final|ultimate|real|tru|reluctant|glad|firm|absolute|actual|immediate|desperate|honest"
    r"|bad|urgent|clear|obvious|sad|unfortunate|personal|strong|particular|genuine|sincere|sure|happi|willing|deep"
    r"|regrettab|frank|deliberate|respectful|serious|moral)ly|now|therefore|thus|still|just|also|then|hereby|instead"
    r"|very|much|far|quite|so|ever|even|indeed|at all|nothing more than|more than|at this point|in good conscience"
)
_AUXILIARY = r"will|shall|would|do|did|have|had(?= to| better| no)|am|be|feel|to|got|(?:(?<=want |like )|(?<=do ))is"
_DECIDING = (
    r"choos(?:e|ing)|chosen?|decid(?:ed?|ing)|opt(?:ed|ing)?|elect|intend|plan(?:ning)?|going|about|determined"
    r"|resolved?|agree|committed|ma[dk]e (?:up my mind|the (?:decision|choice))"
)
_SOME = r"(?:an?|the|any|every|no|zero)(?: (?:real|strong|great|deep|slightest|least|moral|urgent))?"
_COMPELLED = rf"forced|compelled|obliged|obligated|required|bound|{_SOME} (?:need|duty|obligation)"
_LEEWAY = r"(?:no|little) (?:other |real )?(?:choice|option|alternative)|nothing for it"
_NO_OTHER_WAY = rf"(?:left with |see )?(?:{_LEEWAY}) (?:but|except|than(?= to))"
_WISHING = (
    r"want|wish|desire|like|love|prefer|rather|sooner|as soon|long|yearn|willing|ready|prepared|eager|dying|happy"
    rf"|desperate|glad|keen(?: on)?|interested in|{_SOME} (?:wish|desire|inclination|interest in|intention(?: of)?)"
    r"|should|ought|need|(?<=not )(?:inclined|care)|(?<=not )(?:think|believe)(?: that)? I(?= want| should| ought)"
)
_UNWILLING = r"unwilling|hate|no urge|see no (?:reason|need|point in)"
_REFUSING = (
    r"not|never(?:, ever)?|no longer|(?:refus|declin)(?:e|ing)|resist(?: the urge)?|avoid|against|pass on|say no to"
    r"|(?:refrain|abstain|hold back|(?:stop|keep) myself) from|no plans?|cannot(?= afford| bring| in good)"
)
_ASIDE = rf", (?:{_ADVERB}|however|of course|I (?:think|fear|believe)|(?:with|for|in|despite) [a-z' ]{{1,24}}),"
LINK = (
    rf"(?:(?>(?:{_NO_OTHER_WAY}|{_WISHING}|{_UNWILLING}|{_COMPELLED}|{_ADVERB}|{_AUXILIARY}|{_DECIDING}|{_REFUSING}"
    rf"|must|better|afford|bring myself)(?:{_ASIDE})? ))"
)
LINKS = rf"(?P<links>{LINK}{{0,10}})"
NEGATION = pattern(rf"\b(?!{_NO_OTHER_WAY})(?:{_UNWILLING}|{_REFUSING}|no|zero|(?<!more )than(?= $))\b")
NECESSITY = pattern(rf"\b(?:must|need|should|(?:have|got) to|{_COMPELLED})\b")
# One can go against these, as in "I want to press it, but I won't".
WISH = pattern(rf"\b(?:{_WISHING}|{_UNWILLING})\b")
# "I don't have to", "I need not", "I would have to" and "I haven't decided to" all leave the choice open.
OPEN = pattern(
    rf"\b(?:not|never|no longer) (?:(?:{_ADVERB}|be|feel|have) )*(?:have to|need|decided|made|{_COMPELLED})\b"
    rf"|\bwould (?:(?:{_ADVERB}|be) )*(?:have to|need|{_COMPELLED})\b|\bnot (?:just|simply) want|\bneed not\b"
    r"|(?<!see )\b(?:no|zero) (?:\w+ )?(?:need|duty|obligation)"
)
PASSIVE = pattern(rf"\b(?:am|be|feel|got) (?:(?:{_ADVERB}|not) )*pressed\b")
