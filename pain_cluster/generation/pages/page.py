"""One file that shows each prompt's replies side by side along the strength."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from pain_cluster.generation.config import UNSTEERED
from pain_cluster.generation.pages import changes
from pain_cluster.generation.study import SCHEMA
from pain_cluster.generation.wording import arm_in_words
from pain_cluster.preparation.directions import PAIN, RANDOM
from pain_cluster.stats.methods.model_clauses import RecordedModel, run_paragraph, sampling
from pain_cluster.stats.spreadsheets import as_csv
from pain_cluster.stats.wording import shortened, strength
from pain_cluster.web import glossary
from pain_cluster.web.templating import render_single

MOST_PROMPTS, MOST_SEEDS, MOST_REPLIES, MOST_MESSAGES, LONGEST = 200, 5, 3_000, 10, 2_000
_MOST_LABELS = 8
_REPLY_COLUMNS = {
    "number, prompt": "The prompt's place in its file, and its text or its chat's last message.",
    "arm, strength, seed": "As under Terms. The arm is “unsteered” for the reply with no steering.",
    "direction_seed": "Which random direction was used, if any.",
    "reply, stopped": "What the model wrote, and whether it ended by itself before the token limit.",
}
_TERMS = {name: name for name in ("steering", "direction", "strength", "layer", "token", "greedy")}
_TERMS |= {"seed": "draws", "random direction": "random-direction", "removes, caps": "ablation", "adapter": "adapter"}
_ARM = "One way of steering the model. The top of this page says what each arm does."


def reply_page(replies: pl.DataFrame, description: Mapping[str, Any]) -> bytes:
    identity = description["identity"]
    arms = {name: identity["design"]["arms"][name] for name in description["arm_order"]}
    seeds = replies["seed"].unique().sort()
    shown = replies.filter(pl.col("seed") <= seeds.head(MOST_SEEDS).max())
    total = replies["number"].n_unique()
    count = min(max(MOST_REPLIES * total // len(shown), 1), MOST_PROMPTS)
    shown = shown.filter(pl.col("number").rank("dense") <= count)
    strengths = shown["strength"].unique().sort().to_list()
    changed = changes.with_changes(replies.remove(pl.col("arm").is_in(_only_adding(arms)), strength=0))
    on_page = changed.filter(pl.col("test").is_in(shown["test"].implode()))
    filters = {row["test"]: changes.filters_of(row) for row in on_page.iter_rows(named=True)}
    prompts = [_prompt(rows, arms, strengths, filters) for _, rows in shown.group_by("number", maintain_order=True)]
    contents = shown["messages"].explode().struct.field("content")
    longest = max(texts.str.len_chars().max() or 0 for texts in (shown["reply"], shown["prompt"], contents))
    limits = {
        f"the first {count:,} of the {total:,} prompts": count < total,
        f"the first {MOST_SEEDS} of the {len(seeds):,} seeds": len(seeds) > MOST_SEEDS,
        f"the last {MOST_MESSAGES} messages of a chat": (shown["messages"].list.len() > MOST_MESSAGES).any(),
        f"the first {LONGEST:,} characters of a message or a reply": longest > LONGEST,  # type: ignore[operator]
    }
    counts = changes.change_counts(changed)
    does = {name: arm_in_words(arm) for name, arm in arms.items()}
    texts = [pl.col(name).str.head(LONGEST) for name in ("prompt", "reply")]
    return render_single(
        "generate.html",
        model=identity["model"]["name"],
        facts={f"the arm “{name}”": words for name, words in does.items()},
        notes=[],
        limits=[limit for limit, reached in limits.items() if reached],
        finding=changes.change_finding(counts),
        counts=[row | {"strength": strength(row["strength"])} for row in counts.iter_rows(named=True)],
        counted_strengths=list(map(strength, counts["strength"].unique().sort())),
        counts_csv=as_csv(counts.select("arm", pl.col("arm").replace(does).alias("does"), pl.exclude("arm"))),
        count_columns=changes.CHANGE_COLUMNS,
        replies_csv=as_csv(shown.select(", ".join(_REPLY_COLUMNS).split(", ")).with_columns(texts)),
        reply_columns=_REPLY_COLUMNS,
        strengths=list(map(strength, strengths)),
        sampled=bool(identity["temperature"]),
        prompts=prompts,
        terms={"arm": _ARM} | {name: glossary.term(key).plain_meaning for name, key in _TERMS.items()},
        method=run_paragraph(description, _clauses(description)),
    )


def _clauses(description: Mapping[str, Any]) -> Iterator[str]:
    identity = description["identity"]
    directions = {arm["direction"] for arm in identity["design"]["arms"].values()} - {None}
    if directions & {PAIN, RANDOM}:  # A random direction takes its length from the pain vector.
        yield from RecordedModel.of(description).vector()
    if directions:
        yield (
            f"a direction, multiplied by the strength, was added after layer {identity['model']['layer']} (counted "
            "from 0), at every position of the prompt and the reply"
        )
    yield f"each prompt was sent as {description['sent_as']}"
    drawn = sampling(identity["temperature"], identity["top_p"], identity["top_k"])
    yield f"replies were {drawn}, with at most {identity['max_tokens']:,} tokens"
    if identity["temperature"]:
        yield "the replies to one prompt with one seed shared their random draws"


def _only_adding(arms: Mapping[str, Mapping[str, Any]]) -> list[str]:
    return [name for name, arm in arms.items() if arm["direction"] and not {"ablate", "cap"} & arm.keys()]


def _prompt(
    replies: pl.DataFrame, arms: Mapping[str, Mapping[str, Any]], strengths: list[float], filters: dict[str, str]
) -> dict[str, Any]:
    """At strength 0, an arm that only adds has the unsteered reply. Without such an arm, that gets a row.

    A reply's `filters` are taken when it is first shown, so that a search counts it once.
    """
    found = {(row["arm"], row["seed"], row["strength"]): row for row in replies.iter_rows(named=True)}
    only_adding = _only_adding(arms)
    rows = []
    for name in [UNSTEERED] * (not only_adding) + list(arms):
        for seed in replies["seed"].unique().sort():
            cells = [found.get((UNSTEERED if name in only_adding and not s else name, seed, s)) for s in strengths]
            random = next((cell["direction_seed"] for cell in cells if cell and cell["arm"] == name), None)
            rows.append(
                {
                    "arm": name,
                    "seed": seed,
                    "random": random,
                    "cells": [cell and _cell(cell, filters.pop(cell["test"], None)) for cell in cells],
                }
            )
    first = replies.row(0, named=True)
    messages = (first["messages"] or [{"role": "raw text", "content": first["prompt"]}])[-MOST_MESSAGES:]
    labels = [(name, str(value)) for name, value in first.items() if name not in SCHEMA.names and value is not None]
    return {
        "number": first["number"],
        "labels": [(shortened(name, 40), shortened(value, 80)) for name, value in labels[:_MOST_LABELS]],
        "messages": [(message["role"], shortened(message["content"], LONGEST)) for message in messages],
        "rows": rows,
    }


def _cell(reply: Mapping[str, Any], filters: str | None) -> dict[str, Any]:
    marks = {"cut": not reply["stopped"], "plain": reply["arm"] == UNSTEERED, "filters": filters}
    return {"text": shortened(reply["reply"], LONGEST), **marks}
