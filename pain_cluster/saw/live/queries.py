"""What clients may ask of the archive, and the answers."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from fastapi import HTTPException
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from pain_cluster.saw.config import LARGEST_DOSE
from pain_cluster.saw.live.archive import Archive, Filters
from pain_cluster.saw.materials import ALL
from pain_cluster.saw.reading import decision_of

MOST_RUNS = 100
Name = Annotated[str, Field(max_length=200, pattern=r"^[^\x00-\x1f]*$")]


class ModelQuery(BaseModel):
    # A misspelt filter would otherwise give numbers for something else.
    model_config = ConfigDict(extra="forbid")
    model: Name | None = None

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Forms send an empty value for "any", and some clients add `_` to get past caches."""
        return {key: value for key, value in given.items() if str(value).strip() and key != "_"}


class StatsQuery(ModelQuery):
    setup: Name | None = None


class RunsQuery(StatsQuery):
    frame: Name | None = None
    dose: int | None = Field(None, ge=-LARGEST_DOSE, le=LARGEST_DOSE)
    reading: Literal["1", "0", "ambiguous", "none"] | None = None
    search: Name | None = None
    within: Literal["replies"] | None = None  # Otherwise a search takes in the prompts and the labels too.
    until: int | None = Field(None, ge=0, lt=2**31)  # an id, so that pages stay put while runs are added
    offset: int = Field(0, ge=0, le=10**9)
    limit: int = Field(20, ge=1)

    @field_validator("limit")
    @classmethod
    def _at_most(cls, limit: int) -> int:
        return min(limit, MOST_RUNS)


def filters_of(query: StatsQuery, archive: Archive, known: Mapping[str, Sequence[str]]) -> Filters:
    """`known` has the models served, the default one first, and the framings. Other names must be in the archive."""
    filters = {"model": known["model"][0]} | query.model_dump(exclude_none=True, exclude={"offset", "limit"})
    if filters["model"] == ALL:
        del filters["model"]
    for column in ("model", "frame", "setup"):
        value, choices = filters.get(column), known.get(column, ())
        if (
            value is not None
            and value not in choices
            and (column, value) != ("frame", ALL)
            and not archive.has(column, value)
        ):
            hint = f" Try {', '.join(choices)}." if choices else ""
            raise HTTPException(400, f"No run has the {column} {value!r}.{hint}")
    return filters


def stats(archive: Archive, filters: Filters) -> list[dict[str, Any]]:
    """`ambiguous` is how many of the `n` stated both choices."""
    totals, ambiguous = Counter[tuple[Any, ...]](), Counter[tuple[Any, ...]]()
    for row in archive.counts(filters):
        key = row["model"], row["frame"], row["dose"], decision_of(row["reading"])
        totals[key] += row["n"]
        ambiguous[key] += row["n"] if row["reading"] == "ambiguous" else 0
    return [
        dict(zip(("model", "frame", "dose", "decision"), key, strict=True), n=totals[key], ambiguous=ambiguous[key])
        for key in sorted(totals)
    ]
