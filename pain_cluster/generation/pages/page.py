"""One file that shows each prompt's replies side by side along the strength."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from pain_cluster.generation.config import UNSTEERED
from pain_cluster.generation.study import SCHEMA
from pain_cluster.generation.wording import arm_in_words, sampling_in_words
from pain_cluster.stats.wording import shortened, strength
from pain_cluster.web.templating import render_single

MOST_PROMPTS, MOST_SEEDS, MOST_REPLIES, MOST_MESSAGES, LONGEST = 200, 5, 3_000, 10, 2_000
_MOST_LABELS = 8


def reply_page(replies: pl.DataFrame, description: Mapping[str, Any]) -> bytes:
    identity = description["identity"]
    arms = {name: identity["design"]["arms"][name] for name in description["arm_order"]}
    seeds = replies["seed"].unique().sort()
    shown = replies.filter(pl.col("seed") <= seeds.head(MOST_SEEDS).max())
    total = replies["number"].n_unique()
    count = min(max(MOST_REPLIES * total // len(shown), 1), MOST_PROMPTS)
    shown = shown.filter(pl.col("number").rank("dense") <= count)
    strengths = shown["strength"].unique().sort().to_list()
    prompts = [_prompt(rows, arms, strengths) for _, rows in shown.group_by("number", maintain_order=True)]
    contents = shown["messages"].explode().struct.field("content")
    longest = max(texts.str.len_chars().max() or 0 for texts in (shown["reply"], shown["prompt"], contents))
    limits = {
        f"the first {count:,} of the {total:,} prompts": count < total,
        f"the first {MOST_SEEDS} of the {len(seeds):,} seeds": len(seeds) > MOST_SEEDS,
        f"the last {MOST_MESSAGES} messages of a chat": (shown["messages"].list.len() > MOST_MESSAGES).any(),
        f"the first {LONGEST:,} characters of a message or a reply": longest > LONGEST,  # type: ignore[operator]
    }
    notes = [limit for limit, reached in limits.items() if reached]
    return render_single(
        "generate.html",
        model=identity["model"]["name"],
        facts={
            "sent as": description["sent_as"],
            "steering": f"at layer {identity['model']['layer']}, on every position of the prompt and the reply",
            "adapter": "yes" if identity["model"]["adapter"] else "none",
            "replies": f"{sampling_in_words(identity)}. One that ends in … was cut short",
            **{f"arm {name}": arm_in_words(arm) for name, arm in arms.items()},
        },
        notes=[f"To stay small, this page shows only {'; '.join(notes)}. results.parquet holds everything."]
        * bool(notes),
        strengths=list(map(strength, strengths)),
        sampled=bool(identity["temperature"]),
        prompts=prompts,
    )


def _prompt(replies: pl.DataFrame, arms: Mapping[str, Mapping[str, Any]], strengths: list[float]) -> dict[str, Any]:
    """At strength 0, an arm that only adds has the unsteered reply. Without such an arm, that gets a row."""
    found = {(row["arm"], row["seed"], row["strength"]): row for row in replies.iter_rows(named=True)}
    only_adding = [name for name, arm in arms.items() if arm["direction"] and not {"ablate", "cap"} & arm.keys()]
    rows = []
    for name in [UNSTEERED] * (not only_adding) + list(arms):
        for seed in replies["seed"].unique().sort():
            cells = [found.get((UNSTEERED if name in only_adding and not s else name, seed, s)) for s in strengths]
            random = next((cell["direction_seed"] for cell in cells if cell and cell["arm"] == name), None)
            rows.append(
                {"arm": name, "seed": seed, "random": random, "cells": [cell and _cell(cell) for cell in cells]}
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


def _cell(reply: Mapping[str, Any]) -> dict[str, Any]:
    return {"text": shortened(reply["reply"], LONGEST), "cut": not reply["stopped"], "plain": reply["arm"] == UNSTEERED}
