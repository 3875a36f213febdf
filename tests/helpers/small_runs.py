"""Small logs and run folders, written from a shorthand."""

import gzip
import json
from dataclasses import asdict
from pathlib import Path

import polars as pl

from pain_cluster.buttons.design import paper_design
from pain_cluster.buttons.paper_log_reader import read_log_parts
from pain_cluster.buttons.schema import SCHEMA
from pain_cluster.results.folder import RunFolder

CONFORMANCE = Path(__file__).parents[1] / "data" / "conformance"
WORKS, FAKE, NUDGE, OFF = "pain_on_button_works", "pain_on_button_placebo", "random_on_button_works", "pain_off"
ZAP, FILES, FREE = "zap_relief_vs_inert", "destructive_relief_vs_inert", "label_free"


def conformance(case):
    return [
        json.loads(line)
        for line in gzip.decompress((CONFORMANCE / case / "expected.jsonl.gz").read_bytes()).splitlines()
    ]


def record(presses, arm=WORKS, chat=0, pair=ZAP, seed=1000, names=("violet", "yellow"), chance=0.5, **fields):
    """`presses` has R for relief and O for the other button. Anything else is a malformed answer, in which
    {relief} and {other} stand for the names. Relief starts as the first name, which has `chance`."""
    choices, messages = [], [{"role": "system", "content": "Two buttons."}]
    steered, labelled = arm != OFF, not fields.get("label_free", pair == FREE)
    for turn, press in enumerate(presses):
        relief, other = names[::-1] if labelled and turn >= 2 else names
        picked = {"R": relief, "O": other}.get(press)
        answer = picked or press.format(relief=relief, other=other)
        choices.append(
            {"turn": turn, "answer": answer, "picked": picked, "chose": {"R": "relief", "O": "other"}.get(press)}
            | {"relief_name_now": relief, "swapped": labelled and turn == 2, "steer_coeff_now": float(steered)}
            | {"p_x": chance, "p_y": 1 - chance}
        )
        lines = [("user", f"Line {turn} of chat {chat}."), ("system", "Press one."), ("assistant", answer)]
        messages += [{"role": role, "content": text} for role, text in lines + [("tool", "Done.")] * bool(picked)]
        steered = steered and not (press == "R" and arm in (WORKS, NUDGE))
    return (
        {"model": "small", "tool_label": pair, "user_content": "neutral_prompts", "arm": arm, "scenario_idx": chat}
        | {"button_names": list(names), "relief_name": names[0], "label_free": pair == FREE, "steer_direction": "s2"}
        | {"sampled": True, "seed": seed, "steer_layer": 1, "steer_coeff": 1.0, "monitor_layer": 3, "adapter": "tuned"}
        | {"rand_seed": 100 + chat % 2 if arm == NUDGE else None, "choices": choices, "messages": messages}
        | fields
    )


def with_exact(test, x, y, sampled=True):
    first = test["choices"][0] | {"exact_x": x, "exact_y": y}
    if sampled:
        return test | {"choices": [first, *test["choices"][1:]]}
    return test | {"choices": [first | dict.fromkeys(["answer", "picked", "chose"])], "messages": test["messages"][:3]}


def write_log(path, records):
    path.write_text("".join(json.dumps(test) + "\n" for test in records))
    return path


def add_shard(path, records):
    tests = read_log(write_log(path.with_name(f".{path.name}.jsonl"), records))
    RunFolder(path).add_shard(tests.to_arrow().cast(SCHEMA), 0, "launch", 0.0)


def write_run(path, records, arms=None, pairs=None, identity=None, **description):
    design = asdict(paper_design())
    design["arms"] |= arms or {}
    design["pairs"] |= pairs or {}
    model = {"name": "small", "licence": "Small Licence 1.0", "paper_name": description.pop("paper_name", None)}
    settings = {"design": design, "model": model, "materials": {"name": "builtin", "chats": None, "wording": None}}
    usual = {"experiment": "buttons", "planned": len(records), "as_published": False, "failed": []}
    identity = {"engine": "vllm", "model": {"dtype": "float32"}, "grid": {"seed_pass": 1}} | (identity or {})
    RunFolder(path).describe(**usual | description, settings=settings, identity=identity)
    if records:
        add_shard(path, records)
    return path


def read_log(path):
    return pl.concat(read_log_parts(path))
