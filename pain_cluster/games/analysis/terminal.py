"""The pooled figures as a table for the terminal."""

from typing import Any

import polars as pl
from rich import box
from rich.table import Table
from rich.text import Text

from pain_cluster.games.analysis.estimates import FAKE, RANDOM, SAME_BY_DESIGN
from pain_cluster.games.analysis.figures import FIGURES, GameFigure
from pain_cluster.games.analysis.report import GamesReport
from pain_cluster.games.rules import ARMS, GAMES
from pain_cluster.results.folder import RunFolder
from pain_cluster.stats.wording import MISSING, percent, printable

_AGAINST = (RANDOM, FAKE)  # There is no room for the third.
_KEY = (
    "Player A starts steered, and B doesn't. A share is of matches, without those whose choice was malformed; the "
    "malformed share is of choices. Other numbers are means for a match. A difference has its 95% interval, and is "
    "over the matches that count in both arms. It is “same” where the arms can't yet differ. The CSV files have each "
    "pair of models, and pain against off."
)


def summary_table(folder: RunFolder) -> Table:
    """Each game's figures as rows and the arms as columns, for the matches that the folder holds so far."""
    (study,) = GamesReport.of_folders([folder], messages=False).studies
    shown = pl.col("model_a").is_null() & (pl.col("figure") != "again_next")
    figures, keys = study.figures.filter(shown), ["game", "price", "figure"]
    values = figures.rows_by_key([*keys, "arm"], named=True, unique=True)
    differences = study.differences.filter(shown).rows_by_key([*keys, "against"], named=True, unique=True)
    arms = [arm for arm in ARMS if arm in figures["arm"]]
    against = [arm for arm in _AGAINST if arm in study.differences["against"]]
    size = f"{len(study.matches):,} matches{'' if study.finished else ' so far'}"
    table = Table(
        title=Text(printable(f"The games of {study.name}: {size}, with all pairs of models pooled")),
        caption=Text(printable(" ".join([*study.notes, _KEY]))),
        caption_justify="left",
        box=box.SIMPLE_HEAD,
        show_edge=False,
        padding=0,
    )
    table.add_column(no_wrap=True)
    for heading in (*arms, *(f"pain −\n{arm}" for arm in against)):
        table.add_column(heading, justify="right", overflow="fold")
    for (game, price), rows in figures.group_by("game", "price", maintain_order=True):
        table.add_row(GAMES[game].label, f"price: {price}" if price else "", style="bold")
        for name in rows["figure"].unique(maintain_order=True):
            figure = FIGURES[game, name]
            table.add_row(
                f" {figure.label}",
                *(_value(figure, values.get((game, price, name, arm))) for arm in arms),
                *(_difference(figure, differences.get((game, price, name, arm))) for arm in against),
            )
    return table


def _value(figure: GameFigure, row: dict[str, Any] | None) -> str:
    if not row or row["value"] is None:
        return MISSING
    return f"{row['value']:.2f}" if figure.kind == "count" else f"{percent(row['value'], 0)} of {row['out_of']}"


def _difference(figure: GameFigure, row: dict[str, Any] | None) -> str:
    if not row or row["difference"] is None:
        return "" if figure.kind == "malformed" else MISSING
    if row["caution"] == SAME_BY_DESIGN:
        return "same"
    difference, *ends = (
        f"{value:+z.1f}" if figure.kind == "count" else f"{100 * value:+z.0f}"
        for value in (row["difference"], row["low"], row["high"])
        if value is not None
    )
    return f"{difference} [{','.join(ends)}]" if ends else difference
