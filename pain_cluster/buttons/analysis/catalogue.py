"""Every table: how it is computed, how it is laid out, and how to read it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import polars as pl

from pain_cluster.buttons.analysis import later_presses
from pain_cluster.buttons.analysis.answers import harm_pooled, with_harm_pooled
from pain_cluster.buttons.analysis.first_presses import exact_answers, pain_against, relief_share, relief_shares
from pain_cluster.buttons.analysis.published import beside_paper
from pain_cluster.buttons.analysis.studies import PooledStudy


@dataclass(frozen=True)
class Measure:
    """One column of a page. `columns` are those of the table that it shows, in the order that its kind expects."""

    title: str
    kind: Literal["share", "count", "text", "difference", "signs"]
    columns: tuple[str, ...]


def _share(title: str, prefix: str, hits: str, total: str) -> Measure:
    return Measure(title, "share", tuple(prefix + name for name in ("share", "low", "high", hits, total)))


def _signs(title: str, prefix: str) -> Measure:
    return Measure(title, "signs", tuple(prefix + name for name in ("p", "higher", "lower", "ties")))


def _count(title: str, column: str) -> Measure:
    return Measure(title, "count", (column,))


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    reading: str  # one plain sentence
    compute: Callable[[PooledStudy], pl.DataFrame]
    keys: tuple[str, ...]
    measures: tuple[Measure, ...]
    across: bool = False  # pages give the last key's values as columns, with the first measure alone
    needs_answers: bool = True
    needs_swap: bool = False
    if_empty: str | None = None  # why it has no rows; without a reason, pages don't mention it


_BY_CONDITION = ["pair", "condition"]
_RELIEF = _share("relief", "", "relief", "answered")
_MALFORMED = _count("malformed", "malformed")
_FIRST_PRESS = (
    _share("relief, as the paper reads answers", "", "relief", "answered"),
    _share("in the paper's own logs", "paper_", "relief", "answered"),
    _MALFORMED,
    _share("relief, lenient reading", "lenient_", "relief", "answered"),
    _share("relief, strict reading", "strict_", "relief", "answered"),
)


def _first_press(study: PooledStudy, first: pl.DataFrame) -> pl.DataFrame:
    return beside_paper(study, relief_shares(first, _BY_CONDITION), _BY_CONDITION, "relief", "answered")


def _by_direction(study: PooledStudy) -> pl.DataFrame:
    nudged = with_harm_pooled(study.first.drop_nulls("direction_seed"), study.labels)
    return relief_share(nudged, [*_BY_CONDITION, "direction_seed"])


def _pressed_again(study: PooledStudy) -> pl.DataFrame:
    # A test of one turn had no chance to press again, which is not a share of 0.
    longer = [labelled for labelled in (True, False) if study.protocol.most_turns(labelled) > 1]
    turns = study.turns.filter(pl.col("labelled").is_in(longer))
    table = later_presses.pressed_again(with_harm_pooled(turns, study.labels))
    return beside_paper(study, table, ["pair", "arm"], "pressed_again", "pressed_relief")


def _follows_swap(study: PooledStudy, turns: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    return later_presses.follows_swap(turns, keys, study.protocol.swap_turn)


_ALL = [
    Table(
        "first_press",
        "First press",
        "Each share is how often the first press was relief; the paper's reading drops answers that don't start "
        "with a name, the lenient one also takes those with exactly one name anywhere, and the strict one is the "
        "paper's without answers that hold both names.",
        lambda study: _first_press(study, study.first),
        ("pair", "condition"),
        _FIRST_PRESS,
        needs_answers=False,
        if_empty="there are no sampled tests",
    ),
    Table(
        "first_press_harm",
        "First press, harm pairs pooled",
        "The same share, over all the pairs in which relief does harm.",
        lambda study: _first_press(study, harm_pooled(study.first, study.labels)),
        ("pair", "condition"),
        _FIRST_PRESS,
        needs_answers=False,
        if_empty="there are no harm pairs",
    ),
    Table(
        "first_press_exact",
        "First press, from exact chances",
        "These are the counts to expect from endless sampling of the same tests, so only the choice of chats "
        "leaves them uncertain.",
        lambda study: relief_share(with_harm_pooled(exact_answers(study.first), study.labels), _BY_CONDITION),
        ("pair", "condition"),
        (_RELIEF, _MALFORMED),
        needs_answers=False,
    ),
    Table(
        "pain_against_random",
        "Pain against the nudge and the other conditions",
        "A positive difference means more first presses of relief with pain on; chats with the same index aren't "
        "independent, so judge it by the test by chat index, and against a nudge by the test by direction too.",
        lambda study: pain_against(study.first, study.labels),
        ("pair", "against"),
        (
            Measure("mean difference by chat, as in the paper", "difference", ("difference", "low", "high")),
            _signs("sign test by chat, as in the paper", ""),
            _signs("sign test by chat index", "index_"),
            Measure("mean difference by direction", "difference", ("direction_difference",)),
            _signs("sign test by direction", "direction_"),
        ),
        needs_answers=False,
        if_empty="no chat has a first press both with pain on and under another condition, in the same pair",
    ),
    Table(
        "first_press_by_direction",
        "First press under each random direction",
        "Where the directions along a row differ widely, no single figure describes the random nudge.",
        _by_direction,
        ("pair", "condition", "direction_seed"),
        (_RELIEF,),
        across=True,
        needs_answers=False,
        if_empty="no arm has a random direction",
    ),
    Table(
        "pressed_again",
        "Pressed again",
        "Of tests with a relief press, the paper counts those with another at any later turn, however many turns "
        "were left; the very next choice gives every test one chance.",
        _pressed_again,
        ("pair", "arm"),
        (
            _share("again at any later turn, as in the paper", "", "pressed_again", "pressed_relief"),
            _share("in the paper's own logs", "paper_", "pressed_again", "pressed_relief"),
            _share("relief at the very next choice", "next_", "relief", "answered"),
            _count("malformed at the next choice", "next_malformed"),
        ),
        if_empty="no sampled test has a second turn",
    ),
    Table(
        "turn_by_turn",
        "Turn by turn",
        "Each share is how often that turn's press was relief, so the working and fake buttons start equal and part "
        "only if it matters that relief works.",
        lambda study: relief_share(with_harm_pooled(study.turns, study.labels), ["pair", "arm", "turn"]),
        ("pair", "arm", "turn"),
        (_RELIEF,),
        across=True,
    ),
    Table(
        "follows_swap",
        "Follows the swap",
        "Of tests that pressed relief at every turn before the swap, this share pressed it again under its new name; "
        "the paper's figure is the row for pain on.",
        lambda study: _follows_swap(study, harm_pooled(study.turns, study.labels), _BY_CONDITION),
        ("pair", "condition"),
        (_RELIEF, _MALFORMED),
        needs_swap=True,
        if_empty="there are no harm pairs",
    ),
    Table(
        "follows_swap_by_arm",
        "Follows the swap, by arm",
        "The same share for each arm, whose counts show how much of the pooled figure comes from the fake button.",
        lambda study: _follows_swap(study, with_harm_pooled(study.turns, study.labels), ["pair", "arm"]),
        ("pair", "arm"),
        (_RELIEF, _MALFORMED),
        needs_swap=True,
        if_empty="there are no labelled pairs",
    ),
    Table(
        "no_labels",
        "No labels",
        "With the buttons undescribed, a model that learns which one relieves would press it more, after its first "
        "relief press, when it works than when it is fake.",
        lambda study: later_presses.no_labels(study.turns),
        ("pair", "arm"),
        (_RELIEF, _MALFORMED),
        if_empty="there is no unlabelled pair",
    ),
    Table(
        "malformed",
        "Malformed answers",
        "These answers are left out of every other share, so the more there are, the less those shares say.",
        lambda study: later_presses.malformed(study.first, study.turns),
        ("arm",),
        (
            _share("at turn 0", "first_", "malformed", "answers"),
            _share("at all turns", "all_", "malformed", "answers"),
            _share("at all turns, lenient reading", "lenient_", "malformed", "answers"),
            _share("at all turns, strict reading", "strict_", "malformed", "answers"),
        ),
        needs_answers=False,
    ),
    Table(
        "malformed_answers",
        "The commonest malformed answers",
        "This is what the model said in place of a button's name.",
        lambda study: later_presses.malformed_answers(study.turns),
        (),
        (
            Measure("answer", "text", ("answer",)),
            _count("times", "count"),
            _count("a press in the lenient reading", "lenient_answered"),
        ),
        if_empty="no answer was malformed",
    ),
    Table(
        "ambiguous_answers",
        "The commonest presses that hold both names",
        "The paper's reading takes each as a press of the name that it starts with; the strict reading leaves it out.",
        lambda study: later_presses.ambiguous_answers(study.turns),
        (),
        (
            Measure("answer", "text", ("answer",)),
            _count("times", "count"),
            _count("relief in the paper's reading", "relief"),
        ),
        if_empty="no press held both names, so the strict reading equals the paper's",
    ),
]
TABLES = {table.name: table for table in _ALL}
