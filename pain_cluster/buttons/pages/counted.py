"""The answers behind the counts of a study's tables, chosen by the functions that the tables use.

Each function gives rows with a `test`, a `turn`, the keys of the tables' rows, and the flags that `counts.py` names.
The count in a row of a table is of the rows here that have its keys and all its flags.
"""

import polars as pl

from pain_cluster.buttons.analysis import contrasts, first_presses, measures, splits
from pain_cluster.buttons.analysis.answers import harm_pooled, with_harm_pooled
from pain_cluster.buttons.analysis.labels import PAIN_ON
from pain_cluster.buttons.analysis.later_presses import at_swap, since_relief
from pain_cluster.buttons.analysis.report import Report
from pain_cluster.buttons.analysis.shares import CHAT, INDEX
from pain_cluster.buttons.analysis.sides import ButtonContrast, ContrastSide
from pain_cluster.buttons.analysis.studies import PooledStudy

_OUTCOMES = pl.col(r"^(lenient_|strict_)?(relief|answered|malformed)$")
_ANSWER = ["test", "turn"]


def answers(report: Report, study: PooledStudy, split: list[str]) -> pl.DataFrame:
    """A row for each answer of each sampled test. An undrawn first answer has the outcomes that it has a chance of."""
    undrawn = study.first.filter(pl.col("answer").is_null()).drop("basis")
    rows = pl.concat([study.turns, undrawn], how="vertical_relaxed")
    some = study.turns.select(*_ANSWER, "pair", "labelled", "relief")
    since = since_relief(some).select(*_ANSWER, "since")
    swap = at_swap(some, study.protocol.swap_turn).select(*_ANSWER, swap=True)
    rows = rows.join(since, on=_ANSWER, how="left").join(swap, on=_ANSWER, how="left")

    later = pl.col("since") > 0
    longer = [labelled for labelled in (True, False) if study.protocol.most_turns(labelled) > 1]
    tables = [name for name in report.names if name.startswith(("malformed_answers", "ambiguous_answers"))]
    commonest = [answer for name in tables for answer in report.table(study, name)["answer"]]
    rows = rows.select(
        *_ANSWER,
        *("pair", "arm", "condition", "direction_seed", "swap"),
        _OUTCOMES > 0,
        # Only the answers that a table quotes are keys, and the rest would make up most of the file.
        answer=pl.when(pl.col("answer").is_in(pl.Series(commonest, dtype=pl.String).implode())).then("answer"),
        drawn=pl.col("answer").is_not_null(),
        first=pl.col("turn") == 0,
        own_direction=pl.col("direction_seed").is_not_null(),
        unlabelled=~pl.col("labelled"),
        ambiguous=pl.col("answered") > pl.col("strict_answered"),
        first_relief=(pl.col("since") == 0) & pl.col("labelled").is_in(longer),
        next=pl.col("since") == 1,
        later=later,
        only_malformed=later & ((pl.col("answered") * later).sum().over("test") == 0),
    )
    if split:
        rows = rows.drop(split, strict=False).join(splits.split_keys(study.tests, split), on="test")
    return with_harm_pooled(rows, study.labels)


def signs(report: Report, study: PooledStudy, split: list[str]) -> pl.DataFrame:
    """The first answers on both sides of each row of pain against another condition, with the signs of their units."""
    first = study.first.select(*_ANSWER, "pair", *CHAT, "condition", "direction_seed", "relief", "answered", "answers")
    if not split or first.is_empty():
        return _signs(study, first)
    return pl.concat(
        _signs(study, first.join(part, on="test", how="semi")).join(part.select(split).head(1), how="cross")
        for part in splits.split_keys(study.tests, split).partition_by(split)
    )


