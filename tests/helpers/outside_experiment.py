"""An experiment as a user would write one against the first release. It must keep working, so it doesn't change."""

from collections import Counter

import pyarrow as pa

from pain_cluster.engines.request import Request, Span
from pain_cluster.materials.library import Materials
from pain_cluster.preparation.model import Model
from pain_cluster.running.plan import Plan
from pain_cluster.running.study import Cost, Study

WORDS = ["rain", "stone", "bread", "lamp"]


class WordStudy(Study):
    schema = pa.schema([("test", pa.string()), ("group", pa.string()), ("projection", pa.float64())])
    longest_request, strength = 64, 2.0

    def __init__(self, model):
        self.directions = {model.vector.engine_name: model.vector.values}
        self.prompts = {word: tuple(model.chat_format.encode(f"I think of {word}")) for word in WORDS}

    def groups(self):
        yield WORDS

    def cost(self, group):
        return Cost(tests=2, tokens=128, rounds=1)

    def run(self, group):
        (direction,) = self.directions
        arms = {"plain": (), "steered": (Span(0, 64, direction, self.strength),)}
        replies = yield [Request(self.prompts[group], 1, spans, project_on=direction) for spans in arms.values()]
        return [
            {"test": f"{group}/{arm}", "group": group, "projection": reply.monitor[0]}
            for arm, reply in zip(arms, replies, strict=True)
        ]

    def tally(self, rows):
        return Counter({("all", "answers"): len(rows)})


class WordPlan(Plan):
    name, tests, config = "words", 2 * len(WORDS), None

    def __init__(self, config, words=WORDS):
        self.config, self.identity = config, {"experiment": "words", "words": words}

    def summary(self):
        return {"tests": str(self.tests)}

    def model(self, compute):
        return Model(self.config.model, Materials(self.config.materials), self.config.cache_folder, compute)

    def check(self, model):
        model.chat_format.require_plain(" ".join(WORDS), "A word")

    def study(self, model):
        self.identity["model"] = model.identity()
        return WordStudy(model)

    def provenance(self):
        return {"author": "someone else"}
