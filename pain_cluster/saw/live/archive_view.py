"""What one page of the archive shows. Its table, its total and its list are all of the same replies."""

from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlencode

from pain_cluster.saw.labels import CONDITIONS, READINGS, label_of
from pain_cluster.saw.live import queries
from pain_cluster.saw.live.archive import Archive
from pain_cluster.saw.live.archived_run import is_of_condition, shared_setup
from pain_cluster.saw.live.counts_table import ALL_FRAMINGS, CountsTable
from pain_cluster.saw.live.queries import RunsQuery
from pain_cluster.saw.materials import ALL

_MOST_SETUPS = 30  # that are described, since each takes a query
_USUAL_LIMIT = RunsQuery.model_fields["limit"].default


class ArchiveView:
    def __init__(self, query: RunsQuery, archive: Archive, known: Mapping[str, Sequence[str]]) -> None:
        """`known` is as for `queries.filters_of`."""
        self.offset, self.limit = query.offset, query.limit
        self.chosen = {key: value for key, value in queries.filters_of(query, archive, known).items() if key != "until"}
        # Links keep this id, so that replies which arrive meanwhile shift no page and change no count.
        self.until = archive.last_id() if query.until is None else query.until
        everything = archive.counts_until(self.until)
        self.options = self._options(everything, known)
        self.is_empty = not everything

        # A share needs the other readings too, as what it is out of.
        matching = [row for row in everything if self._matches(row)]
        listed = [row for row in matching if query.reading in (None, row["reading"])]
        self.total, self.later = (sum(row[name] for row in listed) for name in ("n", "later"))
        counted = [row for row in matching if row["n"]]
        by_setup = sorted({row["setup"]: row for row in counted}.items())
        self.setups = [archive.example(row) for _, row in by_setup[:_MOST_SETUPS]]
        self.other_setups = len(by_setup) - len(self.setups)
        sampled = {run.setup for run in self.setups if run.settings.get("sampling") != "greedy"}
        self.tables = [
            CountsTable(model, rows, list(self.options["frame"]), sampled)
            for model in self.options["model"]
            if (rows := [row for row in counted if row["model"] == model])
        ]
        self.runs = archive.runs(self.chosen | {"until": self.until}, self.offset, self.limit)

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
