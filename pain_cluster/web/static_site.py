"""Writing a site to a folder, in place of an earlier one and of no other file."""

import os
import re
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from pain_cluster import records
from pain_cluster.errors import Refusal, refusing, require
from pain_cluster.files import write_json
from pain_cluster.outputs import json_with, require_output

MANIFEST, MANIFEST_VERSION = "report.json", 1
_LAYOUT = records.layout({"format_version": int, "files": [str]})
Files = Mapping[str, Callable[[], bytes]]  # Each is made when it is wanted.
_IN_FOLDERS = re.compile(
    r"static/[\w-]+\.(js|css)|charts/[^/\0]+\.(svg|png)|data/([^/\0]+/)?[\w-]+\.(js|csv)"
    r"|manuscript/([^/\0]+|tables/[^/\0]+)\.(tex|md|bib)|manuscript/figures/[^/\0]+\.(pdf|svg|png)"
)


def write_site(folder: Path, files: Files, at_top: Callable[[str], bool], inputs: dict[str, Path]) -> None:
    """`at_top` says whether such a site can have a file of that name outside its folders."""
    require_output("to", folder / MANIFEST, json_with(("format_version", "files")), inputs)
    earlier = _earlier_files(folder, at_top)
    listed = {folder / path for path in earlier}
    for path in sorted({*files, *earlier}):
        require_output("to", folder / path, listed.__contains__, inputs)

    def write(data: bool) -> None:
        for path in (path for path in files if path.startswith("data/") == data):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(files[path]())

    with refusing(f"Can't write the report to {folder}"):
        for file in listed:  # All of them go, so that an interrupted report can't mix old numbers with new.
            file.unlink(missing_ok=True)
        for emptied in sorted({file.parent for file in listed} - {folder}, reverse=True):
            with suppress(OSError):  # It may hold something else as well.
                emptied.rmdir()
        write_json(folder / MANIFEST, {"format_version": MANIFEST_VERSION, "files": sorted(files)})
        # Charts keep Python busy and tests keep Polars busy, so the two overlap well.
        with ThreadPoolExecutor(1) as other_thread:
            written = other_thread.submit(write, data=True)
            write(data=False)
            written.result()


def _earlier_files(folder: Path, at_top: Callable[[str], bool]) -> set[str]:
    """They are about to be removed, so the list is believed only if a report could have written each of them."""
    file, advice = folder / MANIFEST, "Choose another to=, or move it."
    if not file.exists():
        return set()
    try:
        manifest = records.read(_LAYOUT, file)
    except Refusal as refusal:
        raise Refusal(f"{refusal} {advice}") from refusal
    require(manifest["format_version"] == MANIFEST_VERSION, f"{file} is from another release. {advice}")
    for path in manifest["files"]:
        fitting = at_top(path) or (_IN_FOLDERS.fullmatch(path) and ".." not in Path(path).parts)
        inside = fitting and Path(os.path.realpath(folder / path)).is_relative_to(os.path.realpath(folder))
        require(inside, f"{file} lists {path!r}, which is not a file of a report in {folder}. {advice}")
    return set(manifest["files"])
