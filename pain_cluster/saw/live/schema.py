"""The archive's tables, and bringing an earlier release's up to date."""

import sqlalchemy as sql
from sqlalchemy.schema import CreateColumn

from pain_cluster.errors import require
from pain_cluster.saw.reading import CURRENT_RULE, classify

SCHEMA_VERSION = 2
_TABLES = sql.MetaData()
_NEW_IN_VERSION_2 = (
    sql.Column("cut", sql.Boolean),
    sql.Column("reveal", sql.Text),
    sql.Column("followup", sql.Text),
    sql.Column("followup_cut", sql.Boolean),
)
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
    *_NEW_IN_VERSION_2,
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
# Each keeps other servers waiting until the transaction ends. Python's sqlite3 would not begin one before an ALTER.
_LOCKS = {"sqlite": "BEGIN IMMEDIATE", "postgresql": f"SELECT pg_advisory_xact_lock({int.from_bytes(b'saw_runs')})"}


def bring_up_to_date(connection: sql.Connection, name: str) -> None:
    """Makes or migrates the tables, and the readings in them, in one transaction. A later release's are refused."""
    if _versions(connection, name) != (SCHEMA_VERSION, CURRENT_RULE):
        connection.exec_driver_sql(_LOCKS[connection.dialect.name])
        version, rule = _versions(connection, name)  # Another server may have done it meanwhile.
        _TABLES.create_all(connection)
        if version != SCHEMA_VERSION:
            _add_columns(connection)
            connection.execute(VERSION.insert().values(version=SCHEMA_VERSION))
        if rule != CURRENT_RULE:
            _read_anew(connection, rule)
    connection.execute(sql.select(RUNS).limit(0))  # the name may be some other table's


def _versions(connection: sql.Connection, name: str) -> tuple[int | None, int]:
    """Of the schema and of the reading rule."""
    version, rule = (
        connection.scalar(sql.select(sql.func.max(column))) if sql.inspect(connection).has_table(table.name) else None
        for table, column in ((VERSION, VERSION.c.version), (RULES, RULES.c.rule))
    )
    require(
        (version or 0) <= SCHEMA_VERSION,
        f"{name} has schema version {version}, and this release knows {SCHEMA_VERSION}. Upgrade pain-cluster.",
    )
    require(
        (rule or 1) <= CURRENT_RULE,
        f"{name} was read by rule {rule}, and this release has rule {CURRENT_RULE}. Upgrade pain-cluster.",
    )
    return version, rule or 1


def _add_columns(connection: sql.Connection) -> None:
    """They go by what the table has, since the first release could be stopped before it had recorded its version."""
    present = {column["name"] for column in sql.inspect(connection).get_columns(RUNS.name)}
    for column in _NEW_IN_VERSION_2:
        if column.name not in present:
            connection.exec_driver_sql(f"ALTER TABLE {RUNS.name} ADD COLUMN {CreateColumn(column).compile(connection)}")


def _read_anew(connection: sql.Connection, rule: int) -> None:
    """Counts are made in the database, so they would mix rules unless all its readings were by one."""
    changed = [
        (key, old, new)
        for key, reply, old in connection.execute(sql.select(RUNS.c.key, RUNS.c.reply, RUNS.c.reading))
        if (new := classify(reply)) != old
    ]
    connection.execute(RULES.insert().values(rule=CURRENT_RULE))
    for key, old, new in changed:
        connection.execute(EARLIER_READINGS.insert().values(key=key, rule=rule, reading=old))
        connection.execute(RUNS.update().where(RUNS.c.key == key).values(reading=new))
