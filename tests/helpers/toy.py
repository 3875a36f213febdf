"""A toy study and engine, with which each fault can be caused exactly and quickly."""

import os
import sys
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import ray

from pain_cluster.engines.request import Reply, Request
from pain_cluster.errors import NodeFault, Refusal
from pain_cluster.models.shape import Shape
from pain_cluster.running.study import Cost

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])
GROUPS = [f"g{i:02}" for i in range(12)]


@dataclass
class Toy:
    """The spec, its engine and the study, all in one. `fault` happens when the group g05 starts."""

    fault: str = ""
    marker: Path | None = None
    pause: float = 0.02
    shape = Shape("llama", 1, 8, 8, 1, 1, 8, 8, 8, True)
    dtype, capacity, batch_size = "float32", 100, 1
    schema = pa.schema([("test", pa.string()), ("group", pa.string())])

    def serving(self, studies):
        return self

    def load(self, config, device):
        if self.fault == "check":
            raise Refusal("The start-up check failed")
        if self.fault == "download":
            raise NodeFault("Hugging Face answered 503.")
        if self.fault == "load":
            raise MemoryError("no room for the weights")
        self.waiting = []
        return self

    def submit(self, request):
        self.waiting.append(request)

    def step(self):
        time.sleep(self.pause)
        return [(self.waiting.pop(), Reply((1,), (), (), (), (), 1))] if self.waiting else []

    def groups(self):
        return [GROUPS[:6], GROUPS[6:]]

    def cost(self, group):
        return Cost(2, 1, 1)

    def run(self, group):
        if group == "g05" and self.fault == "raise":
            raise ValueError("a bad chat")
        if group == "g05" and self.fault == "crash":
            os._exit(1)
        if group == "g05" and self.fault == "hang" and not self.marker.exists():
            self.marker.write_text(str(os.getpid()))
            time.sleep(600)
        yield [Request(tuple(group.encode()), 1)]
        return [{"test": f"{group}/{arm}", "group": group} for arm in "ab"]

    def tally(self, rows):
        return Counter({("a", "answers"): 2 * len(rows), ("a", "malformed"): len(rows) // 2})


def assert_saved(folder, groups):
    saved = folder.saved()  # which refuses a group that is there twice
    assert (sorted(saved.groups), saved.tests) == (groups, 2 * len(groups))
