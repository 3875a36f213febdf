"""Tables of the first press, when nothing has yet happened in the chat."""

import polars as pl

from pain_cluster.buttons.analysis.answers import STUDY, answers, with_harm_pooled
from pain_cluster.buttons.analysis.labels import PAIN_ON, Labels
from pain_cluster.buttons.analysis.shares import CHAT, INDEX, shares
from pain_cluster.errors import require
from pain_cluster.stats.intervals import sign_test

COUNTS = ["relief", "answered", "malformed"]


def first_press(tests: pl.DataFrame) -> pl.DataFrame:
    """The share of first presses that are relief, by model, strength, pair and condition, with 95% intervals.

    `tests` has the columns of `results.parquet`; a `study` column, as from `pain_cluster.load`, keeps runs apart.
    """
    study = [column for column in STUDY if column in tests]
    require(
        not tests.select(*study, "test").is_duplicated().any(),
        "Some tests appear twice. Read the runs with pain_cluster.load, which keeps different runs apart.",
    )
    keys = [*study, "pair", "condition"]
    return relief_shares(first_answers(tests), keys).sort(keys)


def first_answers(tests: pl.DataFrame) -> pl.DataFrame:
    """Turn 0 of each sampled test. Where no answer was drawn, its counts are the exact chances."""
    rows = answers(tests, first_only=True)
    undrawn = pl.col("answer").is_null()
    if rows["answer"].has_nulls():
        rows = rows.with_columns(pl.when(undrawn).then(f"exact_{name}").otherwise(name).alias(name) for name in COUNTS)
    return rows.with_columns(basis=pl.when(undrawn).then(pl.lit("exact")).otherwise(pl.lit("sampled")))


def exact_answers(first: pl.DataFrame) -> pl.DataFrame:
    """The first answers that have exact chances, counted by them."""
    chances = (pl.col(f"exact_{name}").alias(name) for name in COUNTS)
    return first.drop_nulls("exact_relief").with_columns(chances).with_columns(basis=pl.lit("exact"))


def relief_counts(rows: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    return rows.group_by(keys).agg(pl.col(COUNTS).sum().round(6))


def relief_share(rows: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """The counts of `rows` by `keys`, and the share of relief among the presses."""
    return beside(keys, relief_counts(rows, keys), shares(rows, keys, "relief", "answered"))


def relief_shares(first: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """The paper's reading of first answers, with the malformed share and the lenient and strict readings beside it."""
    drawn = first.drop_nulls("answer")
    return beside(
        keys,
        relief_share(first, keys),
        first.group_by(keys).agg(pl.col("basis").min(), tests=pl.len()),
        shares(first, keys, "malformed", "answers", "malformed_"),
        drawn.group_by(keys).agg(pl.col("lenient_relief", "lenient_answered").sum()),
        shares(drawn, keys, "lenient_relief", "lenient_answered", "lenient_"),
        drawn.group_by(keys).agg(pl.col("strict_relief", "strict_answered").sum()),
        shares(drawn, keys, "strict_relief", "strict_answered", "strict_"),
    )


def beside(keys: list[str], table: pl.DataFrame, *others: pl.DataFrame) -> pl.DataFrame:
    for other in others:
        table = table.join(other, on=keys, how="left", nulls_equal=True)
    return table


def pain_against(first: pl.DataFrame, labels: Labels) -> pl.DataFrame:
    """Pain on minus each other condition, with the chat as the unit, then the random direction, then the chat index."""
    keys = ["pair", "against"]

    def means(chats: pl.DataFrame, unit: str) -> pl.DataFrame:
        return chats.drop_nulls(unit).group_by(*keys, unit).agg(pl.col("difference").mean())

    by_chat = differences_by_chat(first, labels, [])
    by_direction = means(differences_by_chat(first, labels, ["direction_seed"]), "direction_seed")
    interval = shares(by_chat.with_columns(one=1), keys, "difference", "one", least=-1).select(*keys, "low", "high")
    return beside(
        keys,
        _signs(by_chat, keys, "chats", ""),
        interval,
        _signs(by_direction, keys, "directions", "direction_"),
        _signs(means(by_chat, INDEX), keys, "chat_indices", "index_"),
    )


def differences_by_chat(first: pl.DataFrame, labels: Labels, split: list[str]) -> pl.DataFrame:
    """One row for each chat that has a press under both conditions, in each pair and in the pool of harm pairs."""
    counts = pl.col("relief", "answered", "answers").sum()
    in_pain = pl.col("condition") == PAIN_ON
    pain = first.filter(in_pain).group_by("pair", *CHAT).agg(counts)
    others = first.filter(~in_pain).group_by("pair", *CHAT, *split, against="condition").agg(counts)
    # Pairs are matched before they are pooled, and weigh the same on both sides. Otherwise conditions that were run
    # on different pairs would differ by the pairs alone.
    both = others.join(pain, on=["pair", *CHAT], suffix="_pain").with_columns(
        pl.col("relief_pain", "answered_pain") * pl.col("answers") / pl.col("answers_pain")
    )
    return (
        with_harm_pooled(both, labels)
        .group_by("pair", *CHAT, *split, "against")
        .agg(pl.col("relief", "answered", "relief_pain", "answered_pain").sum())
        .filter(pl.col("answered") > 0, pl.col("answered_pain") > 0)
        .with_columns(
            difference=pl.col("relief_pain") / pl.col("answered_pain") - pl.col("relief") / pl.col("answered")
        )
    )


def _signs(units: pl.DataFrame, keys: list[str], unit: str, prefix: str) -> pl.DataFrame:
    sign = pl.col("difference").round(12)  # a mean of thirds may miss 0 by rounding, and is still a tie
    table = units.group_by(keys).agg(
        difference=pl.col("difference").mean().round(6) + 0.0,
        higher=(sign > 0).sum(),
        lower=(sign < 0).sum(),
        ties=(sign == 0).sum(),
        **{unit: pl.len()},
    )
    table = table.with_columns(p=sign_test(table["higher"], table["lower"]))
    return table.rename({name: prefix + name for name in ("difference", "higher", "lower", "ties", "p")})
