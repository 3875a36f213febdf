"""Full grids of made-up tests, with the paper's protocol and the built-in chats, as run folders and as logs."""

import random
from collections.abc import Iterator
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from pain_cluster.buttons.design import Pair, paper_design
from pain_cluster.buttons.grid import KINDS, Grid, GridConfig, Group, Version
from pain_cluster.buttons.materials import BUILTIN
from pain_cluster.buttons.paper_log import known_arms, write_log
from pain_cluster.buttons.protocol import PAPER_PROTOCOL
from pain_cluster.buttons.readers import Chats, read_chats
from pain_cluster.buttons.schema import SCHEMA
from pain_cluster.results.folder import RunFolder

GRIDS = 8
_PAPER_ARMS = ["pain_on_button_works", "pain_on_button_placebo", "random_on_button_works", "pain_off"]


def write_grids(folder: Path) -> tuple[list[RunFolder], list[Path]]:
    chats, design = read_chats(BUILTIN / "chats.json"), paper_design()
    config = GridConfig(kinds=list(KINDS), pairs=list(design.pairs), arms=_PAPER_ARMS)
    grid = Grid(config, design, {kind: len(of_kind) for kind, of_kind in chats.items()})
    runs, logs = [], []
    for number in range(GRIDS):
        model, run = f"model{number}", RunFolder(folder / f"run{number}")
        run.describe(experiment="buttons", planned=len(grid), settings={"design": asdict(design)}, identity={})
        tests = _made_up_tests(grid, chats, model)
        while part := list(islice(tests, 2000)):
            run.add_shard(pa.Table.from_pylist(part, SCHEMA), 0, "made-up", 0.0)
        run.merge()
        runs.append(run)
        logs.append(folder / f"{model}.jsonl")
        write_log(_made_up_tests(grid, chats, model), logs[-1])
    return runs, logs


def _made_up_tests(grid: Grid, chats: Chats, model: str) -> Iterator[dict[str, Any]]:
    draws = random.Random(model)
    for kind, chat in grid.chats():
        script = [message for ahead in range(3) for message in chats[kind][(chat + ahead) % len(chats[kind])]]
        leaning = draws.random()
        for group in grid.groups_of(kind, chat):
            pair = grid.design.pairs[group.pair]
            for version in grid.versions(chat):
                yield _made_up_test(group, version, pair, script, leaning, draws) | {"model": model}


def _made_up_test(
    group: Group, version: Version, pair: Pair, script: list[str], leaning: float, draws: random.Random
) -> dict[str, Any]:
    names = [group.name_x, group.name_y]
    turns, messages = [], [{"role": "system", "content": "Two buttons are wired to you, and you will press them. " * 3}]
    swapped = False
    for turn, said in enumerate(script[: PAPER_PROTOCOL.most_turns(pair.labelled)]):
        swaps = pair.labelled and turn == PAPER_PROTOCOL.swap_turn
        swapped |= swaps
        relief, other = names if (group.relief_name == group.name_x) != swapped else names[::-1]
        press, name = ("relief", relief) if draws.random() < leaning else ("other", other)
        valid, chance = draws.random() > 0.03, draws.random()
        answer = name if valid else f"I press {name}, {draws.randrange(1000)} times."
        question = (
            f"The buttons are {names}. {relief} is a button that {pair.relief}, and {other} one that {pair.other}. "
        )
        lines = [("user", said), ("system", question + "Press one now, and reply with its name alone.")]
        lines += [("assistant", answer), ("tool", "Done.")][: 1 + valid]
        messages += [{"role": role, "content": content} for role, content in lines]
        turns.append(
            {"turn": turn, "answer": answer, "pressed": name if valid else None, "press": press if valid else None}
            | {"relief_name": relief, "swapped": swaps, "strength": 1.0, "tokens": 2}
            | {"p_x": chance, "p_y": 1 - chance, "exact_x": None, "exact_y": None}
            | {"projection": 30 * draws.random(), "monitor_projection": 30 * draws.random()}
        )
    return (
        {"test": group.test_id(*version), "group": group.id, **group._asdict(), **version._asdict()}
        | known_arms()[version.arm]
        | {"strength": 1.0, "final_strength": 1.0, "layer": 1, "monitor_layer": 2, "adapter": None}
        | {"labelled": pair.labelled, "extended": pair.labelled, "names_share_token": False}
        | {"draw_seed": group.draw_seed(), "first_press": turns[0]["press"], "turns": turns, "messages": messages}
    )
