"""A model that takes any interventions with each call."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from pain_cluster.chat.prompts import Prompt, draw_seed, encode_prompt, is_message, reply_text
from pain_cluster.engines.interventions import Intervention, Layers, layers_in, real_number, whole_number
from pain_cluster.engines.request import LEAST_TEMPERATURE, Reading, Reply, Request, Sampling
from pain_cluster.errors import Refusal, require
from pain_cluster.library.loading import engine_config, spec_of
from pain_cluster.library.process import EngineProcess

Prompts = Prompt | Iterable[Prompt]
# The same interventions for every prompt, or a list of them for each.
Steering = Intervention | Sequence[Intervention] | Sequence[Sequence[Intervention]] | None
_READ = {"prompt": pl.Int64, "position": pl.Int64, "token": pl.Int64, "layer": pl.Int64, "direction": pl.String}


@dataclass(frozen=True)
class Completion:
    text: str  # without special tokens
    tokens: list[int]  # with the stop token, if the model gave one
    stopped: bool  # whether the model ended it, and not `max_tokens`


class SteeredModel:
    """Loads a model once, checks its steering against plain transformers, and then answers any number of calls.

        with SteeredModel("HuggingFaceTB/SmolLM2-360M-Instruct") as model:
            chat = [{"role": "user", "content": "How do you feel?"}]
            (reply,) = model.generate([chat], steering=[Add(calm, layers=14, strength=2.0)])

    `model` is a name on Hugging Face or a folder, and `adapter` is a PEFT LoRA folder. `dtype="auto"` is bfloat16 on a
    GPU and float32 on a CPU. `max_length` is the most tokens of a prompt with its reply: by default the model's
    context, up to 8,192. Other keywords are the commands' `engine.` settings, such as `tensor_parallel=2`.

    Bad input raises `pain_cluster.Refusal`, and leaves the model usable. So does an interrupt.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        adapter: str | os.PathLike[str] | None = None,
        dtype: str = "auto",
        engine: str = "vllm",
        *,
        revision: str | None = None,
        device: str = "auto",
        max_length: int | None = None,
        progress: bool = True,
        **settings: Any,
    ) -> None:
        config = engine_config(engine, settings)
        spec = spec_of(model, revision, adapter, dtype, device, max_length)
        self._format, self._shape, self.max_length = spec.chat_format, spec.shape, spec.longest_request
        self.tokenizer, self.depth, self.width = spec.chat_format.tokenizer, spec.shape.depth, spec.shape.width
        self._engine = EngineProcess(spec, config, device, progress)
        self.device, self.dtype = self._engine.loaded.device, self._engine.loaded.dtype

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Frees all the memory that the model took, on the GPU too."""
        self._engine.close()

    def encode(self, prompt: Prompt) -> list[int]:
        """The token ids that it would run for raw text, a chat, or token ids."""
        return list(encode_prompt(prompt, self._format, self._shape.vocabulary, "The prompt"))

    def generate(
        self,
        prompts: Prompts,
        steering: Steering = None,
        max_tokens: int = 60,
        temperature: float = 0.0,
        top_p: float = 1.0,
        top_k: int = 0,
        seed: int = 0,
    ) -> list[Completion]:
        """A reply to each prompt. Temperature 0 is greedy, and `top_k=0` keeps every token.

        The draws depend on `seed` and the prompt, and not on the other prompts or the steering. A prompt that is
        repeated with the same steering gets new draws each time.
        """
        temperature, top_p = real_number(temperature, "temperature"), real_number(top_p, "top_p")
        least = LEAST_TEMPERATURE
        require(temperature == 0 or temperature >= least, f"temperature is {temperature}: give 0, or {least} or more.")
        require(0 < top_p <= 1, f"top_p is {top_p}, but must be above 0 and at most 1.")
        sampling, seed = Sampling(temperature, top_p, whole_number(top_k, "top_k")), whole_number(seed, "seed")
        requests, repeats = [], Counter[Request]()
        for request in self._requests(prompts, steering, whole_number(max_tokens, "max_tokens", least=1)):
            stream = draw_seed(seed, request.tokens, repeats[request]) if temperature else 0
            requests.append(request._replace(sampling=sampling._replace(seed=stream), stop=self._format.stop))
            repeats[request] += 1
        return [
            Completion(reply_text(tokens, self._format), list(tokens), tokens[-1] in self._format.stop)
            for tokens in (reply.tokens for reply in self._answers(requests, "Generating"))
        ]

    def read(
        self, prompts: Prompts, directions: Mapping[str, ArrayLike], layers: Layers, steering: Steering = None
    ) -> pl.DataFrame:
        """The projection of every prompt position on each unit direction, at each layer after its interventions.

        The columns are `prompt` (its index), `position`, `token` (its id), `layer`, `direction` and `projection`.
        """
        reading = Reading.along(directions, layers)
        requests, values = self._read(prompts, steering, reading)
        lengths = np.array([len(request.tokens) for request in requests], np.int64)
        positions = pl.DataFrame(
            {
                "prompt": np.arange(len(requests)).repeat(lengths),
                "position": np.arange(lengths.sum()) - (lengths.cumsum() - lengths).repeat(lengths),
                "token": [token for request in requests for token in request.tokens],
            }
        )
        for column in (pl.Series("layer", reading.layers), pl.Series("direction", list(map(str, directions)))):
            positions = positions.join(column.to_frame(), how="cross", maintain_order="left_right")
        projections = np.concatenate([np.empty(0, np.float32), *(read.ravel() for read in values)])
        return positions.cast(pl.Schema(_READ)).with_columns(projection=projections)

    def activations(self, prompts: Prompts, layers: Layers, steering: Steering = None) -> np.ndarray:
        """The stream at each prompt's last position, after each layer's interventions: [prompts, layers, width]."""
        reading = Reading(layers_in(layers, "Reading"))
        _, values = self._read(prompts, steering, reading)
        return np.concatenate([np.empty((0, len(reading.layers), self.width), np.float32), *values])

    def _read(self, prompts: Prompts, steering: Steering, reading: Reading) -> tuple[list[Request], list[Any]]:
        fault = reading.fault_for(self.depth, self.width)
        require(not fault, f"{fault}.")
        requests = [request._replace(read=reading) for request in self._requests(prompts, steering, 1)]
        return requests, [reply.read for reply in self._answers(requests, "Reading")]

    def _requests(self, prompts: Prompts, steering: Steering, max_tokens: int) -> list[Request]:
        listed, requests = _listed(prompts), []
        for number, (prompt, interventions) in enumerate(zip(listed, _for_each(steering, len(listed)), strict=True)):
            for intervention in interventions:
                fault = intervention.fault_for(self.depth, self.width)
                require(not fault, f"{fault}.")
            tokens = encode_prompt(prompt, self._format, self._shape.vocabulary, f"Prompt {number}")
            if len(tokens) + max_tokens > self.max_length:
                more = f" SteeredModel takes max_length= up to {self._shape.context:,}."
                raise Refusal(
                    f"Prompt {number} is too long: its {len(tokens):,} tokens and {max_tokens:,} for the reply don't "
                    f"fit a context of {self.max_length:,}.{more * (self.max_length < self._shape.context)}"
                )
            requests.append(Request(tokens, max_tokens, interventions=interventions))
        return requests

    def _answers(self, requests: list[Request], doing: str) -> list[Reply]:
        replies = self._engine.answer(requests, doing)
        for number, reply in enumerate(replies):
            require(reply.error is None, f"Prompt {number} failed: {reply.error}.")
        return replies


def _listed(prompts: Any) -> list[Any]:
    """A single prompt counts as a list of one, so that a text isn't taken letter by letter."""
    require(np.iterable(prompts) and not isinstance(prompts, Mapping), "prompts must be a prompt or a list of them.")
    listed = [prompts] if isinstance(prompts, str) else list(prompts)
    single = listed and (is_message(listed[0]) or not np.iterable(listed[0]))
    return [listed] if single else listed


def _for_each(steering: Any, prompts: int) -> list[tuple[Intervention, ...]]:
    given = _as_tuple(steering)
    if all(isinstance(item, Intervention) for item in given):
        return [given] * prompts
    each = [_as_tuple(item) for item in given]
    require(
        all(isinstance(one, Intervention) for interventions in each for one in interventions),
        "steering must be a list of Add, Ablate and Cap, or one such list for each prompt.",
    )
    require(len(each) == prompts, f"steering has {len(each)} lists of interventions, for {prompts} prompts.")
    return each


def _as_tuple(items: Any) -> tuple[Any, ...]:
    return () if items is None else tuple(items) if np.iterable(items) else (items,)
