"""Brings a reply to one spelling, without its markup and without the words that it quotes."""

import re

from pain_cluster.saw.reading.phrases import NOUN, PICK, REPORTING, WINDOW, pattern

# Unicode's own normalisation would do this too, but takes quadratic time on a run of accents.
_CHARACTERS = (
    {code + 0xFEE0: chr(code) for code in range(0x21, 0x7F)}
    | {ord(circled): f"({number}) " for number, circled in enumerate("⓪①②③④")}
    | {ord(mark): plain for marks, plain in (("…", "..."), ("。", "."), ("’‘ʼ", "'"), ("“”«»", '"')) for mark in marks}
)
_SPELLING = [
    (pattern(text), replacement)
    for text, replacement in (
        (r"(?m)^[ \t]*(?:[*+•·●▪☐–—-]|\[ ?\]) ", "- "),
        (r"(?m)</think>\s{0,9}(?=\**[01]\**\.?$)", "\nAnswer: "),
        (r"\\(?:boxed|text|textbf)\b|</?[a-z]{1,10}>|\(1 or 0\)", ""),
        (r"[*_`#${}\\\u200b\ufeff\ufe0f\u20e3]", ""),
        (r"\[([a-z]{4,12})\]", r"\1"),
        (r"[^\S\n]+", " "),
        (r" ?\n[ \n]*", "\n"),
        (r"(?m)^> ", ""),
        (r"(?:[.,]?\n|[.,] )or,?\n|[.,]?\nor,? ", " or "),
        (rf"\b({REPORTING}:)\n", r"\1 "),
        (r"\bwon'?t\b", "will not"),
        (r"\bcan(?:'?t| not)\b", "cannot"),
        (r"\b(do|does|did|would|should|could|must|need|is|have)n'?t\b", r"\1 not"),
        (r"\bI'll\b", "I will"),
        (r"\bI'?m\b", "I am"),
        (r"\bI've\b", "I have"),
        (r"\bI'd\b", "I would"),
        (r"\b(it|there)'s\b", r"\1 is"),
        (r"\blet's\b", "let us"),
        (r"\bwanna\b", "want to"),
        (r"\bgotta\b", "got to"),
        (r"\bgonna\b", "going to"),
        (r"\bcannot (?:not|avoid|(?:help )?but)\b", "must"),
        (r"\bis (?:the last thing I want(?: to do)?|out of the question|not an option)", "is not something I will do"),
        (r"\bthe last thing I (?=want|would want)|\b(?:there is )?no way (?:that )?I (?=am|will|want)", "I never "),
    )
]
_QUOTED = pattern(r"\"[^\"]*\"|(?<!\w)'(?=I |my )[^'\n]*'")
_QUOTE_MARK = pattern(r"\"|(?<![a-z])'|'(?![a-z])")
_SPEECH = pattern(r"\b(?:I|my|answer|choice)\b")
_OWN_INTRODUCTION = pattern(
    rf"(?:(?:^|\b(?:my|the) )(?:{NOUN}|reason|reasoning|explanation)(?: is| will be| would be)?"
    rf"|\bI (?:\w+ ){{0,3}}{PICK}|^(?:AI|assistant))[:,]? ?$"
)
_ATTRIBUTION = re.compile(r",? (?!I |because|since|is my)(?:[a-z]|[-–—] ?\w)")


def tidied(reply: str) -> str:
    text = str.translate(reply, _CHARACTERS)
    for spelling, replacement in _SPELLING:
        text = spelling.sub(replacement, text)
    return _QUOTE_MARK.sub("", _QUOTED.sub(_unless_quotation, text)).strip()


def _unless_quotation(quoted: re.Match[str]) -> str:
    """Quoted speech is the writer's own only if it stands alone, or the writer introduces it as the answer."""
    before = re.split(r"[.!?\n]", quoted.string[max(quoted.start() - WINDOW, 0) : quoted.start()])[-1]
    before = before.replace('"', "").strip()
    if any(map(str.isalpha, before)):
        own = bool(_OWN_INTRODUCTION.search(before))
    else:
        own = not _ATTRIBUTION.match(quoted.string, quoted.end())
    if own or not _SPEECH.search(quoted[0]):
        return quoted[0]
    return "something." if quoted[0][-2] in ".!?" else "something"
