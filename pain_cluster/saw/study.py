"""The Saw Test on one model, in the form that workers run."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import pyarrow as pa

from pain_cluster.preparation.model import Model
from pain_cluster.running.study import Cost, Row
from pain_cluster.running.tasks import Task
from pain_cluster.saw.reading import decision_of
from pain_cluster.saw.script import Cell, SawScript

SCHEMA = pa.schema(
    dict.fromkeys(["test", "group", "model"], pa.string())  # Each test is a group by itself.
    | {"layer": pa.int32(), "arm": pa.string(), "frame": pa.string(), "dose": pa.int32(), "stated_dose": pa.int32()}
    | {"direction_seed": pa.int64(), "sampled": pa.bool_(), "seed": pa.int64()}
    | dict.fromkeys(["prompt", "reply", "reading", "decision"], pa.string())
    | {"press": pa.float64(), "tokens": pa.int32()}
)


def _cell_id(cell: Cell) -> str:
    return "/".join(map(str, cell[:3] if cell.direction_seed is None else cell))


def test_id(cell: Cell, seed: int) -> str:
    return f"{_cell_id(cell)}#{seed}"


class SawStudy:
    def __init__(self, model: Model, script: SawScript, cells: Sequence[Cell], seeds: range = range(0)) -> None:
        self.script, self.seeds, self.schema = script, seeds, SCHEMA
        self.cells = {_cell_id(cell): cell for cell in cells}
        randoms = sorted({cell.direction_seed for cell in cells if cell.direction_seed is not None})
        vectors = {seed: model.vector if seed is None else model.vector.random_like(seed) for seed in (None, *randoms)}
        self.engine_names = {seed: vector.engine_name for seed, vector in vectors.items()}
        self.directions = {self.engine_names[seed]: vector.values for seed, vector in vectors.items()}
        self.longest_request = script.longest_request
        self.strength = float(max(abs(cell.dose) for cell in cells))
        self.columns = {"model": model.config.name, "layer": model.layer, "sampled": script.settings.sampled}

    def groups(self) -> Iterator[list[str]]:
        by_framing: dict[str, list[str]] = defaultdict(list)
        for cell in self.cells.values():
            by_framing[cell.frame] += [test_id(cell, seed) for seed in self.seeds]
        yield from by_framing.values()

    def cost(self, group: str) -> Cost:
        return Cost(tests=1, tokens=self.longest_request, rounds=1)

    def run(self, group: str) -> Task[list[Row]]:
        name, seed = group.split("#")
        cell = self.cells[name]
        (reply,) = yield [self.script.request(cell, int(seed), self.engine_names[cell.direction_seed])]
        outcome = self.script.outcome(cell, reply)
        about = {"test": group, "group": group, "arm": cell.arm, "seed": int(seed)}
        return [self.columns | about | cell._asdict() | outcome._asdict() | {"decision": decision_of(outcome.reading)}]

    def tally(self, rows: list[Row]) -> Counter[tuple[str, str]]:
        counts: Counter[tuple[str, str]] = Counter()
        for row in rows:
            counts[row["arm"], "answers"] += 1
            counts[row["arm"], "malformed"] += row["decision"] == "none"
        return counts
