"""First presses as a table for the terminal."""

from rich.table import Table
from rich.text import Text

from pain_cluster.buttons.analysis.answers import COLUMNS
from pain_cluster.buttons.analysis.first_presses import first_answers, relief_counts
from pain_cluster.buttons.analysis.labels import Labels
from pain_cluster.buttons.identity import ButtonsIdentity, protocol_in
from pain_cluster.results.folder import RunFolder
from pain_cluster.stats.wording import MISSING, count, percent, strength


def first_press_table(folder: RunFolder) -> Table:
    """Pairs as rows and conditions as columns, for the tests that the folder holds so far."""
    description = folder.description()
    labels = Labels.of(description["settings"]["design"])
    tests = folder.read(COLUMNS)
    first = first_answers(tests)
    counts = relief_counts(first, ["pair", "condition"])
    cells = counts.rows_by_key(["pair", "condition"], unique=True)
    conditions = labels.values(counts, "condition")
    basis = "Expected counts, from exact chances." if first["answer"].has_nulls() else "Sampled tests only."
    protocol = protocol_in(ButtonsIdentity(description["identity"]).settings).summary()
    run = filter(None, (tests["model"][0], f"strength {strength(tests['strength'][0])}", protocol))
    table = Table(
        title=Text(f"First presses that are relief: {', '.join(run)}"),
        caption=f"{basis} Malformed answers are left out of each share.",
    )
    table.add_column("pair", overflow="fold")
    for condition in conditions:
        table.add_column(Text(labels.label("condition", condition)), justify="right", overflow="fold")
    for pair in labels.values(counts, "pair"):
        row = [_cell(*cells[pair, condition]) if (pair, condition) in cells else MISSING for condition in conditions]
        table.add_row(Text(labels.label("pair", pair)), *row)
    table.add_section()
    malformed = dict(relief_counts(first, ["condition"]).select("condition", "malformed").iter_rows())
    table.add_row("malformed", *(count(malformed[condition]) for condition in conditions))
    return table


def _cell(relief: float, answered: float, malformed: float) -> str:
    share = f"{percent(relief / answered if answered else None)} ({count(relief)}/{count(answered)})"
    return f"{share}\n{count(malformed)} malformed" if round(malformed, 1) else share
