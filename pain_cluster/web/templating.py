"""The templates and the files that every page shares."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2

from pain_cluster.experiments import supplied
from pain_cluster.stats import wording

STATIC = Path(__file__).with_name("static")


class Link(NamedTuple):
    title: str
    path: str  # from the root of the site, with no leading /


# An experiment keeps its templates in a folder of that name, beside the code of its pages.
_FOLDERS = [STATIC.with_name("templates"), *sorted(STATIC.parents[1].glob("*/*/templates"))]
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_FOLDERS),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(percent=wording.percent, number=wording.count)


def render(template: str, path: str, links: Sequence[Link] = (), **context: object) -> str:
    """The page at `path`, with `links` after the usual ones. All its addresses are relative, so a site can be moved."""
    root = "../" * path.count("/")
    usual = (link for pages in supplied("site_pages").values() for link in pages.NAVIGATION)
    return _TEMPLATES.get_template(template).render(path=path, root=root, navigation=[*usual, *links], **context)
