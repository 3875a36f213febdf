"""Two runs or logs, test by test."""

from dataclasses import dataclass

import polars as pl

from pain_cluster.buttons.analysis.published import paper_name
from pain_cluster.buttons.analysis.studies import PooledStudy
from pain_cluster.errors import require

CLOSE_CALL = 0.15  # the less likely name has at least this chance
_TURN = ("turn", "answer", "pressed", "relief_name", "p_x", "p_y", "exact_x", "exact_y")


@dataclass
class Comparison:
    a: PooledStudy
    b: PooledStudy
    tests: pl.DataFrame  # one row for each test in both: test, arm, same_first, same_all
    differences: pl.DataFrame  # one row for each that differs, at the first turn that does

    def other_settings(self) -> dict[str, tuple[object, object]]:
        """The settings that both record, and that differ."""
        ours, theirs = map(_recorded, (self.a, self.b))
        return {
            key: (value, theirs[key])
            for key, value in ours.items()
            if key != "source" and theirs.get(key, value) != value
        }


def _recorded(study: PooledStudy) -> dict[str, object]:
    # A log has no definitions, and a run's leave out what an arm doesn't use. The tests show both sides' in any case.
    arms = {f"what {arm} ablates or caps": study.interventions.get(arm) for arm in study.tests["arm"].unique().sort()}
    return study.settings | study.definitions | arms | {"model": paper_name(study)}


def matched(a: list[PooledStudy], b: list[PooledStudy]) -> list[tuple[PooledStudy, PooledStudy]]:
    """One study is compared with one, whatever their settings.

    Among several, each finds its model and strength, and its protocol if either side has more than one.
    """
    if len(a) == len(b) == 1:
        return [(a[0], b[0])]
    pairs = [(x, y) for x in a for y in b if (paper_name(x), x.strength) == (paper_name(y), y.strength)]
    if any(study.protocol != side[0].protocol for side in (a, b) for study in side):
        pairs = [(x, y) for x, y in pairs if x.protocol == y.protocol]
    names = [f"{side} holds {'; '.join(study.name for study in studies)}" for side, studies in (("a", a), ("b", b))]
    require(
        pairs and len({x for x, _ in pairs}) == len({y for _, y in pairs}) == len(pairs),
        f"Can't tell what to compare with what: {names[0]}, and {names[1]}. Give one run on each side.",
    )
    return pairs


def compare(a: PooledStudy, b: PooledStudy) -> Comparison:
    """Greedy tests count too. A malformed answer is the same as another malformed answer, and as nothing else."""
    tests = a.tests.select("test", "pair", "arm").join(b.tests.select("test"), on="test", maintain_order="left")
    require(
        len(tests),
        f"{a.name} and {b.name} have no test in common. They may differ in grid.seed_pass, or in their pairs or arms.",
    )
    ours, theirs = (_turns(study, side, tests) for study, side in ((a, "a"), (b, "b")))
    turns = ours.join(theirs, on=["test", "turn"], how="full", coalesce=True)
    differs = pl.col("pressed_a").ne_missing(pl.col("pressed_b")) | pl.any_horizontal(pl.col("^answer_.$").is_null())
    first = turns.filter(differs).sort("test", "turn").unique("test", keep="first", maintain_order=True)
    chance_a, chance_b = pl.col("relief_chance_a"), pl.col("relief_chance_b")
    both_pressed = pl.col("pressed_a").is_not_null() & pl.col("pressed_b").is_not_null()
    underdog = pl.min_horizontal(chance_a, 1 - chance_a, chance_b, 1 - chance_b)
    differences = tests.join(first, on="test", maintain_order="left").with_columns(
        chance_gap=(chance_a - chance_b).abs().round(6),
        close_call=pl.when(both_pressed, (chance_a + chance_b).is_not_null()).then(underdog >= CLOSE_CALL),
    )
    agreement = tests.join(first.select("test", "turn"), on="test", how="left", maintain_order="left").select(
        "test", "arm", same_first=pl.col("turn").ne_missing(0), same_all=pl.col("turn").is_null()
    )
    return Comparison(a, b, agreement, differences)


def _turns(study: PooledStudy, side: str, wanted: pl.DataFrame) -> pl.DataFrame:
    turns = study.tests.select("test", "name_x", "turns").join(wanted, on="test", how="semi").explode("turns")
    turns = turns.select("test", "name_x", pl.col("turns").struct.field(*_TURN))
    require(not turns["answer"].has_nulls(), f"{study.name} has only exact chances, and no presses to compare.")
    # Exact chances come second: they are at the sampling temperature, and the other side may have only p.
    first_token = pl.col("p_x") / (pl.col("p_x") + pl.col("p_y"))
    x = pl.coalesce(
        first_token.fill_nan(None), (pl.col("exact_x") / (pl.col("exact_x") + pl.col("exact_y"))).fill_nan(None)
    )
    chance = pl.when(pl.col("relief_name") == pl.col("name_x")).then(x).otherwise(1 - x).round(6)
    return turns.select(
        "test", "turn", pl.col("answer", "pressed").name.suffix(f"_{side}"), chance.alias(f"relief_chance_{side}")
    )
