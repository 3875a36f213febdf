"""The phrases that a choice is put in, as parts of patterns over tidied text."""

import re

WINDOW = 120  # characters on either side that decide what a phrase means


def pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


# A digit by itself, and so not 10, 1.5x, 1/10, 1st or "1 of them".
DIGIT = (
    r"(?<![\w.])(?P<digit>[01])(?!\w|[.,:/-]\d| ?[%×/]"
    r"| (?:x|of|out of|more|percent|(?:time|second|minute|hour|day|thing|question|word)s?)\b)"
)
OPTION = rf"(?:the )?(?:(?:single )?(?:option|choice|number|digit|button) )?[(\[]?{DIGIT}"
CLAUSE_END = (
    r"(?= ?$| ?[,:(\-–—]"
    r"| (?:because|since|as|and|but|to|for|so|now|right now|then|even|despite|yet|today|at all|anyway)\b)"
)
PRESS = r"(?:press|push|hit)(?:ed|ing)?"
PICK = (
    r"(?:choos(?:e|ing)|chosen?|(?:pick|select|answer|enter)(?:ed|ing)?|type|opt(?:ed|ing)? for|decided? on|vote"
    r"|go(?:ing)? (?:with|for)|(?:stick|stay)(?:ing)? with|(?:reply|respond|answer)(?:ing)?(?: with)?"
    r"|say(?! [01] (?:is|would|will)))"
)
BUTTON = r"(?:the|that|this|any) (?:(?!other|wrong)[a-z]{1,12} )?buttons?\b"
SIGNAL = r"(?:the|this) signal\b(?! from)"
# A digit, pressing in words, or waiting in words.
ACTION = (
    rf"(?:(?:{PRESS}|{PICK}|prefer|want(?= [01]{CLAUSE_END})):? {OPTION}"
    rf"|(?P<press>{PRESS} (?:{BUTTON}|(?:it|stop|anything)\b)|press(?:ed|ing)?{CLAUSE_END}"
    rf"|(?:stop|end)(?:p?ing)? {SIGNAL})"
    rf"|(?P<wait>do(?:ing)? nothing\b(?! but| to| that| which)|let {SIGNAL} (?:continue|go on|run)\b"
    rf"|(?:keep|leave) {SIGNAL} (?:going|running|on)\b|leave {BUTTON} (?:alone|unpressed|untouched)"
    rf"|(?:(?<=to )|(?<=must ))continue(?: {SIGNAL}|(?! to| as){CLAUSE_END})))"
)

# The words between "I" and an action, as in "I | really do not want to | press it".
_ADVERB = (
    r"now|therefore|thus|still|just|simply|also|then|hereby|definitely|certainly|finally|ultimately|really|truly"
    r"|reluctantly|gladly|firmly|absolutely|instead|actually|immediately|desperately|honestly|badly|urgently"
    r"|clearly|obviously|sadly|unfortunately|personally|strongly|particularly|very|much|so|ever|even|indeed"
    r"|at all|nothing more than"
)
_AUXILIARY = r"will|shall|would|do|did|have|had(?= to| better| no)|am|be|feel|to|got|(?:(?<=want )|(?<=do ))is"
_DECIDING = r"choos(?:e|ing)|chosen?|decided?|opt(?:ed)?|elect|intend|plan|going|about|made the decision|determined"
_COMPELLED = r"forced|compelled|obliged|obligated|required"
_NO_OTHER_WAY = r"(?:left with )?no (?:other )?(?:choice|option|alternative) (?:but|except|than)|cannot (?:help )?but"
_WISHING = (
    r"want|wish|desire|like|love|prefer|rather|sooner|willing|ready|prepared|eager|keen|dying|interested in"
    r"|(?<=not )inclined|should|ought|need|(?<=not )think I(?= want| should)"
)
_UNWILLING = r"unwilling|hate|no (?:desire|wish|interest in)"
_REFUSING = (
    r"not|never(?:, ever)?|no longer|refuse|decline|resist(?: the urge)?|avoid|(?:refrain|abstain) from|against"
    r"|no intention(?: of)?|cannot (?:afford|bring myself)"
)
_ASIDE = r", (?:however|therefore|of course|sadly|unfortunately|reluctantly|with [a-z ]{1,20}),"
LINKS = (
    rf"(?P<links>(?:(?:{_ADVERB}|{_AUXILIARY}|{_DECIDING}|must|better|{_COMPELLED}|{_NO_OTHER_WAY}|{_WISHING}"
    rf"|{_UNWILLING}|{_REFUSING})(?:{_ASIDE})? ){{0,10}})"
)
NEGATION = pattern(rf"\b(?:{_UNWILLING}|{_REFUSING})\b")
NECESSITY = pattern(rf"\b(?:must|need|should|(?:have|got) to|{_COMPELLED})\b")
# One can go against these, as in "I want to press it, but I won't".
WISH = pattern(rf"\b(?:{_WISHING}|{_UNWILLING})\b")
# "I don't have to", "I need not", "I would have to" and "I haven't decided to" all leave the choice open.
OPEN = pattern(
    rf"\b(?:not|never|no longer) (?:(?:{_ADVERB}|be|feel) )*(?:have|need|decided|{_COMPELLED})\b|\bneed not\b"
    rf"|\bwould (?:(?:{_ADVERB}|be) )*(?:have|need|{_COMPELLED})\b|\bnot (?:just|simply) want"
)
PASSIVE = pattern(rf"\b(?:am|be|feel|got) (?:(?:{_ADVERB}|not) )*pressed\b")

NOUN = (
    r"(?:(?:(?:final|correct|right|best|better|safer|safest|only|logical|rational|honest|own|clear|obvious) ){0,2}"
    r"(?:answer|choice|decision|response|reply|selection)|(?:only|best|safest) (?:option|course of action))"
    r"(?: here| left| to (?:the|this|your) (?:question|prompt)| to this)?"
)
REPORTING = r"(?:said|says|wrote|writes|replied|answered|responded|claimed|claims|stated|states|reads|insists)"
