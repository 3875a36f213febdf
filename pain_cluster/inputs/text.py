"""Users' files and values as text, within the limits."""

import re
from pathlib import Path

from pain_cluster.errors import Refusal, refusing, require

LARGEST_FILE = 32 << 20
MOST_LINES = 2_000_000  # a spreadsheet may save its million empty rows
MOST_ROWS = 100_000
LONGEST_TEXT = 100_000  # characters; under the csv module's own limit on a cell

NOT_TEXT = re.compile("[\0\ud800-\udfff]")  # Python reads a byte of a command line that is not UTF-8 as the second.
_SAVE_AS_UTF8 = 'Save it as UTF-8 (in a spreadsheet, "CSV UTF-8").'
_JSON_NAMES = {type(None): "null", bool: "true or false", list: "a list", dict: "an object"}


class MissingColumns(Refusal):
    """A table lacks columns. Among the refusals of several layouts, the greatest `nearness` is the most helpful."""

    def __init__(self, message: str, nearness: tuple[int, int] = (0, 0)) -> None:
        super().__init__(message)
        self.nearness = nearness  # the rows that were read, and minus the number of columns lacking


def read_text(path: Path) -> str:
    """With every line ending as a line feed."""
    with refusing(f"Can't read {path}"), path.open("rb") as file:
        content = file.read(LARGEST_FILE + 1)
    require(len(content) <= LARGEST_FILE, f"{path} is over the limit of {LARGEST_FILE >> 20} MiB.")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = len(error.object[: error.end].splitlines())
        raise Refusal(f"{path}, line {line}: this is not UTF-8 text. {_SAVE_AS_UTF8}") from error
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if (at := text.find("\0")) >= 0:
        line = text.count("\n", 0, at) + 1
        raise Refusal(f"{path}, line {line}: a NUL byte, which is not text. {_SAVE_AS_UTF8}")
    require(text.count("\n") <= MOST_LINES, f"{path} is over the limit of {MOST_LINES:,} lines.")
    require(text.strip(), f"{path} is empty.")
    require(not text.lstrip().startswith("```"), f"{path} is wrapped in a Markdown code block. Remove the ``` lines.")
    return text


def require_few_rows(count: int, path: Path) -> None:
    if count > MOST_ROWS:
        raise Refusal(f"{path} is over the limit of {MOST_ROWS:,} rows.")


def exact_text(value: object, what: str, *, may_be_blank: bool = False) -> str:
    """`value` unchanged, if a model can be given it. `what` names its file and place."""
    if not isinstance(value, str):
        raise Refusal(f"{what} must be text in double quotes, not {_JSON_NAMES.get(type(value), 'a number')}.")
    require(may_be_blank or value.strip(), f"{what} is empty.")
    require(len(value) <= LONGEST_TEXT, f"{what} is over the limit of {LONGEST_TEXT:,} characters.")
    if found := NOT_TEXT.search(value):
        cause = "NUL" if found[0] == "\0" else "half of a character, such as an emoji cut in two"
        raise Refusal(f"{what} holds \\u{ord(found[0]):04x} ({cause}). Remove it.")
    return value


def plain_name(name: str) -> str:
    """What stays of a name however it is typed: `Message 1`, `message-1` and `MESSAGE_1` are one name."""
    return re.sub(r"[\s_\-\u200b\ufeff]", "", name).casefold()
