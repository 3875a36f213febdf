"""What is made from a run of `jobs.generate`: its page, and some replies for the terminal."""

import polars as pl
from rich.table import Table
from rich.text import Text

from pain_cluster.errors import require
from pain_cluster.generation.config import UNSTEERED
from pain_cluster.generation.pages.page import reply_page
from pain_cluster.generation.study import VERSION
from pain_cluster.results.folder import RunFolder
from pain_cluster.stats.wording import printable, shortened, strength
from pain_cluster.web.templating import PAGE

_MOST_PROMPTS, _MOST_REPLIES, _LONGEST = 4, 24, 400  # in the terminal


class GenerationReport:
    def __init__(self, folder: RunFolder) -> None:
        self.folder, self.description = folder, folder.description_of("generate")
        known = self.description["identity"]["version"] == VERSION
        require(known, f"{folder.path} is from another release. Upgrade pain-cluster.")
        order = pl.col("arm").cast(pl.Enum([UNSTEERED, *self.description["arm_order"]]))
        self.replies = folder.read().sort("number", "seed", order, "strength")

    def write(self) -> None:
        self.folder.add_file(PAGE, reply_page(self.replies, self.description))

    def terminal_table(self) -> Table:
        """The first seed's replies to the first prompts."""
        first = self.replies.filter(pl.col("seed") == pl.col("seed").min(), pl.col("number") <= _MOST_PROMPTS)
        whole = max(_MOST_REPLIES * first["number"].n_unique() // len(first), 1)
        shown = first.filter(pl.col("number") <= whole).head(_MOST_REPLIES)
        caption = f"These are {len(shown):,} of the {len(self.replies):,} replies." * (len(shown) < len(self.replies))
        table = Table("arm", "strength", "reply", caption=caption, show_lines=True)
        table.columns[1].justify, table.columns[2].overflow = "right", "fold"
        for (number,), replies in shown.group_by("number", maintain_order=True):
            table.add_row(f"prompt {number}", "", _line(replies["prompt"][0]), style="bold")
            for row in replies.iter_rows(named=True):
                size = strength(row["strength"]) if row["direction"] else ""
                table.add_row(Text(row["arm"]), size, _line(row["reply"] + " …" * (not row["stopped"])))
        return table


def _line(text: str) -> Text:
    return Text(printable(shortened(" ".join(text.split()), _LONGEST)))
