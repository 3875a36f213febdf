"""Prints which models go on which GPUs, for a plan whose tests need two models at once."""

from collections.abc import Iterator, Sequence

from pain_cluster.engines.limits import LENGTH_STEP
from pain_cluster.preparation.model import Model
from pain_cluster.running.estimates.machines import Machines
from pain_cluster.running.layout import Layout, ModelSize, layout_for
from pain_cluster.running.multi_model import engine_names
from pain_cluster.running.progress import counted
from pain_cluster.running.settings import RunConfig

_MOST_ROUTES = 8


def layout_on(machines: Machines, configs: Sequence[RunConfig], models: Sequence[Model]) -> Layout | None:
    """None if the machines aren't known. It refuses those that the models don't fit."""
    if machines.hardware is None:
        return None
    sizes = {
        name: ModelSize(model.shape, config.model.dtype_on(machines.hardware.device), LENGTH_STEP)
        for name, config, model in zip(engine_names(configs), configs, models, strict=True)
    }
    return layout_for(sizes, configs[0].engine, machines.hardware, machines.gpus, configs[0].workers)


def placement_lines(layout: Layout, machines: Machines) -> Iterator[tuple[str, str]]:
    workers = counted(layout.workers, "worker") + f" of {counted(layout.gpus, 'GPU')}" * bool(layout.gpus)
    spare = sum(machines.gpus) - layout.workers * layout.gpus
    holding = "two models at a time" if layout.changes_models else " + ".join(layout.sizes)
    about = "about " * (layout.changes_models and layout.workers > 1)
    summary = f"{workers} with {holding}, so {about}{counted(layout.loads, 'load')} in all"
    yield "placement", summary + f"; {counted(spare, 'GPU')} unused" * bool(spare)
    if layout.changes_models:
        for number, route in enumerate(layout.routes[:_MOST_ROUTES], 1):
            yield f"  worker {number}:", ", then ".join(" + ".join(sorted(models)) for models in route)
        return
    seats = layout.seated(frozenset(layout.sizes))
    for gpu in range(layout.gpus):
        yield f"  a worker's GPU {gpu + 1}:", " + ".join(_share(layout, m) for m in layout.sizes if gpu in seats[m])


def _share(layout: Layout, model: str) -> str:
    return model if layout.ranks(model) == 1 else f"1/{layout.ranks(model)} of {model}"
