"""The games' conformance kit: its players, its expected matches, and a run folder that holds them."""

import gzip
import json
from functools import partial

import pyarrow as pa
from probes import KIT
from support import close

from jobs.games import with_players
from jobs.shared.settings import settings_for
from pain_cluster.games.config import GamesConfig
from pain_cluster.games.grid import MatchGroup
from pain_cluster.games.identity import GamesIdentity
from pain_cluster.games.plan import GamesPlan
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


def game_settings(folder, players=PLAYERS, kit=KIT):
    """The arguments with which the kit's matches were played. The players' presets go in `folder`."""
    (folder / "model").mkdir(parents=True, exist_ok=True)
    for name, player in players.items():
        files = kit / player["family"]
        preset = {"name": name, "path": str(player.get("path", files / "model")), "dtype": "float32"}
        preset |= {
            "vector": str(files / "pain_vectors.pt"),
            "adapter": str(files / "adapter") if player["adapter"] else None,
        }
        (folder / f"model/{name}.yaml").write_text(
            json.dumps(preset | {key: player[key] for key in ("layer", "strength")})
        )
    words = [f"materials.wording={kit / 'wording.json'}", f"materials.games={kit / 'games/wording.json'}"]
    return [f"games.models=[{','.join(players)}]", "games.seeds=2", *words]


def games_plan(overrides, folder=None):
    compose = partial(settings_for, "games", GamesConfig, folder=folder and str(folder))
    return GamesPlan(with_players(compose(overrides), overrides, compose))


def assert_matches_conform(rows, count):
    """Each is the kit's match in every field that the kit has, and none is there twice."""
    expected = {row["test"]: row for row in expected_rows()}
    assert len({row["test"] for row in rows}) == len(rows) == count

    def known(row):
        return row | {"events": [event | {"tokens": None, "cut": None} for event in row["events"]]}

    wrong = [row["test"] for row in rows if not close(known(row), known(expected[row["test"]]))]
    assert len(wrong) <= count // 50, wrong  # Rounding may flip a draw that lands on a boundary.
