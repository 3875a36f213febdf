"""A page of one file whose counts lead to its own items, and whose items can be searched."""

import base64
import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pain_cluster.stats.methods.model_clauses import RecordedModel, software
from pain_cluster.stats.methods.paragraph import MethodsParagraph, said_once
from pain_cluster.web.templating import STATIC, render_single


def single_page(template: str, script: Path | None = None, style: Path | None = None, **context: object) -> bytes:
    """The template extends `single.html`. `script` and `style` are its own, beside those that all such pages have."""
    shared = "".join((STATIC / name).read_text("utf-8") for name in ("site.js", "phrase.js", "single.js"))
    more = {"style": style.read_text("utf-8") if style else "", "script": shared}
    hashes = {name: _base64(hashlib.sha256(text.encode()).digest()) for name, text in more.items()}
    return render_single(template, script, more=more, more_hashes=hashes, data_address=data_address, **context)


def run_paragraph(description: Mapping[str, Any], clauses: Iterable[str]) -> MethodsParagraph:
    """The methods of a run of one model. `clauses` say what was done with it."""
    recorded = RecordedModel.of(description)
    said = [*recorded.model(recorded.identity["name"]), *recorded.adapter(), *clauses, *software([description])]
    return MethodsParagraph(said_once({"run": said}, str))


def data_address(content: bytes, kind: str = "text/csv;charset=utf-8") -> str:
    """An address that holds the file itself, so that a page can be sent to someone with its downloads."""
    return f"data:{kind};base64,{_base64(content)}"


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
