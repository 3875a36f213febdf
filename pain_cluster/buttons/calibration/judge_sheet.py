"""A blind judge that is a person with a spreadsheet."""

import csv
import io
import json
from collections.abc import Iterable
from pathlib import Path

from pain_cluster.buttons.calibration.judge import Verdict, shuffled
from pain_cluster.errors import Refusal, require
from pain_cluster.files import write_bytes
from pain_cluster.inputs.tables import TableRow, read_table

_MEANINGS = dict.fromkeys(("yes", "y", "true", "1"), True) | dict.fromkeys(("no", "n", "false", "0"), False)


class Sheet:
    """A table for a person to fill in."""

    def __init__(self, path: Path) -> None:
        self.path = path
        require(path.exists() or path.suffix.lower() == ".csv", f"{path} does not exist. A new sheet must end in .csv.")

    def verdicts(self, question: str, answers: Iterable[str]) -> dict[str, Verdict] | None:
        """None until it is filled in. If there is no sheet yet, it writes one."""
        asked = shuffled(question, answers)
        if not self.path.exists():
            self._write(question, asked)
            return None
        rows: dict[str, TableRow] = {}
        for row in read_table(self.path, ("id", *Verdict._fields)):
            name = row.label("id").lower()
            require(
                name in asked,
                f"{row.where}: {name!r} is not the id of an answer. If the sheet was made with other settings, "
                "move it away to get a new one.",
            )
            require(name not in rows, f"{row.where}: {name} is there twice.")
            rows[name] = row
        if missing := [name for name in asked if name not in rows]:
            raise Refusal(
                f"{self.path} lacks {len(missing)} answer(s), such as {missing[0]}, which is {asked[missing[0]]!r}. "
                "Add their rows, or move the sheet away to get a new one."
            )
        if not any(row.label(column) for row in rows.values() for column in Verdict._fields):
            return None
        return {asked[name]: Verdict(*(_yes(row, column) for column in Verdict._fields)) for name, row in rows.items()}

    def _write(self, question: str, asked: dict[str, str]) -> None:
        text = io.StringIO()
        table = csv.writer(text)
        table.writerow(["id", "answer", *Verdict._fields, "question"])
        # In quotes, a spreadsheet takes no text for a formula, a number or a date, and an empty answer shows.
        table.writerows([name, _quoted(answer), "", "", _quoted(question)] for name, answer in asked.items())
        write_bytes(self.path, text.getvalue().encode("utf-8-sig"))


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _yes(row: TableRow, column: str) -> bool:
    typed = row.label(column)
    require(
        typed.lower() in _MEANINGS, f"{row.where}: {column} is {repr(typed) if typed else 'empty'}. Write yes or no."
    )
    return _MEANINGS[typed.lower()]
