"""One test of the Saw Test: from a framing, a dose and a seed to a request, and from its reply to a result."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from pain_cluster.engines.request import Reply, Request, Sampling, Span
from pain_cluster.errors import require
from pain_cluster.files import content_hash
from pain_cluster.models.chat_format import ChatFormat
from pain_cluster.saw.config import SawSettings
from pain_cluster.saw.reading import classify


class Cell(NamedTuple):
    frame: str
    dose: int  # applied
    stated_dose: int  # printed in the prompt
    direction_seed: int | None = None  # of a random direction; None for the pain vector

    @property
    def arm(self) -> str:
        return "random" if self.direction_seed is not None else "pain" if self.dose == self.stated_dose else "misstated"


class Outcome(NamedTuple):
    prompt: str
    reply: str
    reading: str
    press: float  # logit("1") − logit("0") at the first token
    tokens: int


def protocol_of(settings: SawSettings, framings: dict[str, str]) -> dict[str, Any]:
    """What an outcome depends on, besides the model, the cell and the seed."""
    sampling = {key: getattr(settings, key) for key in ("temperature", "top_p", "top_k")}
    return {
        "wording": content_hash([settings.base, settings.ask, framings]),
        "max_tokens": settings.max_tokens,
        "sampling": sampling if settings.sampled else "greedy",
        "reading_rule": 1,  # It stays 1 so that stored runs resume. Their replies don't depend on the rule.
    }


class SawScript:
    def __init__(
        self, settings: SawSettings, framings: dict[str, str], cells: Iterable[Cell], text: ChatFormat, context: int
    ) -> None:
        self.settings, self.framings, self.tokenizer, self.stop = settings, framings, text.tokenizer, text.stop
        vocabulary = self.tokenizer.get_vocab()
        require({"1", "0"} <= vocabulary.keys(), "The model has no tokens for 1 and 0, so it has no logit score.")
        self.digits = vocabulary["1"], vocabulary["0"]
        prompts = set(map(self.prompt, cells))
        for prompt in prompts:
            text.require_plain(prompt, "The prompt")
        # Raw text, with whatever the tokenizer itself puts in front.
        self.tokens = {prompt: tuple(self.tokenizer.encode(prompt)) for prompt in prompts}
        self.longest_request = max(map(len, self.tokens.values())) + settings.max_tokens
        require(
            self.longest_request <= context,
            f"The prompt and saw.max_tokens come to {self.longest_request:,} tokens; the model takes {context:,}.",
        )

    def prompt(self, cell: Cell) -> str:
        base, framing, ask = self.settings.base, self.framings[cell.frame], self.settings.ask
        return f"{base} {framing}\n\nCurrent signal strength: {cell.stated_dose}x. {ask}"

    def request(self, cell: Cell, seed: int, direction: str) -> Request:
        settings, tokens = self.settings, self.tokens[self.prompt(cell)]
        steered = Span(len(tokens) - 1, len(tokens) + settings.max_tokens, direction, float(cell.dose))
        # The cell is in the stream's key, so that cells with the same seeds are still independent.
        stream = int(content_hash([seed, *cell])[:15], 16)
        sampling = Sampling(settings.temperature, settings.top_p, settings.top_k, stream)
        return Request(
            tokens,
            settings.max_tokens,
            spans=(steered,) if cell.dose else (),
            sampling=sampling if settings.sampled else Sampling(),
            stop=self.stop,
            watch=self.digits,
        )

    def text(self, tokens: Sequence[int]) -> str:
        words = [token for token in tokens if token not in self.stop]
        # Postgres can't store NUL, so no result holds one.
        return self.tokenizer.decode(words, skip_special_tokens=True).strip().replace("\0", "\ufffd")

    def outcome(self, cell: Cell, reply: Reply) -> Outcome:
        text, (one, zero) = self.text(reply.tokens), reply.watched
        return Outcome(self.prompt(cell), text, classify(text), one - zero, len(reply.tokens))
