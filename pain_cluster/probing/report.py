"""What is made from a run of `jobs.probe`: the projections, their summary, its chart and the page."""

import io
import unicodedata
from collections.abc import Iterator, Sequence

import polars as pl
import pyarrow.parquet as pq
from rich.table import Table
from rich.text import Text

from pain_cluster.probing.chart import summary_chart
from pain_cluster.probing.config import POOLS
from pain_cluster.probing.pages.page import summary_rows, token_page
from pain_cluster.probing.tables import Projections, labelled
from pain_cluster.results.folder import RunFolder
from pain_cluster.stats.spreadsheets import as_csv
from pain_cluster.stats.wording import printable
from pain_cluster.web.templating import PAGE

PROJECTIONS, SUMMARY = "projections.parquet", "summary.csv"
_MOST_ROWS = 30  # in the terminal


class ProbingReport:
    def __init__(self, folder: RunFolder, by: str, pool: str, group_by: Sequence[str]) -> None:
        self.folder, self.by, self.pool, self.group_by = folder, by, pool, group_by
        self.run = Projections(folder)
        self.summary = self.run.summary(by, pool, group_by)
        self.meaning = f"A {'message' if by == 'message' else 'text'} counts as {POOLS[pool]}."

    def notes(self) -> list[str]:
        """What the summary leaves out, or may have grouped wrongly."""
        run = self.run
        table, noun = (run.by_message, "messages") if self.by == "message" else (run.by_text, "texts")
        short = table.filter(pl.col(self.pool).is_null())["number"]
        copies = len(run.texts) - pl.DataFrame([run.texts["token"], run.groups(self.group_by)]).n_unique()
        notes = [f"Texts that repeat an earlier one of their group count only once: {copies:,}."] * bool(copies)
        if len(short):
            notes.append(
                f"The summary leaves out {noun} with no token after the model's first position, whose activation is "
                f"far larger than the others': {len(short) // len(run.views):,}, from text {short[0]:,} on."
            )
        for name in self.group_by:
            if alike := _alike(run.texts[name]):
                notes.append(f"{name} has {' and '.join(map(ascii, alike))}, which are counted as different groups.")
        return notes

    def write(self) -> None:
        run, identity, shown = self.run, self.run.description["identity"], labelled(self.summary)
        parts = (
            run.by_token() if self.by == "token" else iter([run.by_message if self.by == "message" else run.by_text])
        )
        self.folder.add_file(PROJECTIONS, _as_parquet(parts))
        self.folder.add_file(SUMMARY, as_csv(self.summary))
        chart = summary_chart(shown, identity["model"]["name"], self.meaning)
        for kind, image in chart.images.items():
            self.folder.add_file(f"{chart.name}.{kind}", image)
        facts = {
            "texts": f"{len(run.texts):,}, with {len(run.tokens):,} tokens",
            "sent as": run.description["sent_as"],
            "adapter": "yes" if identity["model"]["adapter"] else "none",
            "projection": "what leaves a layer, along the direction's unit vector, with no steering",
        }
        self.folder.add_file(PAGE, token_page(run, shown, chart, self.group_by, facts, self.notes()))

    def terminal_table(self) -> Table:
        rest = f" {SUMMARY} has all {len(self.summary):,} rows." * (len(self.summary) > _MOST_ROWS)
        table = Table(caption=f"{self.meaning} Intervals are over texts.{rest}")
        for place, heading in enumerate(("group", "direction", "layer", "texts", "mean", "95% interval")):
            table.add_column(heading, justify="left" if place < 2 else "right", overflow="fold")
        for row in summary_rows(labelled(self.summary.head(_MOST_ROWS))):
            table.add_row(*(Text(printable(cell)) for cell in row))
        return table


def _alike(labels: pl.Series) -> tuple[str, ...]:
    """The first two that may be one label typed in two ways."""
    first: dict[str, str] = {}
    for label in labels.drop_nulls().unique(maintain_order=True) if labels.dtype == pl.String else ():
        twin = first.setdefault(" ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip("."), label)
        if twin != label:
            return twin, label
    return ()


def _as_parquet(parts: Iterator[pl.DataFrame]) -> bytes:
    content, first = io.BytesIO(), next(parts).to_arrow()
    with pq.ParquetWriter(content, first.schema, compression="zstd") as writer:
        writer.write_table(first)
        for part in parts:
            writer.write_table(part.to_arrow())
    return content.getvalue()
