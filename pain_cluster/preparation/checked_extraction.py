"""Extracting one direction with its report, beside the other directions that the settings name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from pain_cluster.dry_run import step
from pain_cluster.errors import Refusal
from pain_cluster.inputs.parts import PAIN_CATEGORIES
from pain_cluster.models.config import PAPER, ModelConfig
from pain_cluster.models.vectors import Vector
from pain_cluster.preparation.direction_report import DirectionReport, cosine_with
from pain_cluster.preparation.directions import PAIN, DirectionSource
from pain_cluster.preparation.model import Model
from pain_cluster.preparation.recipe import Contrast

_PAIN = DirectionSource(categories=list(PAIN_CATEGORIES))


@dataclass
class CheckedExtraction:
    name: str
    source: DirectionSource
    at_pain_layer: bool
    launched: ModelConfig  # as a launch would have it, with its vector
    defined: Mapping[str, DirectionSource]
    to: Path  # What it holds is about to be replaced, so it is no other direction.

    def check(self, model: Model) -> None:
        """Refuses what `run` would, without the weights."""
        layer, key = self.source.layer, "layer"
        if self.at_pain_layer and self.launched.vector:
            layer, key = self._given_vector(model).layer, "The vector file's layer"
        elif self.at_pain_layer:
            model.check_extraction(PAIN_CATEGORIES)
        with step("the sentences"):
            model.check_extraction(self.source.contrast(model), layer, key)

    def run(self, model: Model, say: Callable[[str], None]) -> DirectionReport:
        contrast, layer = self.source.contrast(model), self.source.layer
        others = self._others(model, contrast, say)
        contrasts = {name: other for name, other in others.items() if isinstance(other, Contrast)}
        scan, *scans = model.scans([contrast, *contrasts.values()], layer)
        if self.at_pain_layer:
            layer = (self._given_vector(model) if self.launched.vector else model.vector).layer
        vector = model.extracted(contrast, layer)
        vectors = {name: other.vector(vector.layer) for name, other in zip(contrasts, scans, strict=True)}
        vectors |= {name: other for name, other in others.items() if isinstance(other, Vector)}
        cosines = {name: cosine_with(vector, other) for name, other in vectors.items()}
        return DirectionReport(self.name, model, contrast, scan, vector, cosines)

    def _given_vector(self, model: Model) -> Vector:
        return model.vector_named_by(self.launched)

    def _others(self, model: Model, own: Contrast, say: Callable[[str], None]) -> dict[str, Contrast | Vector]:
        """One that can't be had is left out, since the direction itself doesn't depend on it."""
        sources = {PAIN: _PAIN, **self.defined}
        if self.launched.vector not in (None, "", PAPER):
            sources["model.vector"] = DirectionSource(file=self.launched.vector)
        others: dict[str, Contrast | Vector] = {}
        for name, source in sources.items():
            try:
                if not source.file:
                    model.check_extraction(contrast := source.contrast(model), layer=0)
                    if contrast.key(None) != own.key(None):
                        others[name] = contrast
                elif Path(source.file).expanduser().resolve() != self.to.resolve():
                    others[name] = source.read(model, name) if name in self.defined else self._given_vector(model)
            except Refusal as refusal:
                say(f"No cosine with {name}: {str(refusal).partition('. ')[0].rstrip('.')}.")
        return others
