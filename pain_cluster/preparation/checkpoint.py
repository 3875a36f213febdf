"""An unfinished fine-tune, as a value and as one file in the cache.

Its parts have the names and contents that transformers' `Trainer` gives them. Version 1, which has no number, was
written by `Trainer` itself. Version 2 holds only the parts that resuming reads, and each step's number of workers.
"""

import json
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pain_cluster.errors import refusing, require
from pain_cluster.files import atomic

VERSION = 2
STATE = "trainer_state.json"
# The parts, as bytes in arrays: the object store moves those without copying, whatever their size.
Checkpoint = dict[str, np.ndarray]


class TrainingStep(NamedTuple):
    loss: float
    workers: int


def state_of(history: list[TrainingStep]) -> np.ndarray:
    state = {"version": VERSION, "log_history": [step._asdict() for step in history]}
    return np.frombuffer(json.dumps(state).encode(), np.uint8)


def history_of(checkpoint: Checkpoint) -> list[TrainingStep]:
    """One for each step taken."""
    entries = json.loads(checkpoint[STATE].tobytes())["log_history"] if checkpoint else []
    return [TrainingStep(entry["loss"], entry.get("workers", 1)) for entry in entries if "loss" in entry]


def read_checkpoint(file: Path) -> Checkpoint:
    """It is empty if there is no file."""
    if not file.exists():
        return {}
    damage, advice = (zipfile.BadZipFile, ValueError, EOFError, KeyError), "Delete it to train from the start."
    with refusing(f"{file} is damaged", *damage, advice=advice), np.load(file) as parts:
        checkpoint = dict(parts)
        version = json.loads(checkpoint[STATE].tobytes()).get("version", 1)
    require(version <= VERSION, f"{file} was written by a newer pain-cluster. {advice}")
    return checkpoint


def write_checkpoint(file: Path, checkpoint: Checkpoint) -> None:
    with atomic(file) as scratch, scratch.open("wb") as opened:
        np.savez(opened, allow_pickle=False, **checkpoint)
