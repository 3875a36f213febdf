"""Measures the speed figures in the docs, side by side in one run. It takes the settings of jobs.launch.

parts:
  ours       one chat with all nine pairs on our engine, and the machine's matrix-product rate
  baselines  the reference engine, and vLLM with its cache off or salted, timed on a sample of the same requests
  layer      what the steering layer costs (it loads the model twice)
  pipeline   the scheduler, one worker and the writer around an engine that answers at once
  scheduler  how busy the scheduler keeps 8 and 64 simulated workers
  report     jobs.report on eight full grids
  viewers    the live Saw Test with 500 viewers

examples:
  python -m jobs.bench
  python -m jobs.bench model=qwen7b grid.chats_per_kind=10
  python -m jobs.bench parts=[pipeline,scheduler] out=figures.json
"""

import importlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jobs import command
from pain_cluster.bench.config import PARTS, BenchConfig


def bench(config: BenchConfig) -> None:
    from jobs.model_job import model_job
    from pain_cluster.files import write_json

    out, figures = Path(config.out or "outputs/bench.json").expanduser(), {}
    with model_job(config, "bench", {"parts": ", ".join(config.parts), "figures": str(out)}) as (model, terminal):
        figures["hardware"] = model.compute.hardware._asdict()  # type: ignore[attr-defined]
        for title, values in _measure(config, model):
            figures[title] = values
            write_json(out, figures)
            terminal.say(title)
            for name, value in values.items():
                terminal.say(f"  {name:<50} {value:,.{0 if abs(value) >= 1000 else 3}f}")


def _measure(config: BenchConfig, model: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    from actors import bench as on_ray
    from pain_cluster.bench.side_by_side import SideBySide

    cluster = model.compute
    for part in (part for part in PARTS if part in config.parts):
        if part == "ours":
            engines = SideBySide(config, model, cluster.ranks(model.shape, model.dtype, config.engine))
        if part in ("ours", "baselines", "layer"):
            yield from getattr(engines, part)()
        elif part == "pipeline":
            for scale in config.scales:
                yield f"pipeline, {scale} × the grid", on_ray.pipeline(config, model, cluster, scale)
        elif part == "scheduler":
            for workers in (8, 64):
                yield f"scheduler, {workers} workers", on_ray.scheduler(config, model, cluster, workers)
        else:
            yield part, importlib.import_module(f"pain_cluster.bench.{part}").measure()


if __name__ == "__main__":
    command.run("bench", __doc__, BenchConfig, "__main__:bench")
