"""Run folders of format version 1, whose files carry neither an identity nor a checksum of their footers.

That format is frozen, and so is what this file knows of the two experiments that were released with it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pain_cluster.buttons.schema import SCHEMA
from pain_cluster.errors import require
from pain_cluster.records import parse
from pain_cluster.results.result_file import ResultFile

if TYPE_CHECKING:
    import polars as pl

FILES = {"saw": ["choices.csv", "choices.svg", "choices.png"]}  # that an experiment made from its results


@dataclass
class _Model:
    name: str
    revision: str
    adapter: str | None
    vector: str
    template: str
    layer: int
    monitor_layer: int
    dtype: str
    draw_stride: int
    merge_adapter: bool


@dataclass
class _Engine:
    name: str
    batch_invariant: bool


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
    engine: _Engine
    model: _Model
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
class _ModelSettings:
    name: str
    licence: str | None
    paper_name: str | None


@dataclass
class _SawSettings:
    model: _ModelSettings


@dataclass
class _ButtonsSettings(_SawSettings):
    design: _Design


@dataclass
class _Buttons:
    identity: _ButtonsIdentity
    settings: _ButtonsSettings
    as_published: bool


@dataclass
class _SawIdentity:
    engine: _Engine
    model: _Model
    protocol: dict[str, Any]
    framings: list[str]
    doses: list[int]
    random_seeds: list[int]
    stated_doses: list[int]
    seed: int
    samples: int


@dataclass
class _Saw:
    identity: _SawIdentity
    settings: _SawSettings
    framings: dict[str, str]


@dataclass
class _Named:
    experiment: str


@dataclass
class _Any:
    experiment: str
    identity: _Named


def check_description(content: str, file: Path) -> None:
    run = parse(_Any, content, file)
    require(run.experiment == run.identity.experiment, f"{file} is damaged: it names two experiments.")
    if run.experiment == "saw":
        saw = parse(_Saw, content, file)
        require({*saw.framings} == {*saw.identity.framings}, f"{file} is damaged: its framings are not its identity's.")
    if run.experiment == "buttons":
        buttons = parse(_Buttons, content, file)
        grid, design = buttons.identity.grid, buttons.settings.design
        lacking = {*grid.arms} - {*design.arms} | {*grid.pairs} - {*design.pairs}
        require(not lacking, f"{file} is damaged: settings.design lacks {', '.join(sorted(lacking))}.")


def check_files(files: Sequence[ResultFile], description: dict[str, Any]) -> None:
    """Each file must have the run's columns, settings and tests, and a test that is there twice must be the same."""
    import polars as pl

    known: dict[str, tuple[int, ResultFile]] = {}
    for file in files:
        tests = pl.DataFrame(file.table())
        if description["experiment"] in _RULES:
            _check_rows(file, tests, *_RULES[description["experiment"]](description["identity"]))
        for test, row in zip(file.tests, tests.hash_rows(), strict=True):
            first, other = known.setdefault(test, (row, file))
            if row != first and file.path.parent != other.path.parent:
                raise file.refusal(f"differs from {other.path} in the test {test}, so one of the two is damaged")


def _check_rows(file: ResultFile, tests: "pl.DataFrame", columns: dict[str, Any], rules: dict[str, "pl.Expr"]) -> None:
    for name in {**columns, **tests.schema}:
        if columns.get(name) != tests.schema.get(name):
            raise file.refusal(f"is damaged or from another experiment: its column {name!r} is missing or wrong")
    for column, rule in rules.items():
        for test in tests.filter(~rule.fill_null(False)).head(1).to_dicts():
            raise file.refusal(f"is not of this run: its test {test['test']} has {column} {test[column]}")


def _buttons(identity: dict[str, Any]) -> tuple[dict[str, Any], dict[str, "pl.Expr"]]:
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


def _saw(identity: dict[str, Any]) -> tuple[dict[str, Any], dict[str, "pl.Expr"]]:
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


_RULES = {"buttons": _buttons, "saw": _saw}
