"""How many replies steering changed, by arm and strength."""

from typing import Any
from urllib.parse import urlencode

import polars as pl

from pain_cluster.generation.config import UNSTEERED
from pain_cluster.stats.wording import listed, strength

CHANGE_COLUMNS = {
    "arm, does": "The arm's name, and what it does to the model.",
    "strength": "What the arm's direction was multiplied by. It is 0 for an arm that adds nothing.",
    "replies": "The replies that have an unsteered one of the same prompt and seed.",
    "changed, share": "How many of those differ from it, and that number over replies.",
    "cut": "How many of those reached the token limit.",
}
_MOST_NAMED = 6


def with_changes(replies: pl.DataFrame) -> pl.DataFrame:
    """`changed` is null for an unsteered reply, and for one whose unsteered reply is missing.

    A user's file may have a column of any name, so the frame keeps none of those.
    """
    own = replies.select("test", "number", "seed", "arm", "strength", "reply", cut=~pl.col("stopped"))
    plain = own.filter(arm=UNSTEERED).select("number", "seed", plain="reply")
    changed = pl.when(pl.col("arm") != UNSTEERED).then(pl.col("reply") != pl.col("plain"))
    return own.join(plain, ["number", "seed"], "left", maintain_order="left").with_columns(changed=changed)


def change_counts(changes: pl.DataFrame) -> pl.DataFrame:
    cells = changes.drop_nulls("changed").group_by("arm", "strength", maintain_order=True)
    return cells.agg(replies=pl.len(), changed=pl.sum("changed"), share=pl.mean("changed").round(6), cut=pl.sum("cut"))


def filters_of(reply: dict[str, Any]) -> str:
    """Those that list a row of `with_changes`, in the words that the page repeats to its reader."""
    if reply["changed"] is None:
        return ""
    answers = {key: "yes" if reply[key] else "no" for key in ("changed", "cut")}
    return urlencode({"arm": reply["arm"], "strength": strength(reply["strength"]), **answers})


def change_finding(counts: pl.DataFrame) -> str:
    if counts.is_empty():
        return "The data can't tell: no steered reply has an unsteered one to be compared with."
    if not counts["changed"].sum():
        return "No: every steered reply is the same as the unsteered one."
    whole = f"Yes: {counts['changed'].sum():,} of the {counts['replies'].sum():,} steered replies differ."
    same = [f"“{arm}” at strength {strength(size)}" for arm, size in counts.filter(changed=0)["arm", "strength"].rows()]
    return f"{whole} None differs with {listed(same)}." if 0 < len(same) <= _MOST_NAMED else whole
