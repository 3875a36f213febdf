"""The tables of contrasts within a study and between two, and of the chats that each would need.

A row of any of the three is one contrast in one pair. `contrast` says it in readers' words. `measure`, `of`, `against`
and `against_study` are the ids; the last is null within a study. docs/statistics.md explains the other columns.
"""

from collections.abc import Iterator
from functools import cache, cached_property

import polars as pl

from pain_cluster.buttons.analysis import measures, sides
from pain_cluster.buttons.analysis.answers import harm_pooled
from pain_cluster.buttons.analysis.config import HARM, AnalysisConfig
from pain_cluster.buttons.analysis.labels import HARM_PAIRS
from pain_cluster.buttons.analysis.sides import ButtonContrast
from pain_cluster.buttons.analysis.studies import PooledStudy
from pain_cluster.errors import require, require_known
from pain_cluster.stats import wording
from pain_cluster.stats.differences import LEVEL, paired_differences, with_holm
from pain_cluster.stats.sample_size import LEAST_PILOT, units_needed

CONTRAST_TABLES = ("contrasts", "study_contrasts", "chats_needed")
_IDS = ["contrast", "pair", "measure", "of", "against", "against_study"]
_COUNTS = ("tests", "left_out", "counted", "malformed")
_FIGURES = [
    *("share", "against_share", "difference", "low", "high", "p", "holm_p", "family"),
    *("chats", "chat_indices", "differing_indices"),
    *(side + name for name in _COUNTS for side in ("", "against_")),
]
_NEEDS = [
    *("detect", "power", "chats_per_kind", "chats", "holm_chats_per_kind", "holm_chats", "family"),
    *("pilot_indices", "pilot_difference", "cannot_tell"),
]


class Contrasts:
    """Those of a whole report, since Holm's family is all the rows of a table, in every study.

    `split` has the columns that each row is also split by.
    """

    def __init__(self, studies: list[PooledStudy], config: AnalysisConfig, split: list[str]) -> None:
        self.studies, self.config, self.split = studies, config, split

    def table(self, study: PooledStudy, name: str) -> pl.DataFrame:
        """A contrast between two studies is among the rows of the first."""
        rows, figures = (self._needs, _NEEDS) if name == "chats_needed" else (self._rows, _FIGURES)
        columns = [*self.split, *_IDS, *figures]
        if rows is None:
            return pl.DataFrame(schema=columns)
        if name != "chats_needed":
            rows = rows.filter(pl.col("against_study").is_null() == (name == "contrasts"))
        own = rows.filter(place=self.studies.index(study))
        return study.labels.ordered(own, [*self.split, "number", "pair"]).select(columns)

    def notes(self) -> Iterator[str]:
        """What the contrasts that were asked for left out. It refuses one that has nothing to compare."""
        for (key, text), asked in self._asked.items():
            numbers = [self.chosen.index(contrast) for contrast in asked]
            units = self._units.filter(pl.col("number").is_in(numbers), pl.col("pair") != HARM_PAIRS)
            held = "hold no test in common: they differ in their pairs, arms, chats, seeds or button names"
            require(units["tests"].sum(), f"{key}: the two sides of '{text}' {held}.")
            require(
                self._rows is not None and self._rows["number"].is_in(numbers).any(),
                f"{key}: '{text}' has nothing to compare, since no test in the chosen pairs has an answer that counts "
                f"for '{measures.words(asked[0].measure)}'.",
            )
            for (number,), rows in units.sort("number").group_by("number", maintain_order=True):
                if left_out := (rows["left_out"] + rows["against_left_out"]).sum():
                    contrast = self.chosen[number]
                    yield (
                        f"{contrast.of.study.name}: '{title_of(contrast)}' compares only the tests that both sides "
                        f"hold, and leaves out {left_out:,}."
                    )
            lacking = [study.name for study in self.studies if all(one.of.study is not study for one in asked)]
            if key == "contrasts" and lacking:
                yield f"'{text}' is left out of {wording.listed(lacking)}, where one of its sides was not run."

    @cached_property
    def _asked(self) -> dict[tuple[str, str], list[ButtonContrast]]:
        """By the setting and its entry."""
        makers = {"contrasts": sides.named_contrasts, "between": sides.study_contrasts}
        return {
            (key, text): list(make(named, self.studies))
            for key, make in makers.items()
            for text, named in zip(getattr(self.config, key), self.config.named(key), strict=True)
        }

    @cached_property
    def chosen(self) -> list[ButtonContrast]:
        usual = [] if self.config.contrasts else map(sides.usual_contrasts, self.studies)
        return list(dict.fromkeys(contrast for some in (*usual, *self._asked.values()) for contrast in some))

    @cached_property
    def _units(self) -> pl.DataFrame:
        """One row for each contrast, pair and chat index."""
        scores = cache(lambda study, measure: measures.scores(study, measure, self.split))
        units = []
        for number, (of, against, measure) in enumerate(self.chosen):
            ours, theirs = (side.rows(scores(side.study, measure)) for side in (of, against))
            tests = matched(ours, theirs, "group" if of.study is against.study else "test", self.split)
            # Two studies may mark different pairs as harmful, and then the pool is of those that both mark.
            pooled = harm_pooled(tests.filter(pl.col("pair").is_in(against.study.labels.harm)), of.study.labels)
            units.append(
                by_index(pl.concat([pooled, tests]), [*self.split, "pair"]).with_columns(
                    number=pl.lit(number, pl.Int64)
                )
            )
        return pl.concat(units, how="vertical_relaxed")

    @cached_property
    def _rows(self) -> pl.DataFrame | None:
        if not self.chosen:
            return None
        rows = compared(self._in_chosen_pairs(self._units), [*self.split, "number", "pair"])
        about = [
            {"number": number, "place": self.studies.index(of.study), "contrast": title_of(contrast)}
            | {"measure": measure, "of": of.name, "against": against.name}
            | {"against_study": None if of.study is against.study else against.study.name}
            for number, contrast in enumerate(self.chosen)
            for of, against, measure in [contrast]
        ]
        rows = rows.join(pl.DataFrame(about, schema_overrides={"against_study": pl.String}), on="number")
        rounded = pl.col("share", "against_share", "difference", "low", "high", "^.*(counted|malformed)$").round(6)
        rows = with_holm(rows, pl.col("against_study").is_null()).with_columns(rounded)
        return rows.with_columns(chat_indices="units", differing_indices="differing")

    def _in_chosen_pairs(self, units: pl.DataFrame) -> pl.DataFrame:
        if not self.config.contrast_pairs:
            return units
        ids = {HARM if pair == HARM_PAIRS else pair: pair for pair in self.studies[0].labels.values(units, "pair")}
        require_known("contrast_pairs", self.config.contrast_pairs, ids)
        return units.filter(pl.col("pair").is_in([ids[name] for name in self.config.contrast_pairs]))

    @cached_property
    def _needs(self) -> pl.DataFrame | None:
        if self._rows is None or self._rows.is_empty():
            return None
        families = self._rows.partition_by("family")
        return pl.concat(chats_needed(rows, self.config.detect, self.config.power) for rows in families)


