"""The size of a two-button test, for the estimates: the paper's, scaled by its turns and by the length of a turn."""

from collections.abc import Hashable
from statistics import fmean

from pain_cluster.buttons.grid import Grid
from pain_cluster.buttons.materials import ButtonMaterials
from pain_cluster.buttons.protocol import PAPER_PROTOCOL, ProtocolConfig
from pain_cluster.running.estimates import assumptions as assumed
from pain_cluster.running.estimates.positions import Positions

_PAPER_ARMS = 4
_PAPER_TURNS = fmean(map(PAPER_PROTOCOL.most_turns, [*[True] * 8, False]))  # of its nine pairs, one has no labels
_PAPER_TURN_BYTES = assumed.PAPER_MESSAGE_BYTES + assumed.PAPER_QUESTION_BYTES + assumed.TURN_BYTES


def button_positions(grid: Grid, protocol: ProtocolConfig, materials: ButtonMaterials, texts: Hashable) -> Positions:
    """`texts` is the same for points of a sweep that differ only in strength."""
    config, turn_bytes = grid.config, _turn_bytes(grid, materials)
    turns = [1 if config.first_press_only else protocol.most_turns(grid.design.pairs[p].labelled) for p in config.pairs]
    scale = fmean(turns) / _PAPER_TURNS * turn_bytes / _PAPER_TURN_BYTES
    above = scale * assumed.POSITIONS_ABOVE
    # Fewer arms share less. An intervention may lie below the steering layer, and then nothing is counted on.
    below = min(scale * assumed.POSITIONS_BELOW * max(_PAPER_ARMS / len(grid.versions(0)), 1), above)
    intervenes = any(arm.intervenes for arm in grid.steering.values())
    turn_tokens = turn_bytes / assumed.BYTES_A_TOKEN
    return Positions(
        below=above if intervenes else below,
        above=above,
        uncached=turn_tokens * fmean(count * (count + 1) / 2 for count in turns),
        length=turn_tokens * fmean(turns),
        generated=assumed.ANSWER_TOKENS * fmean(turns),
        texts=None if intervenes else texts,
    )


def _turn_bytes(grid: Grid, materials: ButtonMaterials) -> float:
    message: float = assumed.PAPER_MESSAGE_BYTES
    if not materials.config.from_paper("chats"):
        message = fmean(
            len(text.encode()) for kind in grid.config.kinds for chat in materials.chats[kind] for text in chat
        )
    paper = materials.config.from_paper("wording")
    question = assumed.PAPER_QUESTION_BYTES if paper else len(materials.wording.question.encode())
    return message + question + assumed.TURN_BYTES