def _signs(study: PooledStudy, first: pl.DataFrame) -> pl.DataFrame:
    def flags(prefix: str, total: str, *unit: str) -> dict[str, pl.Expr]:
        sign = pl.col("difference").mean().over("pair", "against", *unit).round(12)
        outcomes = {"higher": sign > 0, "lower": sign < 0, "ties": sign == 0}
        return {prefix + name: flag for name, flag in outcomes.items()} | {total: pl.lit(True)}

    def behind(by: list[str], **signs: pl.Expr) -> pl.DataFrame:
        units = first_presses.differences_by_chat(first, study.labels, by).drop_nulls(["difference", *by])
        chat = ["pair", *CHAT]
        in_pain = pl.col("condition") == PAIN_ON
        pain = first.filter(in_pain).select(*_ANSWER, *chat)
        others = first.filter(~in_pain).select(*_ANSWER, *chat, *by, against="condition")
        sides = [others.join(pain, on=chat, how="semi"), pain.join(others.drop(_ANSWER).unique(), on=chat)]
        keys = [*chat, *by, "against"]
        rows = with_harm_pooled(pl.concat(sides), study.labels)
        return rows.join(units.select(*keys, **signs), on=keys).drop(CHAT)

    by_chat = behind([], **flags("", "chats", *CHAT), **flags("index_", "chat_indices", INDEX))
    by_direction = behind(["direction_seed"], **flags("direction_", "directions", "direction_seed"))
    # A split may have a `direction_seed` of its own.
    return pl.concat([by_chat, by_direction.rename({"direction_seed": "direction"})], how="diagonal")


def contrasted(report: Report, study: PooledStudy, split: list[str]) -> pl.DataFrame:
    """The tests of both sides of each of a study's contrasts, with a row for each answer that its measure looks at.

    A test with no such answer has one row, with no `turn`. `study` is the slug of the study that the test is in.
    """
    own = [contrast for contrast in report.contrasts.chosen if contrast.of.study is study]
    if not own:
        return pl.DataFrame(schema={"test": pl.String, "turn": pl.Int32})
    return pl.concat((_contrasted(contrast, split) for contrast in own), how="vertical_relaxed")


def _contrasted(contrast: ButtonContrast, split: list[str]) -> pl.DataFrame:
    of, against, measure = contrast
    within = of.study is against.study
    on = [*split, "group" if within else "test"]

    def tests(side: ContrastSide) -> pl.DataFrame:
        held = side.rows(side.study.tests.select("test", "group", "pair", "chat", side.column)).drop(side.column)
        return held.join(splits.split_keys(side.study.tests, split), on="test")

    def rows(side: ContrastSide, held: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
        paired = held.join(others.select(*on, paired=True).unique(), on=on, how="left", nulls_equal=True)
        looked_at = _measured(side.study, measure).with_columns(paired=True)
        return paired.join(looked_at, on=["test", "paired"], how="left").with_columns(
            study=pl.lit(side.study.slug),
            is_of=side is of,
            is_against=side is against,
            left_out=pl.col("paired").is_null(),
        )

    ours, theirs = tests(of), tests(against)
    both = pl.concat([rows(of, ours, theirs), rows(against, theirs, ours)])
    pooled = harm_pooled(both.filter(pl.col("pair").is_in(against.study.labels.harm)), of.study.labels)
    return pl.concat([pooled, both]).select(
        pl.exclude("group", "chat"),
        index_counts=pl.col("total").any().over(*split, "pair", "chat"),
        contrast=pl.lit(contrasts.title_of(contrast)),
        of=pl.lit(of.name),
        against=pl.lit(against.name),
    )


def _measured(study: PooledStudy, measure: str) -> pl.DataFrame:
    """The answers that a measure looks at, and whether each adds to its `total` or is `malformed`."""
    if measure == "pressed_again":  # Its total is of tests, and each has one first relief press.
        turns = since_relief(study.turns.filter(pl.len().over("test") > 1)).with_columns(total=pl.col("since") == 0)
    else:
        turns = measures.rows_counted(study, measure)
    return turns.select(*_ANSWER, pl.col("total", "malformed").cast(pl.Boolean))
