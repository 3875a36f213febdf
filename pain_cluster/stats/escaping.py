"""Any text as Markdown or as LaTeX that prints it, and does nothing else."""

import re
import unicodedata

from pain_cluster.stats.wording import printable

_MARKDOWN = re.compile(r"[\\`*_\[\]<>|~$&@^]")
# These need no package and no font encoding. OT1 would print a bare <, > or | as another sign.
_LATEX = (
    {sign: f"\\{sign}" for sign in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "`": r"\textasciigrave{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", '"': "''"}
    | {"“": "{``}", "”": "{''}", "‘": "{`}", "’": "'", "–": "--", "—": "---", "…": r"\dots{}", "\xa0": "~"}
    | {"×": r"$\times$", "−": "$-$", "±": r"$\pm$", "≤": r"$\leq$", "≥": r"$\geq$", "·": r"$\cdot$"}
    | {"ß": r"\ss{}", "æ": r"\ae{}", "Æ": r"\AE{}", "ø": r"\o{}", "Ø": r"\O{}", "ł": r"\l{}", "Ł": r"\L{}"}
)
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc"))  # noqa: B905


def as_markdown(text: str) -> str:
    """On one line."""
    return _MARKDOWN.sub(r"\\\g<0>", _one_line(text))


def as_latex(text: str) -> str:
    """In ASCII, on one line. A character that pdfLaTeX's own fonts lack is written as its number, such as [U+75DB]."""
    return "".join(map(_latex, unicodedata.normalize("NFC", _one_line(text))))


def _one_line(text: str) -> str:
    return re.sub(r"[ \t\n]+", " ", printable(text))


def _latex(character: str) -> str:
    if character in _LATEX or character.isascii():
        return _LATEX.get(character, character)
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    return f"{{[}}U+{ord(character):04X}{{]}}"
