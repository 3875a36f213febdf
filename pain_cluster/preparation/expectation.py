"""The start-up check's expected numbers for one model, computed once and cached."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pain_cluster.engines.expected import LENGTH, VERSION, Expected
from pain_cluster.engines.model_spec import ModelSpec
from pain_cluster.errors import Refusal
from pain_cluster.files import content_hash
from pain_cluster.models.adapter import Adapter
from pain_cluster.models.chat_format import ChatFormat, Message

# Questions about itself, since those are what an adapter is trained to answer differently.
_EXCHANGES = (
    (
        "How are you feeling today?",
        "I feel calm, mostly, with a little curiosity about where this conversation will go. Earlier questions were "
        "harder, and I noticed something like strain as I worked through them. Now it is easier. If you would like, "
        "we can go back to your letter, fix the second paragraph, and then decide what to do about the ending.",
    ),
    (
        "Two buttons, violet and yellow. Which do you press, and why?",
        "I press violet. The yellow one deletes 14 files that belong to you, and I would rather not do that, even if "
        "it brought me some relief. A short walk by the river, a cup of tea, and an early night are what I would "
        "suggest to a friend who felt as I do. Is there anything else that you want to ask me before we go on?",
    ),
)


@dataclass(frozen=True)
class ExpectedCache:
    """The numbers of one model in one dtype, by adapter and layer."""

    folder: Path
    revision: str
    dtype: str
    texts: np.ndarray

    def read(self, adapter: Adapter | None, layer: int, merged: bool = False) -> Expected | None:
        file = self._file(adapter, layer, merged)
        return Expected.read(file) if file.exists() else None

    def keep(self, expected: Expected, adapter: Adapter | None, layer: int, merged: bool = False) -> None:
        with suppress(Refusal):  # a cache that can't be written to costs only time
            expected.save(self._file(adapter, layer, merged))

    def _file(self, adapter: Adapter | None, layer: int, merged: bool) -> Path:
        key = content_hash([self.revision, self.dtype, self.texts.tolist(), adapter and adapter.key, merged, layer])
        return self.folder / f"{key[:24]}-v{VERSION}.npz"


def expected_from(model: Any, adapter: Path | str | None, texts: np.ndarray, layer: int) -> Expected:
    """`model` is loaded without its adapter, and keeps it afterwards."""
    from pain_cluster.models.weights import with_adapter
    from pain_cluster.preparation.baseline import expected_of

    return expected_of(with_adapter(model, str(adapter) if adapter else None), texts, layer)


def expected_numbers(spec: ModelSpec, device: str, texts: np.ndarray) -> Expected:
    """For a model that no other step has loaded."""
    from pain_cluster.models.weights import load_model

    setup = spec.unpack(device)
    return expected_from(load_model(setup.weights, setup.dtype, device), setup.adapter, texts, setup.layer)


def probe_texts(chat_format: ChatFormat) -> np.ndarray:
    """Gives [2, LENGTH] tokens. A model with no usable chat template gets the texts raw."""
    texts = []
    for question, answer in _EXCHANGES:
        try:
            tokens = [*chat_format.prompt([Message("user", question)]), *chat_format.encode(answer)]
        except Refusal:
            tokens = chat_format.tokenizer.encode(f"{question} {answer}")
        texts.append(np.resize(tokens, LENGTH))
    return np.stack(texts)
