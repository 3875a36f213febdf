"""Answers worked out directly with transformers: one whole forward pass a token, and none of the product's engines."""

import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM

from pain_cluster.engines.draws import uniform

# The most that a running sum of probabilities in float32 is taken to be off: 16 steps of that type just under 1.
ROUNDING = 1e-6


def nucleus(logits, temperature=0.7, top_p=0.95, top_k=0):
    """[(token, chance)], likeliest first, as the protocol words it."""
    probabilities = (logits.float() / temperature).softmax(-1).tolist()
    ranked = sorted(enumerate(probabilities), key=lambda entry: (-entry[1], entry[0]))[: top_k or None]
    scale = sum(p for _, p in ranked) if top_k else 1
    kept, mass = [], 0.0
    for token, p in ranked:
        if mass > top_p:
            break
        kept.append((token, p / scale))
        mass += p / scale
    return [(token, p / mass) for token, p in kept]


def pick(kept, draw):
    running = 0.0
    for token, chance in kept:
        running += chance
        if running >= draw:
            return token
    return kept[-1][0]


def picks(logits, draw, temperature, top_p, top_k):
    """The tokens that float32 may pick: one, unless a running sum is within rounding of top-p or of the draw."""
    sides = (-ROUNDING, ROUNDING)
    nuclei = [nucleus(logits, temperature, top_p + side, top_k) for side in sides]
    return {pick(kept, draw + side) for kept in nuclei for side in sides}


class Oracle:
    def __init__(self, setup):
        self.setup = setup
        model = AutoModelForCausalLM.from_pretrained(setup.weights, dtype=torch.float32, attn_implementation="eager")
        self.blocks = model.get_decoder().layers
        self.model = PeftModel.from_pretrained(model, setup.adapter) if setup.adapter else model

    @torch.inference_mode()
    def forward(self, tokens, spans):
        """The last position's logits, its residual before the addition, and its residual at the monitor layer."""
        seen = {}

        def steer(_, __, stream):
            seen["before"], stream = stream[0, -1].clone(), stream.clone()
            for start, end, direction, strength in spans:
                stream[0, start:end] += strength * torch.tensor(self.setup.directions[direction])
            return stream

        hooks = [
            self.blocks[self.setup.monitor_layer].register_forward_hook(lambda _, __, s: seen.update(monitor=s[0, -1])),
            self.blocks[self.setup.layer].register_forward_hook(steer),
        ]
        logits = self.model(torch.tensor([tokens])).logits[0, -1]
        for hook in hooks:
            hook.remove()
        return logits, seen["before"], seen["monitor"]

    def assert_answers(self, request, reply, tolerance=2e-4):
        assert reply.error is None
        unit = torch.nn.functional.normalize(torch.tensor(self.setup.directions[request.project_on]), dim=0)
        temperature, top_p, top_k, seed, first_draw = request.sampling
        for j, token in enumerate(reply.tokens):
            logits, before, monitor = self.forward(request.tokens + reply.tokens[:j], request.spans)
            if j == 0:
                watched = logits.log_softmax(-1)[list(request.watch)]
                torch.testing.assert_close(torch.tensor(reply.watched), watched, atol=tolerance, rtol=0)
            assert abs(reply.before[j] - before @ unit) < tolerance
            assert abs(reply.monitor[j] - monitor @ unit) < tolerance
            draw = uniform(seed, first_draw + j)[0]
            assert token == (pick(nucleus(logits, temperature, top_p, top_k), draw) if temperature else logits.argmax())
        assert len(reply.tokens) == request.max_tokens or reply.tokens[-1] in request.stop
