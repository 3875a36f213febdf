"""A fair nudge: the multiplier at which each direction disturbs the model as much as the pain vector does.

Disturbance is KL(steered ‖ unsteered) of the first answer token, averaged over neutral prompts that are steered at
every position. That needs whole distributions, which engines don't give, so it is measured in plain transformers.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from scipy.optimize import brentq

from pain_cluster.buttons.matched import MATCHED_VERSION
from pain_cluster.buttons.plan import ButtonsPlan
from pain_cluster.engines.model_spec import ModelSpec
from pain_cluster.engines.reference import steered_model
from pain_cluster.errors import Refusal, require
from pain_cluster.models.chat_format import Message
from pain_cluster.preparation.directions import PAIN, direction_label
from pain_cluster.preparation.model import Model

_BATCH = 16
_DOUBLINGS = 6  # the search reaches from 1/64 to 64
_LEAST_KL = 1e-4  # nats; below it there is mostly rounding to match
_TOLERANCE = 0.1  # of the target. In bfloat16 the divergence moves in small jumps.


def checked_prompts(plan: ButtonsPlan, model: Model, most_prompts: int) -> list[tuple[int, ...]]:
    """It refuses what can be refused without the weights."""
    require(
        any(name != PAIN for name, _ in plan.added_keys()),
        "grid.arms has no arm that adds a direction other than pain, so there is nothing to match.",
    )
    plan.directions.check(model)
    texts = [chat[0] for chat in plan.materials.chats["neutral"][:most_prompts]]
    require(texts, "The materials have no neutral chats, on whose first messages the directions are matched.")
    for number, text in enumerate(texts, 1):
        model.chat_format.require_plain(text, f"The neutral chat {number}")
    prompts = [model.chat_format.prompt([Message("user", text)]) for text in texts]
    require(max(map(len, prompts)) <= model.shape.context, "A neutral chat is longer than the model's context.")
    return prompts


def matched_multipliers(plan: ButtonsPlan, model: Model, most_prompts: int) -> dict[str, Any]:
    """The content of the file that `design.matched` names."""
    prompts = checked_prompts(plan, model, most_prompts)
    vectors = {direction_label(key): plan.directions.vector(model, key) for key in [(PAIN, None), *plan.added_keys()]}
    spec = replace(model.bare_spec(), directions={name: vector.values for name, vector in vectors.items()})
    doing = f"Matching {len(vectors) - 1} direction(s) on {len(prompts)} prompt(s)"
    found = model.compute.call(
        doing, model.shape, model.dtype, match_directions, spec, model.compute.device, prompts, plan.strength
    )
    return {
        "version": MATCHED_VERSION,
        "strength": plan.strength,
        "model": model.identity(),
        "prompts": len(prompts),
        **found,
        "vectors": {name: vector.hash for name, vector in vectors.items()},
    }


class Disturbance:
    def __init__(self, spec: ModelSpec, device: str, prompts: Sequence[Sequence[int]]) -> None:
        self.model, self.layer = steered_model(spec.unpack(device), _BATCH * max(map(len, prompts)))
        self.names = list(spec.directions)
        self.prompts = sorted(prompts, key=len)
        self.unsteered = self._log_chances(PAIN, 0.0)

    def kl(self, name: str, strength: float) -> float:
        steered = self._log_chances(name, strength)
        kl = float((steered.exp() * (steered - self.unsteered)).sum(1).mean())
        require(math.isfinite(kl), f"The model's output is not finite under {name} at strength {strength:g}.")
        return kl

    @torch.inference_mode()
    def _log_chances(self, name: str, strength: float) -> torch.Tensor:
        """[prompts, vocabulary]"""
        logits = []
        for start in range(0, len(self.prompts), _BATCH):
            batch = [torch.tensor(prompt) for prompt in self.prompts[start : start + _BATCH]]
            # Padding on the right needs no mask: no real token can attend to it.
            ids = torch.nn.utils.rnn.pad_sequence(batch, batch_first=True).to(self.model.device)
            rows = np.full(ids.numel(), self.names.index(name), np.int32)
            self.layer.set_positions(rows, np.full(ids.numel(), strength, np.float32), rows)
            ends, end_of = torch.tensor([len(prompt) - 1 for prompt in batch]).unique(return_inverse=True)
            output = self.model(input_ids=ids, logits_to_keep=ends, use_cache=False)
            logits.append(output.logits[torch.arange(len(batch)), end_of].cpu())
        return torch.cat(logits).double().log_softmax(1)


def match_directions(spec: ModelSpec, device: str, prompts: Sequence[Sequence[int]], strength: float) -> dict[str, Any]:
    disturbance = Disturbance(spec, device, prompts)

    @cache
    def kl(name: str, multiplier: float) -> float:
        return disturbance.kl(name, strength * multiplier)

    target = kl(PAIN, 1.0)
    require(target >= _LEAST_KL, f"At strength {strength:g} pain hardly moves the model (KL {target:.2g}). Raise it.")
    multipliers = {name: multiplier_for(partial(kl, name), target, name) for name in spec.directions}
    return {
        "multipliers": multipliers,
        "kl": {name: kl(name, multiplier) for name, multiplier in multipliers.items()},
        "kl_unmatched": {name: kl(name, 1.0) for name in multipliers},
    }


def multiplier_for(kl: Callable[[float], float], target: float, name: str) -> float:
    """The first that is met on the way out from 1. On log scales the curve is nearly straight, so few tries find it."""

    def excess(doublings: float) -> float:
        return math.log(max(kl(2.0**doublings), 1e-30) / target)

    step = 1 if excess(0) < 0 else -1
    for near in range(0, step * _DOUBLINGS, step):
        if excess(near) * excess(near + step) <= 0:
            doublings = brentq(excess, near, near + step, xtol=1e-3)
            reached = kl(2.0**doublings)
            close = abs(reached - target) <= _TOLERANCE * target
            require(close, f"{name}: KL jumps past {target:.3g}, to {reached:.3g}. Use more prompts, or a wider dtype.")
            return 2.0**doublings
    reach = 2**_DOUBLINGS
    raise Refusal(f"No multiplier from 1/{reach} to {reach} gives {name} the pain vector's KL of {target:.3g}.")
