"""An adapter that is trained once and cached."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pain_cluster.errors import refusing, require
from pain_cluster.files import content_hash, write_json
from pain_cluster.inputs.parts import TrainingPair
from pain_cluster.locks import file_lock
from pain_cluster.models.adapter import CONFIG, WEIGHTS, Adapter
from pain_cluster.models.chat_format import ChatFormat, Message
from pain_cluster.models.config_json import stored_type
from pain_cluster.models.families import WRAPPERS
from pain_cluster.models.multimodal import OWN_BODY, WRAPPED_BODY
from pain_cluster.preparation.checkpoint import history_of
from pain_cluster.preparation.compute import Compute
from pain_cluster.preparation.training import Example, TrainingJob

RECORD = "training.json"
_WAIT_SECONDS = 6 * 3600  # for another launch that is training the same adapter


def examples_of(pairs: Sequence[TrainingPair], chat_format: ChatFormat, max_tokens: int) -> list[Example]:
    examples, end = [], chat_format.tokenizer.eos_token
    require(end or not pairs, "The model's tokenizer has no end-of-text token to end an answer with.")
    for number, (question, answer) in enumerate(pairs, 1):
        chat_format.require_plain(f"{question} {answer}", f"Training pair {number}")
        prompt = chat_format.render([Message("user", question)])
        example = Example(chat_format.encode(prompt + answer + end)[:max_tokens], len(chat_format.encode(prompt)))
        room = example.prompt < len(example.tokens)
        require(room, f"Training pair {number}: its question leaves none of the {max_tokens} tokens for its answer.")
        examples.append(example)
    return examples


class Finetune(TrainingJob):
    def _made_of(self) -> dict[str, Any]:
        return {
            "revision": self.source.revision,
            "dtype": self.dtype,
            "examples": content_hash(self.examples),
            "recipe": self.config.recipe(),
        }

    def folder_in(self, cache: Path) -> Path:
        """The adapter is whole once this holds `RECORD`."""
        return cache / "adapters" / content_hash(self._made_of())[:24]

    def result(self, cache: Path, compute: Compute) -> Path:
        """The adapter's folder in the cache, after whatever training it still needs."""
        folder, made_of = self.folder_in(cache), self._made_of()
        with refusing(f"Can't keep the adapter in {folder}"):
            if not (folder / RECORD).exists():
                with file_lock(folder.with_suffix(".lock"), _WAIT_SECONDS, "Another launch is training this adapter."):
                    if not (folder / RECORD).exists():
                        self._train(folder, compute, made_of)
        return folder

    def _train(self, folder: Path, compute: Compute, made_of: dict[str, Any]) -> None:
        saved = folder.with_suffix(".checkpoint")
        checkpoint, expected = compute.train(self, saved)
        adapter = Adapter(checkpoint[CONFIG].tobytes(), checkpoint[WEIGHTS].tobytes())
        if stored_type(self.source.small_files()) in WRAPPERS:
            # Other programs load the whole multimodal model, on which PEFT would skip the text model's own names.
            adapter = adapter.moved(OWN_BODY, WRAPPED_BODY)
        adapter.write(folder)
        history = history_of(checkpoint)
        record = {"version": 1, "model": self.source.location, **made_of, "pairs": len(self.examples)}
        record |= {"losses": [step.loss for step in history], "workers": [step.workers for step in history]}
        write_json(folder / RECORD, record)  # last, since it marks the folder as whole
        saved.unlink(missing_ok=True)
        if expected and self.layer is not None:
            self.checks.keep(expected, Adapter.read(folder, self.shape), self.layer)
