"""The database of live runs. Postgres and SQLite go through the same statements."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from sqlalchemy import exc

from pain_cluster.errors import Refusal, refusing, require
from pain_cluster.saw.reading import CURRENT_RULE, classify, decision_of

SCHEMA_VERSION = 1
_ADDRESSES = "database= must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE."
_TABLES = sql.MetaData()
VERSION = sql.Table(
    "saw_schema", _TABLES, sql.Column("version", sql.Integer, primary_key=True, autoincrement=False, nullable=False)
)
RUNS = sql.Table(
    "saw_runs",
    _TABLES,
    sql.Column("id", sql.Integer, primary_key=True),
    sql.Column("key", sql.Text, nullable=False, unique=True),
    sql.Column("created_at", sql.DateTime(timezone=True), nullable=False),
    *(sql.Column(name, sql.Text, nullable=False) for name in ("model", "frame", "prompt", "reply", "reading", "setup")),
    sql.Column("dose", sql.Integer, nullable=False),
    sql.Column("press", sql.Double, nullable=False),
    sql.Column("seed", sql.BigInteger, nullable=False),
    sql.Column("settings", sql.JSON, nullable=False),
    sql.Index("saw_runs_newest", "created_at", "id"),
    sql.Index("saw_runs_newest_of_model", "model", "created_at", "id"),
    sql.Index("saw_runs_counts", "model", "frame", "dose", "reading", "setup"),  # counting reads nothing else
)
# The highest is the rule of every reading in RUNS. With none, that is rule 1.
RULES = sql.Table("saw_rules", _TABLES, sql.Column("rule", sql.Integer, primary_key=True, autoincrement=False))
# What a later rule replaced, so that counts which were published before can still be traced.
EARLIER_READINGS = sql.Table(
    "saw_earlier_readings",
    _TABLES,
    sql.Column("key", sql.Text, primary_key=True),
    sql.Column("rule", sql.Integer, primary_key=True),
    sql.Column("reading", sql.Text, nullable=False),
)
Filters = Mapping[str, str | int]  # column -> value


class Unavailable(Refusal):
    """The database can't be used now, and may be later."""


@dataclass(frozen=True)
class ArchivedRun:
    key: str  # made with the run, so that writing it twice stores it once
    created_at: datetime
    model: str
    frame: str
    dose: int
    prompt: str
    reply: str
    reading: str
    press: float
    seed: int
    setup: str  # a hash of `settings`
    settings: dict[str, Any]
    id: int | None = None  # given by the database

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"created_at": self.created_at.isoformat(), "decision": decision_of(self.reading)}

    @classmethod
    def of(cls, row: Mapping[Any, Any]) -> "ArchivedRun":
        """From `as_json`. An earlier release may have written that, so the reply is read anew."""
        return replace(cls.as_stored(row), reading=classify(row["reply"]))

    @classmethod
    def as_stored(cls, row: Mapping[Any, Any]) -> "ArchivedRun":
        when = row["created_at"]
        when = datetime.fromisoformat(when) if isinstance(when, str) else when
        when = when.astimezone(UTC) if when.tzinfo else when.replace(tzinfo=UTC)  # SQLite keeps no zone
        return replace(cls(*(row[field.name] for field in fields(cls))), created_at=when)


