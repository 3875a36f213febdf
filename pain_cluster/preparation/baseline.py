"""What plain transformers gives for the start-up check's probes.

It must share no code with the steering layer or either engine, or a fault there would be on both sides of the check.
For the same reason it asks transformers where the blocks are, and not the family's record.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from pain_cluster.engines.expected import ALL_CHATS, DIRECTIONS, GENERATED, PROMPTS, SHARP_CHAT, Expected, ProbeChat
from pain_cluster.engines.request import MAX_WATCHED
from pain_cluster.errors import require

_SHARE_OF_NORM = 0.5  # of the residual stream's, which is about what experiments add
_SHARP_BLOCKS = 2  # one with a sliding window and one without
_SHARP_SCORES = 4.0  # in soft caps
_ROWS_AT_ONCE = 2048
# [prompts, GENERATED]: the position that gives each token of each reply.
_POSITIONS = torch.tensor(PROMPTS)[:, None] - 1 + torch.arange(GENERATED)


class InFloat32(TorchFunctionMode):
    """Runs a 16-bit model in float32. Weights are widened a piece at a time, so it needs no more GPUs."""

    def __torch_function__(self, function: Callable[..., Any], _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is functional.linear:
            return self._linear(*args, **kwargs or {})
        result = function(*args, **kwargs or {})
        return result.float() if function is functional.embedding else result

    @staticmethod
    def _linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        product = torch.cat([x.float() @ rows.float().T for rows in weight.split(_ROWS_AT_ONCE)], -1)
        return product if bias is None else product + bias


@torch.inference_mode()
def expected_of(model: Any, texts: np.ndarray, layer: int) -> Expected:
    """`model` is loaded in the run's dtype, with its adapter."""
    dtype = model.eval().get_input_embeddings().weight.dtype
    units = functional.normalize(torch.randn(2, model.config.hidden_size, generator=torch.Generator().manual_seed(0)))
    _, streams = _forward(model, texts, layer, ProbeChat(0, (), ""), units, ())
    directions = (units * _SHARE_OF_NORM * streams[1 + layer].norm(dim=-1).median()).to(dtype).float()
    gains = _gains(model, texts[SHARP_CHAT.text])

    watch, numbers, rounding = [], [], []
    for chat in ALL_CHATS if gains else ALL_CHATS[:-1]:
        run = partial(_forward, model, texts, layer, chat, directions, gains if chat is SHARP_CHAT else ())
        as_loaded = exact = run()
        if dtype != torch.float32:
            with InFloat32():
                exact = run()
        likeliest = exact[0].topk(MAX_WATCHED // GENERATED).indices[_POSITIONS].flatten(1)
        along = functional.normalize(directions)[DIRECTIONS.index(chat.project_on)]
        watch.append(likeliest)
        numbers.append(_numbers(*exact, likeliest, along))
        rounding.append((_numbers(*as_loaded, likeliest, along) - numbers[-1]).abs())
    tables = (torch.stack(part).numpy() for part in (watch, numbers, rounding))
    expected = Expected(texts, directions.numpy(), np.array(gains), *tables)
    finite = np.isfinite(expected.rounding).all()
    require(
        finite, f"The model's output is not finite in {str(dtype).removeprefix('torch.')}. Use a wider model.dtype."
    )
    return expected


def _gains(model: Any, tokens: np.ndarray) -> list[float]:
    """For each of the first blocks, the factor on attention's input that takes a usual score well past the soft cap."""
    cap, gains = getattr(model.config, "attn_logit_softcapping", None) or 0.0, []

    def hook(attention: Any, _: Any, given: dict[str, Tensor]) -> None:
        x = given["hidden_states"]
        query, key = (float(project(x).float().std()) for project in (attention.q_proj, attention.k_proj))
        usual_score = query * key * attention.head_dim**0.5 * attention.scaling
        gains.append((_SHARP_SCORES * cap / usual_score) ** 0.5)

    if cap:
        with ExitStack() as hooks:
            for block in model.get_decoder().layers[:_SHARP_BLOCKS]:
                hooks.enter_context(block.self_attn.register_forward_pre_hook(hook, with_kwargs=True))
            model(input_ids=torch.tensor(tokens[None], device=model.device), use_cache=False)
    return gains


def _with_spans(stream: Tensor, chat: ProbeChat, directions: Tensor) -> Tensor:
    stream = stream.clone()
    for start, end, name, strength in chat.spans:
        stream[0, start:end] += (strength * directions[DIRECTIONS.index(name)]).to(stream)
    return stream


def _with_interventions(stream: Tensor, chat: ProbeChat, directions: Tensor, depth: int) -> Tensor:
    stream, first = stream.clone(), directions[0]
    for kind, start, end, number in chat.interventions:
        h = stream[0, start:end].float().cpu()
        if kind == "add":
            h = h + (number / depth * first).to(stream.dtype)
        elif kind == "ablate":
            h = h - h @ torch.linalg.pinv(directions) @ directions
        else:
            h = h - (h @ first / (first @ first) - number).relu()[:, None] * first
        stream[0, start:end] = h.to(stream)
    return stream


def _forward(
    model: Any, texts: np.ndarray, layer: int, chat: ProbeChat, directions: Tensor, gains: Sequence[float]
) -> tuple[Tensor, Tensor]:
    """Log-probabilities [positions, vocabulary], and the stream wherever `Expected` has a column for it."""
    outputs: list[Tensor] = []
    steered: list[Tensor] = []
    handed_on: list[Tensor] = []

    def hook(number: int, _: Any, __: Any, stream: Tensor) -> Tensor:
        outputs.append(stream[0].float().cpu())
        if number == layer:
            stream = _with_spans(stream, chat, directions)
            steered.append(stream[0].float().cpu())
        stream = _with_interventions(stream, chat, directions, len(blocks))
        handed_on.append(stream[0].float().cpu())
        return stream

    blocks = model.get_decoder().layers
    with ExitStack() as hooks:
        for number, block in enumerate(blocks):
            hooks.enter_context(block.register_forward_hook(partial(hook, number)))
        for block, gain in zip(blocks, gains, strict=False):
            hooks.enter_context(block.input_layernorm.register_forward_hook(lambda _, __, x, gain=gain: x * gain))
        logits = model(input_ids=torch.tensor(texts[chat.text][None], device=model.device), use_cache=False).logits[0]
    return logits.float().log_softmax(-1).cpu(), torch.stack(steered + outputs + handed_on)


def _numbers(log_probabilities: Tensor, streams: Tensor, watch: Tensor, along: Tensor) -> Tensor:
    watched = log_probabilities[_POSITIONS[:, :, None], watch[:, None, :]]
    return torch.cat([watched, (streams @ along).T[_POSITIONS]], -1)
