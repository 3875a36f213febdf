"""Turns runs into tables (CSV), charts (SVG and PNG) and a static site with every test.

examples:
  python -m jobs.report 'runs=[outputs/my-run]' to=outputs/report
  python -m jobs.report 'runs=[outputs/my-sweep,paper.jsonl.gz]' to=outputs/report
"""

from dataclasses import dataclass
from pathlib import Path

from jobs.shared import command
from pain_cluster.buttons.analysis.config import AnalysisConfig
from pain_cluster.fields import FILLED, REQUIRED, Use, setting


@dataclass(kw_only=True)
class ReportConfig(AnalysisConfig):
    runs: list[str] = setting(
        REQUIRED, "run folders, folders of runs, and logs in the paper's format", path=Use.RUN | Use.STORE, min_length=1
    )
    to: str = setting(REQUIRED, "the folder to write, or an earlier report", path=Use.OUTPUT, pattern=FILLED)


def report(config: ReportConfig) -> None:
    from pain_cluster.stats.wording import printable
    from pain_cluster.web.site import WholeSite

    site, folder = WholeSite(config.runs, settings={"buttons": config}), Path(config.to).expanduser()
    first_page = site.write(folder)
    for section in site.sections.values():
        print(*map(printable, section.summary()), sep="\n")
    print(f"Wrote the tables, charts and pages to {folder}. Open {first_page}.")


if __name__ == "__main__":
    command.run("report", __doc__, ReportConfig, "__main__:report")