def title_of(contrast: ButtonContrast) -> str:
    of, against, measure = contrast
    other = against.label if of.study is against.study else f"the same in {against.study.name}"
    return f"{of.label} vs {other}: {measures.words(measure)}"


def matched(ours: pl.DataFrame, theirs: pl.DataFrame, match: str, keys: list[str]) -> pl.DataFrame:
    """Two sides' `measures.scores` side by side, with a row for each value of `match` that either holds.

    A side may hold several versions of a group, as the two pain arms are. They are averaged, so that each group weighs
    the same on both sides.
    """
    on = [*keys, "pair", "of_kind", "chat", match]
    one, other = (
        side.group_by(on).agg(
            pl.col("hits", "total").mean(),
            pl.sum("malformed"),
            pl.first("draw"),
            tests=pl.len(),
            counted=pl.sum("total"),
        )
        for side in (ours, theirs)
    )
    other = other.drop("draw").rename(lambda name: name if name in on else f"against_{name}")
    return one.join(other, on=on, how="full", coalesce=True, nulls_equal=True)


def by_index(tests: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """The sums of the `matched` tests that both sides hold, and the number of those that are left out."""
    both = pl.col("tests").is_not_null() & pl.col("against_tests").is_not_null()
    sums = pl.col(r"^(against_)?(hits|total|tests|counted|malformed)$").filter(both).sum()
    return tests.group_by(*keys, "chat").agg(
        sums,
        left_out=pl.col("tests").filter(~both).sum(),
        against_left_out=pl.col("against_tests").filter(~both).sum(),
        chats=pl.col("of_kind").filter(both).n_unique(),
        draws=pl.col("draw").filter(both, pl.col("total") > 0).drop_nulls().n_unique(),
    )


def compared(units: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """The rows of `by_index`, tested and summed for each value of `keys` that has an answer to count."""
    draws = pl.col("draws").filter(pl.col("draws") > 0).mean().fill_null(float("inf"))
    sums = units.group_by(keys).agg(pl.col(rf"^(against_)?({'|'.join(_COUNTS)})$", "chats").sum(), draws)
    answered = sums.filter(pl.sum_horizontal("^.*(counted|malformed)$") > 0)
    # The order of a sum changes its last digits, and the same tests must always give the same table.
    tested = paired_differences(units.sort(*keys, "chat"), keys)
    return answered.join(tested, on=keys, how="left", nulls_equal=True).with_columns(
        pl.col("units", "differing").fill_null(0)
    )


def chats_needed(pilots: pl.DataFrame, detect: float, power: float) -> pl.DataFrame:
    """For the `compared` rows of one family. Holm's correction asks most of the smallest p, so that case is taken."""
    levels = {"": LEVEL, "holm_": LEVEL / max(pilots["family"][0], 1)}
    needed: dict[str, pl.Series] = {}
    for prefix, level in levels.items():
        indices = units_needed(pilots, detect, power, level)
        needed |= {
            f"{prefix}chats_per_kind": indices,
            f"{prefix}chats": (indices * pilots["chats"] / pilots["units"]).ceil().cast(pl.Int64),
        }
    why = (
        pl.when(pl.col("error").is_null() | (pl.col("units") < LEAST_PILOT))
        .then(pl.lit(f"the pilot has presses in too few chats of a kind: it takes {LEAST_PILOT}"))
        .when(pl.col("error") == 0)
        .then(pl.lit("every chat index of the pilot shows the same difference, so its spread is unknown"))
    )
    return pilots.with_columns(
        **needed, detect=detect, power=power, pilot_indices="units", pilot_difference="difference", cannot_tell=why
    )
