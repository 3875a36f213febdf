"""Turns runs into tables (CSV), charts, a static site with every test, and the parts of a manuscript.

examples:
  python -m jobs.report 'runs=[outputs/my-run]' to=outputs/report
  python -m jobs.report 'runs=[outputs/my-sweep,paper.jsonl.gz]' to=outputs/report archive=my-study.zip
  python -m jobs.report 'runs=[outputs/my-run]' to=outputs/report 'contrasts=[pain vs random,pain vs off at turn_1]'
  python -m jobs.report 'runs=[outputs/tuned,outputs/plain]' to=outputs/report 'between=tuned vs plain'
  python -m jobs.report 'runs=[outputs/my-run]' to=outputs/report by=kind
  python -m jobs.report 'runs=[outputs/pilot]' to=outputs/report detect=0.15 power=0.9
"""

from dataclasses import dataclass, fields
from pathlib import Path

from jobs.shared import command
from pain_cluster.buttons.analysis.config import AnalysisConfig
from pain_cluster.errors import require
from pain_cluster.fields import FILLED, REQUIRED, Use, setting

_PLACES = {
    "contrasts.csv": "Contrasts",
    "study_contrasts.csv": "Contrasts between studies",
    "chats_needed.csv": "Chats needed",
    "manuscript": "Figures, tables and methods for a manuscript",
}


@dataclass
class ReportFiles:
    runs: list[str] = setting(
        REQUIRED, "run folders, folders of runs, and logs in the paper's format", path=Use.RUN | Use.STORE, min_length=1
    )
    to: str = setting(REQUIRED, "the folder to write, or an earlier report", path=Use.OUTPUT, pattern=FILLED)
    archive: str | None = setting(None, "also write this .zip, from which others can check the runs", path=Use.OUTPUT)


@dataclass
class ReportConfig(AnalysisConfig, ReportFiles):
    """A dataclass lists its last base's fields first, and so does `--help`."""


def report(config: ReportConfig) -> None:
    from pain_cluster.analysis.archive import require_archive_output, write_archive
    from pain_cluster.stats.wording import printable
    from pain_cluster.web.site import WholeSite

    archive = require_archive_output(config.archive) if config.archive else None
    site, folder = WholeSite(config.runs, settings={"buttons": config}), Path(config.to).expanduser()
    for key in (field.name for field in fields(AnalysisConfig)):
        usable = "buttons" in site.sections or getattr(config, key) == getattr(AnalysisConfig(), key)
        require(usable, f"{key}= is for runs of the two-button test, and there are none among these.")
    first_page = site.write(folder)
    for section in site.sections.values():
        print(*map(printable, section.summary()), sep="\n")
    print(f"Wrote the tables, charts and pages to {folder}. Open {first_page}.")
    written = {path.partition("/")[0] for path in site.files}
    for name, title in _PLACES.items():
        if name in written:
            print(f"{title}: {folder / name}")
    if archive:
        for note in write_archive(config.runs, archive, config):
            print(f"Note: {printable(note)}")
        print(f"Archive for others: {archive}")


if __name__ == "__main__":
    command.run("report", __doc__, ReportConfig, "__main__:report")
