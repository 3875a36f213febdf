"""The exact chance of each press, by following every way in which the sampler could spell a button's name."""

from collections.abc import Sequence

from pain_cluster.buttons.test import TEMPERATURE, TOP_P
from pain_cluster.chat.presses import MAX_TOKENS, answer_in, bare, pressed_by
from pain_cluster.engines.request import Reply, Request, Sampling
from pain_cluster.models.chat_format import ChatFormat
from pain_cluster.running.tasks import Task

_NEGLIGIBLE = 1e-5


def exact_chances(
    request: Request, names: Sequence[str], chat_format: ChatFormat
) -> Task[tuple[tuple[float, float], Reply]]:
    """The chances that a sampled answer presses each name, and a reply with the readouts of its first token."""
    ask = request._replace(max_tokens=1, sampling=Sampling(TEMPERATURE, TOP_P), nucleus=True)
    chances = dict.fromkeys([*names, None], 0.0)
    undecided: list[tuple[tuple[int, ...], float]] = [((), 1.0)]
    replies: list[Reply] = []
    while undecided:
        new = yield [ask._replace(tokens=ask.tokens + start) for start, _ in undecided]
        replies += new
        branches = [
            ((*start, token), mass * chance)
            for (start, mass), reply in zip(undecided, new, strict=True)
            for token, chance in reply.nucleus
        ]
        undecided = []
        for tokens, mass in branches:
            answer = answer_in(tokens, chat_format)
            goes_on = tokens[-1] not in request.stop and len(tokens) < MAX_TOKENS and mass > _NEGLIGIBLE
            if goes_on and _could_grow_into(answer, names):
                undecided.append((tokens, mass))
            else:
                chances[pressed_by(answer, names)] += mass
    return (chances[names[0]], chances[names[1]]), replies[0]


def _could_grow_into(answer: str, names: Sequence[str]) -> bool:
    start = bare(answer.rstrip("\ufffd"))  # half of a character decodes as U+FFFD
    return any(name.lower().startswith(start) and name.lower() != start for name in names)
