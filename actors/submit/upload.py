"""What goes with a submitted job: its settings, the files that they name, and results to go on from."""

import json
import os
import pickle
import shutil
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from actors.submit import certificates
from actors.submit.results import files_under
from actors.submit.settings import Moved, Sent
from pain_cluster.errors import Refusal, require
from pain_cluster.fields import Use, paths_for
from pain_cluster.files import content_hash, file_hash
from pain_cluster.inputs import pins
from pain_cluster.models.config import TRAIN
from pain_cluster.results.folder import RunFolder
from pain_cluster.results.store_client import store_settings
from pain_cluster.running.settings import RunConfig

MODEL_BYTES = 90 << 20  # the dashboard takes 100 MiB at a time, and a working directory goes in one piece
UPLOAD_BYTES = 8 << 30  # the head holds it in memory until the job starts
_WRITTEN = Use.RESULTS | Use.OUTPUT | Use.REUSED


def _absolute(path: str) -> Path:
    return Path(os.path.normpath(Path(path).expanduser().absolute()))


def _size(files: Sequence[Path]) -> int:
    return sum(file.stat().st_size for file in files)


class JobUpload:
    """A path that doesn't exist here is left as it is: it may be a hub name, or exist on the cluster."""

    def __init__(self, command: str, points: Sequence[Any], say: Callable[[str], None]) -> None:
        self.command, self.points = command, points
        self.by_model = [config for point in points for config in point.by_model().values()]
        self.inputs = self._existing(Use.INPUT)
        self.models = self._existing(Use.MODEL)
        self.left: dict[str, str] = {}
        if _size(files_under(self.models.values())) > MODEL_BYTES:
            say(f"Too large to send, so every node needs it at this path: {', '.join(map(str, self.models.values()))}")
            self.left = {typed: str(path) for typed, path in self.models.items()}
            self.models = {}
        written = [setting.value for setting in paths_for(_WRITTEN, points)]
        self.outputs = {typed: _absolute(typed) for typed in ["outputs", *written] if "://" not in typed}
        self.stored = any("://" in typed for typed in written)
        self.caches = sorted({_absolute(point.cache) for point in points})
        self.files = self._input_files() | _mirrored(self._revised_files())
        self.earlier = _mirrored(self._earlier_results())
        size = _size(list((self.files | self.earlier).values()))
        require(size <= UPLOAD_BYTES, f"The files for this job come to {size / 2**30:.1f} GiB, and 8 GiB can be sent.")

    def _existing(self, uses: Use) -> dict[str, Path]:
        paths = {setting.value: _absolute(setting.value) for setting in paths_for(uses, self.points)}
        return {typed: path for typed, path in paths.items() if path.exists()}

    def _input_files(self) -> dict[str, Path]:
        """By their names in the upload. Of the paper's repository, only what can be read goes."""
        checkouts = {point.materials.source.checkout for point in self.points}
        vectors = [pins.vector_path(each.model.paper_name) for each in self.by_model if each.model.paper_name]
        files: dict[str, Path] = {}
        for typed, name in _names(self.inputs).items():
            path = self.inputs[typed]
            wanted = [path / part for part in [*pins.PARTS.values(), *vectors]] if typed in checkouts else [path]
            files |= {str(Path("inputs", name, file.relative_to(path))): file for file in files_under(wanted)}
        return files

    def _revised_files(self) -> list[Path]:
        """With the forms that a command puts among its results for the user to fill in."""
        forms = [form for place in self.outputs.values() for name in self.points[0].FORMS for form in place.rglob(name)]
        return files_under([*self._existing(Use.OUTPUT | Use.REUSED).values(), *forms])

    def key(self) -> str:
        """The same for the same command, however the cluster is reached."""
        settings = [
            asdict(point) | {"cluster": asdict(replace(point.cluster, address="http://"))} for point in self.points
        ]
        files = [file_hash(file) for file in [*self.files.values(), *files_under(self.models.values())]]
        store = [store_settings()["endpoint_url"]] if self.stored else []  # two stores can have buckets of one name
        return content_hash([self.command, settings, files, str(Path.cwd()), str(Path.home()), *store])[:12]

    def write(self, archive: Path, models: Path) -> None:
        """Model folders go apart, since every node needs them."""
        with zipfile.ZipFile(archive, "w", strict_timestamps=False) as packed:
            for name, file in (self.files | self.earlier).items():
                packed.write(file, name)
            packed.writestr("settings.pickle", pickle.dumps(list(self.points)))
            contents = {
                "command": self.command,
                "folder": self.points[0].cluster.folder,
                "cwd": str(Path.cwd()),
                "inputs": _names(self.inputs),
                "models": _names(self.models),
                "left": self.left,
                "outputs": {typed: str(path) for typed, path in self.outputs.items()},
                "caches": list(map(str, self.caches)),
            }
            packed.writestr("contents.json", json.dumps(contents))
            if self.stored:
                certificates.add_to(packed)
        for typed, name in _names(self.models).items():
            shutil.copytree(self.models[typed], models / name, ignore=shutil.ignore_patterns(".*"))

    def _earlier_results(self) -> list[Path]:
        """Runs here that the job may resume, and the cached vectors, adapters and check numbers that they use."""
        found = [cache / part for cache in self.caches for part in ("vectors", "checks")]
        for each in self.by_model:
            if each.model.adapter == TRAIN:
                records = (_absolute(each.cache) / "adapters").glob("*/training.json")
                found += [record.parent for record in records if (each.model.revision or "") in record.read_text()]
        for point in self.points:
            out = self.outputs.get(point.out or "outputs") if isinstance(point, RunConfig) else None
            if out and (out / "run.json").exists():
                found.append(out)
            elif out:  # the folder will be named after settings that only the job resolves
                for description in out.glob("*/run.json"):
                    with suppress(Refusal, KeyError):
                        theirs = RunFolder(description.parent).description()["settings"]
                        if _same_experiment(theirs, point):
                            found.append(description.parent)
        return files_under(found)


