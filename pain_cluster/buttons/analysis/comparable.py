"""Whether shares that are shown together rest on the same tests, and notes for those that don't."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from pain_cluster.buttons.analysis.answers import with_harm_pooled
from pain_cluster.buttons.analysis.labels import HARM_PAIRS, Labels
from pain_cluster.buttons.analysis.studies import PooledStudy
from pain_cluster.buttons.analysis.swept import STRENGTH, SweptNumber, like_studies, shared_name
from pain_cluster.stats import wording

# What two sets of tests can differ in, as the notes call it, and the columns that show it.
_ASPECTS = {"chats": ["kind", "chat"], "pairs": ["own_pair"], "arms": ["arm"], "seeds": ["seed_of_chat_0"]}


def uneven_pairs(study: PooledStudy) -> list[str]:
    """The pairs, and their pool, whose arms don't all hold the same chats, sides and seeds."""
    tests = with_harm_pooled(study.tests.select("pair", "arm", "group", "sampled").filter("sampled"), study.labels)
    held = tests.group_by("pair", "arm").agg(held=_digest("group"))
    return study.labels.values(held.filter(pl.col("held").n_unique().over("pair") > 1), "pair")


def uneven_notes(study: PooledStudy) -> list[str]:
    """For a study whose grid has gaps, as when it pools runs of different pairs and arms."""
    held = study.tests.select("arm", "group", "sampled").filter("sampled").group_by("arm").agg(held=_digest("group"))
    if held["held"].n_unique() < 2:
        return []
    rows = [f"'{study.labels.label('pair', pair)}'" for pair in uneven_pairs(study)]
    where = wording.listed([*rows, "the table of malformed answers"])
    return [
        f"Its arms don't all hold the same tests, so they aren't comparable in {where}. "
        "The table of pain against the other conditions uses only the pairs and chats that both sides hold."
    ]


@dataclass(frozen=True)
class Curve:
    """One condition's or arm's shares in one pair, over a swept number."""

    lines: list[list[float]]  # the values that hold the same tests, with the longest line first
    differences: str  # what the lines differ in
    missing: list[float]  # the values that hold none of its tests

    def gaps(self, number: str) -> Iterator[str]:
        if len(self.lines) > 1:
            lines = wording.listed([f"[{_numbers(line)}]" for line in sorted(self.lines)])
            yield f"{_plural(number).capitalize()} {lines} hold different {self.differences}, so they aren't joined"
        if self.missing:
            yield f"There are no tests at {number} {_numbers(self.missing)}"


@dataclass(eq=False)
class Sweep:
    """Studies that differ in one number, and perhaps in which tests they hold."""

    studies: list[PooledStudy]
    number: SweptNumber = STRENGTH

    @cached_property
    def values(self) -> dict[PooledStudy, float]:
        return {study: value for study in self.studies if (value := self.number.of(study)) is not None}

    @property
    def over(self) -> str:
        """The number's name."""
        return self.number.name(self.labels)

    @property
    def column(self) -> str:
        """What has a curve of its own. Arms of one condition are the same up to the first press."""
        return "arm" if self.number.acts_later else "condition"

    @cached_property
    def labels(self) -> Labels:
        """Those of all the studies, since each may have pairs and arms of its own."""
        every = [study.labels for study in self.studies]
        names = {
            column: {name: label for labels in every for name, label in labels.names[column].items()}
            for column in every[0].names
        }
        return replace(every[0], names=names)

    @cached_property
    def pools_harm(self) -> bool:
        """A pool of other pairs at each value would bend the curve by itself."""
        return len({frozenset(study.labels.harm) & set(study.first["pair"].unique()) for study in self.studies}) == 1

    @cached_property
    def curves(self) -> dict[str, dict[str, Curve]]:
        """By pair and then by condition or arm, in the order of display."""
        if len(self.studies) < 2:
            return {}
        points = pl.concat(map(self._points, self.studies))
        curves: dict[str, dict[str, Curve]] = {}
        ordered = self.labels.ordered(points, ["pair", self.column, "value"])
        for (pair, condition), rows in ordered.group_by("pair", self.column, maintain_order=True):
            lines = rows.group_by("held", maintain_order=True).agg("value")["value"].to_list()
            differences = [aspect for aspect in _ASPECTS if rows[aspect].n_unique() > 1]
            curves.setdefault(pair, {})[condition] = Curve(
                sorted(lines, key=len, reverse=True),
                wording.listed(differences) or "tests or wording",
                [value for value in self.values.values() if value not in rows["value"]],
            )
        return curves

    def _points(self, study: PooledStudy) -> pl.DataFrame:
        """For each pair and condition, a digest of its tests and of each of their `_ASPECTS`."""
        # A log records no materials or design, so the words up to the first question stand for them.
        opening = pl.col("messages").list.head(3).list.eval(pl.element().struct.field("content").cast(pl.String))
        tests = study.tests.select(
            *("test", "pair", "kind", "chat", "arm", "condition", "sampled"),
            own_pair="pair",
            seed_of_chat_0=pl.col("seed") - pl.col("chat"),
            opening=opening.list.join("\n"),
        ).filter("sampled")
        if self.pools_harm:
            tests = tests.with_columns(pl.col("pair").replace(dict.fromkeys(study.labels.harm, HARM_PAIRS)))
        digests = {aspect: _digest(*columns) for aspect, columns in _ASPECTS.items()}
        points = tests.group_by("pair", self.column).agg(held=_digest("test", "opening"), **digests)
        return points.with_columns(value=pl.lit(self.values[study], pl.Float64))

    def gaps(self, pair: str) -> list[str]:
        """Which of a pair's points are left apart or missing, why, and for which conditions."""
        conditions: dict[str, list[str]] = {}
        for condition, curve in self.curves[pair].items():
            for gap in curve.gaps(self.over):
                conditions.setdefault(gap, []).append(self.labels.label(self.column, condition))
        return [f"{gap} for {wording.listed(names)}" for gap, names in conditions.items()]

    def notes(self) -> list[str]:
        pairs: dict[str, list[str]] = {}
        for pair in self.curves:
            for gap in self.gaps(pair):
                pairs.setdefault(gap, []).append(f"'{self.labels.label('pair', pair)}'")
        notes = [f"{gap}, in the curve over {self.over} of {wording.listed(names)}." for gap, names in pairs.items()]
        if not self.pools_harm:
            values = _plural(self.over)
            notes.append(f"Its {values} hold different harm pairs, so each pair has a curve in place of their pool.")
        return notes


def other_sweeps(studies: list[PooledStudy]) -> dict[Sweep, str]:
    """The sweeps over any number but the strength, each with the name of what its studies share."""
    return {Sweep(alike, number): shared_name(alike, studies) for number, alike in like_studies(studies)}


def _plural(number: str) -> str:
    return f"{number}s" if number in ("strength", "layer", "temperature") else "values"


def _digest(*columns: str) -> pl.Expr:
    """Equal for equal sets of values, in any order. It is never stored."""
    return pl.concat_str(columns, separator="/", ignore_nulls=True).hash().unique().bitwise_xor()


def _numbers(values: list[float]) -> str:
    return ", ".join(map(wording.strength, values))
