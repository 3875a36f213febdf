"""This installation of the project, as an archive for the nodes, and the check that a node runs the same one."""

import io
import zipfile
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from pain_cluster.errors import require
from pain_cluster.files import ROOT, content_hash, file_hash

_PROJECT = "pain-cluster"
_PACKAGES = ("pain_cluster", "actors", "jobs", "conf")


def _files() -> dict[str, Path]:
    found = {file.relative_to(ROOT): file for package in _PACKAGES for file in (ROOT / package).rglob("*")}
    return {
        name.as_posix(): file
        for name, file in sorted(found.items())
        if file.is_file() and not any(part.startswith(".") or part == "__pycache__" for part in name.parts)
    }


def version_here() -> str:
    """The release and a hash of its files, since a checkout changes between releases."""
    return _version({name: file_hash(file) for name, file in _files().items()})


def _version(hashes: dict[str, str]) -> str:
    return f"{metadata.version(_PROJECT)}+{content_hash(hashes)[:12]}"


def archive() -> tuple[str, bytes]:
    """A version and its files, laid out as pip installs a wheel. On Python's path, that registers the vLLM plugin.

    Ray would give a real wheel to pip, which the nodes may lack and which would fetch every dependency again.
    """
    contents = {name: file.read_bytes() for name, file in _files().items()}
    version = _version({name: content_hash(content) for name, content in contents.items()})
    project = metadata.distribution(_PROJECT)
    for name in ("METADATA", "entry_points.txt"):
        contents[f"pain_cluster-{project.version}.dist-info/{name}"] = (project.read_text(name) or "").encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as files:
        for name, content in contents.items():
            files.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)  # undated, so that it uploads once
    return version, packed.getvalue()


def requirements() -> list[Requirement]:
    listed = map(Requirement, metadata.requires(_PROJECT) or [])
    return [needed for needed in listed if not needed.marker or needed.marker.evaluate({"extra": ""})]


def require_same_software(version: str) -> None:
    here = version_here()
    require(
        here == version,
        f"A node has pain-cluster {here}, but {version} was submitted. "
        "Rebuild the nodes' image, or use cluster.install=project.",
    )
    unmet = []
    for needed in requirements():
        found = next((project.version for project in metadata.distributions(name=needed.name)), None)
        if not found or not needed.specifier.contains(found, prereleases=True):
            unmet.append(f"{needed} (it has {found or 'none'})")
    require(not unmet, f"A node lacks {', '.join(unmet)}. Install that on the nodes, or use cluster.install=all.")
