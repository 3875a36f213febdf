"""A table as a file that is safe to open in a spreadsheet."""

import polars as pl
import polars.selectors as cs


def as_csv(table: pl.DataFrame) -> bytes:
    """Text that a spreadsheet would run as a formula gets a ' in front. Numbers are left as they are."""
    return table.with_columns(cs.string().str.replace(r"^(\s*[=+\-@＝＋－＠]|[\t\r\n])", "'${1}")).write_csv().encode()
