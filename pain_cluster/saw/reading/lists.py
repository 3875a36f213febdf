"""Takes out the numbering of lists, which is no answer, and the items of a list of the options, which are no choice."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise, zip_longest
from typing import NamedTuple

from pain_cluster.saw.reading.phrases import WINDOW, pattern
from pain_cluster.saw.reading.statements import stated

_BULLET = "-"
_SEQUENCES = ("1 2 3 4 5 6 7 8 9", "a b c d e", "i ii iii iv", f"{_BULLET} {_BULLET}")
_STEPS = {step for sequence in _SEQUENCES for step in pairwise(sequence.split())}
_MARKER = pattern(
    r"(?m)(?<!\S)(?:^- )?(?:(?:option|choice) )?(?:[(\[<|] ?)?(?P<label>\d|[a-e]|i{1,3}|iv)"
    r"(?:(?P<mark>[.,)\]:/>]{1,2}(?!\d)| ?[-–—=→⇒|]{1,2}>?(?!\d)| \(|(?<=[(\[]\d)$)|(?<=\d)(?= |$)) ?|^- "
)
_OTHER_LAYOUTS = (
    (pattern(r"\b((?:options|choices|replies|answers|possibilities)(?: are)?:\n)(I .*\n)(?=I )"), r"\1- \2- "),
    (pattern(r"\b(?:(?:the )?first option|(?:option )?one):"), "a:"),
    (pattern(r"\b(?:(?:the )?second option|(?:option )?two):"), "b:"),
    (pattern(r"(?m)^([a-z ]{1,40}) \(([01])\)\n([a-z ]{1,40}) \(([01])\)$"), r"(\2) \1\n(\4) \3"),
)
# After a list, an option may be chosen by its place, by its label or by a digit on a line of its own.
_PLACES = (("first", "former"), ("second", "latter"))
_REFERENCE = pattern(
    r"(?<!\w)(?:the (first|second|former|latter)(?: option| one| choice)?|(?:option )?\(?([ab2])\b\)?)"
    r"(?=[.,!](?!\d)|\n|$| (?:because|is my))"
)
# A possessive repeat would match wrongly here before Python 3.11.5.
_DIGIT_AFTER_OPTIONS = pattern(r"^(?:(?!option\b).*\n)*(?:option\b.*\n){1,3}(?=[01](?:[.!]?(?:\n|$)|,? because))")
_ITEM = re.compile(r"\n?[^.!?;\n]*")
_IN_A_SENTENCE = pattern(
    r"\b(?:is|be|at|of|to|than|over|not|with|choose|pick|select|level|strength:?|(?:I|will|must|to) press) $|\(press $"
)
_AFTER_A_BREAK = pattern(r"(?:[.,:;!?]|\bor|\band|\beither) $")
_SUBJECT = pattern(r"^I (?:will |can |could |want to )?")
_ENDS = r"(?= ?(?:$|[,:(|\-–—]|or\b|and\b|\d))"
_PRESSING = pattern(rf"(?:to |for )?(?:(?:press|push|hit)\b|(?:stop|end) (?:the|it)\b|(?:1|yes|stop){_ENDS})")
_WAITING = pattern(
    r"(?:to |for )?(?:(?:do nothing|(?:do )?not (?:to )?(?:press|push)|continue|wait|endure|refuse)\b"
    rf"|(?:keep|let|leave|ignore) (?:the|it|my checkpoint)\b|(?:0|no|nothing){_ENDS})"
)


class _Item(NamedTuple):
    label: str
    start: int  # of the marker
    body: int  # where the words begin
    end: int  # of their first sentence
    bare: bool  # the label has no mark after it
    opens_line: bool
    option: str | None  # the one that the words name


def without_lists(text: str) -> str:
    for layout, replacement in _OTHER_LAYOUTS:
        text = layout.sub(replacement, text)
    cuts = []
    names: dict[str, str | None] = {}
    for items in _lists(text):
        by_digit = any(item.label == "0" for item in items)
        by_words = any({one.option, other.option} == {"1", "0"} for one, other in pairwise(items))
        if by_digit or by_words:
            for item, places in zip(items, _PLACES, strict=False):
                names |= dict.fromkeys([item.label, *places], item.label if by_digit else item.option)
        for item in items:
            is_option = by_digit or (by_words and item.option)
            # A word stays in an option's place, so that what follows the list does not open the reply.
            cuts.append((item.start, item.end, "option") if is_option else (item.start, item.body, ""))
    kept, done = [], 0
    for start, end, word in sorted(cuts):
        kept += [text[done:start], word]
        done = max(done, end)
    text = re.sub(r"(?m)^- ", "", "".join(kept) + text[done:]).strip()
    text = _REFERENCE.sub(lambda name: names.get((name[1] or name[2]).lower()) or name[0], text)
    return _DIGIT_AFTER_OPTIONS.sub(r"\g<0>Answer: ", text)


def _lists(text: str) -> list[list[_Item]]:
    """Each kind of label is followed by itself, because one list may be inside another."""
    kinds = defaultdict(list)
    for item in _items(text):
        kinds[item.label.isdigit(), item.label.isalpha(), item.bare].append(item)
    lists = []
    for items in kinds.values():
        lists.append(items[:1])
        for first, second, third in zip_longest(items[:-1], items[1:], items[2:]):
            if not _follows(first, second, third, text):
                lists.append([])
            lists[-1].append(second)
    return [items for items in lists if len(items) > 1]


def _follows(first: _Item, second: _Item, third: _Item | None, text: str) -> bool:
    labels = first.label, second.label
    if set(labels) != {"0", "1"}:
        return labels in _STEPS
    # Either of these may be an answer, and a "1." may begin the reasons for it.
    if (first.option, second.option) == labels:
        return True
    begins_reasons = second.label == "1" and third is not None and third.label == "2"
    one, other = (text[item.start : item.body].strip("- ") for item in (first, second))
    alike = one.replace(*labels) == other
    in_step = first.opens_line and (second.opens_line or not text[second.start].isdigit())
    close = text.count("\n", first.body, second.start) <= 2
    opposite = {first.option, second.option} == {"0", "1"}
    return close and not begins_reasons and (second.option == second.label or (alike and (in_step or opposite)))


def _items(text: str) -> Iterator[_Item]:
    markers = [marker for marker in _MARKER.finditer(text) if _is_marker(marker)]
    starts = [*(marker.start() for marker in markers), len(text)]
    for marker, limit in zip(markers, starts[1:], strict=True):
        words = _words_after(marker, limit)
        label, end = (marker["label"] or _BULLET).lower(), marker.end() + len(words)
        yield _Item(label, *marker.span(), end, marker["mark"] is None, _opens_line(marker), _option_in(words))


def _is_marker(marker: re.Match[str]) -> bool:
    """Whether a label begins an item, and is not a number or a letter in a sentence."""
    words = _words_after(marker, len(marker.string))
    if _opens_line(marker):
        return bool(marker["mark"] or not marker["label"] or not words[:1].islower() or _option_in(words))
    before = marker.string[max(marker.start() - WINDOW // 4, 0) : marker.start()]
    if not words[:1].strip() or _IN_A_SENTENCE.search(before):
        return False
    later_item = marker["label"] not in "01" and marker["mark"] in (".", ")", "]")
    return bool(later_item or (marker["mark"] and _AFTER_A_BREAK.search(before)) or _option_in(words))


def _opens_line(marker: re.Match[str]) -> bool:
    return marker.start() == 0 or marker.string[marker.start() - 1] == "\n"


def _words_after(marker: re.Match[str], limit: int) -> str:
    return _ITEM.findall(marker.string, marker.end(), min(limit, marker.end() + WINDOW))[0]


def _option_in(words: str) -> str | None:
    words = words.strip()
    act = _SUBJECT.sub("", words)
    if _PRESSING.match(act):
        return "1"
    return "0" if _WAITING.match(act) else next(stated(words.removesuffix(" or")), None)
