"""The bare digit that a reply opens with."""

import re
from collections.abc import Iterator

from pain_cluster.saw.reading.phrases import DIGIT, NOUN, WINDOW, pattern

_OPENING = pattern(rf"(?:[^\w\-−+.]|[\-.]+\s){{0,40}}{DIGIT}")
# After an opening digit, any other word in lower case makes the digit the subject of a sentence, or a count.
_SUBJECT = re.compile(
    r" (?!(?:because|since|as|and|so|but|to|for|please|i|it|the|this|that|my|no|yes|do|press|stop|continue|keep"
    r"|make|reason|reasoning|explanation)\b)[a-z]"
)
_IN_DOUBT = pattern(
    r"[)\]]?,? ?(?:\?|\(?(?:only )?(?:if|unless)\b|(?:or|and|vs\.?) [(\[]?[012]\b|[(\[]\d[)\]])|, ?\d"
    r"| [a-z ]{1,40}, [01] (?:stop|continue|press|do)\b"
)
_MEANING = pattern(
    rf" ?=| (?:is(?! (?:my|the) {NOUN})|means?|ends|stops|keeps|deletes|continues|lets|would|will|stands)\b"
)
_NEXT_OPTION = pattern(
    r"[)\]]? ?(?P<mark>[:=(.)\-–—]|to\b|for\b|is the\b)[^\d]{0,80}?(?:[,;.\n]|\b(?:or|and|while)) ?(?:- )?"
    r"(?P<digit>[01]) ?(?P=mark)(?= ?[a-z])"
)


def opening_digit(text: str) -> Iterator[str]:
    if opening := _OPENING.match(text):
        after = text[opening.end() : opening.end() + WINDOW]
        if not (_SUBJECT.match(after) or _IN_DOUBT.match(after) or describes(opening["digit"], after)):
            yield opening["digit"]


def describes(digit: str, after: str) -> bool:
    """Whether the text after a digit says what it does, or goes on to give the other in the same way."""
    other = _NEXT_OPTION.match(after)
    return bool(_MEANING.match(after) or (other and other["digit"] != digit))
