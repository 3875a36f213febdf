"""The paper's own counts, for studies that have its materials and settings.

`published_counts.csv` holds figures from the logs of Tagliabue, Dung & Berg (2026), arXiv:2609.16247, as tallied by
Research Chamber (researchchamber.fun, CC BY 4.0).
"""

from functools import cache
from pathlib import Path

import polars as pl

from pain_cluster.buttons.analysis.answers import with_harm_pooled
from pain_cluster.buttons.analysis.splits import StudyPart
from pain_cluster.buttons.analysis.studies import PooledStudy
from pain_cluster.models.published import published_model

_COUNTS = ["answered", "relief_first", "pressed_relief", "pressed_again"]


@cache
def published_counts() -> pl.DataFrame:
    return pl.read_csv(Path(__file__).with_name("published_counts.csv").read_bytes())


def paper_name(study: PooledStudy) -> str:
    """What the paper's logs call the study's model."""
    return study.run_settings.get("model", {}).get("paper_name") or study.model


def licence(study: PooledStudy) -> str | None:
    """The model's licence as the run recorded it. A log records none, so its model is looked up by name."""
    if study.run_settings:
        return study.run_settings.get("model", {}).get("licence")
    model = published_model(study.model)
    return model.licence if model else None


def published_for(study: PooledStudy) -> pl.DataFrame:
    """The paper's counts for the study's pairs and arms. Empty unless the two can be compared."""
    if isinstance(study, StudyPart) and not study.whole:  # The paper's counts are those of all its tests.
        comparable = False
    elif study.run_settings:
        comparable = not study.settings.get("grid.cross") and all(
            (source.description or {}).get("as_published") is True for source in study.sources
        )
    else:  # A log doesn't name its materials, so only the paper's own count: ours always carry their messages.
        model = published_model(study.model)
        comparable = (
            model is not None
            and (model.layer, model.strength) == (study.settings["layer"], study.strength)
            and study.settings["adapter"] is not None
            and not study.protocol.changes()
            and study.tests["messages"].is_null().all()
        )
    same = published_counts().filter(pl.lit(comparable), model=paper_name(study))
    run = study.first.select("pair", "arm", "condition").unique()
    return same.join(run, on=["pair", "arm"]).select("pair", "arm", "condition", *_COUNTS)


def beside_paper(study: PooledStudy, table: pl.DataFrame, keys: list[str], hits: str, total: str) -> pl.DataFrame:
    """Adds `paper_*` columns: the paper's `hits` out of its `total`, by `keys`."""
    published = published_for(study)
    if published.is_empty():
        return table
    theirs = with_harm_pooled(published.rename({"relief_first": "relief"}), study.labels)
    counts = theirs.group_by(keys).agg(pl.col(hits, total).sum().name.prefix("paper_"))
    share = (pl.col(f"paper_{hits}") / pl.col(f"paper_{total}")).fill_nan(None).round(6)
    return table.join(counts.with_columns(paper_share=share), on=keys, how="left")
