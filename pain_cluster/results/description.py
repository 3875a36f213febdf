"""`run.json`: what was run, and how it went."""

import json
from pathlib import Path
from typing import Any

from pain_cluster import records
from pain_cluster.errors import Refusal, require
from pain_cluster.files import content_hash, write_json
from pain_cluster.results import version_1
from pain_cluster.results.paths import cut, cut_in_text, with_texts

FORMAT_VERSION = 2
# These have no checksum: no count is taken from them, and people blank out their paths before they share a run.
_PROGRESS = (
    *("complete", "tests", "tokens_computed", "run_seconds", "phase_seconds"),
    *("model_loads", "failed", "versions", "hardware"),
)
_PATHS = (
    *("out", "cache", "cluster", "path", "vector", "adapter", "file", "matched", "materials"),
    *("sentences", "prompts", "texts"),
)
_HOSTS = ("address", "github", "hub")  # within `cluster` and `materials`
_KEYS = (
    {"experiment": str, "identity": dict, "settings": {"materials?": dict}, "planned": int, "complete?": bool}
    | {"tests?": int, "tokens_computed?": int, "run_seconds?": float, "model_loads?": int}
    | {"failed?": [{"group": str, "error": str}], "phase_seconds?": {str: float}}
)
_NEW_KEYS = {
    "earlier_identities": [str],  # hashes of those that the run had before it grew
    "version_1_files": [str],  # hashes of its files that carry no identity
    "files": [str],  # that the experiment makes from the results
    "checksums": {str: str},
}
_VERSIONED, _VERSION_1, _VERSION_2 = map(records.layout, ({"format_version": int}, _KEYS, _KEYS | _NEW_KEYS))


def blank() -> dict[str, Any]:
    """What a description holds before anything is known."""
    known = {"format_version": FORMAT_VERSION, "experiment": "", "identity": {}, "settings": {}, "planned": 0}
    return known | {"earlier_identities": [], "version_1_files": [], "files": []}


def read_description(file: Path) -> dict[str, Any]:
    """The contents as they are stored, once they have passed the checks of their version."""
    version = records.read(_VERSIONED, file)["format_version"]
    require(
        version in (1, FORMAT_VERSION),
        f"{file} has format version {version}, and this release reads 1 to {FORMAT_VERSION}. Upgrade pain-cluster.",
    )
    content = file.read_text("utf-8-sig")
    description = json.loads(content)
    if version == 1:
        records.parse(_VERSION_1, content, file)
        version_1.check_description(content, file)
        return description
    checksums = records.parse(_VERSION_2, content, file)["checksums"]
    found = _checksums(description)
    for key in {**_checksums(blank()), **checksums}:
        if checksums.get(key) != found.get(key):
            raise Refusal(
                f"{file} is damaged or was edited: its {key} doesn't match its checksum. "
                "Undo that. A run that was begun in format version 2 can also be launched again without the file."
            )
    return description


def write_description(file: Path, known: dict[str, Any], changes: dict[str, Any]) -> None:
    write_json(file, described(known, changes))


def described(known: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Keys that the user has added get no checksum. `changes` may be another copy's whole description."""
    description = json.loads(json.dumps(known | changes))
    if description["format_version"] == FORMAT_VERSION:
        ours = {*known.get("checksums", known), *changes.get("checksums", changes)}
        description["checksums"] = {key: value for key, value in _checksums(description).items() if key in ours}
    return description


def for_others(description: dict[str, Any]) -> dict[str, Any]:
    """A copy that names no folder of this machine, and no host. Its checksums still hold."""
    guarded = description.get("checksums") or _checksums(description)
    shown = {key: value if key in guarded else with_texts(value, cut_in_text) for key, value in description.items()}
    return shown | {"settings": _with_paths_cut(description["settings"])}


def _with_paths_cut(settings: Any, under_path: bool = False) -> Any:
    if not isinstance(settings, dict):
        return with_texts(settings, cut) if under_path else settings
    return {
        key: None if under_path and key in _HOSTS else _with_paths_cut(value, under_path or key in _PATHS)
        for key, value in settings.items()
    }


def _checksums(description: dict[str, Any]) -> dict[str, str]:
    guarded = description | {"settings": _without_paths(description["settings"])}
    return {key: content_hash(value)[:12] for key, value in guarded.items() if key not in (*_PROGRESS, "checksums")}


def _without_paths(settings: Any) -> Any:
    if not isinstance(settings, dict):
        return settings
    return {key: _without_paths(value) for key, value in settings.items() if key not in _PATHS}
