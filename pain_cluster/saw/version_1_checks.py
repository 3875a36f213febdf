"""What a run of the Saw Test holds in format version 1, which is frozen."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pain_cluster.errors import require
from pain_cluster.records import layout, parse
from pain_cluster.results.version_1 import IDENTITY, SETTINGS

if TYPE_CHECKING:
    import polars as pl

FILES = ("choices.csv", "choices.svg", "choices.png")
_CELLS = {"framings": [str], "doses": [int], "random_seeds": [int], "stated_doses": [int]}
_IDENTITY = IDENTITY | _CELLS | {"protocol": dict, "seed": int, "samples": int}
_RUN = layout({"identity": _IDENTITY, "settings": SETTINGS, "framings": {str: str}})


def check_description(content: str, file: Path) -> None:
    run = parse(_RUN, content, file)
    same = {*run["framings"]} == {*run["identity"]["framings"]}
    require(same, f"{file} is damaged: its framings are not its identity's.")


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
