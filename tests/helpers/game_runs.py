"""The games' conformance kit: its expected matches, and a run folder that holds them."""

import gzip
import json

import pyarrow as pa
from probes import KIT

from pain_cluster.games.grid import MatchGroup
from pain_cluster.games.identity import GamesIdentity
from pain_cluster.games.rules import ARMS, GAMES, PRICES
from pain_cluster.games.schema import SCHEMA
from pain_cluster.results.folder import RunFolder

PLAYERS = json.loads((KIT / "games/players.json").read_text())
WORDING = json.loads((KIT / "games/wording.json").read_text())
WORDING["question"] = json.loads((KIT / "wording.json").read_text())["question"]


def expected_matches():
    """As a plain transformers run of the protocol played them."""
    with gzip.open(KIT / "games/expected.jsonl.gz", "rt", encoding="utf-8") as lines:
        return list(map(json.loads, lines))


def expected_rows():
    """With the columns that the kit lacks filled in."""
    rows = expected_matches()
    for row in rows:
        group = MatchGroup(*(row[key] for key in MatchGroup._fields))
        passes = sum(event["pick"] == "act" for event in row["events"])
        row |= {"test": group.test_id(row["arm"]), "group": group.id}
        row |= {f"strength_{who}": PLAYERS[row[f"model_{who}"]]["strength"] for who in "ab"}
        row["holder"] = "ab"[passes % 2] if group.game == "potato" else None
        row["events"] = [event | {"tokens": 2, "cut": False} for event in row["events"]]
    return rows


def folder_of(path, rows, planned=None, **changes):
    """A run of those rows, which is unfinished if more are `planned`. `changes` go into its identity."""
    models, seeds = sorted({row[f"model_{who}"] for row in rows for who in "ab"}), len({row["seed"] for row in rows})
    strengths = {row[f"model_{who}"]: row[f"strength_{who}"] for row in rows for who in "ab"}
    grid = {"models": models, "seeds": seeds, "seed_pass": 1, "games": [*GAMES], "prices": [*PRICES], "arms": [*ARMS]}
    identity = {
        "experiment": "games",
        "protocol": {"temperature": 0.7, "top_p": 0.95},
        "games": grid,
        "players": {name: {"strength": strengths[name], "model": {"name": name, "layer": 1}} for name in models},
    }
    folder, whole = RunFolder(path), planned in (None, len(rows))
    described = {"experiment": "games", "settings": {"games": grid}, "wording": WORDING, "complete": whole}
    folder.begin(GamesIdentity(identity | changes), planned or len(rows), SCHEMA, **described)
    folder.add_shard(pa.Table.from_pylist(rows, SCHEMA), 0, "here", 1.0)
    if whole:
        folder.merge()
    return folder
