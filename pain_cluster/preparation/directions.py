"""The directions that experiments steer with and read along: the model's own, random ones, and the user's."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pain_cluster.dry_run import Postponed, is_dry_run, step
from pain_cluster.errors import Refusal, require
from pain_cluster.fields import Use, setting
from pain_cluster.inputs.parts import PAIN_CATEGORIES
from pain_cluster.models.config import ModelConfig
from pain_cluster.models.vectors import Vector

if TYPE_CHECKING:  # Settings are read before anything heavy is imported.
    from pain_cluster.preparation.model import Model
    from pain_cluster.preparation.recipe import Contrast

PAIN, RANDOM = "pain", "random"
# A direction's name, and its seed if it is a random one.
DirectionKey = tuple[str, int | None]


@dataclass(kw_only=True)
class DirectionSource:
    """A vector file, or sentences to extract the vector from."""

    file: str | None = setting(None, "a vector file", path=Use.INPUT)
    entry: str | None = setting(None, "the layer or name of the vector, if the file holds several")
    categories: list[str] | None = setting(None, "or the labels of the sentences to extract it from")
    controls: list[str] | None = setting(None, "the labels to set those against; by default the others", min_length=1)
    sentences: str | None = setting(None, "a file of sentences in place of materials.sentences", path=Use.INPUT)
    layer: int | None = setting(
        None, "where to extract it; by default the pain vector's, or its own sentences' best", ge=0
    )

    def contrast(self, model: "Model") -> "Contrast":
        return model.contrast(self.categories or (), self.controls, self.sentences)

    def read(self, model: "Model", name: str) -> Vector:
        return model.read_vector(Path(str(self.file)).expanduser(), self.entry, f"design.directions.{name}.entry")

    @property
    def at_pain_layer(self) -> bool:
        """A contrast within the pain vector's sentences is a control for it, so it is taken at the same layer."""
        return bool(self.categories) and self.layer is None and not self.sentences

    def origin(self) -> str:
        if self.file:
            return f"{self.file}" if self.entry is None else f"{self.file}, entry {self.entry}"
        controls = ", ".join(self.controls) if self.controls else "the controls"
        source = f" in {self.sentences}" if self.sentences else ""
        return f"{', '.join(self.categories or ())} against {controls}{source}"


@dataclass(kw_only=True)
class Direction(DirectionSource):
    match_norm: bool = setting(True, "scale it to the pain vector's norm")


def require_directions(defined: Mapping[str, DirectionSource]) -> None:
    """Refuses settings under `design.directions` that contradict each other."""
    for name, direction in defined.items():
        key = f"design.directions.{name}"
        require(name not in (PAIN, RANDOM), f"{key}: that name is taken.")
        require(bool(direction.file) != bool(direction.categories), f"{key}: give either file or categories.")
        require(
            direction.file or direction.entry is None, f"{key}.entry is for a file. To extract at a layer, give layer."
        )
        for part in ("controls", "sentences", "layer") if direction.file else ():
            require(
                getattr(direction, part) is None,
                f"{key}.{part} is for extraction, but there is a file. To choose among its vectors, give entry.",
            )


def direction_label(key: DirectionKey) -> str:
    name, seed = key
    return name if seed is None else f"{name}/{seed}"


def vector_facts(vector: Vector) -> str:
    layer = "" if vector.layer is None else f"from layer {vector.layer}, "
    return f"{layer}norm {vector.norm:.4g}"


def entry_warning(file: str | None, entry: str | None, vector: Vector) -> str | None:
    """For a file whose numbers don't fit the model's layers."""
    if vector.layer is not None or not str(entry).rpartition("/")[2].lstrip("-").isdecimal():
        return None
    return (
        f"The entries of {file} are not numbered as this model's layers are, so entry {entry} may be from another "
        "layer. If the file starts with the embeddings, as transformers' hidden_states does, layer N is entry N + 1."
    )


