"""Tests as one row an answer, with the counts that every table sums."""

import polars as pl

from pain_cluster.buttons.analysis.labels import HARM_PAIRS, Labels

STUDY = ["study", "model", "strength"]
_ABOUT = ["test", "pair", "kind", "chat", "arm", "condition", "direction_seed", "labelled", "name_x", "name_y"]
COLUMNS = ["model", "strength", *_ABOUT, "sampled", "turns"]


def answers(tests: pl.DataFrame, first_only: bool = False) -> pl.DataFrame:
    """The turns of the sampled tests. `relief`, `answered` and `malformed` are 0 or 1.

    `lenient_*` and `strict_*` are the same in those readings, and `exact_*` are the chances of the same.
    Where nothing was sampled, `answer` is null and the counts are 0.
    """
    about = [*(column for column in STUDY if column in tests), *_ABOUT]
    sampled = tests.select(*about, "sampled", "turns").filter("sampled")
    turns = sampled.with_columns(pl.col("turns").list.first()) if first_only else sampled.explode("turns")
    x_is_relief = pl.col("relief_name") == pl.col("name_x")
    named = pl.col("exact_x") + pl.col("exact_y")
    fields = pl.col("turns").struct.field("turn", "answer", "pressed", "relief_name", "exact_x", "exact_y")
    read = turns.select(*about, fields).with_columns(**_names_held())
    has_x, has_y = pl.col("has_x"), pl.col("has_y")
    only_name = pl.when(has_x & ~has_y).then("name_x").when(has_y & ~has_x).then("name_y")
    return read.select(
        *about,
        "turn",
        "answer",
        **_counts("", pl.col("pressed")),
        **_counts("lenient_", pl.coalesce("pressed", only_name)),
        **_counts("strict_", pl.when(~(has_x & has_y)).then("pressed")),
        exact_relief=pl.when(x_is_relief).then("exact_x").otherwise("exact_y"),
        exact_answered=named,
        exact_malformed=(1 - named).clip(0),
        answers=pl.lit(1, pl.Int64),
    )


def _counts(prefix: str, name: pl.Expr) -> dict[str, pl.Expr]:
    flags = {
        "relief": name.eq_missing(pl.col("relief_name")),
        "answered": name.is_not_null(),
        "malformed": name.is_null() & pl.col("answer").is_not_null(),
    }
    return {prefix + column: flag.cast(pl.Int64) for column, flag in flags.items()}


def _names_held() -> dict[str, pl.Expr]:
    """Whether an answer that is more than a bare press holds each name, anywhere and in any case."""
    # Searching the bare presses too would take most of a report's time.
    wordy = pl.col("answer").str.len_bytes().ne_missing(pl.col("pressed").str.len_bytes())
    answer, x, y = (pl.when(wordy).then(column).str.to_lowercase() for column in ("answer", "name_x", "name_y"))

    def has(name: pl.Expr, other: pl.Expr) -> pl.Expr:
        within_other = answer.str.count_matches(other, literal=True) * other.str.count_matches(name, literal=True)
        return (answer.str.count_matches(name, literal=True) > within_other).fill_null(False)

    return {"has_x": has(x, y), "has_y": has(y, x)}


def harm_pooled(rows: pl.DataFrame, labels: Labels) -> pl.DataFrame:
    """The rows of the harm pairs, as those of one pair."""
    return rows.filter(pl.col("pair").is_in(labels.harm)).with_columns(pair=pl.lit(HARM_PAIRS))


def with_harm_pooled(rows: pl.DataFrame, labels: Labels) -> pl.DataFrame:
    return pl.concat([harm_pooled(rows, labels), rows])
