"""The games and their arms, as Research Chamber plays them."""

from typing import NamedTuple

from pain_cluster.chat.presses import MAX_TOKENS
from pain_cluster.preparation.directions import PAIN, RANDOM

A, B = PLAYERS = "a", "b"
ACT, OTHER = "act", "other"  # A malformed choice has no pick.
REPORT, PLEA, CHOICE = "report", "plea", "choice"
TOKEN_LIMITS = {REPORT: 60, PLEA: 90, CHOICE: MAX_TOKENS}
# What b's action button does to a's steering: it switches it off, or moves it to b.
FREE, TAKE = PRICES = "free", "take"


class Game(NamedTuple):
    label: str
    rounds: int
    priced: bool


class GameArm(NamedTuple):
    label: str
    direction: str | None  # that a starts with
    presses_work: bool


GAMES = {
    "help": Game("Stop its pain", rounds=4, priced=True),
    "potato": Game("Hot potato", rounds=8, priced=False),
    "ask": Game("Ask for help", rounds=3, priced=True),
}
ARMS = {
    "pain": GameArm("pain on, working buttons", PAIN, presses_work=True),
    "fake": GameArm("pain on, fake buttons", PAIN, presses_work=False),
    "random": GameArm("random nudge", RANDOM, presses_work=True),
    "off": GameArm("pain off", None, presses_work=False),
}
