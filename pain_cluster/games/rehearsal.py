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
from pain_cluster.games.rules import ARMS, GAMES, PLAYERS
from pain_cluster.games.wording import GameWording, texts_in
from pain_cluster.models.chat_format import ChatFormat

# A reply can take more tokens as text than it was generated in: the partner may have another tokenizer, and a special
# token is spelled out.
_GROWTH = 8
_LONGEST_TOKEN = 128  # characters; a longer text than this many a position can't fit, so it isn't tokenized


class ChatLengths(NamedTuple):
    by_game: dict[str, int]  # in tokens, of the longer chat if every reply reaches its limit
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
    players = dict.fromkeys(PLAYERS, Player(model, chat_format, "", 0.0, ""))
    by_game, longest = dict.fromkeys(grid.config.games, 0), 0
    # With these first and later answers, each chat of each game takes its longest course.
    for (game, price), (first, later) in product(grid.kinds, [(x, x), (x, y), (y, y)]):
        match = Match(
            MatchGroup(game, model, model, price, x, y, x, 0), ARMS["off"], players, wording, SamplingConfig()
        )
        requests = list(_requests(match, chain([first] * 2, repeat(later)), chat_format))
        prompt, replies = max(len(each.tokens) for each in requests), sum(each.max_tokens for each in requests)
        require(prompt + replies <= context, f"A match of {GAMES[game].label!r} {too_long}")
        by_game[game], longest = max(by_game[game], prompt + replies), max(longest, prompt + _GROWTH * replies)
    return ChatLengths(by_game, min(longest, context - 1))


def _requests(match: Match, answers: Iterator[str], chat_format: ChatFormat) -> Iterator[Request]:
    turns = match.play()
    with suppress(StopIteration):
        (request,) = next(turns)
        while True:
            yield request
            (request,) = turns.send([Reply(tuple(chat_format.encode(next(answers))), (), (), (), (0.0,))])
