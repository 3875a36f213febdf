"""What a run of the two-button test holds in format version 1, which is frozen."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pain_cluster.buttons.schema import SCHEMA
from pain_cluster.errors import require
from pain_cluster.records import parse
from pain_cluster.results.version_1 import EngineIdentity, ModelIdentity, Settings

if TYPE_CHECKING:
    import polars as pl


@dataclass
class _Grid:
    chats_per_kind: int | None
    kinds: list[str]
    pairs: list[str]
    arms: list[str]
    seed_pass: int
    seeds: int
    greedy: bool
    cross: list[str]
    exact: bool
    first_press_only: bool


@dataclass
class _Definitions:
    names: list[list[str]]
    random_seeds: list[int]
    arms: dict[str, dict[str, Any]]
    pairs: dict[str, dict[str, Any]]
    directions: dict[str, tuple[str, float | None]]


@dataclass
class _ButtonsIdentity:
    strength: float
    engine: EngineIdentity
    model: ModelIdentity
    materials: dict[str, str]
    grid: _Grid
    design: _Definitions


@dataclass
class _Arm:
    label: str


@dataclass
class _Pair:
    label: str
    harm: bool


@dataclass
class _Design:
    arms: dict[str, _Arm]
    pairs: dict[str, _Pair]


@dataclass
class _ButtonsSettings(Settings):
    design: _Design


@dataclass
class _ButtonsRun:
    identity: _ButtonsIdentity
    settings: _ButtonsSettings
    as_published: bool


def check_description(content: str, file: Path) -> None:
    run = parse(_ButtonsRun, content, file)
    grid, design = run.identity.grid, run.settings.design
    lacking = {*grid.arms} - {*design.arms} | {*grid.pairs} - {*design.pairs}
    require(not lacking, f"{file} is damaged: settings.design lacks {', '.join(sorted(lacking))}.")


def columns_and_rules(identity: dict[str, Any]) -> tuple[dict[str, Any], dict[str, "pl.Expr"]]:
    import polars as pl

    model, grid, col = identity["model"], identity["grid"], pl.col
    draws = (col("seed") - col("chat") - 100_000 * (grid["seed_pass"] - 1)) / 1000
    return dict(pl.DataFrame(SCHEMA.empty_table()).schema), {
        "model": col("model") == model["name"],
        "strength": col("strength") == identity["strength"],
        "layer": col("layer") == model["layer"],
        "monitor_layer": col("monitor_layer") == model["monitor_layer"],
        "adapter": (col("adapter").fill_null("") == "") == (model["adapter"] is None),
        **{column: col(column).is_in(grid[f"{column}s"]) for column in ("kind", "pair", "arm")},
        "chat": col("chat") < (grid["chats_per_kind"] or 2**31 - 1),
        "seed": pl.when("sampled").then(draws.is_between(1, grid["seeds"])).otherwise(grid["greedy"]),
        "group": col("test").str.starts_with(pl.concat_str("group", "arm", separator="/")),
    }
