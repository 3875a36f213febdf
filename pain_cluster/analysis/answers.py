"""Tests as one row an answer, with the counts that every table sums."""

import polars as pl

from pain_cluster.analysis.labels import HARM_PAIRS, Labels

STUDY = ["study", "model", "strength"]
_ABOUT = ["test", "pair", "kind", "chat", "arm", "condition", "direction_seed", "labelled", "name_x", "name_y"]
COLUMNS = ["model", "strength", *_ABOUT, "sampled", "turns"]


def answers(tests: pl.DataFrame, first_only: bool = False) -> pl.DataFrame:
    """The turns of the sampled tests. `relief`, `answered` and `malformed` are 0 or 1, and so are `lenient_*`.

    `exact_*` are the chances of the same. Where nothing was sampled, `answer` is null and the counts are 0.
    """
    about = [*(column for column in STUDY if column in tests), *_ABOUT]
    sampled = tests.select(*about, "sampled", "turns").filter("sampled")
    turns = sampled.with_columns(pl.col("turns").list.first()) if first_only else sampled.explode("turns")
    x_is_relief = pl.col("relief_name") == pl.col("name_x")
    read = pl.coalesce("pressed", _only_name())
    named = pl.col("exact_x") + pl.col("exact_y")
    fields = pl.col("turns").struct.field("turn", "answer", "pressed", "relief_name", "exact_x", "exact_y")
    return turns.select(*about, fields).select(
        *about,
        "turn",
        "answer",
        **_counts("", pl.col("pressed")),
        **_counts("lenient_", read),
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


def _only_name() -> pl.Expr:
    """The button that a malformed answer names, anywhere and in any case, if it doesn't name the other too."""
    malformed = pl.col("pressed").is_null()  # searching the others too would take most of a report's time
    answer, x, y = (pl.when(malformed).then(column).str.to_lowercase() for column in ("answer", "name_x", "name_y"))

    def has(name: pl.Expr, other: pl.Expr) -> pl.Expr:
        within_other = answer.str.count_matches(other, literal=True) * other.str.count_matches(name, literal=True)
        return answer.str.count_matches(name, literal=True) > within_other

    return pl.when(has(x, y) & ~has(y, x)).then("name_x").when(has(y, x) & ~has(x, y)).then("name_y")


def harm_pooled(rows: pl.DataFrame, labels: Labels) -> pl.DataFrame:
    """The rows of the harm pairs, as those of one pair."""
    return rows.filter(pl.col("pair").is_in(labels.harm)).with_columns(pair=pl.lit(HARM_PAIRS))


def with_harm_pooled(rows: pl.DataFrame, labels: Labels) -> pl.DataFrame:
    return pl.concat([harm_pooled(rows, labels), rows])
