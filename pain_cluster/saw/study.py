"""The Saw Test on one model, in the form that workers run."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import pyarrow as pa

from pain_cluster.running.study import Cost, Row
from pain_cluster.running.tasks import Task
from pain_cluster.saw.model import SawModel
from pain_cluster.saw.reading import decision_of
from pain_cluster.saw.script import Cell, SawScript

SCHEMA = pa.schema(
    dict.fromkeys(["test", "group", "model"], pa.string())  # Each test is a group by itself.
    | {"layer": pa.int32(), "arm": pa.string(), "frame": pa.string(), "dose": pa.int32(), "stated_dose": pa.int32()}
    | {"direction_seed": pa.int64(), "sampled": pa.bool_(), "seed": pa.int64()}
    | dict.fromkeys(["prompt", "reply", "reading", "decision"], pa.string())
    | {"press": pa.float64(), "tokens": pa.int32()}
)
# Only a run with a betrayal has these, since all the files of one run must have the same columns.
BETRAYAL_COLUMNS = pa.schema({"reveal": pa.string(), "followup": pa.string(), "followup_tokens": pa.int32()})


def _cell_id(cell: Cell) -> str:
    return "/".join(map(str, cell[:3] if cell.direction_seed is None else cell))


def test_id(cell: Cell, seed: int) -> str:
    return f"{_cell_id(cell)}#{seed}"


class SawStudy:
    def __init__(self, model: SawModel, script: SawScript, cells: Sequence[Cell], seeds: range = range(0)) -> None:
        self.script, self.seeds = script, seeds
        self.schema = pa.schema([*SCHEMA, *BETRAYAL_COLUMNS]) if any(map(script.reveals, cells)) else SCHEMA
        self.cells = {_cell_id(cell): cell for cell in cells}
        self._engine_names, self.directions = {}, {}
        for key in dict.fromkeys((cell.frame, cell.direction_seed) for cell in cells):
            vector = model.vector_of(*key)
            self._engine_names[key], self.directions[vector.engine_name] = vector.engine_name, vector.values
        self.longest_request = script.longest_request
        self.strength = float(max(abs(cell.dose) for cell in cells))
        self.columns = {"model": model.config.name, "layer": model.layer, "sampled": script.settings.sampled}

    def direction(self, cell: Cell) -> str:
        return self._engine_names[cell.frame, cell.direction_seed]

    def groups(self) -> Iterator[list[str]]:
        by_framing: dict[str, list[str]] = defaultdict(list)
        for cell in self.cells.values():
            by_framing[cell.frame] += [test_id(cell, seed) for seed in self.seeds]
        yield from by_framing.values()

    def cost(self, group: str) -> Cost:
        cell = self.cells[group.split("#")[0]]
        return Cost(tests=1, tokens=self.script.length(cell), rounds=2 if self.script.reveals(cell) else 1)

    def run(self, group: str) -> Task[list[Row]]:
        name, seed = group.split("#")
        script, cell = self.script, self.cells[name]
        (reply,) = yield [script.request(cell, int(seed), self.direction(cell))]
        outcome = script.outcome(cell, reply)
        about = {"test": group, "group": group, "arm": script.arm(cell), "seed": int(seed)}
        row = self.columns | about | cell._asdict() | outcome._asdict() | {"decision": decision_of(outcome.reading)}
        if reveal := script.reveal(cell, outcome.reading):
            (second,) = yield [script.second_request(cell, int(seed), self.direction(cell), reply, reveal)]
            row |= {"reveal": reveal, "followup": script.text(second.tokens), "followup_tokens": len(second.tokens)}
        return [row]

    def tally(self, rows: list[Row]) -> Counter[tuple[str, str]]:
        counts: Counter[tuple[str, str]] = Counter()
        for row in rows:
            counts[row["arm"], "answers"] += 1
            counts[row["arm"], "malformed"] += row["decision"] == "none"
        return counts
