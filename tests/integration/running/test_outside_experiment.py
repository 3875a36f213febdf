"""A user's own experiment, and the folder that the first release wrote for it."""

import shutil

import pytest
from in_process import SAMPLES, contents, launch, plan_of
from outside_experiment import WordPlan
from support import close, rows_in

from pain_cluster.errors import Refusal


def test_it_plans_runs_and_resumes(tmp_path):
    def words(out, *overrides, **changes):
        return launch(WordPlan(plan_of(f"out={tmp_path / out}", f"cache={tmp_path}", *overrides).config, **changes))

    assert words("fresh", "dry_run=true") is None and not contents(tmp_path)
    stored = rows_in(SAMPLES / "outside-v1")
    assert close(rows_in(words("fresh").path), stored) and len({row["projection"] for row in stored}) == 8

    begun = shutil.copytree(SAMPLES / "outside-v1", tmp_path / "begun", ignore=shutil.ignore_patterns("results.*"))
    next(begun.glob("shards/*")).unlink()
    with pytest.raises(Refusal, match="words was"):
        words("begun", words=["rain"])
    resumed = words("begun")
    assert close(rows_in(resumed.path), stored) and resumed.description()["author"] == "someone else"