class Directions:
    """Those that one run uses. Making it reads nothing."""

    def __init__(self, model: ModelConfig, defined: Mapping[str, Direction], keys: Iterable[DirectionKey]) -> None:
        self._model_config, self.keys = model, list(dict.fromkeys([(PAIN, None), *keys]))
        self.named = {name: defined[name] for name, _ in self.keys if name in defined}
        self.files: dict[str, Vector] = {}
        # If set, it gets a direction's name, a line on it and any warning, each time that the direction is asked for.
        self.on_known: Callable[[str, str, str | None], None] | None = None

    @property
    def extracts(self) -> bool:
        """Whether any vector comes from the materials' contrast sentences."""
        shared = (direction.categories and not direction.sentences for direction in self.named.values())
        return not self._model_config.vector or any(shared)

    def read(self, model: "Model") -> None:
        """All of `check` that `vectors` needs."""
        for name, direction in self.named.items():
            if direction.file:
                with step(f"the direction {name}"):
                    self.files[name] = direction.read(model, name)

    def check(self, model: "Model") -> None:
        """Refuses what `vectors` would, without the weights."""
        self.read(model)
        if not self._model_config.vector:
            model.check_extraction(PAIN_CATEGORIES)
        extracted = {name: direction for name, direction in self.named.items() if direction.categories}
        for name, direction in extracted.items():
            layer, key = direction.layer, f"design.directions.{name}.layer"
            if direction.at_pain_layer:
                layer, key = 0, "The vector file's layer"  # any will do in place of one that is not known yet
                with step("the vector"):
                    layer = model.given_vector.layer if model.given_vector else layer
            with step("the sentences"):
                model.check_extraction(direction.contrast(model), layer, key)
        if extracted or not self._model_config.vector:
            model.check_cached("vectors", lambda: self.vectors(model))

    def vectors(self, model: "Model") -> dict[DirectionKey, Vector]:
        """The pain vector comes first."""
        return {key: self.vector(model, key) for key in self.keys}

    def vector(self, model: "Model", key: DirectionKey) -> Vector:
        name, seed = key
        if name == PAIN:
            return self._pain(model)
        if seed is not None:
            return self._pain(model).random_like(seed)
        direction = self.named[name]
        if direction.file:
            own, contrast = self.files.get(name) or direction.read(model, name), None
        else:
            contrast = direction.contrast(model)
            own = model.extracted(contrast, self._pain(model).layer if direction.at_pain_layer else direction.layer)
        pain = self._pain(model) if direction.match_norm else None
        scaling = (
            f"rescaled ×{pain.norm / own.norm:.3g} to the pain vector's {pain.norm:.4g}" if pain else "not rescaled"
        )
        self._tell(model, name, own, scaling, direction, contrast)
        return own.scaled_like(pain) if pain else own

    def _pain(self, model: "Model") -> Vector:
        vector, config = model.vector, self._model_config
        if self.on_known:
            contrast = None if model.given_vector else model.contrast(PAIN_CATEGORIES)
            source = DirectionSource(file=config.vector, entry=config.entry)
            self._tell(model, PAIN, vector, f"not rescaled; the steering layer is {model.layer}", source, contrast)
        return vector

    def _tell(
        self, model: "Model", name: str, own: Vector, scaling: str, source: DirectionSource, contrast: "Contrast | None"
    ) -> None:
        if not self.on_known:
            return
        line, warning = f"{vector_facts(own)}, {scaling}", entry_warning(source.file, source.entry, own)
        scan = model.cached_scan(contrast) if contrast else None
        if contrast and not scan:
            line += "; cached without its held-out AUC, which jobs.extract gives"
        elif scan and (separation := scan.separation(own.layer or 0)):
            line += f"; {separation}"
            warning = separation.warning(name) if separation.near_chance else None
        self.on_known(name, line, warning)

    def tell_known(self, model: "Model") -> None:
        """Gives `on_known` the directions that need no extraction. It comes after `check`, and refuses nothing."""
        # A launch gets to the cache in a moment. A dry run looks there too, unless that would hash a folder's weights.
        cached = is_dry_run() and (model.weights_folder is None or "source" in vars(model))
        for name in (PAIN, *self.named):
            direction = self.named.get(name)
            given = self._model_config.vector and (not direction or direction.file)
            with suppress(Postponed, Refusal):
                if cached or given or (direction and name in self.files and not direction.match_norm):
                    self.vector(model, (name, None))
                    continue
            if direction and name in self.files:
                self._tell(model, name, self.files[name], "to be rescaled", direction, None)

    def summary(self) -> dict[str, str]:
        """Lines for the plan, from the settings alone."""
        lines, config = {}, self._model_config
        if self.named and not config.vector:
            rescaled = ", ".join(name for name, direction in self.named.items() if direction.match_norm)
            gives = ["the steering layer"] * (config.layer is None) + [f"the norm of {rescaled}"] * bool(rescaled)
            use = f", and sets {' and '.join(gives)}" if gives else ""
            lines[PAIN] = f"extracted too, as the model's own vector{use}; model.vector=FILE puts yours in its place"
        for name, direction in self.named.items():
            line = direction.origin()
            if direction.categories:
                default = "the pain vector's layer" if direction.at_pain_layer else "its best layer"
                line += f", extracted at {default if direction.layer is None else f'layer {direction.layer}'}"
            scaling = "rescaled to the pain vector's norm (match_norm=false keeps its own)"
            lines[name] = f"{line}; {scaling if direction.match_norm else 'not rescaled'}"
        if seeds := [seed for _, seed in self.keys if seed is not None]:
            lines[RANDOM] = f"{len(seeds)} seed(s), each at the pain vector's norm"
        return {f"direction {name}:": line for name, line in lines.items()}
