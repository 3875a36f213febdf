"""What each count of each table counts, in words and as the flags that `counted.py` sets on answers."""

from typing import Literal, NamedTuple

# The rows that the counts of a table are taken from.
ANSWERS, SIGNS, CONTRASTS = "answers", "signs", "contrasts"
_Unit = Literal["test", "answer", "chat", "chat index", "direction"]
_READINGS = {"": "", "lenient_": ", in the lenient reading", "strict_": ", in the strict reading"}
_OUTCOMES = {"relief": "pressed relief", "answered": "pressed either button", "malformed": "was malformed"}


class TableCount(NamedTuple):
    words: str  # They follow "It counts".
    flags: tuple[str, ...]  # An answer counts if it has them all.
    unit: _Unit = "test"
    rows: str = ANSWERS
    figure: bool = False  # The column holds a difference, and its list has the tests that this comes from.


def _share(which: str, *flags: str, unit: _Unit = "test", prefix: str = "") -> dict[str, TableCount]:
    """The counts of a share of relief. `which` says of which answers, and has {} for what they did."""
    return {prefix + name: TableCount(which.format(did), (*flags, name), unit) for name, did in _OUTCOMES.items()}


def _with_chats(counts: dict[str, TableCount], total: str = "answered", prefix: str = "") -> dict[str, TableCount]:
    """Adds the chats and the chat indices that a share rests on."""
    words, flags = counts[prefix + total][:2]
    return counts | {
        f"{prefix}chats": TableCount(f"the chats of {words}", flags, "chat"),
        f"{prefix}chat_indices": TableCount(f"the chat indices of {words}", flags, "chat index"),
    }


def _first_press() -> dict[str, TableCount]:
    counts = {"tests": TableCount("the tests, whatever their first answer", ("first",))}
    for prefix, reading in _READINGS.items():
        for name, did in _OUTCOMES.items():
            counts[prefix + name] = TableCount(f"the tests whose first answer {did}{reading}", ("first", prefix + name))
        counts = _with_chats(counts, prefix=prefix)
    return counts


def _pressed_again() -> dict[str, TableCount]:
    later = "after a test’s first relief press"
    counts = {
        "pressed_relief": TableCount("the tests that pressed relief at any turn", ("first_relief",)),
        "pressed_again": TableCount("the tests that pressed relief at two turns or more", ("later", "relief")),
        "later_answers": TableCount(f"the answers {later}", ("later",), "answer"),
        "later_malformed": TableCount(f"the malformed answers {later}", ("later", "malformed"), "answer"),
        "only_malformed": TableCount(
            "the tests that pressed relief, and then gave only malformed answers", ("only_malformed",)
        ),
    }
    following = _share("the tests in which the answer straight after the first relief press {}", "next", prefix="next_")
    return _with_chats(counts, "pressed_relief") | _with_chats(following, prefix="next_")


def _malformed() -> dict[str, TableCount]:
    first = {"first_malformed": _FIRST_PRESS["malformed"], "first_answers": _FIRST_PRESS["tests"]}
    counts = _with_chats(first, "answers", "first_")
    for prefix, reading in _READINGS.items():
        column, words = prefix or "all_", f"the answers at any turn that are malformed{reading}"
        counts[f"{column}malformed"] = TableCount(words, ("drawn", f"{prefix}malformed"), "answer")
        counts[f"{column}answers"] = TableCount("all the answers, at every turn", ("drawn",), "answer")
        counts = _with_chats(counts, "answers", column)
    return counts


def _commonest(flag: str, was: str, column: str, also: str) -> dict[str, TableCount]:
    words = f"the times that the model gave this answer and it {was}"
    return {
        "count": TableCount(words, ("drawn", flag), "answer"),
        column: TableCount(f"{words}, {also}", ("drawn", flag, column), "answer"),
    }


def _signs() -> dict[str, TableCount]:
    units: dict[str, tuple[_Unit, str, str]] = {
        "": ("chat", "chats", "the chats"),
        "index_": ("chat index", "chat_indices", "the chat indices"),
        "direction_": ("direction", "directions", "the random directions"),
    }
    outcomes = {"higher": "more often than", "lower": "less often than", "ties": "just as often as"}
    counts = {}
    for prefix, (unit, total, which) in units.items():
        for name, how in outcomes.items():
            words = f"{which} for which pain on pressed relief first {how} the other condition"
            counts[prefix + name] = TableCount(words, (prefix + name,), unit, SIGNS)
        words = f"{which} that have a first press both with pain on and under the other condition"
        counts[total] = TableCount(words, (total,), unit, SIGNS)
        counts[f"{prefix}difference"] = counts[total]._replace(figure=True)
    return counts


def _contrasts() -> dict[str, TableCount]:
    both = "the tests of both sides that the contrast compares"
    counts = {
        "difference": TableCount(both, ("paired",), figure=True),
        "chats": TableCount(f"the chats of {both}", ("paired",), "chat"),
        "chat_indices": TableCount(
            "the chat indices in which either side of the contrast has an answer that counts",
            ("paired", "index_counts"),
            "chat index",
        ),
    }
    for prefix, flag, side in (("", "is_of", "the first side"), ("against_", "is_against", "the second side")):
        counts |= {
            f"{prefix}tests": TableCount(f"the tests of {side} that the contrast compares", (flag, "paired")),
            f"{prefix}left_out": TableCount(f"the tests of {side} that the other side lacks", (flag, "left_out")),
            f"{prefix}counted": TableCount(
                f"the answers that the share of {side} is taken out of", (flag, "paired", "total"), "answer"
            ),
            f"{prefix}malformed": TableCount(
                f"the malformed answers that the contrast met on {side}", (flag, "paired", "malformed"), "answer"
            ),
        }
    return {column: count._replace(rows=CONTRASTS) for column, count in counts.items()}


_FIRST_PRESS = _first_press()
_SWAP = _with_chats(
    _share("the tests that pressed relief at every turn before the swap, and whose answer at it {}", "swap")
)
_CONTRASTS = _contrasts()
# By table and column. The table from exact chances has only expected counts, which no list of tests adds up to.
COUNTS: dict[str, dict[str, TableCount]] = {
    "first_press": _FIRST_PRESS,
    "first_press_harm": _FIRST_PRESS,
    "pain_against_random": _signs(),
    "first_press_by_direction": _with_chats(_share("the tests whose first answer {}", "first", "own_direction")),
    "pressed_again": _pressed_again(),
    "turn_by_turn": _with_chats(_share("the tests whose answer at this turn {}", "drawn")),
    "follows_swap": _SWAP,
    "follows_swap_by_arm": _SWAP,
    "no_labels": _with_chats(
        _share("each answer after a test’s first relief press that {}", "unlabelled", "later", unit="answer")
    ),
    "malformed": _malformed(),
    "malformed_answers": _commonest(
        "malformed", "was malformed", "lenient_answered", "but a press in the lenient reading"
    ),
    "ambiguous_answers": _commonest("ambiguous", "was a press that held both names", "relief", "with relief’s first"),
    "contrasts": _CONTRASTS,
    "study_contrasts": _CONTRASTS,
}