def _same_experiment(theirs: dict[str, Any], point: RunConfig) -> bool:
    ours = json.loads(json.dumps(asdict(point)))
    return theirs["model"]["name"] == point.model.name and all(theirs.get(key) == ours[key] for key in point.RUN_KEYS)


def _mirrored(files: Sequence[Path]) -> dict[str, Path]:
    return {str(Path("results", *file.parts[1:])): file for file in files}


def _names(paths: dict[str, Path]) -> dict[str, str]:
    """Each keeps its own name, since a file's suffix tells its format."""
    return {typed: f"{number}/{path.name}" for number, (typed, path) in enumerate(paths.items())}


class ReceivedUpload:
    """An unpacked upload on the head. The user's paths for results lie under `mirror`, where they outlive the job."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.contents = json.loads((folder / "contents.json").read_bytes())
        self.mirror = Path.home() / Path(self.contents["folder"]).expanduser()
        self.cwd = self._mirrored(self.contents["cwd"])
        self.outputs = {typed: self._mirrored(path) for typed, path in self.contents["outputs"].items()}
        self.caches = [self._mirrored(path) for path in self.contents["caches"]]

    def _mirrored(self, path: str) -> Path:
        return self.mirror / path.lstrip("/")

    def settings(self, models: Path) -> list[Any]:
        """The submitted settings, for this cluster and with its paths."""
        points = pickle.loads((self.folder / "settings.pickle").read_bytes())
        places = {
            Use.INPUT: {typed: self.folder / "inputs" / name for typed, name in self.contents["inputs"].items()},
            Use.MODEL: {typed: models / name for typed, name in self.contents["models"].items()}
            | self.contents["left"],
            _WRITTEN: self.outputs,
        }
        for uses, moved in places.items():
            for setting in paths_for(uses, points):
                if setting.value in moved:
                    setting.set((Moved if uses is _WRITTEN else Sent)(str(moved[setting.value]), setting.value))
        for point in points:
            point.cluster = replace(point.cluster, name="existing", address=None)
        return points
