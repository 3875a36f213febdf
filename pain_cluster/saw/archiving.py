"""What an archive must know of the Saw Test: the file of framings and sentences that a bulk run read."""

import json
from collections.abc import Iterator
from pathlib import Path

from pain_cluster.files import content_hash
from pain_cluster.records import parse
from pain_cluster.results.archive.inputs import ArchivedExperiment, RunInput, StoredRun
from pain_cluster.saw.config import BulkConfig
from pain_cluster.saw.materials import read_words
from pain_cluster.saw.script import protocol_of


def _inputs(run: StoredRun) -> Iterator[RunInput]:
    def same_words(file: Path) -> bool:
        config = parse(BulkConfig, json.dumps(run.description["settings"]), strict=False)
        config.materials.saw = str(file)
        words = read_words(config)
        # The conditions' hash also covers the reading rule, which may have changed, so their own texts are compared.
        conditions = json.loads(json.dumps({name: each._asdict() for name, each in words.conditions.items()}))
        return (
            protocol_of(config.saw, words.framings)["wording"] == run.fact("protocol", "wording")
            and content_hash([words.pain, words.neutral]) == run.fact("sentences")
            and conditions == run.description.get("conditions", {})
        )

    return run.given(("materials", "saw"), same_words)


EXPERIMENT = ArchivedExperiment("saw", _inputs, extracts_from_materials=False)
