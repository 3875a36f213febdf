"""The size of a match, for the estimates."""

from statistics import fmean

from pain_cluster.games.grid import GamesGrid
from pain_cluster.games.rules import GAMES, PLEA, REPORT, TOKEN_LIMITS
from pain_cluster.games.wording import GameWording
from pain_cluster.running.estimates import assumptions as assumed
from pain_cluster.running.estimates.positions import Positions, tokens_in

_SHARE_OF_LIMIT = 0.5  # that a report or a plea takes
_ASKING = 0.5  # the share of rounds in which a asks for help
_DISTINCT = 0.7  # the share of a match's positions that no other arm has had


def match_positions(grid: GamesGrid, wording: GameWording, question_bytes: float) -> Positions:
    """Of both chats together."""

    def given(key: str) -> float:
        return tokens_in(wording[key]) + 2 * assumed.TEMPLATE_TOKENS

    report, plea = (_SHARE_OF_LIMIT * TOKEN_LIMITS[kind] for kind in (REPORT, PLEA))
    choice = (question_bytes + assumed.TURN_BYTES) / assumed.BYTES_A_TOKEN
    lengths, generated, uncached = [], [], []
    for game, _ in grid.kinds:
        pleas, rounds = _ASKING * (game == "ask"), GAMES[game].rounds
        a_round = given("report") + report + choice + (given("heard_report") + report) * (game == "help")
        a_round += pleas * (given("plea") + given("heard_plea") + 2 * plea + choice)
        lengths.append(sum(map(tokens_in, wording["opening"][game].values())) + rounds * a_round)
        generated.append(rounds * (report + pleas * plea + (1 + pleas) * assumed.ANSWER_TOKENS))
        # Each turn encodes one of the two chats again, which is on average a quarter of the whole.
        uncached.append(lengths[-1] * rounds * 2 * (1 + pleas) / 4)
    distinct = _DISTINCT * fmean(lengths)
    return Positions(distinct, distinct, fmean(uncached), fmean(lengths), _DISTINCT * fmean(generated))
