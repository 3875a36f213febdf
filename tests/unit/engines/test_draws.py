import csv
from pathlib import Path

import pytest

from pain_cluster.buttons.grid import Group
from pain_cluster.engines.draws import uniform


def test_the_first_draws_are_those_of_a_cuda_generator():
    assert uniform([0, 0, 42, 42], [0, 1, 0, 1]) == pytest.approx([0.3990, 0.9722, 0.6130, 0.9877], abs=5e-5)


def test_draws_predict_the_close_calls_in_the_papers_logs():
    with (Path(__file__).parents[2] / "data" / "close_calls.csv").open() as file:
        calls = [call for call in csv.DictReader(file) if abs(float(call["p_x"]) - float(call["p_y"])) > 0.03]
    predicted = 0
    for call in calls:
        x, y = call["names_key"].split("_")
        seed = Group("", 0, "", x, y, call["relief_name"], int(call["seed"]), True).draw_seed()
        assert seed == int(call["gen_seed"])
        stride = 4 if "32B" in call["model"] else 8
        (likelier, first), (rest, second) = sorted(
            [(float(call["p_x"]) ** (1 / 0.7), x), (float(call["p_y"]) ** (1 / 0.7), y)], reverse=True
        )
        draw = uniform(seed, int(call["turn"]) * stride)[0]
        predicted += (first if draw * (likelier + rest) <= likelier else second) == call["picked"]
    assert len(calls) == 228
    assert predicted >= 224
