"""What an archive must know of the games: the files that a run read, and where it lists its models."""

from collections.abc import Iterator

from pain_cluster.chat.wording import read_wording
from pain_cluster.games.wording import read_game_wording
from pain_cluster.results.archive.inputs import ArchivedExperiment, RunInput, StoredRun


def _inputs(run: StoredRun) -> Iterator[RunInput]:
    yield from run.material("games", read_game_wording)
    yield from run.material("wording", read_wording)
    yield from run.given(("materials", "source", "hashes"))


EXPERIMENT = ArchivedExperiment("games", _inputs, players_key=("games", "models"))
