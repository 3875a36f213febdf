"""Compares two runs or logs test by test: the same first press, the same presses, and how close each difference was.

examples:
  python -m jobs.compare a=outputs/my-run b=outputs/my-other-run
  python -m jobs.compare a=outputs/my-run b=their-log.jsonl.gz to=differences.csv
  python -m jobs.compare a=outputs/my-qwen7b-run b=paper
"""

from dataclasses import dataclass, field
from pathlib import Path

from jobs.shared import command
from pain_cluster.errors import require
from pain_cluster.fields import REQUIRED, Use, inputs_of, setting
from pain_cluster.inputs.downloads import PaperSource
from pain_cluster.outputs import require_output


@dataclass
class PaperLogs:
    source: PaperSource = field(default_factory=PaperSource)


@dataclass
class CompareConfig:
    a: str = setting(REQUIRED, "a run folder, or a log in the paper's format", path=Use.RUN | Use.STORE)
    b: str = setting(REQUIRED, "another, or paper for the paper's logs of a's model", path=Use.RUN | Use.STORE)
    show: int = setting(20, "how many differences to list", ge=0)
    to: str | None = setting(None, "a .csv file for every difference", path=Use.OUTPUT)
    materials: PaperLogs = field(default_factory=PaperLogs)  # Its keys are the same as in jobs.launch.

    def __post_init__(self) -> None:
        require(self.to is None or self.to.lower().endswith(".csv"), "to must name a .csv file.")


def _lists_differences(file: Path) -> bool:
    with file.open("rb") as table:
        header = table.readline(4096)
    return header.startswith(b"study,model,strength,test,pair,arm,turn,") and header.endswith(b",close_call\n")


def compare(config: CompareConfig) -> None:
    import polars as pl

    from pain_cluster.buttons.analysis import compare, compare_terminal
    from pain_cluster.buttons.analysis.paper_logs import papers_studies
    from pain_cluster.buttons.analysis.report import Report, labelled
    from pain_cluster.files import write_bytes
    from pain_cluster.stats.spreadsheets import as_csv

    to = Path(config.to).expanduser() if config.to else None
    if to:
        require_output("to", to, _lists_differences, inputs_of(config))
    a = Report.of(config.a).studies
    b = papers_studies(a, config.materials.source) if config.b == "paper" else Report.of(config.b).studies
    pairs = compare.matched(a, b)
    comparisons = [compare.compare(*pair) for pair in pairs]
    print(*("\n".join(compare_terminal.lines(comparison, config.show)) for comparison in comparisons), sep="\n\n")
    for study in (*a, *b):
        if not any(study in pair for pair in pairs):
            print(f"Not compared, as the other side lacks it: {study.name}")
    if to:
        differences = pl.concat(labelled(comparison.a, comparison.differences) for comparison in comparisons)
        write_bytes(to, as_csv(differences))


if __name__ == "__main__":
    command.run("compare", __doc__, CompareConfig, "__main__:compare")
