"""The templates and the files that every page shares."""

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2

from pain_cluster.experiments import supplied
from pain_cluster.stats import wording

STATIC = Path(__file__).with_name("static")
PAGE = "index.html"  # in a run's folder


class Link(NamedTuple):
    title: str
    path: str  # from the root of the site, with no leading /


class Menu(NamedTuple):
    """One experiment's part of the navigation."""

    title: str
    links: Sequence[Link]
    unlisted: Sequence[Link] = ()  # pages that only others lead to


METHOD = Link("Method", "method.html")
# An experiment keeps its templates in a folder of that name, beside the code of its pages.
_FOLDERS = [STATIC.with_name("templates"), *sorted(STATIC.parents[1].glob("*/*/templates"))]
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_FOLDERS),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(percent=wording.percent, number=wording.count, printable=wording.printable)


def render(template: str, path: str, links: Sequence[Link] = (), **context: object) -> str:
    """The page at `path`, with `links` after the usual ones. All its addresses are relative, so a site can be moved."""
    root = "../" * path.count("/")
    menus = [*(pages.MENU for pages in supplied("site_pages").values()), Menu("", [*links, METHOD])]
    return _TEMPLATES.get_template(template).render(path=path, root=root, menus=menus, more_links=links, **context)


def method_templates() -> dict[str, str]:
    """What each experiment adds to the Method page, by the experiment's name."""
    names = _TEMPLATES.list_templates(filter_func=lambda name: name.endswith(f"_{METHOD.path}"))
    return {name.removesuffix(f"_{METHOD.path}"): name for name in names}


def render_single(template: str, script: Path | None = None, **context: object) -> bytes:
    """A page that extends `single.html`: one file with all that it needs, which opens from a run's folder."""
    style = "".join((STATIC / name).read_text("utf-8") for name in ("site.css", "single.css"))
    parts = {"style": style, "script": script.read_text("utf-8") if script else ""}
    # The browser is told to apply these two and nothing else, whatever text the page holds.
    hashes = {name: base64.b64encode(hashlib.sha256(text.encode()).digest()).decode() for name, text in parts.items()}
    return _TEMPLATES.get_template(template).render(inline=parts, hashes=hashes, **context).encode()
