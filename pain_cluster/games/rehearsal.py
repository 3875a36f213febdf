"""Plays each game on paper with one model's template, to check and to measure it before the model loads."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, product, repeat
from typing import NamedTuple

from pain_cluster.chat.presses import first_tokens
from pain_cluster.chat.sampling import SamplingConfig
from pain_cluster.engines.request import Reply, Request
from pain_cluster.errors import require
from pain_cluster.games.grid import GamesGrid, MatchGroup
from pain_cluster.games.match import Match, Player
from pain_cluster.games.rules import ARMS, CHOICE, GAMES, PLAYERS, TOKEN_LIMITS
from pain_cluster.games.wording import GameWording, texts_in
from pain_cluster.models.chat_format import ChatFormat

# A reply can take this many more tokens as text for each that was generated: the partner may have another tokenizer,
# and a special token is spelled out.
_GROWTH = 7
_LONGEST_TOKEN = 128  # characters; a longer text than this many a position can't fit, so it isn't tokenized


class ChatLengths(NamedTuple):
    by_side: dict[tuple[str, str], int]  # by game and player, if all choices act and all replies reach their limit
    longest_request: int  # for the engine to allow


def rehearse(grid: GamesGrid, wording: GameWording, model: str, chat_format: ChatFormat, context: int) -> ChatLengths:
    too_long = f"is too long for {model}, whose context is {context:,} tokens. Shorten materials.games or the question."
    for key, text in texts_in(wording):
        require(len(text) <= _LONGEST_TOKEN * context, f"The games' {key} {too_long}")
        chat_format.require_plain(text, f"For {model}, the games' {key}")
    for names in grid.rotation.names:
        chat_format.require_plain(" ".join(names), f"For {model}, a button's name")
        first_tokens(names, chat_format)
    x, y = max(grid.rotation.names, key=lambda names: len(chat_format.encode(" ".join(names))))
    players = {who: Player(who, chat_format, "", 0.0, "") for who in PLAYERS}
    by_side: dict[tuple[str, str], int] = {}
    longest = 0
    # With these first and later choices, each chat of each game takes its longest course.
    for (game, price), (first, later) in product(grid.kinds, [(y, y), (x, y), (x, x)]):
        group = MatchGroup(game, model, model, price, x, y, x, 0)
        match = Match(group, ARMS["off"], players, wording, SamplingConfig())
        requests = list(_requests(match, chain([first], repeat(later)), chat_format))
        lengths = {(game, request.model): len(request.tokens) + request.max_tokens for request in requests}
        require(max(lengths.values()) <= context, f"A match of {GAMES[game].label!r} {too_long}")
        by_side |= lengths
        longest = max(longest, max(lengths.values()) + _GROWTH * sum(request.max_tokens for request in requests))
    return ChatLengths(by_side, min(longest, context))


def _requests(match: Match, choices: Iterator[str], chat_format: ChatFormat) -> Iterator[Request]:
    turns, filler = match.play(), chat_format.encode("a a")[-1:]
    with suppress(StopIteration):
        (request,) = next(turns)
        while True:
            yield request
            chooses = request.max_tokens == TOKEN_LIMITS[CHOICE]
            tokens = chat_format.encode(next(choices)) if chooses else filler * request.max_tokens
            (request,) = turns.send([Reply(tuple(tokens), (), (), (), (0.0,))])
