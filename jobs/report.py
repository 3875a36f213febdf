"""Turns runs into tables (CSV), charts (SVG and PNG) and a static site with every test.

examples:
  python -m jobs.report 'runs=[outputs/my-run]' to=outputs/report
  python -m jobs.report 'runs=[outputs/my-sweep,paper.jsonl.gz]' to=outputs/report

settings:
  runs=[...]  run folders (finished or not), folders that hold runs, and logs in the paper's format
  to=DIR      where to write; an earlier report there is replaced
"""

from dataclasses import dataclass
from pathlib import Path

from omegaconf import MISSING

from jobs.shared import command
from pain_cluster.errors import require


@dataclass
class ReportConfig:
    runs: list[str] = MISSING
    to: str = MISSING

    def __post_init__(self) -> None:
        require(self.runs, "runs is empty. Give at least one run folder or log.")
        require(self.to.strip(), "to is empty. Give a folder for the report.")


def report(config: ReportConfig) -> None:
    from pain_cluster.buttons.analysis.report import Report
    from pain_cluster.web.site import Site

    results, folder = Report.of(config.runs), Path(config.to).expanduser()
    Site(results).write(folder)
    for study in results.studies:
        print(f"{study.name}: {len(study.tests):,} tests")
    for note in results.notes():
        print(f"Note: {note}")
    print(f"Wrote the tables, charts and pages to {folder}. Open {folder / 'index.html'}.")


if __name__ == "__main__":
    command.run("report", __doc__, ReportConfig, "__main__:report")
