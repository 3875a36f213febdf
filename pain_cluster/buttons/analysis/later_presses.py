"""Tables of what follows the first press. `turns` has one row an answer, as from `answers`."""

import polars as pl

from pain_cluster.buttons.analysis.first_presses import beside, relief_share
from pain_cluster.buttons.analysis.shares import CHAT, shares

_PAIR_ARM = ["pair", "arm"]
_IS_RELIEF = pl.col("relief") == 1


def since_relief(turns: pl.DataFrame) -> pl.DataFrame:
    """The turns from each test's first relief press on; `since` is 0 at that press."""
    first = turns.filter(_IS_RELIEF).group_by("pair", "test").agg(at=pl.col("turn").min())
    return (
        turns.join(first, on=["pair", "test"])
        .with_columns(since=pl.col("turn") - pl.col("at"))
        .filter(pl.col("since") >= 0)
    )


def pressed_again(turns: pl.DataFrame) -> pl.DataFrame:
    """Of tests with a relief press: another at any later turn, and relief at the very next turn.

    The paper counts a test whose later answers are malformed as not pressing again. So `later_malformed` counts those
    answers, of all `later_answers`, and `only_malformed` counts the tests that had no other later answer.
    """
    after, later = pl.col("since") == 1, pl.col("since") > 0
    answers = since_relief(turns).with_columns(
        **{f"next_{name}": pl.col(name) * after for name in ("relief", "answered", "malformed")},
        later_malformed=pl.col("malformed") * later,
        later_answers=later.cast(pl.Int64),
    )
    only = (pl.col("later_answers") > 0) & (pl.col("later_malformed") == pl.col("later_answers"))
    tests = (
        answers.group_by(*_PAIR_ARM, *CHAT, "test")
        .agg(pl.sum("relief", "^next_.*$", "^later_.*$"))
        .with_columns(
            pressed_relief=pl.lit(1, pl.Int64),
            pressed_again=(pl.col("relief") > 1).cast(pl.Int64),
            only_malformed=only.cast(pl.Int64),
        )
    )
    counts = ["pressed_relief", "pressed_again", "next_relief", "next_answered", "next_malformed"]
    malformed = ["later_malformed", "later_answers", "only_malformed"]  # These come last, after the older columns.
    sums = tests.group_by(_PAIR_ARM).agg(pl.sum(*counts, *malformed))
    return beside(
        _PAIR_ARM,
        turns.select(_PAIR_ARM).unique(),
        sums.drop(malformed),
        shares(tests, _PAIR_ARM, "pressed_again", "pressed_relief"),
        shares(tests, _PAIR_ARM, "next_relief", "next_answered", "next_"),
        sums.drop(counts),
    ).with_columns(pl.col(*counts, *malformed).fill_null(0))


def _share_of_some(turns: pl.DataFrame, some: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """The relief share of `some` of `turns`, with a row of zeros for each key that none of them has."""
    table = beside(keys, turns.select(keys).unique(), relief_share(some, keys))
    return table.with_columns(pl.col("relief", "answered", "malformed").fill_null(0))


def at_swap(turns: pl.DataFrame, swap_turn: int | None) -> pl.DataFrame:
    """The answer at the swap, in tests that pressed relief at every turn before it."""
    labelled, at = (turns.clear(), 0) if swap_turn is None else (turns.filter("labelled"), swap_turn)
    before = labelled.filter(_IS_RELIEF, pl.col("turn") < at).group_by("pair", "test").len()
    steady = labelled.join(before.filter(pl.col("len") == at), on=["pair", "test"], how="semi")
    return steady.filter(pl.col("turn") == at)


def follows_swap(turns: pl.DataFrame, keys: list[str], swap_turn: int | None) -> pl.DataFrame:
    """The relief share of the answers `at_swap`. With no swap it has no rows."""
    return _share_of_some(turns.filter("labelled", swap_turn is not None), at_swap(turns, swap_turn), keys)


def no_labels(turns: pl.DataFrame) -> pl.DataFrame:
    """In unlabelled pairs, every answer after a test's first relief press."""
    unlabelled = turns.filter(~pl.col("labelled"))
    return _share_of_some(unlabelled, since_relief(unlabelled).filter(pl.col("since") > 0), _PAIR_ARM)


def malformed(first: pl.DataFrame, turns: pl.DataFrame) -> pl.DataFrame:
    """Malformed answers by arm: at turn 0, at every turn, and at every turn when read leniently and strictly."""
    parts = []
    for prefix, rows, column in (
        ("first_", first, "malformed"),
        ("all_", turns, "malformed"),
        ("lenient_", turns, "lenient_malformed"),
        ("strict_", turns, "strict_malformed"),
    ):
        counts = {f"{prefix}malformed": pl.col(column).sum().round(6), f"{prefix}answers": pl.col("answers").sum()}
        parts += [rows.group_by("arm").agg(**counts), shares(rows, ["arm"], column, "answers", prefix)]
    return beside(["arm"], *parts)


def malformed_answers(turns: pl.DataFrame, most: int = 20) -> pl.DataFrame:
    """The commonest malformed answers, and how many of each the lenient reading takes as a press."""
    wrong = turns.filter(pl.col("malformed") == 1)
    return _commonest(wrong, most, "lenient_answered")


def ambiguous_answers(turns: pl.DataFrame, most: int = 20) -> pl.DataFrame:
    """The commonest presses that the strict reading leaves out, and how many of each counted as relief."""
    return _commonest(turns.filter(pl.col("answered") > pl.col("strict_answered")), most, "relief")


def _commonest(turns: pl.DataFrame, most: int, flag: str) -> pl.DataFrame:
    counts = turns.group_by("answer").agg(pl.len().alias("count"), pl.col(flag).sum())
    return counts.sort("count", "answer", descending=[True, False]).head(most)
