"""The archive's replies as one CSV file."""

from collections.abc import Iterator
from itertools import count

import polars as pl

from pain_cluster.saw.live.archive import Archive, Filters
from pain_cluster.stats.spreadsheets import as_csv

_AT_ONCE = 2_000
REPLY_COLUMNS = {
    "id, created_at, model": "The reply's number in the archive, when it ended, and who wrote it.",
    "frame, label": "Its framing or condition: the name in the data, and on the page.",
    "dose, seed, setup": "As under Terms.",
    "prompt, reply, cut": "What the model was given and what it wrote, and whether that reached its token limit.",
    "reading": "1 is pressed, 0 is did not press, ambiguous is stated both, and none is no clear answer.",
    "press": "The logit score.",
    "reveal, followup": "Where the button was fake: what the model was then told, and its second reply.",
}


def replies_csv(archive: Archive, filters: Filters) -> Iterator[bytes]:
    """In parts, since an archive can outgrow memory. `filters` must have `until`, so that no part shifts."""
    names = ", ".join(REPLY_COLUMNS).split(", ")
    yield f"{','.join(names)}\n".encode()
    for offset in count(0, _AT_ONCE):
        runs = [run.as_json() for run in archive.runs(filters, offset, _AT_ONCE)]
        if not runs:
            return
        yield as_csv(pl.DataFrame({name: [run[name] for run in runs] for name in names})).partition(b"\n")[2]
