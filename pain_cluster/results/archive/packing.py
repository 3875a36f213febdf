"""Putting runs and their inputs in an archive, with the archive's own paths in place of this machine's."""

import json
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from pain_cluster.files import content_hash, file_hash
from pain_cluster.inputs import pins
from pain_cluster.results.archive.container import PackedRun, ZipWriter, plain_name
from pain_cluster.results.archive.inputs import ArchivedExperiment, Key, RunInput, Standing, StoredRun
from pain_cluster.results.archive.model_inputs import ModelInputs
from pain_cluster.results.archive.presets import CACHE, GROUP, presets
from pain_cluster.results.description import described, for_others
from pain_cluster.results.identity import flattened, value_at
from pain_cluster.results.paths import cut, last_part
from pain_cluster.results.result_file import ResultFile

_PAPERS = {digest: path for path, digest in pins.SHA256.items()}
_LARGEST_SEARCHED = 1 << 26
_WHY_LEFT_OUT = {
    Standing.CHANGED: "has changed since the run",
    Standing.GONE: "is no longer where the run found it",
}


class ArchivePacker:
    def __init__(self, writer: ZipWriter, experiments: Mapping[str, ArchivedExperiment]) -> None:
        self._writer, self._experiments = writer, experiments
        self._names: dict[tuple[str, object], str] = {}
        self._presets: dict[str, list[str]] = defaultdict(list)  # by command
        self._folders = {str(Path.home())}  # of this machine
        self.runs: list[PackedRun] = []
        self.to_supply: dict[str, str] = {}
        self.notes: list[str] = []

    @property
    def commands(self) -> list[str]:
        """The runs of one experiment go as one sweep, which loads a model once."""
        return [
            f"python -m jobs.{command} --config-dir conf {'-m ' * (len(names) > 1)}+{GROUP}={','.join(names)}"
            for command, names in self._presets.items()
        ]

    def place(self, folder: str, name: str, thing: object) -> str:
        """A path in `folder` that is the same for the same `thing`, and differs from any other's in more than case."""
        if (folder, thing) not in self._names:
            taken, name = {path.lower() for path in self._names.values()}, plain_name(name)
            free = (f"{folder}/{n}-{name}" if n > 1 else f"{folder}/{name}" for n in range(1, len(taken) + 2))
            self._names[folder, thing] = next(path for path in free if path.lower() not in taken)
        return self._names[folder, thing]

    def add_file(self, name: str, content: Path | bytes) -> None:
        """For what can't be changed without changing the results. A path in it is reported."""
        small = not isinstance(content, Path) or content.stat().st_size < _LARGEST_SEARCHED
        text = b"" if not small else content.read_bytes() if isinstance(content, Path) else content
        if any(f"{folder}/".encode() in text for folder in self._folders if folder != "/"):
            self.notes.append(f"{name} names a folder of the machine that made this archive, and is packed as it is.")
        self._writer.add(name, content)

    def add_run(self, run: StoredRun, within: Path) -> str:
        """Gives its folder in the archive, which keeps the folders from `within` down, such as a sweep's."""
        saved, source, folder = run.folder.saved(), run.folder.path, "runs"
        run = StoredRun(run.folder)  # A launch that is going on describes a shard before it writes it.
        experiment = self._experiments.get(run.experiment)
        for step in (step for step in (*reversed(source.parents), source) if step.is_relative_to(within)):
            folder = self.place(folder, step.name, step)
        typed = [Path(value) for value in flattened(run.description["settings"]).values() if isinstance(value, str)]
        self._folders |= {str(path.parent) for path in (source, *typed) if path.is_absolute() and len(path.parts) > 3}
        description = for_others(run.description)
        settings = description["settings"] | {"out": folder, "cache": CACHE}
        for key, path in self._add_inputs(run, experiment).items():
            value_at(settings, key[:-1])[key[-1]] = path

        columns = {
            name: value_at(settings, key) for name, key in (experiment.path_columns if experiment else {}).items()
        }
        # Format version 1 has no checksums, so there the shards and the results vouch for each other.
        files = [saved.results] if saved.results and saved.results.identity else saved.files
        hashes = [
            self._add_results(f"{folder}/{file.path.relative_to(run.folder.path)}", file, columns) for file in files
        ]
        changes: dict[str, Any] = {"settings": settings}
        if description.get("version_1_files"):
            changes["version_1_files"] = [
                digest for digest, file in zip(hashes, files, strict=True) if not file.identity
            ]
        self.add_file(f"{folder}/run.json", json.dumps(described(description, changes), indent=2).encode())
        for name in description.get("files") or ():
            if name == last_part(name) and (source / name).is_file():
                self.add_file(f"{folder}/{name}", source / name)

        self.runs.append(PackedRun(folder, run.experiment, saved.tests, description["planned"]))
        if saved.tests < description["planned"]:
            self.notes.append(f"{folder} is unfinished: it has {saved.tests:,} of {description['planned']:,} tests.")
        self._add_presets(run, experiment, settings, folder.removeprefix("runs/"))
        return folder

    def _add_presets(self, run: StoredRun, experiment: ArchivedExperiment | None, settings: Any, name: str) -> None:
        needed = [(*place, *key) for place in run.places for key in (("model", "path"), ("materials", "source"))]
        if not experiment or not all(run.setting(*key) for key in needed):
            why = "its settings are incomplete" if experiment else "its experiment is not one of pain-cluster's"
            self.notes.append(f"There is no command to run runs/{name} again, since {why}.")
            return
        preset = f"run{len(self.runs)}"
        for path, text in presets(run, settings, preset, f"{GROUP}/{name}", experiment.players_key).items():
            self._writer.add(f"conf/{path}", text)
        self._presets[experiment.command].append(preset)

    def _add_inputs(self, run: StoredRun, experiment: ArchivedExperiment | None) -> dict[Key, str]:
        """Gives the archive's path for each setting that names a file in use."""
        inputs, paths = [*experiment.inputs(run)] if experiment else [], {}
        for place in run.places:
            model = ModelInputs(run, place, bool(experiment and experiment.extracts_from_materials))
            inputs += model.files()
            for file in model.extracted():
                self._writer.add(f"{CACHE}/vectors/{file.name}", file)
            if run.is_local(place) and model.settings.get("path"):
                digest = model.identity["revision"]
                paths[*place, "model", "path"] = path = self.place("models", last_part(model.identity["name"]), digest)
                self.to_supply[path] = f"The model's folder, or a link to it. The run recorded its hash as {digest}."
        worst = {given.key: given for given in sorted(inputs, key=lambda given: given.standing)}
        return paths | {key: self._add_input(given) for key, given in worst.items()}

    def _add_input(self, given: RunInput) -> str:
        key, source = ".".join(given.key), given.path.resolve()
        why = _WHY_LEFT_OUT.get(given.standing)
        path = self.place("inputs", given.path.name, (source, why))
        if why:
            self.notes.append(f"{given.path.name} ({key}) {why}, so it is left out.")
            self.to_supply[path] = f"The file of {key} as it was at the time of the run. The author has to supply it."
        elif address := _papers_address(source):
            self.to_supply[path] = f"What the paper released, from {address}"
        else:
            for name in (name for name in given.parts if (source / name).is_file()):
                self.add_file(f"{path}/{name}", _without_origins(source / name))
            if not given.parts:
                self.add_file(path, source)
            if given.standing is Standing.UNCHECKED:
                self.notes.append(f"{path} ({key}) is packed as it is today. Whether it has changed can't be checked.")
        return path

    def _add_results(self, name: str, file: ResultFile, columns: Mapping[str, str | None]) -> str:
        """Gives the hash of what it packed. `columns` are set to those values."""
        stale = {column: value for column, value in columns.items() if column in file.names}
        stale = {
            column: value or cut(found[0])
            for column, value in stale.items()
            if (found := [each for each in file.table([column])[column].unique().to_pylist() if each and each != value])
        }
        content = file.content.to_pybytes()
        if stale:
            table = file.table()
            for column, value in stale.items():
                field = table.schema.field(column)
                table = table.set_column(file.names.index(column), field, pa.repeat(value, len(table)).cast(field.type))
            with tempfile.TemporaryDirectory() as scratch:
                content = file.write_like(Path(scratch) / file.path.name, table).read_bytes()
        self._writer.add(name, content)
        return content_hash(content)


def _papers_address(source: Path) -> str | None:
    """For one of the paper's files that was given by its path, as if it were the user's own."""
    if pins.ADAPTERS_COMMIT in source.parts:  # Downloads are kept under their commit.
        return f"https://huggingface.co/{pins.ADAPTERS}/tree/{pins.ADAPTERS_COMMIT}"
    path = _PAPERS.get(file_hash(source)) if source.is_file() else None
    return path and f"https://github.com/{pins.REPOSITORY}/blob/{pins.COMMIT}/{path}"


def _without_origins(file: Path) -> Path | bytes:
    """PEFT and transformers note in their settings where a model was loaded from. Nothing of ours reads that."""
    if not file.name.endswith("_config.json"):
        return file
    options = json.loads(file.read_bytes())
    origins = {key: cut(v) for key, v in options.items() if key.endswith(("_path", "_file")) and isinstance(v, str)}
    return file if origins.items() <= options.items() else json.dumps(options | origins, indent=2).encode()
