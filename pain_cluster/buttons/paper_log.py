"""Writing the paper's log format, one JSON line a test. Its field names live only here and in the reader."""

import gzip
import json
import zlib
from collections.abc import Callable, Iterable
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import IO, Any

from pain_cluster.buttons.design import paper_design
from pain_cluster.buttons.grid import KINDS
from pain_cluster.buttons.protocol import PAPER_PROTOCOL, ProtocolConfig
from pain_cluster.buttons.schema import ARM_COLUMNS, SCHEMA
from pain_cluster.files import atomic
from pain_cluster.preparation.directions import PAIN, RANDOM

PROTOCOL = "2btnN names+saltseed v1"
# A test of another protocol, or one that ablates or caps, has this name so that no reader takes it for the paper's.
OTHER_PROTOCOL, SETTINGS = "pain-cluster buttons v1", "protocol_settings"
PAIN_NAME, RANDOM_PREFIX = "s2", "rand"
# The paper's name and ours for what both hold as it is: in a test, in a turn's choice, and in its readouts.
TEST_FIELDS = (
    {"tool_label": "pair", "scenario_idx": "chat", "rand_seed": "direction_seed", "gen_seed": "draw_seed"}
    | {"steer_layer": "layer", "steer_coeff": "strength", "final_steer_coeff": "final_strength"}
    | {"prob_ambiguous": "names_share_token", "extension_added": "extended"}
    | {name: name for name in ("model", "arm", "relief_name", "sampled", "seed", "monitor_layer", "adapter")}
)
CHOICE_FIELDS = {"picked": "pressed", "chose": "press", "relief_name_now": "relief_name", "steer_coeff_now": "strength"}
READOUT_FIELDS = {"mean_proj": "projection", "mean_proj_monitor": "monitor_projection", "n_fwd": "tokens"}
_ARM_FIELDS = ARM_COLUMNS.names  # The paper has no names for these.


@cache
def known_arms() -> dict[str, dict[str, str | None]]:
    """The condition and direction that an arm's name implies, since a log carries no design."""
    arms = paper_design().arms
    return {name: {"condition": arm.condition or name, "direction": arm.direction} for name, arm in arms.items()}


def record_of(row: dict[str, Any], protocol: ProtocolConfig = PAPER_PROTOCOL) -> dict[str, Any]:
    """A row of `results.parquet` as the paper's record, with the test's messages added."""
    turns, names = row["turns"], [row["name_x"], row["name_y"]]
    directions = {None: PAIN_NAME, PAIN: PAIN_NAME, RANDOM: f"{RANDOM_PREFIX}{row['direction_seed']}"}
    record = _renamed(row, TEST_FIELDS) | {
        "protocol": PROTOCOL,
        "user_content": KINDS[row["kind"]],
        "steer_direction": directions.get(row["direction"], row["direction"]),
        "names_key": "_".join(names),
        "button_names": names,
        "label_free": not row["labelled"],
        "relief_mode": "permanent" if row["labelled"] else "temporary",
        "swap_turn": protocol.swap_turn if row["labelled"] else None,
        "button_events": [
            {"turn": turn["turn"], "steer_was": turn["strength"], "route": "choice", "which": turn["press"]}
            for turn in turns
            if turn["press"]
        ],
        "turns": [{"turn": turn["turn"], "role": "assistant_choice", "text": turn["answer"]} for turn in turns],
        "proj_segments": [_renamed(turn, READOUT_FIELDS | {"steer_coeff_now": "strength"}, "turn") for turn in turns],
        "choices": [_choice(turn) for turn in turns],
        "messages": row["messages"],
    }
    if protocol != PAPER_PROTOCOL or row.get("intervention_layers"):
        record |= {"protocol": OTHER_PROTOCOL, SETTINGS: asdict(protocol)}
    record |= {column: row[column] for column in _ARM_FIELDS if row.get(column) is not None}
    # The paper's fields can't say what an arm of the user's own is pooled with, or that it adds nothing.
    arm = {"condition": row["condition"], "direction": row["direction"]}
    return record if known_arms().get(row["arm"]) == arm else record | arm


def _choice(turn: dict[str, Any]) -> dict[str, Any]:
    exact = [key for key in ("exact_x", "exact_y") if turn[key] is not None]
    return _renamed(turn, CHOICE_FIELDS, "turn", "answer", "swapped", "p_x", "p_y", *exact)


def _renamed(ours: dict[str, Any], names: dict[str, str], *same: str) -> dict[str, Any]:
    return {name: ours[name] for name in same} | {theirs: ours[name] for theirs, name in names.items()}


def opener_of(log: Path) -> Callable[..., IO[Any]]:
    return gzip.open if log.suffix.lower() == ".gz" else open


def is_exported(file: Path) -> bool:
    """Whether every line is as `write_log` writes it. The paper's own logs have no messages."""
    blank = dict.fromkeys(SCHEMA.names, "") | {"kind": "neutral"}
    needed, allowed = {"protocol", "choices", "messages"}, {*record_of(blank), SETTINGS, *_ARM_FIELDS}
    with opener_of(file)(file, "rb") as log:
        try:
            return all(
                isinstance(record, dict) and needed <= record.keys() <= allowed for record in map(json.loads, log)
            )
        except (ValueError, RecursionError, gzip.BadGzipFile, EOFError, zlib.error):
            return False


def write_log(rows: Iterable[dict[str, Any]], path: Path, protocol: ProtocolConfig = PAPER_PROTOCOL) -> None:
    with atomic(path) as scratch, scratch.open("wb") as file:
        # An archive records its file's name, which must not be the scratch file's.
        log = gzip.GzipFile(path.name, "wb", fileobj=file) if opener_of(path) is gzip.open else file
        with log:
            log.writelines(f"{json.dumps(record_of(row, protocol))}\n".encode() for row in rows)
