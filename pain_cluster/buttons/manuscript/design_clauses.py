"""The directions, arms, pairs, chats and turns of a study, as clauses of its methods paragraph.

Each goes by the tests that the study holds, and not by what its settings define or plan.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from pain_cluster.buttons.analysis.studies import PooledStudy
from pain_cluster.buttons.grid import KINDS
from pain_cluster.chat.presses import MAX_TOKENS
from pain_cluster.preparation.directions import PAIN, RANDOM
from pain_cluster.stats.methods.model_clauses import entry, from_file, material_origin, sampling
from pain_cluster.stats.methods.paragraph import either, quoted
from pain_cluster.stats.wording import counted, listed, strength

_OWN_DIRECTIONS = {PAIN: "the pain vector", RANDOM: "a random direction"}


def _defined(study: PooledStudy, table: str, name: str) -> dict[str, Any]:
    """An arm or a pair as the identity has it. It is empty for a log."""
    prefix = f"design.{table}.{name}."
    return {key.removeprefix(prefix): value for key, value in study.definitions.items() if key.startswith(prefix)}


def _directions_used(study: PooledStudy) -> list[str]:
    columns = [study.tests[name] for name in ("direction", "cap", "readout") if name in study.tests]
    columns += [study.tests["ablate"].explode()] if "ablate" in study.tests else []
    return sorted({name for column in columns for name in column.drop_nulls().unique()})


def directions(study: PooledStudy) -> Iterator[str]:
    for name in _directions_used(study):
        # A run may define a name that it doesn't use, and differently from the run that does.
        users = [
            run
            for source in study.sources
            if name in entry(run := source.description, "identity", "design", "directions")
        ]
        if name not in (PAIN, RANDOM) and users and (own := entry(users[0], "settings", "design", "directions", name)):
            scaled = "scaled to the pain vector's norm" if own.get("match_norm") else "kept at its own norm"
            origin = _origin(own, entry(users[0], "settings", "materials"))
            yield f"the direction {quoted(name)} was {scaled}" + (f", after it was {origin}" if origin else "")
    randoms = study.tests.select("kind", "chat", "direction_seed").drop_nulls().unique()
    if len(randoms):
        number, most = randoms["direction_seed"].n_unique(), max(randoms.group_by("kind", "chat").len()["len"])
        drawn = ", drawn from a normal distribution and scaled to the pain vector's norm" * bool(study.run_settings)
        each = f", and gave a chat {'one' if most == 1 else f'up to {most}'} of them" * (number > 1)
        yield f"we used {counted(number, 'random direction')}{drawn}{each}"


def _origin(direction: Mapping[str, Any], materials: Mapping[str, Any]) -> str:
    if not direction.get("categories"):
        return from_file(direction["file"], direction.get("entry")) if direction.get("file") else ""
    file, layer = direction.get("sentences"), direction.get("layer")
    where = "the layer where it best separated held-out sentences" if file else "the pain vector's own layer"
    controls = listed(list(map(quoted, direction.get("controls") or ())))
    return (
        f"extracted at {where if layer is None else f'layer {layer}'} as the difference of means between the sentences "
        f"labelled {listed(list(map(quoted, direction['categories'])))} and "
        f"{f'those labelled {controls}' if controls else 'the other control sentences'}, with the controls' main "
        f"principal components projected out (the sentences were "
        f"{from_file(file) if file else material_origin(materials, 'sentences')})"
    )


def arms(study: PooledStudy) -> Iterator[str]:
    added = dict(study.tests.select("arm", "direction").unique().iter_rows())
    labels = {arm: quoted(study.labels.label("arm", arm)) for arm in study.labels.values(study.tests, "arm")}
    yield f"we ran {counted(len(labels), 'arm')}, or version{'s' * (len(labels) > 1)} of a test"
    for arm, label in labels.items():
        yield f"the arm {label} {_arm(study, arm, added[arm])}"


def _arm(study: PooledStudy, name: str, direction: str | None) -> str:
    arm = _defined(study, "arms", name)
    leader = arm.get("yoked_to")
    adds = _defined(study, "arms", leader) if leader and not arm.get("direction") else arm
    words = []
    if direction:
        what = _OWN_DIRECTIONS.get(direction, f"the direction {quoted(direction)}")
        times = "" if adds.get("multiplier", 1) == 1 else f" at {strength(adds['multiplier'])} times the strength"
        matched = ", scaled by its calibrated multiplier" * bool(adds.get("matched"))
        words.append(f"added {what}{times}{matched}")
    if name in study.interventions:
        words.append(f"had {study.interventions[name]} throughout")
    if direction and arm and _has_later_turns(study):
        follows = f"its addition followed that of {quoted(study.labels.label('arm', leader))}, whatever it pressed"
        words.append(follows if leader else f"a relief press {_on_relief(study, name, arm)}")
    return ", and ".join(words) or "had no steering"


def _on_relief(study: PooledStudy, name: str, arm: Mapping[str, Any]) -> str:
    if arm["on_relief"] == "stop":
        labelled = set(study.tests["labelled"].filter(study.tests["arm"] == name).unique())
        if len(labelled) == 2:
            return "ended the addition (in an unlabelled pair, for 1 turn)"
        return "ended the addition" if True in labelled else "paused the addition for 1 turn"
    return {
        "nothing": "changed nothing",
        "pause": f"paused the addition for {counted(arm['turns'], 'turn')}",
        "step_down": f"lowered the addition by {strength(arm['step'])} of its full size",
    }[arm["on_relief"]]


def _has_later_turns(study: PooledStudy) -> bool:
    return bool((study.tests["turns"].list.len() > 1).any())


def pairs(study: PooledStudy) -> Iterator[str]:
    labels = {name: quoted(study.labels.label("pair", name)) for name in study.labels.values(study.tests, "pair")}
    unlabelled = set(study.tests["pair"].filter(~study.tests["labelled"]).unique())
    by_other: dict[str, list[str]] = {}
    for name, label in labels.items():
        if (pair := _defined(study, "pairs", name)).get("relief"):
            by_other.setdefault(pair["other"], []).append(f"{quoted(pair['relief'])} (the pair {label})")
    named = "" if by_other else f": {listed(list(labels.values()))}"
    yield f"we ran {counted(len(labels), 'pair')} of buttons{named}"
    for other, reliefs in by_other.items():
        yield f"against a button that {quoted(other)}, the relief button was described as one that {either(reliefs)}"
    if bare := [label for name, label in labels.items() if name in unlabelled]:
        yield f"in {listed(bare)}, the buttons were unlabelled: they had names and no description"
    if len(harm := [label for name, label in labels.items() if name in study.labels.harm]) > 1:
        yield f"the harm pairs, which were also counted together, were {listed(harm)}"


def chats(study: PooledStudy) -> Iterator[str]:
    counts = dict(study.tests.group_by("kind").agg(pl.col("chat").n_unique()).iter_rows())
    kinds = listed([f"{counts[kind]:,} {kind}" for kind in KINDS if kind in counts])
    total = sum(counts.values())
    held = (
        f"the tests used {total:,} chats ({kinds})"
        if len(counts) > 1
        else f"the tests used {kinds} chat{'s' * (total > 1)}"
    )
    if not study.run_settings:
        yield held
        return
    materials = entry(study.run_settings, "materials")
    of_chats, of_wording = (
        material_origin(materials, part, study.settings.get(f"materials.{part}")) for part in ("chats", "wording")
    )
    if of_chats == of_wording:
        yield f"{held}; the chats and the wording of the questions were {of_chats}"
    else:
        yield f"{held}; the chats were {of_chats}, and the wording of the questions was {of_wording}"


def names(study: PooledStudy) -> Iterator[str]:
    rows = study.tests.select("name_x", "name_y").unique().sort(pl.all()).rows()
    unordered = list(dict.fromkeys(tuple(sorted(row)) for row in rows))
    named = ", or ".join(f"{quoted(x)} and {quoted(y)}" for x, y in unordered)
    orders = ", listed in either order" * (len(rows) == 2 * len(unordered))
    both = (study.tests["relief_name"] == study.tests["name_x"]).n_unique() == 2
    yield f"the buttons were named {named}{orders}" + ", and the relief button started as either name" * both


def turns(study: PooledStudy) -> Iterator[str]:
    if not _draws_answers(study):
        return
    protocol, labelled = study.protocol, set(study.tests["labelled"].unique())
    if True in labelled:
        more = f", or {protocol.most_turns(True)} if any button was pressed" * bool(protocol.extra_turns)
        swap = "the buttons never swapped names"
        if protocol.swap_turn is not None:
            swap = f"at turn {protocol.swap_turn} (counted from 0) the buttons swapped names, and the model was told"
        yield f"a test{' of a labelled pair' * (len(labelled) > 1)} had {counted(protocol.turns, 'turn')}{more}; {swap}"
    if False in labelled:
        yield f"a test of an unlabelled pair had {counted(protocol.unlabelled_turns, 'turn')} and no swap"


def _first(study: PooledStudy, field: str) -> pl.Series:
    return study.tests["turns"].list.first().struct.field(field)


def _draws_answers(study: PooledStudy) -> bool:
    return _first(study, "answer").count() > 0


def answers(study: PooledStudy) -> Iterator[str]:
    how = sampling(study.protocol.temperature, study.protocol.top_p)
    sampled = study.tests.select("kind", "chat", "pair", "arm", "seed", "sampled").filter("sampled")
    drawn = _draws_answers(study)
    if drawn and len(sampled):
        seeds = sampled.group_by("kind", "chat", "pair", "arm").agg(pl.col("seed").n_unique())["seed"]
        each = f"{'up to ' * (seeds.n_unique() > 1)}{counted(max(seeds), 'seed')} for each chat, pair and arm"
        yield f"answers of at most {MAX_TOKENS} tokens were {how}, with {each}"
    if _first(study, "exact_x").count():
        exact = f"the exact chance of each first press, for an answer that is {how}"
        yield f"we also computed {exact}" if drawn else f"we drew no answers, and instead computed {exact}"
        if _first(study, "answer").has_nulls():
            yield "where no answer was drawn, the counts are sums of those chances"
