"""Connections to the archive's database, none of which waits for long."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psycopg
import sqlalchemy as sql
from psycopg.abc import PQGen
from sqlalchemy import exc

from pain_cluster.errors import Refusal, refusing, require

TIMEOUT_SECONDS = 4.0  # unless the address has `?timeout=`
_ADDRESSES = "database= must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE."
# An integrity error is another server's writing the same thing at the same moment.
_PASSING = exc.OperationalError | exc.InterfaceError | exc.TimeoutError | exc.IntegrityError | TimeoutError


class Unavailable(Refusal):
    """The database can't be used now, and may be later."""


class Database:
    """Making one connects to nothing."""

    def __init__(self, address: str) -> None:
        url = _url_of(address)
        self.seconds = _timeout_of(url)
        if url.drivername == "postgresql":  # which has no such parameter of its own
            url = url.difference_update_query(["timeout"])
        # A password can be a query parameter too.
        self.name = url.difference_update_query(["password", "sslpassword"])._replace(password=None).render_as_string()
        options: dict[str, float | str] = {"timeout": self.seconds}
        if url.drivername == "postgresql":
            options = {"connect_timeout": math.ceil(self.seconds), "client_encoding": "utf8"}
            url = url.set(drivername="postgresql+psycopg")
        options = {key: value for key, value in options.items() if key not in url.query}
        self.engine = sql.create_engine(url, connect_args=options, pool_timeout=self.seconds)
        if self.engine.name == "postgresql":
            sql.event.listen(self.engine, "do_connect", self._connect)
        self._outage: str | None = None  # why the last try failed
        self._trying = threading.Lock()

    def _connect(self, _: object, __: object, arguments: list[Any], options: dict[str, Any]) -> "_Connection":
        connection = _Connection.connect(*arguments, **options)
        connection.seconds = self.seconds
        return connection

    @contextmanager
    def transaction(self) -> Iterator[sql.Connection]:
        """In an outage one caller at a time tries, and the others fail at once, so that threads don't pile up."""
        outage = self._outage
        if outage and not self._trying.acquire(blocking=False):
            raise Unavailable(outage)
        try:
            with self.engine.connect() as connection:
                if self.engine.name == "postgresql":
                    self._begin(connection)
                yield connection
                connection.commit()
            self._outage = None
        except (exc.SQLAlchemyError, TimeoutError) as error:
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            message = f"Can't use the database {self.name}: {cause}"
            self._outage = message if isinstance(error, _PASSING) else None
            raise (Unavailable if isinstance(error, _PASSING) else Refusal)(message) from error
        finally:
            if outage:
                self._trying.release()

    def _begin(self, connection: sql.Connection) -> None:
        """Also replaces a connection that a restart has closed. The pool's own ping would hide a `TimeoutError`."""
        # Without this limit, each try that we gave up would stay in the server's queue for a lock.
        statement = f"SET LOCAL lock_timeout = {math.ceil(1000 * self.seconds)}"
        try:
            connection.exec_driver_sql(statement)
        except exc.DBAPIError as error:
            if not error.connection_invalidated:
                raise
            connection.rollback()
            connection.exec_driver_sql(statement)


class _Connection(psycopg.Connection[Any]):
    """Gives up on a silent server. No option of libpq does: the system goes on acknowledging a frozen one's packets."""

    seconds = TIMEOUT_SECONDS

    def wait(self, gen: PQGen[Any], *arguments: Any, **options: Any) -> Any:
        return super().wait(self._timed(gen), *arguments, **options)

    def _timed(self, steps: PQGen[Any]) -> PQGen[Any]:
        heard = time.monotonic()
        try:
            awaited = next(steps)
            while True:
                if ready := (yield awaited):  # psycopg sends 0 after each short wait in which nothing came
                    heard = time.monotonic()
                elif time.monotonic() - heard > self.seconds:
                    # SQLAlchemy drops a connection after this error.
                    raise TimeoutError(f"it gave no answer in {self.seconds:g} s.")
                awaited = steps.send(ready)
        except StopIteration as end:
            return end.value


def parsed_url(address: str) -> sql.URL:
    """The refusal doesn't quote the address, which may hold a password."""
    try:
        return sql.make_url(address)
    except (exc.ArgumentError, ValueError):
        raise Refusal(_ADDRESSES) from None


def _timeout_of(url: sql.URL) -> float:
    with refusing("database=: timeout must be a number of seconds", ValueError):
        seconds = float(str(url.query.get("timeout", TIMEOUT_SECONDS)))
    require(0 < seconds <= 86_400, "database=: timeout must be above 0, and at most 86,400 seconds.")
    return seconds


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
