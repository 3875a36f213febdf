"""Measures the speed figures in the docs, side by side in one run. It takes the settings of jobs.launch.

parts:
  ours         one chat with all nine pairs on our engine, and the machine's matrix-product rate
  paper        the paper's method at its best batch size, on a sample, in turns with ours
  baselines    that, and vLLM with its cache off or salted
  release      the same tests on the first release's code, in turns with ours
  sharing      the same tests with engine.share_rows=false, in turns with ours
  layer        vLLM with and without the steering layer, in turns on the same requests
  every_layer  free text with an addition, and with an ablation, at every layer, in turns with unsteered vLLM
  games        matches between two loads of the model, in turns with encoding every turn again
  pipeline     the scheduler, one worker and the writer around an engine that answers at once
  scheduler    how busy the scheduler keeps 8 and 64 simulated workers
  launch       a launch of 24 tiny tests from command to exit, in turns with the first release's
  report       jobs.report on eight full grids
  viewers      the live Saw Test with 500 viewers

examples:
  python -m jobs.bench
  python -m jobs.bench 'parts=[ours,sharing]' model=qwen7b grid.chats_per_kind=10
  python -m jobs.bench 'parts=[ours,paper]' 'strengths=[0.5,1,2]'
  python -m jobs.bench 'parts=[pipeline,scheduler]' out=figures.json
"""

import importlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from jobs.shared import command
from pain_cluster.bench.config import MODEL_PARTS, OTHER_PARTS, BenchConfig
from pain_cluster.fields import inputs_of
from pain_cluster.outputs import json_object, require_output


def checked_output(config: BenchConfig) -> Path:
    out = Path(config.out or "outputs/bench.json").expanduser()
    require_output("out", out, _holds_figures, inputs_of(config))
    return out


def _holds_figures(file: Path) -> bool:
    """Tables of numbers, which follow the hardware unless no part ran a model."""
    figures = json_object(file)
    tables = [table for title, table in figures.items() if title != "hardware"]
    titled = "hardware" in figures or figures.keys() <= set(OTHER_PARTS)
    numbers = all(isinstance(t, dict) and all(isinstance(n, int | float) for n in t.values()) for t in tables)
    return bool(tables) and titled and numbers


def bench(config: BenchConfig) -> None:
    from jobs.shared.model_job import model_job
    from jobs.shared.terminal import Terminal
    from pain_cluster.files import write_json

    out, figures = checked_output(config), {}
    facts = {"parts": ", ".join(config.parts), "figures": str(out)}

    def record(terminal: Terminal, title: str, values: dict[str, Any]) -> None:
        figures[title] = values
        write_json(out, figures)
        terminal.say(title)
        for name, value in values.items():
            terminal.say(f"  {name:<50} {value:,.{0 if abs(value) >= 1000 else 3}f}")

    if set(MODEL_PARTS) & set(config.parts):
        from pain_cluster.buttons.plan import ButtonsPlan

        with model_job(config, "bench", facts, (), config.engine, ButtonsPlan(config).check) as (model, terminal):
            figures["hardware"] = model.compute.cluster.hardware._asdict()  # type: ignore[attr-defined]
            for title, values in _with_model(config, model):
                record(terminal, title, values)
    else:
        (terminal := Terminal()).plan(facts)
    for part in OTHER_PARTS:
        if part in config.parts and not config.dry_run:
            record(terminal, part, importlib.import_module(f"pain_cluster.bench.{part}").measure())


def _with_model(config: BenchConfig, model: Any) -> Iterator[tuple[str, dict[str, float]]]:
    from actors.bench.games import time_games
    from actors.bench.pipeline import pipeline
    from actors.bench.scheduling import scheduler
    from actors.bench.timing import time_workloads
    from pain_cluster.bench.side_by_side import SideBySide

    cluster, parts = model.compute.cluster, config.parts
    if {"ours", "layer", "every_layer"} & set(parts):
        model.compute.check(model.compute.loads)
        ranks = cluster.ranks(model.shape, model.dtype, config.engine)
        side_by_side = SideBySide(config, model, ranks, partial(time_workloads, cluster, ranks))
        if "ours" in parts:
            yield from side_by_side.engines()
        if "layer" in parts:
            yield from side_by_side.layer()
        if "every_layer" in parts:
            yield from side_by_side.every_layer()
    if "games" in parts:
        model.compute.check(model.compute.loads)
        yield from time_games(config, model, cluster)
    for scale in config.scales if "pipeline" in parts else ():
        yield f"pipeline, {scale} × the grid", pipeline(config, model, cluster, scale)
    for workers in (8, 64) if "scheduler" in parts else ():
        yield f"scheduler, {workers} workers", scheduler(config, model, cluster, workers)


if __name__ == "__main__":
    command.run("bench", __doc__, BenchConfig, "__main__:bench", check=checked_output)
