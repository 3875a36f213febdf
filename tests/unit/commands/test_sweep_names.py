"""What the terminal calls the points of a sweep."""

import re
from collections import Counter

import pytest
from in_process import PILOT, without_ray, work_here
from text_runs import run_here

from jobs.launch import LaunchConfig, launch
from jobs.shared.points import point_names
from jobs.shared.settings import settings_for, sweep
from pain_cluster.running.messages import Status


def points_of(*overrides):
    return [settings_for("launch", LaunchConfig, point) for point in sweep(list(overrides), True)]


@pytest.mark.parametrize(
    ("overrides", "last"),
    [
        (["strength=2"], ""),
        (["model=qwen7b,llama8b"], "point 2 of 2: model=llama8b"),
        (["out=runs/${strength}", "strength=0.5,1"], "point 2 of 2: strength=1"),
        (["protocol.swap_turn=2,null"], "point 2 of 2: protocol.swap_turn=null"),
        (["grid.kinds=[neutral],[neutral,hostile]"], "point 2 of 2: grid.kinds=[neutral,hostile]"),
        (
            ["design.arms.pain_on_button_works.multiplier=1,-2"],
            "point 2 of 2: design.arms.pain_on_button_works.multiplier=-2",
        ),
    ],
    ids=str,
)
def test_a_point_is_named_by_what_was_swept_and_not_by_what_follows_from_it(overrides, last):
    assert point_names(points_of(*overrides))[-1] == last


def test_a_launch_names_each_point_in_its_plan_progress_table_and_warning(tmp_path, capfd):
    def work(coordinator, cluster, workers, on_status):
        """It reports that the answers of its first run were malformed."""
        work_here(coordinator)
        tally = Counter({(0, "arm", what): 10**4 for what in ("steered first answers", "steered first malformed")})
        on_status(Status(coordinator.tests, done=coordinator.tests, seconds=1.0, tally=tally))

    swept = ["model.layer=1,2", "protocol.temperature=0.5,1", "grid.arms=[pain_off]", "grid.first_press_only=true"]
    with without_ray(work):
        launch(points_of(*PILOT, *swept, f"out={tmp_path}", f"cache={tmp_path / 'cache'}"))
    printed = capfd.readouterr().out
    names = [f"model.layer={layer}, protocol.temperature={value}" for layer in (1, 2) for value in (0.5, 1)]
    assert re.findall(r"Plan for point \d of 4: (.*)", printed) == names
    assert re.findall(r"WARNING: In point \d of 4: (.*): At strength", printed) == names[::2]
    ran = re.findall(r"Running \d+ tests \((.*)\)\.\.\.", printed)
    assert ran == [f"model.layer={layer}, protocol.temperature=0.5,1" for layer in (1, 2)]
    assert re.findall(r"point \d of 4: (\S+ \S+) ┏", " ".join(printed.split())) == names


def test_a_table_without_a_title_gets_the_points_name(tmp_path, capfd):
    run_here("generate", tmp_path, "max_tokens=1,2")
    assert re.findall(r"(point \d of 2: \S+) ┏", " ".join(capfd.readouterr().out.split())) == [
        f"point {number} of 2: max_tokens={number}" for number in (1, 2)
    ]
