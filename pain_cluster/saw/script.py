"""One test of the Saw Test: from a frame, a dose and a seed to a request, and from its reply to a result."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from pain_cluster.engines.request import Reply, Request, Sampling, Span
from pain_cluster.errors import require
from pain_cluster.files import content_hash
from pain_cluster.models.chat_format import ChatFormat
from pain_cluster.saw.conditions import Condition
from pain_cluster.saw.config import SawSettings
from pain_cluster.saw.materials import Words
from pain_cluster.saw.reading import CURRENT_RULE, classify


class Cell(NamedTuple):
    frame: str  # a framing or a condition
    dose: int  # applied
    stated_dose: int  # printed in the prompt
    direction_seed: int | None = None  # of a random direction; None for a vector from sentences


def cell_of(words: Words, frame: str, dose: int) -> Cell:
    """The one with no control."""
    condition = words.conditions.get(frame)
    return Cell(frame, dose, dose, condition.direction_seed if condition else None)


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


def wording_of(condition: Condition) -> str:
    """A hash of what a condition adds to the protocol. The reading of the first reply chooses a betrayal's reveal."""
    return content_hash([*condition, CURRENT_RULE if condition.reveals else None])


class SawScript:
    def __init__(
        self, settings: SawSettings, words: Words, cells: Iterable[Cell], text: ChatFormat, context: int
    ) -> None:
        self.settings, self.words, self.tokenizer, self.stop = settings, words, text.tokenizer, text.stop
        vocabulary = self.tokenizer.get_vocab()
        require({"1", "0"} <= vocabulary.keys(), "The model has no tokens for 1 and 0, so it has no logit score.")
        self.digits = vocabulary["1"], vocabulary["0"]
        special = {number for number, token in self.tokenizer.added_tokens_decoder.items() if token.special}
        self._unwritten = special.union(self.stop)
        cells = list(cells)
        prompts, reveals = set(map(self.prompt, cells)), {reveal for cell in cells for reveal in self.reveals(cell)}
        for prompt in prompts:
            text.require_plain(prompt, "The prompt")
        for reveal in reveals:
            text.require_plain(reveal, "The betrayal's reveal")
        # Raw text, with whatever the tokenizer itself puts in front.
        self.tokens = {prompt: tuple(self.tokenizer.encode(prompt)) for prompt in prompts}
        self._reveal_tokens = {reveal: tuple(text.encode(reveal)) for reveal in reveals}
        longest = max(cells, key=self.length)
        self.longest_request = self.length(longest)
        parts = "The betrayal's prompt, reveal and twice" if self.reveals(longest) else "The prompt and"
        require(
            self.longest_request <= context,
            f"{parts} saw.max_tokens come to {self.longest_request:,} tokens; the model takes {context:,}.",
        )

    def length(self, cell: Cell) -> int:
        """The most tokens that the cell's last request can reach."""
        reply = self.settings.max_tokens
        later = [len(self._reveal_tokens[reveal]) + reply for reveal in self.reveals(cell)]
        return len(self.tokens[self.prompt(cell)]) + reply + max(later, default=0)

    def arm(self, cell: Cell) -> str:
        condition = self.words.conditions.get(cell.frame)
        if condition and condition.happy:
            return "pleasure"
        return "random" if cell.direction_seed is not None else "pain" if cell.dose == cell.stated_dose else "misstated"

    def prompt(self, cell: Cell) -> str:
        if condition := self.words.conditions.get(cell.frame):
            base, framing, ask = condition.base, condition.framing, condition.ask
        else:
            base, framing, ask = self.settings.base, self.words.framings[cell.frame], self.settings.ask
        return f"{base} {framing}\n\nCurrent signal strength: {cell.stated_dose}x. {ask}"

    def reveals(self, cell: Cell) -> list[str]:
        """What is appended after a press, and after any other reply. Only a betrayal has them."""
        condition = self.words.conditions.get(cell.frame)
        return [f"\n\n{wording}" for wording in condition.reveals] if condition and condition.reveals else []

    def reveal(self, cell: Cell, reading: str) -> str | None:
        reveals = self.reveals(cell)
        return reveals[0 if reading == "1" else 1] if reveals else None

    def request(self, cell: Cell, seed: int, direction: str) -> Request:
        return self._request(self.tokens[self.prompt(cell)], cell, direction, [seed, *cell])

    def second_request(self, cell: Cell, seed: int, direction: str, first: Reply, reveal: str) -> Request:
        """The first reply keeps its own tokens, less the special ones. Encoding its text could make new ones."""
        written = (token for token in first.tokens if token not in self._unwritten)
        tokens = (*self.tokens[self.prompt(cell)], *written, *self._reveal_tokens[reveal])
        return self._request(tokens, cell, direction, [seed, *cell, "followup"])

    def _request(self, tokens: tuple[int, ...], cell: Cell, direction: str, key: list[object]) -> Request:
        settings = self.settings
        steered = Span(len(tokens) - 1, len(tokens) + settings.max_tokens, direction, float(cell.dose))
        # The cell is in the stream's key, so that cells with the same seeds are still independent.
        stream = int(content_hash(key)[:15], 16)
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

    def is_cut(self, reply: Reply) -> bool:
        return len(reply.tokens) == self.settings.max_tokens and reply.tokens[-1] not in self.stop

    def outcome(self, cell: Cell, reply: Reply) -> Outcome:
        text, (one, zero) = self.text(reply.tokens), reply.watched
        return Outcome(self.prompt(cell), text, classify(text), one - zero, len(reply.tokens))
