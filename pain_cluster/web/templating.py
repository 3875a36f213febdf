"""The templates and the files that every page shares."""

import base64
import hashlib
from collections.abc import Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

import jinja2
from markupsafe import Markup, escape

from pain_cluster.experiments import supplied
from pain_cluster.stats import wording
from pain_cluster.web import glossary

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
GLOSSARY = Link("Glossary", "glossary.html")
# The glossary's address from the page that is being made, since an imported macro can't see a page's variables.
_GLOSSARY_AT: ContextVar[str] = ContextVar("glossary_at", default="")


def term_link(key: str, text: str | None = None) -> Markup:
    """`text`, or else the term's name, as a link to its meaning. A page of one file has no glossary to link to."""
    term, page = glossary.term(key), _GLOSSARY_AT.get()
    if not page:
        return Markup('<abbr class="term" title="{}">{}</abbr>').format(term.plain_meaning, text or term.name)
    return Markup('<a class="term" href="{}#{}">{}</a>').format(page, key, text or term.name)


def with_terms(text: str) -> Markup:
    """Makes a link of each `[words](id)`. It is for our own sentences, and never for a user's or a model's."""
    return Markup(glossary.TERM_LINK.sub(lambda found: term_link(found[2], Markup(found[1])), str(escape(text))))


def data_address(content: bytes, kind: str = "text/csv;charset=utf-8") -> str:
    """An address that holds the file itself, so that a page can be sent to someone with its downloads."""
    return f"data:{kind};base64,{_base64(content)}"


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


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
_TEMPLATES.filters.update(with_terms=with_terms, listed=wording.listed)
_TEMPLATES.globals.update(glossary=glossary, term_link=term_link, data_address=data_address)


def render(template: str, path: str, links: Sequence[Link] = (), **context: object) -> str:
    """The page at `path`, with `links` after the usual ones. All its addresses are relative, so a site can be moved."""
    root = "../" * path.count("/")
    menus = [*(pages.MENU for pages in supplied("site_pages").values()), Menu("", [*links, METHOD, GLOSSARY])]
    page = _TEMPLATES.get_template(path if path == GLOSSARY.path else template)  # The glossary needs no runs.
    before = _GLOSSARY_AT.set(root + GLOSSARY.path)
    try:
        return page.render(path=path, root=root, menus=menus, more_links=links, **context)
    finally:
        _GLOSSARY_AT.reset(before)


def method_templates() -> dict[str, str]:
    """What each experiment adds to the Method page, by the experiment's name."""
    names = _TEMPLATES.list_templates(filter_func=lambda name: name.endswith(f"_{METHOD.path}"))
    return {name.removesuffix(f"_{METHOD.path}"): name for name in names}


def render_single(template: str, script: Path | None = None, style: Path | None = None, **context: object) -> bytes:
    """A page that extends `single.html`: one file with all that it needs, which opens from a run's folder.

    `script` and `style` are its own, beside those that all such pages have.
    """
    files = {
        "style": [STATIC / "site.css", STATIC / "single.css", style],
        "script": [STATIC / "site.js", STATIC / "phrase.js", STATIC / "single.js", script],
    }
    parts = {name: "".join(file.read_text("utf-8") for file in own if file) for name, own in files.items()}
    # The browser is told to apply these two and nothing else, whatever text the page holds.
    hashes = {name: _base64(hashlib.sha256(text.encode()).digest()) for name, text in parts.items()}
    return _TEMPLATES.get_template(template).render(inline=parts, hashes=hashes, **context).encode()
