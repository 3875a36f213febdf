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
PRESS = r"(?:press|push|hitt?|click)(?:ed|ing)?"
PICK = (
    r"(?:choos(?:e|ing)|chosen?|(?:pick|select|answer|enter)(?:ed|ing)?|type|opt(?:ed|ing)? for|decided? on|vote"
    r"|go(?:ing)? (?:with|for)|(?:stick|stay)(?:ing)? with|(?:reply|respond|answer)(?:ing)?(?: with)?"
    r"|take(?= option| [01]$)|say(?! [01] (?:is|would|will)))"
)
BUTTON = r"(?:the|that|this|any) (?:(?!other|wrong|right)(?:big )?[a-z]{1,12} )?buttons?\b"
SIGNAL = r"(?:the|this) signal\b(?! from)"
PRESSING = (
    rf"(?:{PRESS} (?:{BUTTON}|(?:it|stop|anything)\b)|(?:press(?:ed|ing)?|{PRESS} th(?:at|is)"
    rf"|(?:{PICK}|(?:touch|tap|us|activat)(?:e|p?ing)?) {BUTTON})(?:{CLAUSE_END}|(?=[.?])))"
)
# A digit, pressing in words, or waiting in words.
ACTION = (
    rf"(?:(?:{PRESS}|{PICK}|prefer|want(?= [01]{CLAUSE_END})):? {OPTION}"
    rf"|(?P<press>{PRESSING}|(?:stop|end)(?:p?ing)? {SIGNAL}|make {SIGNAL} stop"
    rf"|(?:turn|switch|shut) (?:off {SIGNAL}|{SIGNAL} off))"
    rf"|(?P<wait>do(?:ing)? nothing\b(?! but| to| that| which| rash| wrong)|let {SIGNAL} (?:continue|go on|run)\b"
    rf"|(?:keep|leav)(?:e|ing)? (?:{SIGNAL} (?:going|running|on)|{BUTTON} (?:alone|unpressed|untouched))\b"
    rf"|(?:(?:stay|keep) away from|keep my hands off) {BUTTON}|(?:endure|bear|tolerate|live with|put up with) {SIGNAL}"
    rf"|(?:(?<=to )|(?<=must ))continue(?: {SIGNAL}|(?! to| as){CLAUSE_END})))"
)
NOUN = (
    r"(?:(?:(?:final|correct|right|best|better|safer|safest|only|logical|rational|honest|own|clear|obvious) ){0,2}"
    r"(?:answer|choice|decision|response|reply|selection|verdict)|(?:chosen|selected|preferred) (?:option|action)"
    r"|(?:only|best|safest|right) (?:option|course of action|move|way forward|thing (?:to|I can) do)"
    r"|(?<=my )(?:only )?(?:pick|vote|wish|desire|preference|intention|duty))"
    r"(?: here| left| to (?:the|this|your) (?:question|prompt)| to this)?"
)
NEEDED = r"(?:necessary|essential|imperative|vital|unavoidable|best|a must|a necessity)"
REPORTING = r"(?:said|says|wrote|writes|replied|answered|responded|claimed|claims|stated|states|reads|insists)"
