"""The terms that the pages use, from each folder's `glossary.yaml`.

Such a file has a `title`, and `terms` by id, each with a `name` and a `meaning`. An id is unique in the whole site.
A meaning can link to another term, as `[its words](its-id)`. The terms that experiments share are in this folder's.
"""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

import yaml

from pain_cluster.errors import require

TERM_LINK = re.compile(r"\[([^\[\]]+)\]\(([\w-]+)\)")
_SHARED = Path(__file__).with_name("glossary.yaml")


class Term(NamedTuple):
    name: str
    meaning: str
    part: str  # the title of the file that defines it

    @property
    def plain_meaning(self) -> str:
        return without_links(self.meaning)


@cache
def terms() -> dict[str, Term]:
    """By id, with the shared ones first."""
    found: dict[str, Term] = {}
    for file in dict.fromkeys([_SHARED, *sorted(_SHARED.parents[1].glob(f"*/{_SHARED.name}"))]):
        content = yaml.safe_load(file.read_bytes())
        for key, entry in content["terms"].items():
            require(key not in found, f"{file} defines the term {key!r}, which another glossary has already.")
            found[key] = Term(**entry, part=content["title"])
    return found


def term(key: str) -> Term:
    require(key in terms(), f"No glossary.yaml defines the term {key!r}.")
    return terms()[key]


def without_links(text: str) -> str:
    return TERM_LINK.sub(r"\1", text)