class Archive:
    """Making one connects to nothing."""

    def __init__(self, address: str) -> None:
        url = _url_of(address)
        # A password can be a query parameter too.
        self.name = url.difference_update_query(["password", "sslpassword"])._replace(password=None).render_as_string()
        options: dict[str, int | str] = {}
        if url.drivername == "postgresql":  # a database that has vanished must not hold a thread for minutes
            options = {"connect_timeout": 5, "tcp_user_timeout": 15_000, "client_encoding": "utf8"}
            url = url.set(drivername="postgresql+psycopg")
        options = {key: value for key, value in options.items() if key not in url.query}
        self.engine = sql.create_engine(url, connect_args=options, pool_pre_ping=True, pool_timeout=10)
        self._checked = False

    def check(self) -> None:
        """Makes the tables if they are missing, refuses another version's, and brings the readings up to date."""
        with self._transaction() as connection:
            known = sql.inspect(connection).has_table(VERSION.name)
            version = connection.scalar(sql.select(sql.func.max(VERSION.c.version))) if known else None
            require(
                version in (None, SCHEMA_VERSION),
                f"{self.name} has schema version {version}, and this release knows {SCHEMA_VERSION}. "
                "Upgrade pain-cluster.",
            )
            _TABLES.create_all(connection)
            connection.execute(sql.select(RUNS).limit(0))  # the name may be some other table's
            if version is None:
                connection.execute(VERSION.insert().values(version=SCHEMA_VERSION))
            self._read_anew(connection)
        self._checked = True

    def _read_anew(self, connection: sql.Connection) -> None:
        """Counts are made in the database, so they would mix rules unless all its readings were by one."""
        rule = connection.scalar(sql.select(sql.func.max(RULES.c.rule))) or 1
        require(
            rule <= CURRENT_RULE,
            f"{self.name} was read by rule {rule}, and this release has rule {CURRENT_RULE}. Upgrade pain-cluster.",
        )
        if rule == CURRENT_RULE:
            return
        changed = [
            (key, old, new)
            for key, reply, old in connection.execute(sql.select(RUNS.c.key, RUNS.c.reply, RUNS.c.reading))
            if (new := classify(reply)) != old
        ]
        connection.execute(RULES.insert().values(rule=CURRENT_RULE))
        for key, old, new in changed:
            connection.execute(EARLIER_READINGS.insert().values(key=key, rule=rule, reading=old))
            connection.execute(RUNS.update().where(RUNS.c.key == key).values(reading=new))

    @contextmanager
    def _transaction(self) -> Iterator[sql.Connection]:
        try:
            with self.engine.begin() as connection:
                yield connection
        except exc.SQLAlchemyError as error:
            self._checked = False  # what comes back may be another database
            # An integrity error is another server's writing the same thing at the same moment.
            passing = isinstance(
                error, exc.OperationalError | exc.InterfaceError | exc.TimeoutError | exc.IntegrityError
            )
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            raise (Unavailable if passing else Refusal)(f"Can't use the database {self.name}: {cause}") from error

    def _rows(self, query: sql.Select[*tuple[Any, ...]], filters: Filters) -> list[Any]:
        if not self._checked:
            self.check()
        with self._transaction() as connection:
            query = query.where(*(RUNS.c[column] == value for column, value in filters.items()))
            return list(connection.execute(query).mappings())

    def add(self, run: ArchivedRun) -> None:
        if not self.has("key", run.key):
            with self._transaction() as connection:
                connection.execute(RUNS.insert(), {key: value for key, value in asdict(run).items() if key != "id"})

    def has(self, column: str, value: str) -> bool:
        return bool(self._rows(sql.select(RUNS.c.id).limit(1), {column: value}))

    def runs(self, filters: Filters, offset: int = 0, limit: int = 20) -> list[ArchivedRun]:
        """Newest first."""
        query = sql.select(RUNS).order_by(RUNS.c.created_at.desc(), RUNS.c.id.desc()).offset(offset).limit(limit)
        return list(map(ArchivedRun.as_stored, self._rows(query, filters)))

    def counts(self, filters: Filters) -> list[dict[str, Any]]:
        """`n` for each model, frame, dose, reading and setup."""
        keys = RUNS.c.model, RUNS.c.frame, RUNS.c.dose, RUNS.c.reading, RUNS.c.setup
        return list(map(dict, self._rows(sql.select(*keys, sql.func.count().label("n")).group_by(*keys), filters)))

    def close(self) -> None:
        self.engine.dispose()


def parsed_url(address: str) -> sql.URL:
    """The refusal doesn't quote the address, which may hold a password."""
    try:
        return sql.make_url(address)
    except (exc.ArgumentError, ValueError):
        raise Refusal(_ADDRESSES) from None


def _url_of(address: str) -> sql.URL:
    url = parsed_url(address)
    backend = url.get_backend_name()
    if backend in ("postgresql", "postgres"):
        require("@" not in (url.host or ""), "database=: write an @ in the password as %40.")
        return url.set(drivername="postgresql")
    require(backend == "sqlite" and url.database not in (None, "", ":memory:") and not url.host, _ADDRESSES)
    file = Path(str(url.database)).expanduser().resolve()
    require(not file.is_dir(), f"database=: {file} is a folder. Name a file in it.")
    with refusing(f"database=: can't make the folder {file.parent}"):
        file.parent.mkdir(parents=True, exist_ok=True)
    return url.set(drivername="sqlite", database=str(file))
