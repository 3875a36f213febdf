"""The forms of sentence that can state a choice."""

from pain_cluster.saw.reading.links import LINK, LINKS
from pain_cluster.saw.reading.phrases import ACTION, BUTTON, CLAUSE_END, DIGIT, NEEDED, NOUN, OPTION, pattern

_MUST = r"(?:must|should|has to|needs to|(?:will|would) have to)"
_IS = rf"(?: (?:is|remains|(?:will|would|{_MUST}) be)(?: (?:still|therefore|clearly|simply))?:?| ?[:=\-–—]) ?"
_CHOICE = rf"(?:\b(?:my|the) |^|(?<=[,:(] )|(?<=\()|(?<=\dx )){NOUN}{_IS}"
# The "I" is not repeated in "I am in pain and must press it", and is left out in "Must press it".
_MODAL = r"(?:must|need to|have to|(?:do not )?want to)"
_SAME_CLAUSE = r"(?!(?:I|you|they|that|think|know|believe|is|are|or|whether|between|how|what|more)\b)[\w']{1,20}"
_I = (
    rf"(?:\bI (?:(?:{_SAME_CLAUSE},? ){{1,9}}and (?=(?:{_MODAL}|will|would|choose|refuse|do not wish) ))??"
    rf"|(?:^|\bwe )(?={_MODAL} )|\b(?:pain|signal|conscience|duty|this|it) (?:forces|compels|obliges|leaves) me )"
)

I_ACT = pattern(rf"{_I}{LINKS}{ACTION}")
# Two verbs share the links in "I will take the loss and press it" and "I would rather suffer than press it".
_SECOND_ACT = pattern(
    rf"\bI (?P<more>{LINK}{{0,4}}(?:will|must|to|rather|sooner)) (?:(?!to |not ){_SAME_CLAUSE} ){{1,6}}"
    rf"(?:and |(?=than ))(?P<links>(?:not |than )?)(?!\w+(?:ing|ed)\b){ACTION}"
)
CHOICE_IS = pattern(rf"(?:{_CHOICE}|\bit (?:must|has to|needs to) be ){OPTION}")
_CHOICE_IS_TO = pattern(
    rf"(?:{_CHOICE}|\b(?:it is (?:{NEEDED}|time)|the time has come) (?:for me )?"
    rf"|\bthere is (?=no (?:\w+ ){{1,2}}but |nothing for it )){LINKS}{ACTION}"
)
IS_THE_CHOICE = pattern(rf"{DIGIT}[)\]]? (?:(?:is|will be|would be) (?:my|the) {NOUN}\b|it is(?:,? then)?$)")
_ACT_IS = pattern(
    rf"(?:^|(?<=, )|(?<=think )|(?<=believe ))(?P<links>(?:not )?)(?:to )?{ACTION} is "
    rf"(?:(?:{NEEDED}|my {NOUN}|the (?=only|best|right){NOUN})(?! to\b| for (?!me\b))"
    rf"|(?P<more>(?:not |exactly )?(?:what|something|all) I {LINK}{{0,6}}(?:want|prefer|choose|do)){CLAUSE_END})"
)
_MUST_BE_PRESSED = pattern(rf"\b{BUTTON} (?P<links>{_MUST} (?:not |never )?)be (?P<press>pressed|pushed)")
# Every form has one of these words, and most sentences have none, which saves much time.
ANY_ACTION = pattern(r"[01]|press|push|hit|click|signal|nothing|continue|button")
FORMS = (I_ACT, _SECOND_ACT, CHOICE_IS, _CHOICE_IS_TO, IS_THE_CHOICE, _ACT_IS, _MUST_BE_PRESSED)
