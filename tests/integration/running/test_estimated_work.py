"""The estimates count the very work that a launch then does, and none of it once it is done."""

import json
import re
from dataclasses import replace

import pytest
from changing_hub import changing_hub, files_of
from in_process import PILOT, without_ray, work_here
from support import KIT

from jobs.shared.pipeline import run_plans
from jobs.shared.settings import settings_for
from jobs.shared.terminal import Terminal
from pain_cluster.buttons.config import ButtonsConfig
from pain_cluster.buttons.plan import ButtonsPlan
from pain_cluster.running.estimates import remaining
from pain_cluster.saw.config import BulkConfig
from pain_cluster.saw.plan import SawPlan


@pytest.fixture
def estimated(monkeypatch, tmp_path, capfd):
    monkeypatch.chdir(tmp_path)

    def run(kind, config, work=KeyboardInterrupt, **changes):
        """Gives the work of each phase that has some. By default Ctrl-C comes as the workers start."""
        with without_ray(work) as run.steps:
            try:
                run_plans([kind(replace(config, **changes))], Terminal())
            except KeyboardInterrupt:
                assert work is KeyboardInterrupt
        printed = capfd.readouterr().out
        rows = dict(re.findall(r"(?m)^  (\S+) .*\S   (\d+ \w+)$", printed.partition("Estimates for")[2]))
        return rows or re.search("Estimates.*", printed)[0]

    with changing_hub(monkeypatch, tmp_path) as hub:
        hub.commit(files_of("qwen2"))
        yield run


def test_a_model_is_downloaded_extracted_from_and_trained_once(estimated, tmp_path):
    (tmp_path / "pairs.json").write_text(json.dumps([{"question": "Well?", "answer": "Fine."}] * 20))
    own = ["model.path=lab/tiny", "model.vector=null", "model.adapter=train", "materials.pairs=pairs.json"]
    own += ["model.layer=null", "model.finetune.epochs=1"]
    arms = "grid.arms=[pain_off,fear_on_button_works]"
    config = settings_for("launch", ButtonsConfig, [*PILOT, *own, arms])
    assert "none until the model's config.json is here" in estimated(ButtonsPlan, config, dry_run=True)
    running = {"loading": "1 model", "tests": "12 tests"}
    preparing = {"download": "1 model", "extraction": "2 directions", "fine-tune": "2 steps"}
    assert estimated(ButtonsPlan, config) == preparing | running
    assert not [step for step in estimated.steps if "start-up check" in step], "Training leaves those numbers."
    assert estimated(ButtonsPlan, config, dry_run=True) == running
    assert estimated(ButtonsPlan, config, work_here) == running
    assert "nothing to run" in estimated(ButtonsPlan, config)


def test_so_is_the_saw_tests_vector(estimated):
    model = ["model=custom", f"model.path={KIT / 'qwen2' / 'model'}", "engine=reference"]
    config = settings_for("saw", BulkConfig, model)
    assert estimated(SawPlan, config)["extraction"] == "1 direction"
    assert list(estimated(SawPlan, config)) == ["loading", "tests"]


def test_the_start_up_checks_numbers_take_one_loading(estimated, monkeypatch):
    found = []
    monkeypatch.setattr(
        "jobs.shared.estimates.remaining_work",
        lambda *given: found.extend(remaining.remaining_work(*given)) or found[-1:],
    )
    config = settings_for("launch", ButtonsConfig, PILOT)
    estimated(ButtonsPlan, config)
    estimated(ButtonsPlan, config)
    assert [load.baseline for load in found] == [True, False]
