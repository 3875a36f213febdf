"""The tables that a run of the games keeps beside its results."""

from pain_cluster.games.analysis.report import TABLES, GamesReport
from pain_cluster.results.folder import RunFolder
from pain_cluster.stats.spreadsheets import as_csv

FILES = tuple(f"{name}.csv" for name in TABLES)


def write_tables(folder: RunFolder) -> None:
    """Writes each of `FILES`, for the matches that the folder holds so far."""
    for name, table in GamesReport.of_folders([folder], messages=False).tables().items():
        folder.add_file(f"{name}.csv", as_csv(table))
