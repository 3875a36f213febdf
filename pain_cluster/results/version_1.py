"""Run folders of format version 1, whose files carry neither an identity nor a checksum of their footers.

That format is frozen. An experiment that was released with it supplies `version_1_checks`, for its own keys and rows.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pain_cluster.errors import require
from pain_cluster.experiments import supplied
from pain_cluster.records import layout, parse
from pain_cluster.results.result_file import ResultFile

if TYPE_CHECKING:
    import polars as pl

# These parts of run.json are the same in every experiment, as `records.layout` takes them.
IDENTITY = {
    "engine": {"name": str, "batch_invariant": bool},
    "model": dict.fromkeys(["name", "revision", "vector", "template", "dtype"], str)
    | {"adapter": str | None, "layer": int, "monitor_layer": int, "draw_stride": int, "merge_adapter": bool},
}
SETTINGS = {"model": {"name": str, "licence": str | None, "paper_name": str | None}}
_ANY_RUN = layout({"experiment": str, "identity": {"experiment": str}})


def check_description(content: str, file: Path) -> None:
    run = parse(_ANY_RUN, content, file)
    require(run["experiment"] == run["identity"]["experiment"], f"{file} is damaged: it names two experiments.")
    if checks := supplied("version_1_checks").get(run["experiment"]):
        checks.check_description(content, file)


def files_made_by(experiment: str) -> list[str]:
    """Those beside the results, which `run.json` didn't list yet."""
    return list(getattr(supplied("version_1_checks").get(experiment), "FILES", ()))


def check_files(files: Sequence[ResultFile], description: dict[str, Any]) -> None:
    """Each file must have the run's columns, settings and tests, and a test that is there twice must be the same."""
    import polars as pl

    known: dict[str, tuple[int, ResultFile]] = {}
    for file in files:
        tests = pl.DataFrame(file.table())
        if checks := supplied("version_1_checks").get(description["experiment"]):
            _check_rows(file, tests, *checks.columns_and_rules(description["identity"]))
        for test, row in zip(file.tests, tests.hash_rows(), strict=True):
            first, other = known.setdefault(test, (row, file))
            if row != first and file.path.parent != other.path.parent:
                raise file.refusal(f"differs from {other.path} in the test {test}, so one of the two is damaged")


def _check_rows(file: ResultFile, tests: "pl.DataFrame", columns: dict[str, Any], rules: dict[str, "pl.Expr"]) -> None:
    for name in {**columns, **tests.schema}:
        if columns.get(name) != tests.schema.get(name):
            raise file.refusal(f"is damaged or from another experiment: its column {name!r} is missing or wrong")
    for column, rule in rules.items():
        for test in tests.filter(~rule.fill_null(False)).head(1).to_dicts():
            raise file.refusal(f"is not of this run: its test {test['test']} has {column} {test[column]}")
