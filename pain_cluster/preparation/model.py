"""A model on its way from settings to a spec that workers can load."""

import os
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from pain_cluster.chat.presses import DONE_AS_USER
from pain_cluster.dry_run import CLUSTER, Postponed, is_dry_run, step
from pain_cluster.engines.expected import Expected
from pain_cluster.engines.model_spec import ModelSpec
from pain_cluster.errors import Refusal, require
from pain_cluster.files import content_hash
from pain_cluster.inputs import pins
from pain_cluster.inputs.downloads import fetch_adapter, fetch_from_paper
from pain_cluster.inputs.materials import Materials
from pain_cluster.inputs.parts import PAIN_CATEGORIES
from pain_cluster.inputs.readers import read_sentences
from pain_cluster.models.adapter import CONFIG, WEIGHTS, Adapter
from pain_cluster.models.chat_format import ChatFormat
from pain_cluster.models.config import PAPER, TRAIN, ModelConfig
from pain_cluster.models.published import shape_offline
from pain_cluster.models.shape import Shape
from pain_cluster.models.source import ModelSource, check_folder
from pain_cluster.models.tokenizer_files import tokenizer_folder
from pain_cluster.models.vector_entries import Entry
from pain_cluster.models.vectors import Vector, read_vector
from pain_cluster.outputs import require_writable, write_fault
from pain_cluster.preparation.compute import Compute
from pain_cluster.preparation.expectation import ExpectedCache, expected_numbers, probe_texts
from pain_cluster.preparation.extraction import Extraction, Recipe, extract, follow_recipe, scan_contrasts
from pain_cluster.preparation.finetune import Finetune, examples_of
from pain_cluster.preparation.recipe import Contrast
from pain_cluster.preparation.scan import VERSION, LayerScan
from pain_cluster.preparation.training import Example

_CACHED = {"vectors": "an extracted vector", "adapters": "a trained adapter"}  # by their folders in the cache


