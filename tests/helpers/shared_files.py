"""Looking through what is published, as a stranger would."""

import gzip
import re

import pyarrow.parquet as pq


def text_of(file):
    """All that a file says, with what Parquet and gzip compress."""
    if file.suffix == ".parquet":
        return f"{pq.read_table(file).to_pylist()} {pq.read_metadata(file).metadata}"
    content = file.read_bytes()
    return (gzip.decompress(content) if file.suffix == ".gz" else content).decode(errors="replace")


def files_naming(folder, *paths):
    """The files in `folder` whose name or text holds one of those paths, even with its slashes escaped."""
    pattern = re.compile("|".join(re.escape(str(path)).replace("/", r"(?:\\?/|%2F|&#47;)") for path in paths))
    files = [file for file in sorted(folder.rglob("*")) if file.is_file()]
    return [
        str(file.relative_to(folder)) for file in files if pattern.search(f"{file.relative_to(folder)} {text_of(file)}")
    ]
