"""One file that shows the summary, and colours each token by its projection."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import numpy as np
import polars as pl

from pain_cluster.preparation.directions import PAIN
from pain_cluster.probing.config import POOLS
from pain_cluster.probing.pages.groups import LONGEST_LABEL, findings, members
from pain_cluster.probing.tables import Projections
from pain_cluster.stats.drawing import Chart
from pain_cluster.stats.methods.model_clauses import RecordedModel, run_paragraph
from pain_cluster.stats.spreadsheets import as_csv
from pain_cluster.stats.wording import measured, shortened
from pain_cluster.web import glossary
from pain_cluster.web.templating import render_single

MOST_TEXTS, MOST_TOKENS, LONGEST, MOST_VIEWS, MOST_VALUES = 200, 30_000, 2_000, 128, 400_000
_MOST_ROWS, _MOST_LABELS = 200, 8
_SCRIPT = Path(__file__).with_name("static") / "tokens.js"
_COLUMNS = {
    "group": "The values that the group's texts have in the columns of group_by=, and by message the role.",
    "layer, direction": "Where the projection was taken, and along what.",
    "pool": "What stands for a text: the mean of its tokens, its last token, or the final position.",
    "texts": "How many texts the group counts. Exact copies count once.",
    "mean, low, high": "Their mean, and its 95% interval.",
}
_TERMS = {name: name for name in ("token", "layer", "direction", "projection", "interval", "adapter")}
_TERMS |= {"random direction": "random-direction"}


def token_page(
    run: Projections,
    summary: pl.DataFrame,
    chart: Chart,
    group_by: Sequence[str],
    facts: dict[str, str],
    notes: list[str],
) -> bytes:
    """`summary` is `labelled`."""
    views = np.flatnonzero(run.views["layer"].is_in(_layers_shown(run)))[:MOST_VIEWS]
    lengths = run.texts["token"].list.len().to_numpy().astype(np.int64)
    places = _texts_shown(run.groups(group_by), lengths, min(MOST_TOKENS, MOST_VALUES // len(views)))
    starts = lengths.cumsum() - lengths
    rows = np.concatenate([starts[place] + np.arange(min(lengths[place], LONGEST)) for place in places])
    pooled = run.tokens["pooled"].to_numpy()
    shown = [run.views.row(view, named=True) | _colouring(run.values[:, view], pooled, rows) for view in views.tolist()]
    limits = {
        f"{len(places):,} of the {len(lengths):,} texts, taken from each group in turn": len(places) < len(lengths),
        f"the first {LONGEST:,} tokens of a text": lengths[places].max() > LONGEST,
        f"{len(views):,} of the {len(run.views):,} pairs of a layer and a direction": len(views) < len(run.views),
    }
    columns = list(dict.fromkeys([*group_by, *run.columns]))[:_MOST_LABELS]
    counted, table = members(run, summary, group_by), summary.head(_MOST_ROWS)
    labels = dict(counted.group_by("number").agg("label").rows())
    texts = [_text(run.texts.row(place, named=True), columns) for place in places]
    return render_single(
        "probe.html",
        _SCRIPT,
        model=run.description["identity"]["model"]["name"],
        facts=facts,
        notes=notes,
        chart=chart,
        findings=list(findings(summary)),
        grouped=summary["label"].n_unique() > 1,
        pool=POOLS[summary["pool"][0]],
        summary=summary_rows(table),
        example=next(iter(summary_rows(table.drop_nulls("mean").head(1))), None),
        sizes={label: f"{size:,}" for label, size in counted["label"].value_counts().rows()},
        summary_csv=as_csv(table.rename({"label": "group"})),
        columns=_COLUMNS,
        summary_length=len(summary),
        limits=[limit for limit, reached in limits.items() if reached],
        views=shown,
        texts=[text | {"filters": urlencode({"group": labels.get(text["number"], [])}, doseq=True)} for text in texts],
        terms={name: glossary.term(key).plain_meaning for name, key in _TERMS.items()},
        method=run_paragraph(run.description, _clauses(run)),
    )


def _clauses(run: Projections) -> Iterator[str]:
    if PAIN in run.directions:
        yield from RecordedModel.of(run.description).vector()
    yield f"each text was sent as {run.description['sent_as']}, with no steering"
    yield "a projection was the dot product of the activations that leave a layer with a direction's unit vector"
    yield "the first position, special tokens and the chat template's tokens were left out of a text's mean"
    yield "where a group is of one role's messages, those of one chat were averaged first"
    yield "intervals are Student's, with the text as the unit, and exact copies of a text counted once in their group"


def summary_rows(summary: pl.DataFrame) -> list[tuple[str, ...]]:
    """Group, direction, layer, texts, mean and interval, as they are shown."""
    return [
        (
            *(shortened(row["label"], LONGEST_LABEL), row["direction"], str(row["layer"]), f"{row['texts']:,}"),
            measured(row["mean"]),
            measured(None) if row["low"] is None else f"{measured(row['low'])} to {measured(row['high'])}",
        )
        for row in summary.iter_rows(named=True)
    ]


def _layers_shown(run: Projections) -> list[int]:
    """Evenly spread, if there are too many."""
    most = max(MOST_VIEWS // len(run.directions), 1)
    return run.layers[:: -(-len(run.layers) // most)]


def _texts_shown(groups: pl.Series, lengths: np.ndarray, most_tokens: int) -> list[int]:
    """Their places in the file. A file is often sorted by group, so its first texts would show only one."""
    turns = groups.to_frame().select(pl.int_range(pl.len()).over("group")).to_series().to_numpy()
    order = np.argsort(turns, kind="stable")[:MOST_TEXTS]
    return sorted(order[np.minimum(lengths[order], LONGEST).cumsum() <= most_tokens].tolist())


def _colouring(values: np.ndarray, pooled: np.ndarray, rows: np.ndarray) -> dict[str, Any]:
    """The scale is of the whole run. It goes by percentiles, since a few tokens have huge activations."""
    low, middle, high = np.percentile(values[pooled] if pooled.any() else values, [2, 50, 98]).tolist()
    rounded = [float(f"{value:.4g}") for value in values[rows].tolist()]
    return {"middle": middle, "reach": max(high - middle, middle - low) or 1.0, "projections": rounded}


def _text(row: dict[str, Any], columns: list[str]) -> dict[str, Any]:
    tokens = zip((shortened(piece, 200) for piece in row["piece"][:LONGEST]), row["pooled"], strict=False)
    labels = {shortened(name, 40): shortened(str(row[name]), 80) for name in columns if row[name] is not None}
    return {"number": row["number"], "labels": labels, "tokens": list(tokens), "cut": len(row["piece"]) > LONGEST}
