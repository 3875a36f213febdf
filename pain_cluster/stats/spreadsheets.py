"""A table as a file that is safe to open in a spreadsheet."""

import polars as pl
import polars.selectors as cs


def as_csv(table: pl.DataFrame) -> bytes:
    """Text that a spreadsheet would run as a formula gets a ' in front. Numbers are left as they are."""
    header = pl.DataFrame([table.columns], table.columns, orient="row")  # A user's file may have named the columns.
    quoted = cs.string().str.replace(r"^(\s*[=+\-@＝＋－＠]|[\t\r\n])", "'${1}")
    return "".join(part.with_columns(quoted).write_csv(include_header=False) for part in (header, table)).encode()
