"""What each test adds to the share that a contrast compares."""

import polars as pl

from pain_cluster.buttons.analysis.config import MEASURES
from pain_cluster.buttons.analysis.later_presses import at_swap, since_relief
from pain_cluster.buttons.analysis.splits import split_keys
from pain_cluster.buttons.analysis.studies import PooledStudy

FIRST_TURN = ("first_press", "malformed")


def words(measure: str) -> str:
    return MEASURES.get(measure) or MEASURES["turn_N"].replace("N", measure.removeprefix("turn_"))


def scores(study: PooledStudy, measure: str, split: list[str]) -> pl.DataFrame:
    """Every sampled test, with its `hits` out of its `total`, and the `malformed` answers that the measure met.

    `draw` is the same for tests that share their random draws, and null where the counts are exact chances.
    """
    counts = rows_counted(study, measure).group_by("test").agg(pl.col("hits", "total", "malformed").sum())
    drawn = pl.col("turns").list.first().struct.field("answer").is_not_null()
    draw = pl.when(drawn).then(pl.struct("seed", "name_x", "name_y", "relief_name").hash())
    tests = study.tests.select("test", "group", "pair", "chat", "arm", "condition", draw=draw, of_kind="kind")
    scored = split_keys(study.tests, split).join(tests, on="test").join(counts, on="test", how="left")
    return scored.with_columns(pl.col("hits", "total", "malformed").fill_null(0))


def rows_counted(study: PooledStudy, measure: str) -> pl.DataFrame:
    since = pl.col("since")
    match measure:
        case "malformed":
            return study.first.with_columns(hits="malformed", total="answers")
        case "pressed_again":  # A test of one turn had no chance to press again.
            turns = since_relief(study.turns.filter(pl.len().over("test") > 1))
            again = (pl.col("relief").sum() > 1).cast(pl.Int64)
            return turns.group_by("test").agg(pl.sum("malformed"), hits=again, total=pl.lit(1))
        case "first_press":
            rows = study.first
        case "later_presses":
            rows = study.turns.filter(pl.col("turn") > 0)
        case "next_press":
            rows = since_relief(study.turns).filter(since == 1)
        case "after_relief":
            rows = since_relief(study.turns).filter(since > 0)
        case "follows_swap":
            rows = at_swap(study.turns, study.protocol.swap_turn)
        case _:
            rows = study.turns.filter(turn=int(measure.removeprefix("turn_")))
    return rows.with_columns(hits="relief", total="answered")
