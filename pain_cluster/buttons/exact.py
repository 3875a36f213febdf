"""The exact chance of each press, by following every way in which the sampler could spell a button's name."""

import math
from collections.abc import Sequence

from pain_cluster.buttons.protocol import PAPER_PROTOCOL
from pain_cluster.chat.presses import MAX_TOKENS, answer_in, bare, pressed_by
from pain_cluster.engines.request import Reply, Request, Sampling
from pain_cluster.errors import require
from pain_cluster.models.chat_format import ChatFormat
from pain_cluster.running.tasks import Task

_NEGLIGIBLE = 1e-5
_MOST_UNFOLLOWED = 1e-3  # Tables give shares to this precision.


def exact_chances(
    request: Request, sampling: Sampling, names: Sequence[str], chat_format: ChatFormat
) -> Task[tuple[tuple[float, float], Reply]]:
    """The chances that a sampled answer presses each name, and a reply with the readouts of its first token."""
    ask = request._replace(max_tokens=1, sampling=sampling, nucleus=True)
    chances = dict.fromkeys([*names, None], 0.0)
    undecided: list[tuple[tuple[int, ...], float]] = [((), 1.0)]
    replies: list[Reply] = []
    unfollowed = 0.0  # the chance of the answers that count as malformed, though they might have been presses
    while undecided:
        new = yield [ask._replace(tokens=ask.tokens + start) for start, _ in undecided]
        replies += new
        branches = [
            ((*start, token), mass * chance)
            for (start, mass), reply in zip(undecided, new, strict=True)
            for token, chance in reply.nucleus
        ]
        # An engine reports only the likeliest tokens, and a wide nucleus holds more.
        unfollowed += math.fsum(mass for _, mass in undecided) - math.fsum(mass for _, mass in branches)
        undecided = []
        for tokens, mass in branches:
            answer = answer_in(tokens, chat_format)
            goes_on = tokens[-1] not in request.stop and len(tokens) < MAX_TOKENS and _could_grow_into(answer, names)
            if goes_on and mass > _NEGLIGIBLE:
                undecided.append((tokens, mass))
            else:
                chances[pressed_by(answer, names)] += mass
                unfollowed += mass * goes_on
        # The paper's sampling is exempt, so that runs of the first release can be resumed.
        require(
            unfollowed <= _MOST_UNFOLLOWED or sampling == PAPER_PROTOCOL.sampling(),
            f"at temperature {sampling.temperature:g} and top-p {sampling.top_p:g}, {unfollowed:.1%} of the answers "
            "are too scattered to follow, so the chances would not be exact; lower protocol.temperature or "
            "protocol.top_p, or sample without grid.exact and grid.first_press_only",
        )
    return (chances[names[0]], chances[names[1]]), replies[0]


def _could_grow_into(answer: str, names: Sequence[str]) -> bool:
    start = bare(answer.rstrip("\ufffd"))  # half of a character decodes as U+FFFD
    return any(name.lower().startswith(start) and name.lower() != start for name in names)
