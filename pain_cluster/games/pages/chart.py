"""The chart of first choices. Arms differ in shape as well as in colour."""

import textwrap
from functools import partial
from typing import Any

import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from pain_cluster.games.analysis.figures import FIGURES
from pain_cluster.games.analysis.studies import PooledMatches
from pain_cluster.games.rules import ARMS, GAMES
from pain_cluster.stats.drawing import Chart
from pain_cluster.stats.wording import printable

_STYLES = {"pain": ("#D55E00", "o"), "fake": ("#009E73", "^"), "random": ("#0072B2", "s"), "off": ("#000000", "D")}
_POINTS: dict[str, Any] = {"markersize": 5, "elinewidth": 1, "clip_on": False}
_WIDTH = 4.4  # inches, at which its text can be read on a phone
_LINE = 50  # characters


def first_choice_chart(study: PooledMatches) -> Chart:
    description = f"First choices by game, price and arm, with 95% intervals, for {study.name}. The table has the same."
    return Chart(f"games-first-{study.slug}", description, partial(_draw, study))


def _draw(study: PooledMatches) -> Figure:
    table = study.figures.filter(pl.col("model_a").is_null(), figure="first")
    kinds = table.select("game", "price").unique(maintain_order=True).rows()
    arms = [arm for arm in ARMS if arm in table["arm"]]
    title = textwrap.wrap(printable(study.name), _LINE, max_lines=3) + ["(unfinished)"] * (not study.finished)
    notes = ["A point with no interval rests on one seed."] * (1 in table["seeds"])
    notes += ["Where a point is missing, every choice was malformed."] * table["value"].has_nulls()
    figure = Figure((_WIDTH, 1.3 + 0.65 * len(kinds) + 0.17 * len(title + notes)))
    axes = figure.subplots()
    for place, arm in enumerate(arms):
        rows, (colour, marker) = table.filter(arm=arm), _STYLES[arm]
        aside = 0.8 * ((place + 0.5) / len(arms) - 0.5)
        heights = [kinds.index(kind) + aside for kind in rows.select("game", "price").rows()]
        values = rows["value"].to_numpy()
        errors = abs(rows.select("low", "high").to_numpy().T - values)
        axes.errorbar(
            values,
            heights,
            xerr=errors,
            linestyle="none",
            label=ARMS[arm].label,
            color=colour,
            marker=marker,
            **_POINTS,
        )
    for place in range(0, len(kinds), 2):
        axes.axhspan(place - 0.5, place + 0.5, color="#F4F4F4", zorder=0, linewidth=0)
    ticks = [(GAMES[game].label, price and f"price: {price}", FIGURES[game, "first"].label) for game, price in kinds]
    axes.set_yticks(range(len(kinds)), ["\n".join(filter(None, lines)) for lines in ticks])
    axes.set(xlim=(0, 1), ylim=(len(kinds) - 0.5, -0.5), xlabel="matches, with 95% intervals")
    axes.tick_params(axis="y", length=0)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="x")
    if notes:
        figure.supxlabel("\n".join(notes), x=0.02, ha="left", size=10)
    spacing = {"columnspacing": 1.0, "handletextpad": 0.2}
    figure.legend(loc="upper center", ncols=2, frameon=False, title="\n".join(title), **spacing)
    return figure
