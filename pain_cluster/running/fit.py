"""Whether a model fits some GPUs, worked out with no download and no GPU."""

import re
from contextlib import suppress

from pain_cluster.engines.config import EngineConfig
from pain_cluster.errors import Refusal, require_known
from pain_cluster.models.config import DTYPE_BYTES, ModelConfig
from pain_cluster.models.published import shape_offline
from pain_cluster.running.gpu_kinds import GPUS
from pain_cluster.running.hardware import GIB, Hardware, ranks_for

_USUAL = ("A40", "H100", "H200", "B200")


def gpus_named(text: str) -> tuple[int, Hardware]:
    """One node's GPUs, from "8xH100", "B200" or "2x48GiB"."""
    match = re.fullmatch(
        r"(?:([1-9][0-9]{0,2}) ?[x×] ?)?(?:([1-9][0-9]{0,3}) ?Gi?B|(.+))", text, re.IGNORECASE | re.DOTALL
    )
    count, size, name = match.groups() if match else (None, None, text)
    if not size:
        require_known("gpus (such as 8xH100, or 2x48GiB)", [name.upper()], GPUS)
    name = f"{size} GiB" if size else name.upper()
    return int(count or 1), Hardware("cuda", name, int(size or GPUS[name].memory) * GIB, 0)


def fit(model: ModelConfig, engine: EngineConfig, gpus: str | None) -> str:
    """Whether the model fits one node's `gpus`; without them, how many it takes of the usual kinds."""
    shape, dtype = None, model.dtype_on("cuda")
    with suppress(Refusal):  # the path may be good on the cluster, and the checks say so if it can't be
        shape = shape_offline(model)
    if shape is None:
        return "not known until the model's config.json is here; `python -m jobs.fetch weights=false` gets it"
    size = f"{shape.parameters * DTYPE_BYTES[dtype] / GIB:.1f} GiB of weights in {dtype}"
    if gpus is not None:
        count, hardware = gpus_named(gpus)
        try:
            ranks = ranks_for(shape, dtype, engine, hardware, count)
        except Refusal as why:
            return f"no. {why}"
        return f"yes: {size} on {count} × {hardware.name}, as {count // ranks} worker(s) of {ranks} GPU(s)"
    takes = []
    for name in _USUAL:
        try:
            takes.append(f"{ranks_for(shape, dtype, engine, gpus_named(name)[1], 8)} × {name}")
        except Refusal:
            continue
    return f"{size}; a worker takes {', or '.join(takes) or 'over 8 GPUs'}. Name yours with gpus=8xH100"
