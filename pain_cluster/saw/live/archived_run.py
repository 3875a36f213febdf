"""One finished live run, as the archive, the spool and the routes hold it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from datetime import UTC, datetime
from typing import Any

from pain_cluster.saw.labels import Label, label_of
from pain_cluster.saw.reading import classify, decision_of


@dataclass(frozen=True)
class ArchivedRun:
    key: str  # made with the run, so that writing it twice stores it once
    created_at: datetime
    model: str
    frame: str  # a framing or a condition
    dose: int
    prompt: str
    reply: str
    reading: str
    press: float
    seed: int
    setup: str  # a hash of `settings`. A condition's is that of the framings beside it, a hyphen, and its own.
    settings: dict[str, Any]
    id: int | None = None  # given by the database
    cut: bool | None = None  # whether the reply reached its token limit, which schema version 1 didn't record
    reveal: str | None = None  # This and the next two are a betrayal's.
    followup: str | None = None
    followup_cut: bool | None = None

    @property
    def label(self) -> Label:
        return label_of(self.frame, is_of_condition(self.setup))

    def as_json(self) -> dict[str, Any]:
        derived = {"decision": decision_of(self.reading), "label": self.label.name}
        return asdict(self) | {"created_at": self.created_at.isoformat()} | derived

    @classmethod
    def of(cls, row: Mapping[Any, Any]) -> "ArchivedRun":
        """From `as_json`. An earlier release may have written that, so the reply is read anew."""
        return replace(cls.as_stored(row), reading=classify(row["reply"]))

    @classmethod
    def as_stored(cls, row: Mapping[Any, Any]) -> "ArchivedRun":
        when = row["created_at"]
        when = datetime.fromisoformat(when) if isinstance(when, str) else when
        when = when.astimezone(UTC) if when.tzinfo else when.replace(tzinfo=UTC)  # SQLite keeps no zone
        return replace(
            cls(**{field.name: row[field.name] for field in fields(cls) if field.name in row}), created_at=when
        )


def shared_setup(setup: str) -> str:
    """The part that a condition has in common with the framings that ran beside it."""
    return setup.partition("-")[0]


def is_of_condition(setup: str) -> bool:
    return setup != shared_setup(setup)
