"""The paper's sampler, batched, with no device sync and no per-row Python."""

from typing import NamedTuple

import torch
from torch import Tensor

CANDIDATES = 256


class Choice(NamedTuple):
    tokens: Tensor  # [rows]
    settled: Tensor  # [rows]: false where only a sort of the whole vocabulary can tell
    candidates: Tensor  # [rows, at most CANDIDATES], likeliest first
    chances: Tensor  # of each candidate being drawn


def choose(logits: Tensor, settings: Tensor, sort_all: bool = False) -> Choice:
    """Picks a token for each row of `logits`. A row of `settings` is (temperature, top-p, top-k or 0, draw).

    Tokens are ranked by probability, the lower id first on a tie. Each is kept while the mass before it is at most
    top-p, and the pick is the first whose running sum reaches draw × kept mass.

    Only the likeliest CANDIDATES are ranked unless `sort_all`. When every token that counts is likelier than the last
    candidate, those are exactly the head of the full ranking, so the pick is the same; the row is then `settled`.
    """
    temperature, top_p, top_k, draw = settings[:, :, None].unbind(1)
    greedy = temperature == 0
    probabilities = (logits.float() / temperature.masked_fill(greedy, 1)).softmax(-1)
    sort_all = sort_all or logits.shape[1] <= CANDIDATES
    ranked, order = probabilities.sort(descending=True, stable=True) if sort_all else _likeliest(probabilities)

    top_k = top_k.masked_fill(greedy, 1)
    limited = top_k > 0
    allowed = ~limited | (torch.arange(ranked.shape[1], device=logits.device) < top_k)
    mass = ranked * allowed
    mass = mass / mass.sum(-1, keepdim=True).masked_fill(~limited, 1)
    kept = allowed & (mass.cumsum(-1) - mass <= top_p)
    mass = mass * kept
    running = mass.cumsum(-1)
    total = running[:, -1:]
    drawn = order.gather(1, (running < draw * total).sum(-1, keepdim=True))

    in_doubt = (torch.where(limited, allowed, kept) & (ranked <= ranked[:, -1:])).any(-1)
    return Choice(
        tokens=torch.where(greedy, logits.argmax(-1, keepdim=True), drawn)[:, 0],
        settled=~in_doubt | greedy[:, 0] | sort_all,
        candidates=order[:, :CANDIDATES],
        chances=mass[:, :CANDIDATES] / total,
    )


def _likeliest(probabilities: Tensor) -> tuple[Tensor, Tensor]:
    # topk leaves ties in any order, so order by id and then stably by probability.
    ids = probabilities.topk(CANDIDATES, sorted=False).indices.sort().values
    ranked, places = probabilities.gather(1, ids).sort(descending=True, stable=True)
    return ranked, ids.gather(1, places)


def log_probabilities(logits: Tensor, tokens: Tensor) -> Tensor:
    """At temperature 1, of `tokens` [rows, n]. They are NaN where the logits aren't finite."""
    logits = logits.float()
    return logits.gather(1, tokens) - logits.logsumexp(-1, keepdim=True)
