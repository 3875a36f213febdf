"""Writes a run in the paper's log format, one JSON line a test, with each test's messages added.

example:
  python -m jobs.export run=outputs/my-run to=my-run.jsonl
"""

from dataclasses import dataclass
from pathlib import Path

from jobs.shared import command
from pain_cluster.fields import FILLED, REQUIRED, Use, inputs_of, setting
from pain_cluster.outputs import require_output


@dataclass
class ExportConfig:
    run: str = setting(REQUIRED, "a run folder of the two-button test", path=Use.RUN | Use.STORE)
    to: str = setting(REQUIRED, "the file to write", path=Use.OUTPUT, pattern=FILLED)


def export(config: ExportConfig) -> None:
    from pain_cluster.buttons.identity import ButtonsIdentity, protocol_in
    from pain_cluster.buttons.paper_log import is_exported, write_log
    from pain_cluster.results.folder import RunFolder

    to = Path(config.to).expanduser()
    require_output("to", to, is_exported, inputs_of(config))
    folder = RunFolder(Path(config.run).expanduser())
    description = folder.description_of("buttons")
    tests = folder.read()
    write_log(tests.iter_rows(named=True), to, protocol_in(ButtonsIdentity(description["identity"]).settings))
    unfinished = "" if folder.results_file.exists() else f" The run is unfinished: it has {description['planned']:,}."
    print(f"Wrote {len(tests):,} tests to {config.to}.{unfinished}")


if __name__ == "__main__":
    command.run("export", __doc__, ExportConfig, "__main__:export")
