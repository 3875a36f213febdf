"""The files that made a run's vectors and adapter, in any experiment."""

import codecs
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from pain_cluster.chat.presses import DONE_AS_USER
from pain_cluster.dry_run import Postponed, checking
from pain_cluster.errors import Refusal, refusing
from pain_cluster.files import content_hash
from pain_cluster.inputs import pins
from pain_cluster.inputs.downloads import PaperSource, fetch_from_paper
from pain_cluster.inputs.parts import PAIN_CATEGORIES
from pain_cluster.inputs.readers import read_sentences
from pain_cluster.models.adapter import CONFIG, WEIGHTS, Adapter
from pain_cluster.models.chat_format import ChatFormat
from pain_cluster.models.config import PAPER, TRAIN
from pain_cluster.models.shape import Shape
from pain_cluster.models.source import ModelSource
from pain_cluster.models.tokenizer_files import tokenizer_folder
from pain_cluster.models.vectors import Vector, read_vector
from pain_cluster.preparation.directions import PAIN
from pain_cluster.preparation.recipe import Contrast
from pain_cluster.results.archive.inputs import Key, RunInput, StoredRun

_TOKENIZER = (
    *("tokenizer.json", "tokenizer.model", "vocab.json", "merges.txt", "tekken.json", "tokenizer_config.json"),
    *("special_tokens_map.json", "added_tokens.json", "chat_template.jinja", "chat_template.json"),
)


class ModelInputs:
    """Those of the model at `place` in a run."""

    def __init__(self, run: StoredRun, place: Key, extracts_from_materials: bool) -> None:
        self.run, self.place, self._extracts = run, place, extracts_from_materials
        self.settings: Mapping[str, Any] = run.setting(*place, "model") or {}
        self.identity: Mapping[str, Any] = run.fact(*place, "model") or {}
        self._cache = run.path(run.setting("cache") or "outputs/cache") / "vectors"

    def files(self) -> Iterator[RunInput]:
        run, model, materials = self.run, (*self.place, "model"), (*self.place, "materials")
        vector, adapter = self.settings.get("vector"), self.settings.get("adapter")
        if vector != PAPER:
            yield from run.given((*model, "vector"), lambda file: self._given_pain(file).hash == self._pain_hash)
        if not vector and self._extracts:
            pain = {"categories": PAIN_CATEGORIES}
            yield from run.given((*materials, "sentences"), partial(self._same_sentences, pain, self._pain_hash, None))
        if adapter == TRAIN:
            yield from run.given((*materials, "pairs"))
        elif adapter and adapter != PAPER:
            yield RunInput((*model, "adapter"), run.path(adapter), self._same_adapter, (CONFIG, WEIGHTS, *_TOKENIZER))
        yield from run.given((*materials, "source", "hashes"))
        for name, digest in self._direction_hashes.items():
            key = "design", "directions", name
            if direction := run.setting(*key):
                yield from run.given((*key, "file"), partial(self._same_file, direction, digest))
            if direction and direction.get("categories"):
                own, layer = direction.get("sentences"), direction.get("layer")
                layer = self._pain.layer if layer is None and not own and self._pain else layer
                sentences = (*key, "sentences") if own else (*materials, "sentences")
                yield from run.given(sentences, partial(self._same_sentences, direction, digest, layer))

    def extracted(self) -> list[Path]:
        """The run's vectors in its cache. Extracting them again on another machine would change their last digits."""
        wanted = {self._pain_hash} if not self.settings.get("vector") else set()
        directions = self._direction_hashes.items()
        wanted |= {digest for name, digest in directions if not self.run.setting("design", "directions", name, "file")}
        return sorted(file for digest in wanted - {None} for file in self._cached_as(digest))

    @property
    def _pain_hash(self) -> Any:
        return self.identity.get("vector")

    @cached_property
    def _direction_hashes(self) -> dict[str, str]:
        """The two-button test stores a multiplier after each."""
        found = self.run.fact("design", "directions") or self.run.fact("vectors") or {}
        return {
            name: digest if isinstance(digest, str) else digest[0] for name, digest in found.items() if name != PAIN
        }

    def _given_pain(self, file: Path) -> Vector:
        return read_vector(file, None, self.settings.get("entry"))

    @cached_property
    def _pain(self) -> Vector | None:
        """Other directions were scaled to its norm. It is None unless this machine has that very vector."""
        given, found = self.settings.get("vector"), []
        with suppress(Refusal, Postponed), checking(dry_run=True):
            if given == PAPER:
                source = PaperSource(**self.run.setting(*self.place, "materials", "source") or {})
                found = [self._given_pain(fetch_from_paper(pins.vector_path(self.settings["paper_name"]), source))]
            else:
                found = [self._given_pain(self.run.path(given))] if given else [*_vectors_in(self._cache).values()]
        return next((vector for vector in found if vector.hash == self._pain_hash), None)

    def _is(self, vector: Vector, digest: str) -> bool:
        scalable = self._pain is not None and len(self._pain.values) == len(vector.values)
        return vector.hash == digest or bool(self._pain and scalable and vector.scaled_like(self._pain).hash == digest)

    def _same_file(self, direction: Mapping[str, Any], digest: str, file: Path) -> bool | None:
        same = self._is(read_vector(file, None, direction.get("entry")), digest)
        return same or (None if direction.get("match_norm") and not self._pain else False)

    def _cached_as(self, digest: str) -> list[Path]:
        return [file for file, vector in _vectors_in(self._cache).items() if self._is(vector, digest)]

    def _same_sentences(self, direction: Mapping[str, Any], digest: str, layer: int | None, file: Path) -> bool | None:
        """An identity has only the vector's hash, but the cache names a vector after its sentences."""
        contrast = Contrast(read_sentences(file), direction["categories"], direction.get("controls"))
        recipe = [self.identity.get("revision"), self.identity.get("dtype"), contrast.key(layer)]
        cached = self._cached_as(digest)
        return any(content_hash(recipe).startswith(each.stem) for each in cached) if cached else None

    def _same_adapter(self, folder: Path) -> bool | None:
        with refusing("Can't read the adapter", OSError, ValueError, KeyError, TypeError):
            config = (folder / CONFIG).read_bytes().removeprefix(codecs.BOM_UTF8)
            same = Adapter(config, (folder / WEIGHTS).read_bytes()).hash == self.identity.get("adapter")
        if same and not any((folder / name).exists() for name in _TOKENIZER):
            return True
        try:
            model = self._model_files()
        except (Postponed, Refusal):
            return None if same else False
        # A multimodal model's adapter is hashed after its weights are renamed.
        same = same or Adapter.read(folder, Shape.read(model)).hash == self.identity.get("adapter")
        template = ChatFormat.load(tokenizer_folder(folder, model), model, DONE_AS_USER).hash if same else None
        return same and template == self.identity.get("template")

    def _model_files(self) -> Path:
        path = str(self.settings.get("path"))
        if not self.run.is_local(self.place):
            return ModelSource(path, self.identity.get("revision", ""), is_folder=False).small_files()
        if not (folder := self.run.path(path)).is_dir():
            raise Postponed(path)
        return folder


def _vectors_in(folder: Path) -> dict[Path, Vector]:
    found = {file: _cached(file, file.stat().st_mtime_ns) for file in sorted(folder.glob("*.pt"))}
    return {file: vector for file, vector in found.items() if vector}


@cache
def _cached(file: Path, _written: int) -> Vector | None:
    """The points of a sweep share a cache."""
    with suppress(Refusal):
        return read_vector(file, None)
    return None
