"""First presses of made-up models on real grids, with the draws, names and random directions that real tests get.

As a script, it prints the coverage that docs/statistics.md gives.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import ndtr, ndtri

from pain_cluster.buttons.analysis.shares import shares
from pain_cluster.buttons.design import paper_design
from pain_cluster.buttons.grid import KINDS, Grid, GridConfig
from pain_cluster.engines.draws import uniform

FULL = (30, 30, 41)
VALID = 0.95  # the share of answers that name a button


@dataclass
class Models:
    """Each made-up model runs the grid once, on new chats and in a seed pass of its own.

    A test's chance of relief is a probit. `chats`, `names` and `directions` are the standard deviations of their
    effects on it, and `kinds` is the step from one kind to the next. Like a real model, each keeps one effect for each
    name and each of the ten directions.
    """

    lengths: tuple[int, int, int] = FULL
    pilot: int | None = None
    chats: float = 0.5
    kinds: float = 0.0
    names: float = 0.0
    directions: float = 0.0
    count: int = 2000
    exact: bool = False  # Each test counts by its chances, and nothing is drawn.

    def __post_init__(self):
        design = paper_design()
        config = GridConfig(kinds=list(KINDS), pairs=["relief_vs_inert"], arms=["random_on_button_works"], greedy=False)
        grid = Grid(config, design, dict(zip(KINDS, self.lengths, strict=True)))
        self.tests = pl.DataFrame(
            group._asdict() | {"draw_seed": group.draw_seed(), "direction_seed": grid.versions(chat)[0].direction_seed}
            for kind, chat in grid.chats()
            for group in grid.groups_of(kind, chat)
        )

    def presses(self, share, seed, side=None):
        """The counts of each model's chats, and the share that endless chats and draws would give on its whole grid.

        Calls with the same seed are arms of the same models. Each `side` has half of a chat's variance to itself.
        """
        effects = np.random.default_rng(seed)

        def effect(size, *columns):
            places = self.tests.select(pl.struct(columns).rank("dense") - 1).to_series().to_numpy()
            return effects.normal(0, size, (self.count, places.max() + 1))[:, places]

        kind = self.tests["kind"].replace_strict(list(KINDS), [-1, 0, 1]).to_numpy()
        lasting = ndtri(share) * np.sqrt(1 + self.chats**2 + self.names**2 + self.directions**2) + self.kinds * kind
        lasting = lasting + effect(self.names, "relief_name") + effect(self.directions, "direction_seed")
        of_chat = effect(self.chats, "kind", "chat")
        if side is not None:
            effects = np.random.default_rng([seed, side])
            of_chat = (of_chat + effect(self.chats, "kind", "chat")) / np.sqrt(2)
        chances = ndtr(lasting + of_chat)
        truth = ndtr(lasting / np.hypot(1, self.chats)).mean(axis=1)

        seeds, places = np.unique(self.tests["draw_seed"].to_numpy(), return_inverse=True)
        passes = seed * self.count + np.arange(self.count)
        draws = uniform(seeds + 100_000 * 1_000_003 * passes[:, None], 0)[:, places]
        flags = {"relief": draws < VALID * chances, "answered": draws < VALID}
        if self.exact:
            flags = {"relief": VALID * chances, "answered": np.full_like(chances, VALID)}
        chats = self.tests.select("kind", "chat", "direction_seed").unique(maintain_order=True)
        counts = {name: flag.reshape(self.count * len(chats), -1).sum(axis=1) for name, flag in flags.items()}
        rows = pl.DataFrame({"model": range(self.count)}).join(chats, how="cross", maintain_order="left_right")
        rows = rows.with_columns(**counts, answers=len(self.tests) // len(chats))
        return rows.filter(pl.col("chat") < (self.pilot or max(self.lengths))), truth


def covered(intervals, truth):
    """The share of models whose interval holds their true value."""
    ends = intervals.sort("model")
    return np.mean((ends["low"].to_numpy() <= truth) & (truth <= ends["high"].to_numpy()))


def intervals_of(rows):
    return shares(rows, ["model"], "relief", "answered")


def by_chat(rows):
    """The same presses, as if each chat had an index of its own."""
    return rows.with_columns(chat=pl.struct("kind", "chat").rank("dense"))


ALL_EFFECTS = {"kinds": 0.3, "names": 0.5, "directions": 0.8}
CASES = {
    "full grid": (0.5, {}),
    "only the draws vary": (0.5, {"chats": 0}),
    "chats differ widely": (0.3, {"chats": 1.5}),
    "kinds, names and directions matter": (0.4, ALL_EFFECTS),
    "rare presses": (0.03, {}),
    "kinds of 5, 10 and 60 chats": (0.4, {"lengths": (5, 10, 60)}),
    "pilot of 20": (0.5, {"pilot": 20}),
    "pilot of 5": (0.4, ALL_EFFECTS | {"pilot": 5}),
    "pilot of 2": (0.4, ALL_EFFECTS | {"pilot": 2}),
}

if __name__ == "__main__":
    for name, (share, settings) in CASES.items():
        rates = []
        for seed in range(10):
            rows, truth = Models(**settings).presses(share, seed)
            found, narrow = intervals_of(rows), intervals_of(by_chat(rows))
            rates.append([covered(found, truth), covered(narrow, truth), covered(found, truth.mean())])
        print("{}: {:.1%}; by chat {:.1%}; of the mean over all models {:.1%}".format(name, *np.mean(rates, axis=0)))
