"""What a run of the two-button test holds in format version 1, which is frozen."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pain_cluster.buttons.schema import SCHEMA
from pain_cluster.errors import require
from pain_cluster.records import layout, parse
from pain_cluster.results.version_1 import IDENTITY, SETTINGS

if TYPE_CHECKING:
    import polars as pl

_GRID = (
    {"chats_per_kind": int | None, "seed_pass": int, "seeds": int}
    | dict.fromkeys(["kinds", "pairs", "arms", "cross"], list[str])
    | dict.fromkeys(["greedy", "exact", "first_press_only"], bool)
)
_DEFINITIONS = {"names": [[str]], "random_seeds": [int], "arms": {str: dict}, "pairs": {str: dict}}
_DESIGN = _DEFINITIONS | {"directions": {str: tuple[str, float | None]}}
_IDENTITY = IDENTITY | {"strength": float, "materials": {str: str}, "grid": _GRID, "design": _DESIGN}
_LABELS = {"arms": {str: {"label": str}}, "pairs": {str: {"label": str, "harm": bool}}}
_RUN = layout({"identity": _IDENTITY, "settings": SETTINGS | {"design": _LABELS}, "as_published": bool})


def check_description(content: str, file: Path) -> None:
    run = parse(_RUN, content, file)
    grid, design = run["identity"]["grid"], run["settings"]["design"]
    lacking = {name for part in ("arms", "pairs") for name in grid[part] if name not in design[part]}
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
