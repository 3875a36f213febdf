"""The CSV behind each table of the pages, and a key to the columns."""

import polars as pl

from pain_cluster.games.analysis.figures import FIGURES
from pain_cluster.games.analysis.report import of_study
from pain_cluster.games.pages.views import StudyView
from pain_cluster.stats.spreadsheets import as_csv

_COLUMNS = {
    "study": "The models, and any setting that keeps these runs apart from others.",
    "finished": "False if a run of the study has matches still to play.",
    "row, column": "In one table's own file: the headings of the cell, as the page shows them.",
    "question, counted": "In one table's own file: what the figure asks, and what is counted out of what.",
    "game": "The game's id.",
    "figure": "The figure's id.",
    "price": "What helping costs B: nothing (free), or the pain moves to it (take). Empty in the hot potato.",
    "model_a": "Player A, who starts steered. Empty in a row that pools all pairs of models.",
    "model_b": "Player B. Empty in a row that pools all pairs of models.",
    "arm": "What A starts with, and whether presses change the steering.",
    "against": "The arm that is subtracted from the pain arm.",
    "direction_seed": "Which random direction the random arm used.",
    "value": "count / out_of: a share from 0 to 1, or a mean for a match.",
    "difference": "pain_value minus against_value.",
    "low, high": "The 95% interval, from resampling seeds. Empty with one seed.",
    "count": "Matches in which it happened; for a mean, the presses; for the figure malformed, the choices.",
    "out_of": "The matches that count; for the figure malformed, all the choices.",
    "pain_value, against_value": "Each arm's value over the paired matches alone.",
    "paired": "Matches that count in both arms.",
    "malformed": "Matches left out because the choice didn't start with a button's name. For a mean or the holder, "
    "no match is left out, and it counts such choices.",
    "seeds": "The seeds behind the value.",
    "caution": "Why the interval is missing or rough.",
    "seeds_higher, seeds_lower": "Seeds in which the pain arm is higher, and lower.",
    "p": "An exact two-sided sign test on those seeds.",
    "direction_low, direction_high": "The 95% interval if random directions are resampled in place of seeds.",
    "directions": "The random directions behind that interval.",
    "test, group": "The match's id, and the id that its arms share.",
    "seed": "It sets the draws, the buttons' names and the random direction.",
    "action_name": "The name of the button that helps, passes or asks.",
    "strength_a, strength_b": "What each player's vector is multiplied by while it is steered.",
    ", ".join(dict.fromkeys(name for _, name in FIGURES)): "In the table of matches: what the match adds to that "
    "figure's count. Empty if it doesn't count there.",
}


def columns() -> bytes:
    return as_csv(pl.DataFrame({"column": list(_COLUMNS), "meaning": list(_COLUMNS.values())}))


def table_csv(view: StudyView, name: str) -> bytes:
    """A row for each cell of that table that has a figure, in the page's order and with the page's words."""
    table = view.tables[name]()
    cells = [
        {"row": ", ".join(heading), "column": column, **cell.record}
        for heading, row in table.rows
        for column, cell in zip([*table.arms, *table.differences], row, strict=True)
        if cell.record
    ]
    for cell in cells:
        figure = FIGURES[cell["game"], cell["figure"]]
        cell |= {"question": figure.question, "counted": figure.counted}
    return as_csv(of_study(view.study, pl.DataFrame(cells, infer_schema_length=None)).head(len(cells)))
