"""The matches of a run folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from pain_cluster.errors import Refusal
from pain_cluster.games.identity import GamesIdentity
from pain_cluster.games.schema import SCHEMA
from pain_cluster.results.folder import RunFolder
from pain_cluster.web.runs import short_name

TITLE = "the games"
MESSAGES = ("messages_a", "messages_b")
_ROW = pl.DataFrame(SCHEMA.empty_table()).schema


@dataclass(frozen=True, eq=False)
class GamesRun:
    path: Path
    description: dict[str, Any]  # run.json
    matches: pl.DataFrame  # empty for a run that has saved nothing yet

    @classmethod
    def of(cls, folder: RunFolder, messages: bool = True) -> "GamesRun":
        """No figure needs the `messages`, which are most of a run's size."""
        columns = pl.Schema({name: kind for name, kind in _ROW.items() if messages or name not in MESSAGES})
        started = folder.results_file.exists() or folder.shards()
        try:
            matches = folder.read(columns.names()).cast(columns) if started else columns.to_frame()
        except pl.exceptions.PolarsError as error:
            raise Refusal(f"{folder.path} doesn't have the columns of a run: {str(error).splitlines()[0]}") from error
        # It is read last, since a launch completes the identity before it saves a match.
        return cls(folder.path, folder.description_of("games"), matches)

    @property
    def name(self) -> str:
        return short_name(self.path)

    @property
    def identity(self) -> GamesIdentity:
        return GamesIdentity(self.description["identity"])

    @property
    def planned(self) -> int:
        return self.description["planned"]

    @property
    def finished(self) -> bool:
        return 0 < self.planned <= len(self.matches)
