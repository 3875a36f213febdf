"""An archive of runs, with all that someone else needs to check them, report on them and run them again."""

import json
import os
import shlex
import tempfile
from collections.abc import Iterator
from dataclasses import asdict, fields
from pathlib import Path

from pain_cluster.buttons import archiving as buttons
from pain_cluster.buttons.analysis.config import AnalysisConfig
from pain_cluster.errors import require
from pain_cluster.experiments import supplied
from pain_cluster.games import archiving as games
from pain_cluster.generation import archiving as generation
from pain_cluster.outputs import require_output
from pain_cluster.probing import archiving as probing
from pain_cluster.results.archive import container
from pain_cluster.results.archive.inputs import StoredRun
from pain_cluster.results.archive.packing import ArchivePacker
from pain_cluster.results.archive.readme import readme
from pain_cluster.results.folder import RunFolder
from pain_cluster.results.paths import cut
from pain_cluster.saw import archiving as saw
from pain_cluster.web.runs import Paths

_EXPERIMENTS = {
    "buttons": buttons.EXPERIMENT,
    "games": games.EXPERIMENT,
    "saw": saw.EXPERIMENT,
    "generate": generation.EXPERIMENT,
    "probe": probing.EXPERIMENT,
}


def require_archive_output(file: str | os.PathLike[str]) -> Path:
    """Refuses a file that `write_archive` would refuse. A command calls it before its other work."""
    path = Path(file).expanduser()
    require(path.suffix.lower() == ".zip", f"archive: {path} must end in .zip.")
    require_output("archive", path, container.is_archive, {})
    return path


def write_archive(runs: Paths, file: str | os.PathLike[str], analysis: AnalysisConfig | None = None) -> list[str]:
    """Writes a zip of run folders of any experiment, folders of runs, and logs. It replaces only an earlier archive.

    It gives the notes that its README also has, such as on a vector file that has changed since the run and was left
    out. `analysis` has the settings of `jobs.report` that the README's command is to repeat.

        for note in write_archive(["outputs/my-sweep"], "my-study.zip"):
            print(note)
    """
    path, found = require_archive_output(file), dict(_runs_and_logs(runs))
    require(found, "Give at least one run folder or log.")
    with container.writing(path) as writer:
        packer, versions = ArchivePacker(writer, _EXPERIMENTS), set()
        logs = {source: _add_log(packer, source) for source in found if source.is_file()}
        reported = dict(logs)
        for source in (source for source in found if source not in logs):
            run = StoredRun(RunFolder(source))
            folder = packer.add_run(run, found[source])
            reported |= {source: folder} if run.experiment in supplied("site_pages") else {}
            versions |= {run.description.get("versions", {}).get("pain-cluster")} - {None}
        require(
            logs or any(run.tests for run in packer.runs),
            f"There are no finished tests yet in {', '.join(map(str, found))}.",
        )
        manifest = container.ArchiveManifest(
            container.FORMAT,
            container.FORMAT_VERSION,
            packer.runs,
            list(logs.values()),
            _report_command({source: reported[source] for source in found if source in reported}, analysis),
            packer.commands,
            packer.to_supply,
            list(dict.fromkeys(packer.notes)),
        )
        writer.add("README.md", readme(manifest, writer.checksums, versions))
        writer.add(container.MANIFEST, json.dumps(asdict(manifest), indent=2) + "\n")
    return manifest.notes


def _runs_and_logs(paths: Paths) -> Iterator[tuple[Path, Path]]:
    """As a report finds them, and in its order, but of any experiment. Each comes with the path that led to it."""
    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        path = Path(given).expanduser()
        require(
            str(given).strip() and path.exists(), f"{str(given)!r} is not a run folder or a log: it does not exist."
        )
        whole = path.is_file() or RunFolder(path).description_file.exists()
        inside = [path] if whole else sorted(file.parent for file in path.rglob("run.json"))
        require(inside, f"{path} is not a run folder, and holds none.")
        yield from ((Path(os.path.abspath(each)), Path(os.path.abspath(path))) for each in inside)  # noqa: PTH100


def _add_log(packer: ArchivePacker, log: Path) -> str:
    name = packer.place("logs", log.name, log.resolve())
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch) / log.name
        if buttons.copy_log(log, copy, lambda path: packer.place("elsewhere", Path(path).name, path)):
            packer.notes.append(f"In {name}, paths are cut to their ends, so a study that is named by one is renamed.")
        packer.add_file(name, copy)
    return name


def _report_command(places: dict[Path, str], analysis: AnalysisConfig | None) -> str | None:
    """`places` has the archive's path for each run and log that a report can take."""

    def moved(side: str) -> str:
        """A side of `between` may be a path to some of the runs, or the name of a folder on that path."""
        named = Path(side).expanduser().resolve()
        inside = [place for source, place in places.items() if source.resolve().is_relative_to(named)]
        inside = inside or [place for source, place in places.items() if f"/{Path(side)}/" in f"{source.resolve()}/"]
        shared = os.path.commonpath(inside) if inside else ""
        return (
            shared if inside and inside == [p for p in places.values() if Path(p).is_relative_to(shared)] else cut(side)
        )

    words, usual = [f"runs=[{','.join(places.values())}]", "to=report"], AnalysisConfig()
    settings = {field.name: getattr(analysis or usual, field.name) for field in fields(AnalysisConfig)}
    settings["between"] = [
        f"{moved(of)} vs {moved(against)}" + (f" at {measure}" if measure else "")
        for of, against, measure in (analysis or usual).named("between")
    ]
    for key, value in settings.items():
        if value != getattr(usual, key):
            words.append(f"{key}={json.dumps(value, ensure_ascii=False, separators=(',', ':'))}")
    return f"python -m jobs.report {shlex.join(words)}" if places else None
