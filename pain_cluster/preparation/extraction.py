"""One extraction, on the node that has the GPUs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pain_cluster.engines.expected import Expected
from pain_cluster.models.adapter import Adapter
from pain_cluster.models.source import ModelSource
from pain_cluster.models.unpacking import adapter_folder
from pain_cluster.models.vectors import Vector
from pain_cluster.preparation.expectation import expected_from

Recipe = Callable[[np.ndarray], Vector]  # from last-token activations, [layers, texts, width]


@dataclass(frozen=True)
class Extraction:
    source: ModelSource
    dtype: str
    texts: Sequence[list[int]]
    recipe: Callable[[np.ndarray], Any]
    # For the start-up check's numbers, if they are wanted.
    probe_texts: np.ndarray | None = None
    layer: int | None = None  # by default the one that the recipe picks
    adapter: Adapter | None = None

    def layer_for(self, vector: Vector) -> int | None:
        return vector.steering_layer if self.layer is None else self.layer


def extract(job: Extraction, device: str) -> tuple[Vector, Expected | None]:
    from pain_cluster.models.weights import load_model
    from pain_cluster.preparation.activations import last_token_activations

    model = load_model(str(job.source.weights()), job.dtype, device)
    vector = job.recipe(last_token_activations(model, job.dtype, job.texts))
    if job.probe_texts is None or (layer := job.layer_for(vector)) is None:
        return vector, None
    return vector, expected_from(model, adapter_folder(job.adapter) if job.adapter else None, job.probe_texts, layer)
