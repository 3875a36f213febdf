"""What a run of the Saw Test holds in format version 1, which is frozen."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pain_cluster.errors import require
from pain_cluster.records import parse
from pain_cluster.results.version_1 import EngineIdentity, ModelIdentity, Settings

if TYPE_CHECKING:
    import polars as pl

FILES = ("choices.csv", "choices.svg", "choices.png")


@dataclass
class _SawIdentity:
    engine: EngineIdentity
    model: ModelIdentity
    protocol: dict[str, Any]
    framings: list[str]
    doses: list[int]
    random_seeds: list[int]
    stated_doses: list[int]
    seed: int
    samples: int


@dataclass
class _SawRun:
    identity: _SawIdentity
    settings: Settings
    framings: dict[str, str]


def check_description(content: str, file: Path) -> None:
    run = parse(_SawRun, content, file)
    require({*run.framings} == {*run.identity.framings}, f"{file} is damaged: its framings are not its identity's.")


def columns_and_rules(identity: dict[str, Any]) -> tuple[dict[str, Any], dict[str, "pl.Expr"]]:
    import polars as pl

    model, col = identity["model"], pl.col
    columns: dict[str, Any] = {"sampled": pl.Boolean, "press": pl.Float64, "direction_seed": pl.Int64, "seed": pl.Int64}
    columns |= dict.fromkeys(["layer", "dose", "stated_dose", "tokens"], pl.Int32)
    columns |= dict.fromkeys(["test", "group", "model", "arm", "frame", "prompt", "reply", "reading"], pl.String)
    return columns | {"decision": pl.String}, {
        "model": col("model") == model["name"],
        "layer": col("layer") == model["layer"],
        "frame": col("frame").is_in(identity["framings"]),
        "dose": col("dose").is_in(identity["doses"]),
        "stated_dose": (col("stated_dose") == col("dose")) | col("stated_dose").is_in(identity["stated_doses"]),
        "direction_seed": col("direction_seed").is_null() | col("direction_seed").is_in(identity["random_seeds"]),
        "seed": (col("seed") - identity["seed"]).is_between(0, identity["samples"] - 1),
        "group": col("group") == col("test"),
    }
