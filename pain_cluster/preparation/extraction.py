"""One extraction, on the node that has the GPUs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np

from pain_cluster.engines.expected import Expected
from pain_cluster.models.adapter import Adapter
from pain_cluster.models.source import ModelSource
from pain_cluster.models.unpacking import adapter_folder
from pain_cluster.models.vectors import Vector
from pain_cluster.preparation.expectation import expected_from
from pain_cluster.preparation.recipe import Contrast
from pain_cluster.preparation.scan import LayerScan

Recipe = Callable[[np.ndarray], Vector]  # from last-token activations, [layers, texts, width]
Tokens = Sequence[list[int]]


@dataclass(frozen=True)
class Extraction:
    source: ModelSource
    dtype: str
    # From the loaded model, it gives its result and the steering layer that this suggests.
    work: Callable[[Any, str], tuple[Any, int | None]]
    # For the start-up check's numbers, if they are wanted.
    probe_texts: np.ndarray | None = None
    layer: int | None = None  # by default the one that `work` suggests
    adapter: Adapter | None = None


def extract(job: Extraction, device: str) -> tuple[Any, int | None, Expected | None]:
    """The result of the work, and a steering layer with its start-up check's numbers."""
    from pain_cluster.models.weights import load_model

    model = load_model(str(job.source.weights()), job.dtype, device)
    result, suggested = job.work(model, job.dtype)
    layer = suggested if job.layer is None else job.layer
    if job.probe_texts is None or layer is None:
        return result, None, None
    adapter = adapter_folder(job.adapter) if job.adapter else None
    return result, layer, expected_from(model, adapter, job.probe_texts, layer)


def follow_recipe(texts: Tokens, recipe: Callable[[np.ndarray], Any], model: Any, dtype: str) -> tuple[Any, int | None]:
    from pain_cluster.preparation.activations import last_token_activations

    result = recipe(last_token_activations(model, dtype, texts))
    return result, result.steering_layer if isinstance(result, Vector) else None


def scan_contrasts(
    contrasts: Sequence[tuple[Contrast, Tokens]], layer: int | None, vocabulary: int, model: Any, dtype: str
) -> tuple[list[LayerScan], int | None]:
    """`layer` is where the first of them is to be extracted. Neighbours with the same texts share one pass."""
    from pain_cluster.preparation.activations import last_token_activations
    from pain_cluster.preparation.logit_lens import extreme_tokens

    scans = []
    for texts, alike in groupby(contrasts, key=lambda pair: pair[1]):
        activations = last_token_activations(model, dtype, texts)
        for contrast, _ in alike:
            scan = LayerScan.of(contrast, activations)
            promoted, suppressed = extreme_tokens(model, scan.vectors, vocabulary)
            scans.append(replace(scan, promoted=promoted, suppressed=suppressed))
    return scans, scans[0].vector(layer).steering_layer if layer is not None or scans[0].auc.size else None
