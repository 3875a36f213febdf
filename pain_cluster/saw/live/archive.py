"""The database of live runs. Postgres and SQLite go through the same statements."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import sqlalchemy as sql

from pain_cluster.errors import Refusal
from pain_cluster.saw.live.archived_run import ArchivedRun
from pain_cluster.saw.live.database import Database, Unavailable, parsed_url
from pain_cluster.saw.live.schema import RUNS, VERSION, bring_up_to_date
from pain_cluster.saw.materials import ALL

__all__ = ["RUNS", "VERSION", "Archive", "ArchivedRun", "Filters", "Unavailable", "parsed_url"]

Filters = Mapping[str, str | int]  # column -> value, or "until" -> the last id
_COUNTED = RUNS.c.model, RUNS.c.frame, RUNS.c.dose, RUNS.c.reading, RUNS.c.setup


class Archive:
    """Making one connects to nothing."""

    def __init__(self, address: str) -> None:
        self.database = Database(address)
        self.name, self.engine = self.database.name, self.database.engine
        self._checked = False

    def check(self) -> None:
        """Makes the tables if they are missing, migrates an earlier release's, and refuses a later one's."""
        self._checked = False
        with self._transaction():
            pass

    @contextmanager
    def _transaction(self) -> Iterator[sql.Connection]:
        try:
            if not self._checked:
                with self.database.transaction() as connection:
                    bring_up_to_date(connection, self.name)
                self._checked = True
            with self.database.transaction() as connection:
                yield connection
        except Refusal:
            self._checked = False  # what comes back may be another database
            raise

    def _rows(self, query: sql.Executable) -> list[Any]:
        with self._transaction() as connection:
            return list(connection.execute(query).mappings())

    def add(self, run: ArchivedRun) -> None:
        if not self.has("key", run.key):
            with self._transaction() as connection:
                connection.execute(RUNS.insert(), {key: value for key, value in asdict(run).items() if key != "id"})

    def has(self, column: str, value: str) -> bool:
        return bool(self._rows(sql.select(RUNS.c.id).where(*_conditions({column: value})).limit(1)))

    def last_id(self) -> int:
        """0 while the archive is empty."""
        return self._rows(sql.select(sql.func.max(RUNS.c.id).label("id")))[0]["id"] or 0

    def runs(self, filters: Filters, offset: int = 0, limit: int = 20) -> list[ArchivedRun]:
        """Newest first."""
        query = sql.select(RUNS).where(*_conditions(filters)).order_by(RUNS.c.created_at.desc(), RUNS.c.id.desc())
        return list(map(ArchivedRun.as_stored, self._rows(query.offset(offset).limit(limit))))

    def example(self, counted: Mapping[str, Any]) -> ArchivedRun:
        """Any run behind a row of `counts`. It is found by the index that counts, however old it is."""
        query = sql.select(RUNS).where(*(column == counted[column.name] for column in _COUNTED))
        return ArchivedRun.as_stored(self._rows(query.limit(1))[0])

    def counts(self, filters: Filters) -> list[dict[str, Any]]:
        """`n` for each model, frame, dose, reading and setup."""
        query = sql.select(*_COUNTED, sql.func.count().label("n")).where(*_conditions(filters)).group_by(*_COUNTED)
        return list(map(dict, self._rows(query)))

    def counts_until(self, last_id: int) -> list[dict[str, Any]]:
        """`counts` of the whole archive up to that id, with how many came `later`.

        The index that counts has no ids, so the few later runs are taken from the whole, in the same statement.
        """
        count, zero = sql.func.count(), sql.literal_column("0", sql.Integer)
        whole = sql.select(*_COUNTED, count.label("n"), zero.label("later")).group_by(*_COUNTED)
        later = sql.select(*_COUNTED, -count, count).where(RUNS.c.id > last_id).group_by(*_COUNTED)
        both = sql.union_all(whole, later).subquery()
        keys = [both.c[column.name] for column in _COUNTED]
        sums = [sql.cast(sql.func.sum(both.c[name]), sql.Integer).label(name) for name in ("n", "later")]
        return list(map(dict, self._rows(sql.select(*keys, *sums).group_by(*keys))))

    def close(self) -> None:
        self.engine.dispose()


def _conditions(filters: Filters) -> Iterator[sql.ColumnElement[bool]]:
    for key, value in filters.items():
        if key == "until":
            yield RUNS.c.id <= value
        elif (key, value) == ("frame", ALL):  # Every framing, and no condition.
            yield ~RUNS.c.setup.contains("-")
        elif key == "setup":  # It takes in the conditions that ran beside that setup's framings.
            yield (RUNS.c.setup == value) | (sql.func.substr(RUNS.c.setup, 1, len(f"{value}-")) == f"{value}-")
        else:
            yield RUNS.c[key] == value
