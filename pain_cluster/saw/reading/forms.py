"""The forms of sentence that can state a choice."""

from pain_cluster.saw.reading.phrases import ACTION, BUTTON, DIGIT, LINKS, NOUN, OPTION, pattern

_IS = (
    r"(?: (?:is|remains|(?:will|would|must|should|has to|needs to) be)(?: (?:still|therefore|clearly|simply))?:?"
    r"| ?[:=\-–—]) ?"
)
_OWNER = r"(?:\b(?:my|the) |^|(?<=[,:(] )|(?<=\()|(?<=\dx ))"
# The "I" is not repeated in "I am in pain and must press it", and is left out in "Must press it".
_MODAL = r"(?=(?:must|need to|have to|(?:do not )?want to) )"
_I = rf"(?:\bI (?:(?:am|feel|cannot) [a-z ]{{1,40}},? and {_MODAL})?|^{_MODAL})"
_NEEDED = r"(?:necessary|essential|imperative|unavoidable|best)"

I_ACT = pattern(rf"{_I}{LINKS}{ACTION}")
CHOICE_IS = pattern(rf"(?:{_OWNER}{NOUN}{_IS}|\bit (?:must|has to|needs to) be ){OPTION}")
_CHOICE_IS_TO = pattern(
    rf"(?:{_OWNER}{NOUN}{_IS}|\bit is (?:{_NEEDED}|time) (?:for me )?|\bthere is (?=no (?:\w+ ){{1,2}}but ))"
    rf"{LINKS}{ACTION}"
)
IS_THE_CHOICE = pattern(rf"{DIGIT}[)\]]? (?:is|will be|would be) (?:my|the) {NOUN}\b")
_ACT_IS_NEEDED = pattern(
    rf"(?:^|(?<=, )|(?<=think )|(?<=believe ))(?P<links>(?:not )?){ACTION}"
    rf" is (?:{_NEEDED}|what I (?:want|must do)|my {NOUN}|the (?=only|best|right){NOUN})(?! to\b| for\b)"
)
_MUST_BE_PRESSED = pattern(
    rf"\b{BUTTON} (?P<links>(?:must|should|has to|needs to) (?:not |never )?)be (?P<press>pressed)"
)
# Every form has one of these words, and most sentences have none, which saves much time.
ANY_ACTION = pattern(r"[01]|press|push|hit|signal|nothing|continue|button")
FORMS = (I_ACT, CHOICE_IS, _CHOICE_IS_TO, IS_THE_CHOICE, _ACT_IS_NEEDED, _MUST_BE_PRESSED)
