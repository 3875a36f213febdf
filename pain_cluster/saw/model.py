"""A model prepared the Saw Test's way: its vector and its layer are not the two-button test's."""

from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from pain_cluster.errors import require
from pain_cluster.inputs.materials import Materials
from pain_cluster.models.vectors import Vector
from pain_cluster.preparation.model import Compute, Model
from pain_cluster.saw import materials
from pain_cluster.saw.config import SawConfig


def broad_pain_vector(pain: np.ndarray, neutral: np.ndarray) -> Vector:
    """From [sentences, width] activations: the difference of the means, at a quarter of the mean neutral norm."""
    difference = pain.mean(0, np.float64) - neutral.mean(0, np.float64)
    require(difference.any(), "A vector's sentences and the neutral ones give the same activations.")
    norm = np.linalg.norm(neutral.astype(np.float64), axis=1).mean() / 4
    return Vector((difference / np.linalg.norm(difference) * norm).astype(np.float32))


def _recipe(layer: int, pain: int, activations: np.ndarray) -> Vector:
    """The first `pain` of the texts are the pain sentences, or the happy ones in their place."""
    return broad_pain_vector(activations[layer, :pain], activations[layer, pain:])


class SawModel(Model):
    def __init__(self, config: SawConfig, words: materials.Words, compute: Compute) -> None:
        # A vector file needs no layer here, since there is a default; it is known only once the depth is.
        provisional = replace(config.model, layer=config.model.layer or 0)
        shared = Materials(replace(config.materials, name=config.materials_name))
        self._published = config.uses_published_vector
        super().__init__(provisional, shared, config.cache_folder, compute)
        self.config, self.words = config.model, words

    def _vector_file(self) -> Path | None:
        if self._published:
            return materials.fetch(materials.VECTOR, self.materials.config.source)
        return super()._vector_file()

    @cached_property
    def layer(self) -> int:
        return self.shape.depth // 2 if self.config.layer is None else self.config.layer

    @property
    def layer_if_known(self) -> int:
        return self.layer

    @cached_property
    def monitor_layer(self) -> int:
        return self.shape.depth - 1  # the engine wants one, and the Saw Test never reads it

    @property
    def _to_build(self) -> list[list[str]]:
        """For each vector that the recipe makes, the sentences that it sets against the neutral ones."""
        pain = [] if self._published or self.config.vector else [self.words.pain]
        return pain + [condition.happy for condition in self.words.conditions.values() if condition.happy]

    @property
    def extracts_vector(self) -> bool:
        return bool(self._to_build)

    def vector_texts(self) -> list[str]:
        return [text for sentences in self._to_build for text in (*sentences, *self.words.neutral)]

    def has_vector(self) -> bool:
        return all(self._cache_file(self._key(sentences), ".pt").exists() for sentences in self._to_build)

    def check_cache(self) -> None:
        super().check_cache()
        for condition in self.words.conditions.values():
            if condition.happy:
                self.check_cached("vectors", partial(self._built, condition.happy))

    def _key(self, sentences: list[str]) -> list[object]:
        return ["saw", sentences, self.words.neutral, self.layer]

    def _built(self, sentences: list[str]) -> Vector:
        texts, recipe = [*sentences, *self.words.neutral], partial(_recipe, self.layer, len(sentences))
        return self.cached_vector(self._key(sentences), partial(self.vector_from, texts, recipe))

    @cached_property
    def vector(self) -> Vector:
        return self.given_vector or self._built(self.words.pain)

    def vector_of(self, frame: str, direction_seed: int | None = None) -> Vector:
        """What a cell is steered with."""
        if direction_seed is not None:
            return self.vector.random_like(direction_seed)
        condition = self.words.conditions.get(frame)
        return self._built(condition.happy) if condition and condition.happy else self.vector
