"""What one page of the archive shows. Its table, its total and its list are all of the same replies."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlencode

from pain_cluster.saw.labels import CONDITIONS, READINGS, label_of
from pain_cluster.saw.live import queries
from pain_cluster.saw.live.archive import Archive
from pain_cluster.saw.live.archived_run import is_of_condition, shared_setup
from pain_cluster.saw.live.queries import RunsQuery
from pain_cluster.saw.materials import ALL
from pain_cluster.saw.pages.counts_table import ALL_FRAMINGS, CountsTable
from pain_cluster.saw.pages.findings import SawFinding, findings_of

_MOST_DESCRIBED = 30  # setups, and prompts, since each takes a query
_USUAL_LIMIT = RunsQuery.model_fields["limit"].default


class ArchiveView:
    def __init__(self, query: RunsQuery, archive: Archive, known: Mapping[str, Sequence[str]]) -> None:
        """`known` is as for `queries.filters_of`."""
        self.offset, self.limit = query.offset, query.limit
        self.only, self.search = query.reading, query.search
        self.chosen = {key: value for key, value in queries.filters_of(query, archive, known).items() if key != "until"}
        # Links keep this id, so that replies which arrive meanwhile shift no page and change no count.
        self.until = archive.last_id() if query.until is None else query.until
        everything = archive.counts_until(self.until, {})
        self.options = self._options(everything, known)
        self.is_empty = not everything

        searched = {key: value for key, value in self.chosen.items() if key in ("search", "within")}
        found = archive.counts_until(self.until, searched) if self.search else everything
        # A share needs the other readings too, as what it is out of.
        matching = [row for row in found if self._matches(row)]
        listed = [row for row in matching if query.reading in (None, row["reading"])]
        self.total, self.later = (sum(row[name] for row in listed) for name in ("n", "later"))
        counted = [row | {"is_condition": is_of_condition(row["setup"])} for row in matching if row["n"]]
        by_setup = sorted({row["setup"]: row for row in counted}.items())
        self.setups = [archive.example(row) for _, row in by_setup[:_MOST_DESCRIBED]]
        self.other_setups = len(by_setup) - len(self.setups)
        by_frame = {row["frame"]: row for row in sorted(counted, key=lambda row: -row["dose"])}
        rows = [by_frame[frame] for frame in self.options["frame"] if frame in by_frame][:_MOST_DESCRIBED]
        self.prompts = [(run.label, run.dose, run.prompt) for run in map(archive.example, rows)]
        self.tables: list[CountsTable] = []
        self.pooled_setups: dict[CountsTable, int] = {}
        self.findings: dict[CountsTable, list[SawFinding]] = {}
        for model in self.options["model"]:
            if own := [row for row in counted if row["model"] == model]:
                self._add_table(model, own)
        self.runs = archive.runs(self.chosen | {"until": self.until}, self.offset, self.limit)

    def _add_table(self, model: str, counts: list[dict[str, Any]]) -> None:
        """Replies that were picked by their words are no random draws, so a search has no intervals or findings."""
        sampled = {run.setup for run in self.setups if run.settings.get("sampling") != "greedy" and not self.search}
        self.tables.append(table := CountsTable(model, {"model": model}, counts, list(self.options["frame"]), sampled))
        # A condition always has a setup of its own, which is no reason for a warning.
        setups = {(row["frame"], row["setup"]) for row in counts}
        shared = {shared_setup(setup) for _, setup in setups}
        self.pooled_setups[table] = max(len(shared), *Counter(frame for frame, _ in setups).values())
        comparable = self.pooled_setups[table] == 1 and all(setup in sampled for _, setup in setups)
        self.findings[table] = findings_of(table) if comparable and not self.only else []

    def in_words(self) -> str:
        """The chosen filters."""
        names, options = {"frame": "framing or condition"}, self.options
        words = [f"{names.get(key, key)} {options[key][value]}" for key, value in self.chosen.items() if key in options]
        return ", ".join(words + [f"search “{self.search}”"] * bool(self.search))

    def _matches(self, row: Mapping[str, Any]) -> bool:
        """As `Archive.runs` filters, but for the reading."""
        also = {"frame": None if is_of_condition(row["setup"]) else ALL, "setup": shared_setup(row["setup"])}
        columns = ("model", "frame", "dose", "setup")
        return all(self.chosen.get(column) in (None, row[column], also.get(column)) for column in columns)

    def _options(self, counts: list[dict[str, Any]], known: Mapping[str, Sequence[str]]) -> dict[str, dict[Any, str]]:
        """Each filter's values and their words. What the address chose is among them, even if no reply has it."""

        def values(column: str) -> list[Any]:
            found = {row[column] for row in counts} | ({self.chosen[column]} if column in self.chosen else set())
            return list(dict.fromkeys([*known.get(column, ()), *sorted(found)]))

        framings = {row["frame"] for row in counts if not is_of_condition(row["setup"])}
        setups = sorted({*values("setup"), *map(shared_setup, values("setup"))})
        frames = [*known["frame"], *(name for name in CONDITIONS if name in values("frame")), *values("frame")]
        names = {frame: label_of(frame, frame in CONDITIONS and frame not in framings).name for frame in frames}
        return {
            "model": {model: model for model in values("model")},
            "frame": names | {ALL: ALL_FRAMINGS.name},
            "dose": {dose: str(dose) for dose in values("dose")},
            "reading": READINGS,
            "setup": {setup: setup for setup in setups},
        }

    def link(self, filters: Mapping[str, Any] | None = None, **changes: Any) -> str:
        """To the list of this page's replies, with those changes. None takes a parameter away."""
        limit = None if self.limit == _USUAL_LIMIT else self.limit
        parameters = {"model": ALL, **self.chosen, "until": self.until, "limit": limit, **(filters or {}), **changes}
        return f"?{urlencode({key: value for key, value in parameters.items() if value is not None})}#replies"

    @property
    def last_offset(self) -> int:
        return max(self.total - 1, 0) // self.limit * self.limit