class Model:
    """Making one checks all that can be known without the weights. What needs them is made later, once, and cached.

    Each part is read when it is first needed, so that a dry run can check those that this machine has.
    """

    def __init__(self, config: ModelConfig, materials: Materials, cache: Path, compute: Compute) -> None:
        self.config, self.materials, self.cache, self.compute = config, materials, cache, compute
        self._wanted = copy(config)  # a resumed run's revision is in `config` only while the model is made
        self._scans: dict[Path, LayerScan] = {}
        # A subclass isn't whole yet, so these steps use none of `vector`, `layer` and `monitor_layer`.
        with step("the model's files"):
            _ = self._files
        for key in ("layer", "monitor_layer"):
            if (layer := getattr(config, key)) is not None:
                with step(f"model.{key}"):
                    self._check_layer(f"model.{key}", layer)
                require(layer >= 0, f"model.{key} is {layer}, but layers are counted from 0.")
        with step("the vector"):
            if self.given_vector and config.layer is None:
                self._steering_layer(self.given_vector)
        with step("the adapter"):
            _ = self.given_adapter
        with step("the tokenizer"):
            _ = self.chat_format
        if config.adapter == TRAIN:
            with step("the training pairs"):
                _ = self._examples

    @cached_property
    def source(self) -> ModelSource:
        return ModelSource.find(str(self._wanted.path), self._wanted.revision)

    @cached_property
    def weights_folder(self) -> Path | None:
        """None for a model on Hugging Face."""
        path = Path(str(self._wanted.path)).expanduser()
        return path if path.is_dir() else None

    @cached_property
    def _files(self) -> Path:
        if self.weights_folder is None:
            return self.source.small_files()
        check_folder(self.weights_folder)  # without `source`, which hashes all the weights
        return self.weights_folder.resolve()

    @cached_property
    def shape(self) -> Shape:
        try:
            return Shape.read(self._files)
        except Postponed:
            if shape := shape_offline(self._wanted):
                return shape
            raise

    @cached_property
    def given_vector(self) -> Vector | None:
        if (file := self._vector_file()) is None:
            return None
        return self.read_vector(file, self.config.entry, "model.entry")

    def vector_named_by(self, config: ModelConfig) -> Vector:
        """What `given_vector` would be under other settings, which name a vector."""
        return self.read_vector(self._file_named_by(config), config.entry, "model.entry")

    def read_vector(self, file: Path, entry: Entry | None = None, key: str = "entry") -> Vector:
        """A missing file is refused even while the model's width is unknown. `key` is the setting that gave `entry`."""
        width, depth = (self.shape.width, self.shape.depth) if file.is_file() else (None, None)
        return read_vector(file, width, entry, key, depth)

    @cached_property
    def given_adapter(self) -> Adapter | None:
        if (folder := self._adapter_folder) is None:
            return None
        try:
            return Adapter.read(folder, self.shape)
        except Postponed:
            for file in (folder / CONFIG, folder / WEIGHTS):
                require(file.is_file(), f"model.adapter: {file} does not exist.")
            raise

    @cached_property
    def chat_format(self) -> ChatFormat:
        return ChatFormat.load(tokenizer_folder(self._adapter_folder, self._files), self._files, DONE_AS_USER)

    @cached_property
    def _examples(self) -> list[Example]:
        pairs = self.materials.pairs if self.config.adapter == TRAIN else []
        return examples_of(pairs, self.chat_format, min(self.config.finetune.max_tokens, self.shape.context))

    def _vector_file(self) -> Path | None:
        return self._file_named_by(self.config) if self.config.vector else None

    def _file_named_by(self, config: ModelConfig) -> Path:
        if config.vector == PAPER:
            return fetch_from_paper(pins.vector_path(str(config.paper_name)), self.materials.config.source)
        return Path(str(config.vector)).expanduser()

    @cached_property
    def _adapter_folder(self) -> Path | None:
        adapter = self.config.adapter
        if adapter == PAPER:
            return fetch_adapter(str(self.config.paper_name), self.materials.config.source)
        return Path(adapter).expanduser() if adapter and adapter != TRAIN else None

    def _check_layer(self, key: str, layer: int | None) -> None:
        last = self.shape.depth - 1
        require(layer is None or 0 <= layer <= last, f"{key} is {layer}, but this model has layers 0 to {last}.")

    @cached_property
    def dtype(self) -> str:
        return self.config.dtype_on(self.compute.device)

    @cached_property
    def finetune(self) -> Finetune:
        layer = None if self.config.merge_adapter else self.layer_if_known
        return Finetune(self.source, self.shape, self.dtype, self._examples, self.config.finetune, self._checks, layer)

    @cached_property
    def adapter(self) -> Adapter | None:
        if self.config.adapter != TRAIN:
            return self.given_adapter
        if is_dry_run() and not write_fault(self.cache / "adapters"):  # where training would begin by taking a lock
            raise Postponed(CLUSTER)
        return Adapter.read(self.finetune.result(self.cache, self.compute), self.shape)

    @cached_property
    def vector(self) -> Vector:
        return self.given_vector or self.extracted(PAIN_CATEGORIES)

    @property
    def extracts_vector(self) -> bool:
        return not self.config.vector

    def vector_texts(self) -> list[str]:
        """What `vector` is extracted from, if it is."""
        return self.contrast(PAIN_CATEGORIES).texts

    def has_vector(self) -> bool:
        """Whether the cache spares that extraction."""
        return self.has_extracted(self.contrast(PAIN_CATEGORIES))

    @cached_property
    def layer(self) -> int:
        return self._steering_layer(self.vector) if self.config.layer is None else self.config.layer

    def _steering_layer(self, vector: Vector) -> int:
        if vector.steering_layer is None:
            raise Refusal(f"model.layer is required, since {self.config.vector} names no steering layer.")
        self._check_layer("The vector file's steering layer", vector.steering_layer)
        return vector.steering_layer

    @cached_property
    def monitor_layer(self) -> int:
        return self.config.monitor_layer_for(self.layer, self.vector.layer, self.shape.depth)

    @property
    def layer_if_known(self) -> int | None:
        """`layer`, where that needs no extraction."""
        vector = self.given_vector or vars(self).get("vector")
        return self.layer if vector or self.config.layer is not None else None

    def sentence_tokens(self, texts: list[str]) -> list[list[int]]:
        for text in texts:
            self.chat_format.require_plain(text, f"The sentence {text[:60]!r}")
        tokens = [self.chat_format.tokenizer.encode(text) for text in texts]
        require(max(map(len, tokens)) <= self.shape.context, "A sentence is longer than the model's context.")
        return tokens

    def activations(self, texts: list[str]) -> np.ndarray:
        """[layers, texts, width], at the last token of each raw text."""
        work = partial(follow_recipe, self.sentence_tokens(texts), np.asarray)
        return self._extracted(Extraction(self.source, self.dtype, work))

    def vector_from(self, texts: list[str], recipe: Recipe) -> Vector:
        """`recipe(self.activations(texts))`, run on the node."""
        return self._extracted(self._extraction(partial(follow_recipe, self.sentence_tokens(texts), recipe)))

    def _extraction(self, work: Callable[[Any, str], tuple[Any, int | None]]) -> Extraction:
        """While the node has the model loaded, it also computes the start-up check's numbers."""
        # With an adapter that is still to be trained or merged, this is not yet the model that engines will run.
        probes = None if self.config.adapter == TRAIN or self.config.merge_adapter else self._checks.texts
        return Extraction(self.source, self.dtype, work, probes, self.layer_if_known, self.given_adapter)

    def _extracted(self, job: Extraction) -> Any:
        arguments = self.shape, self.dtype, extract, job, self.compute.device
        result, layer, expected = self.compute.call("Extracting a vector", *arguments)
        if expected and layer is not None:
            self._checks.keep(expected, self.given_adapter, layer)
        return result

    def _cache_file(self, recipe: object, ending: str) -> Path:
        """`recipe` is all that the file depends on besides the model."""
        return self.cache / "vectors" / f"{content_hash([self.source.revision, self.dtype, recipe])[:24]}{ending}"

    def cached_vector(self, recipe: object, make: Callable[[], Vector]) -> Vector:
        path = self._cache_file(recipe, ".pt")
        if not os.access(path, os.F_OK):
            require_writable("cache", path.parent, _CACHED["vectors"])
            vector = make()
            if is_dry_run():  # A cached scan gave it, and a dry run writes nothing.
                return vector
            vector.save(path)
        return read_vector(path, self.shape.width)

    def contrast(
        self, categories: Contrast | Collection[str], controls: Collection[str] | None = None, file: str | None = None
    ) -> Contrast:
        """Of the sentences in `file`, or else of the materials'."""
        if isinstance(categories, Contrast):
            return categories
        sentences = read_sentences(Path(file).expanduser()) if file else self.materials.sentences
        source = file or self.materials.config.sentences or f"The {self.materials.config.name} set of sentences"
        return Contrast(sentences, categories, controls, f"{source}")

    def extracted(self, categories: Contrast | Collection[str], layer: int | None = None) -> Vector:
        """The vector that sets `categories` apart from the controls, by default at the layer where it does so best."""
        contrast = self.contrast(categories)

        def build() -> Vector:
            contrast.require_enough(layer)
            return self.scans([contrast], layer)[0].vector(layer)

        return self.cached_vector(contrast.key(layer), build)

    def has_extracted(self, contrast: Contrast, layer: int | None = None) -> bool:
        """Whether `extracted` would do without the weights."""
        return any(
            os.access(file, os.F_OK)
            for file in (self._scan_file(contrast), self._cache_file(contrast.key(layer), ".pt"))
        )

    def _scan_file(self, contrast: Contrast) -> Path:
        return self._cache_file(contrast.key("every layer"), f"-v{VERSION}.npz")

    def cached_scan(self, contrast: Contrast) -> LayerScan | None:
        """The first release cached vectors without one."""
        if (file := self._scan_file(contrast)) not in self._scans and os.access(file, os.F_OK):
            self._scans[file] = LayerScan.read(file)
        return self._scans.get(file)

    def scans(self, contrasts: Sequence[Contrast], layer: int | None = None) -> list[LayerScan]:
        """Those that aren't cached share one loading of the model. `layer` is where the first is to be extracted."""
        missing = {self._scan_file(contrast): contrast for contrast in contrasts if not self.cached_scan(contrast)}
        if missing:
            tokens = [(contrast, self.sentence_tokens(contrast.texts)) for contrast in missing.values()]
            work = partial(scan_contrasts, tokens, layer, len(self.chat_format.tokenizer))
            for file, scan in zip(missing, self._extracted(self._extraction(work)), strict=True):
                self._scans[file] = scan
                with suppress(Refusal):  # A cache that can't be written to costs only time.
                    scan.save(file)
        return [self._scans[self._scan_file(contrast)] for contrast in contrasts]

    def check_extraction(
        self, categories: Contrast | Collection[str], layer: int | None = None, key: str = "The vector file's layer"
    ) -> None:
        """Refuses what `extracted` would, without the weights. `key` is what gave the layer."""
        with step("the sentences"):
            contrast = self.contrast(categories)
            contrast.require_enough(layer)
            self._check_layer(key, layer)
            self.sentence_tokens(contrast.texts)

    def check_cache(self) -> None:
        """Refuses a cache that can't be written, unless it holds the adapter and the vector that a run needs."""
        if self.config.adapter == TRAIN:
            self.check_cached("adapters", lambda: self.adapter)
        with step("the vector"):
            if not self.given_vector:
                self.check_cached("vectors", lambda: self.vector)

    def check_cached(self, kind: str, get: Callable[[], object]) -> None:
        """Where it can't write, `get` either reads from the cache or is refused. So it makes nothing here."""
        folder = self.cache / kind
        if not os.access(folder, os.F_OK) or not folder.is_dir():
            require_writable("cache", folder, _CACHED[kind])
        elif write_fault(folder):
            with step("the read-only cache"):
                get()

    @cached_property
    def _checks(self) -> ExpectedCache:
        return ExpectedCache(self.cache / "checks", self.source.revision, self.dtype, probe_texts(self.chat_format))

    @cached_property
    def expected(self) -> Expected:
        """The start-up check's numbers. It loads the model unless an earlier step or launch has left them."""
        spec = self.bare_spec()
        key = spec.adapter, spec.layer, spec.merge_adapter
        if not (expected := self._checks.read(*key)):
            doing = "Running the start-up check's probes in plain transformers"
            arguments = spec, self.compute.device, self._checks.texts
            expected = self.compute.call(doing, self.shape, self.dtype, expected_numbers, *arguments)
            self._checks.keep(expected, *key)
        return expected

    def has_expected(self) -> bool:
        """Whether `expected` is cached, for a model whose vector and adapter are given."""
        return self._checks.read(self.given_adapter, self.layer, self.config.merge_adapter) is not None

    def spec(self) -> ModelSpec:
        return replace(self.bare_spec(), expected=self.expected)

    def bare_spec(self) -> ModelSpec:
        """Without the start-up check's numbers, so no engine can be loaded from it."""
        parts = ("source", "shape", "chat_format", "adapter", "dtype", "layer", "monitor_layer")
        return ModelSpec(merge_adapter=self.config.merge_adapter, **{part: getattr(self, part) for part in parts})

    def identity(self) -> dict[str, Any]:
        """All that results depend on, on the model's side."""
        return {
            "name": self.config.name,
            "revision": self.source.revision,
            "adapter": self.adapter.hash if self.adapter else None,
            "vector": self.vector.hash,
            "template": self.chat_format.hash,
            "layer": self.layer,
            "monitor_layer": self.monitor_layer,
            "dtype": self.dtype,
            "draw_stride": self.config.draw_stride,
            "merge_adapter": self.config.merge_adapter,
        }

    def known_identity(self, device: str | None = None) -> dict[str, Any]:
        """The part of `identity` that takes no extraction, training or cluster. `device` is None if it isn't known."""
        config = self.config
        known: dict[str, Any] = {key: getattr(config, key) for key in ("name", "draw_stride", "merge_adapter")}
        if device or config.dtype != "auto":
            known["dtype"] = config.dtype_on(device or "")
        with step("the model's files"):
            known["revision"] = self.source.revision
        with step("the tokenizer"):
            known["template"] = self.chat_format.hash
        with step("the adapter"):
            if config.adapter != TRAIN:
                known["adapter"] = self.adapter.hash if self.adapter else None
        with step("the vector"):
            if config.layer is not None or self.layer_if_known is not None:
                known["layer"] = self.layer
            if self.given_vector:
                known |= {"vector": self.vector.hash, "monitor_layer": self.monitor_layer}
        return known
