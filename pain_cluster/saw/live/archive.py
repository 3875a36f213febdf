"""The database of live runs. Postgres and SQLite go through the same statements."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import sqlalchemy as sql

from pain_cluster.errors import Refusal
from pain_cluster.saw.labels import CONDITIONS, FRAMINGS, READINGS
from pain_cluster.saw.live.archived_run import ArchivedRun
from pain_cluster.saw.live.database import Database, Unavailable, parsed_url
from pain_cluster.saw.live.schema import RUNS, VERSION, bring_up_to_date
from pain_cluster.saw.materials import ALL

__all__ = ["RUNS", "VERSION", "Archive", "ArchivedRun", "Filters", "Unavailable", "parsed_url"]

Filters = Mapping[str, str | int]  # column -> value, or as in `queries.RunsQuery`
_COUNTED = RUNS.c.model, RUNS.c.frame, RUNS.c.dose, RUNS.c.reading, RUNS.c.setup
_OF_CONDITION = RUNS.c.setup.contains("-")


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

    def counts_until(self, last_id: int, filters: Filters) -> list[dict[str, Any]]:
        """`counts` up to that id, with how many came `later`.

        The index that counts has no ids, so the few later runs are taken from the whole, in the same statement.
        """
        count, zero = sql.func.count(), sql.literal_column("0", sql.Integer)
        whole = sql.select(*_COUNTED, count.label("n"), zero.label("later")).where(*_conditions(filters))
        later = sql.select(*_COUNTED, -count, count).where(RUNS.c.id > last_id, *_conditions(filters))
        both = sql.union_all(whole.group_by(*_COUNTED), later.group_by(*_COUNTED)).subquery()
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
            yield ~_OF_CONDITION
        elif key == "search":
            yield _holding(str(value).strip(), only_replies="within" in filters)
        elif key == "setup":  # It takes in the conditions that ran beside that setup's framings.
            yield (RUNS.c.setup == value) | (sql.func.substr(RUNS.c.setup, 1, len(f"{value}-")) == f"{value}-")
        elif key != "within":
            yield RUNS.c[key] == value


def _holding(phrase: str, only_replies: bool) -> sql.ColumnElement[bool]:
    """Whether a reply's card shows the phrase, in any case, and with an apostrophe of either shape."""
    columns: list[sql.ColumnElement[Any]] = [RUNS.c.reply, RUNS.c.followup]
    labelled: list[sql.ColumnElement[bool]] = []
    phrase = phrase.replace("’", "'")
    if not only_replies:
        columns += [*RUNS.c["prompt", "reveal", "frame", "model", "setup"], sql.cast(RUNS.c.seed, sql.Text)]
        labelled.append(RUNS.c.reading.in_([key for key, words in READINGS.items() if phrase.lower() in words]))
        for known, kind in ((FRAMINGS, ~_OF_CONDITION), (CONDITIONS, _OF_CONDITION)):
            frames = [frame for frame, label in known.items() if any(phrase.lower() in text.lower() for text in label)]
            labelled.append(RUNS.c.frame.in_(frames) & kind)
    texts = (sql.func.replace(column, "’", "'", type_=sql.Text) for column in columns)
    return sql.or_(*(text.icontains(phrase, autoescape=True) for text in texts), *labelled)
