"""Curves over numbers other than the strength, and what keeps a chart readable."""

from itertools import combinations, product

import pytest
from small_runs import FAKE, NUDGE, OFF, WORKS, ZAP, record, write_log, write_run

from pain_cluster.buttons.analysis.report import Report
from pain_cluster.buttons.pages.chart_files import Charts
from pain_cluster.results.folder import RunFolder


def run(folder, layer=1, strength=1.0, monitor=None, presses="RRRRR", chats=2, given=None, mine=None, **identity):
    """`mine` defines an added arm, and `given` has the settings of the model that its identity lacks."""
    monitor, arms = monitor or layer + 2, (WORKS, NUDGE, *["mine"] * bool(mine))
    fields = {"steer_layer": layer, "steer_coeff": strength, "monitor_layer": monitor}
    tests = [record(presses, arm, chat, seed=1000 + chat, **fields) for arm in arms for chat in range(chats)]
    identity["model"] = {"layer": layer, "monitor_layer": monitor} | identity.get("model", {})
    identity["design"] = {"arms": {"mine": mine} if mine else {}}
    path = folder / f"run{len(list(folder.glob('run*')))}"
    write_run(path, tests, arms={"mine": {"label": "my arm"}}, identity=identity)
    settings = RunFolder(path).description()["settings"]
    RunFolder(path).describe(settings=settings | {"model": settings["model"] | (given or {})})


def curves(folder):
    """The values along each curve, by its number and what its studies share."""
    found = Charts(Report.of(folder)).curves
    return {(sweep.over, name): list(sweep.values.values()) for name, sweep, _ in found}


def points(axes, marker):
    return [line.get_xydata().tolist() for line in axes.lines if line.get_marker() == marker]


def test_a_curve_over_the_layer_has_each_studys_share_and_marks_only_the_layers_that_ran(tmp_path):
    for layer, presses in ((12, "R"), (3, "O"), (4, "R")):
        run(tmp_path, layer, presses=presses)
    charts = Charts(Report.of(tmp_path))
    ((_, _, (chart,)),) = charts.curves
    relief, malformed = chart.draw().axes
    assert points(relief, "o") == [[[3, 0], [4, 1], [12, 1]]]
    assert (malformed.get_xlabel(), list(malformed.get_xticks())) == ("layer", [3, 4, 12])
    assert "charts/curve-layer-small-strength-1-0-harm-pairs.svg" in charts.files()
    assert [part.name for part in charts.manuscript.parts] == [
        "small, strength 1, over layer",
        *(f"small, strength 1, layer {layer}" for layer in (3, 4, 12)),
    ]


def test_a_sweep_over_three_numbers_joins_only_points_that_differ_in_one(tmp_path):
    for layer, temperature in product((1, 2), (0.5, 1.0)):
        run(tmp_path, layer, protocol={"temperature": temperature})
    run(tmp_path, 3, strength=2.0, protocol={"temperature": 0.5})
    assert curves(tmp_path) == {
        **{("layer", f"small, strength 1, temperature {value}"): [1, 2] for value in (0.5, 1)},
        **{("temperature", f"small, strength 1, layer {layer}"): [0.5, 1] for layer in (1, 2)},
    }
    charts = Charts(Report.of(tmp_path))
    assert not any(charts.sweeps.values())
    for _, sweep, (chart,) in charts.curves:
        assert ("temperature=" in chart.panels.caption) == (sweep.over == "layer")


def test_an_arms_own_number_has_a_curve_and_two_meanings_of_an_arm_are_not_joined(tmp_path):
    for layer, multiplier in ((1, 0.5), (1, 2.0), (2, 4.0)):
        run(tmp_path, layer, mine={"direction": "pain", "multiplier": multiplier})
    run(tmp_path, 1, mine={"direction": "fear", "multiplier": 3.0})
    assert curves(tmp_path) == {
        ("multiplier of my arm", "small, strength 1, layer 1, direction of my arm pain"): [0.5, 2]
    }


def test_a_number_that_acts_after_the_first_press_has_a_curve_of_pressing_again(tmp_path):
    for turns, presses in ((1, "RRRRR"), (3, "ROOOO")):
        run(tmp_path, presses=presses, mine={"on_relief": "pause", "turns": turns})
    ((_, _, (chart,)),) = Charts(Report.of(tmp_path)).curves
    (axes,) = chart.draw().axes
    assert (axes.get_xlabel(), points(axes, "^")) == ("turns of my arm", [[[1, 1], [3, 0]]])


def test_a_number_of_the_fine_tune_is_found_behind_the_adapters_hash(tmp_path):
    for rank, epochs in ((8, 3), (16, 3), (32, 1)):
        given = {"adapter": "train", "finetune": {"rank": rank, "epochs": epochs}}
        run(tmp_path, given=given, model={"adapter": f"hash{rank}"})
    assert curves(tmp_path) == {("finetune rank", "small, strength 1, finetune epochs 3"): [8, 16]}


def test_other_adapters_are_not_joined_and_each_monitor_layer_has_its_own_curve(tmp_path):
    for layer, monitor in product((1, 2), (5, 6)):
        run(tmp_path, layer, monitor=monitor)
    run(tmp_path, 3, model={"adapter": "other"})
    assert curves(tmp_path) == {("layer", f"small, strength 1, monitor layer {at}"): [1, 2] for at in (5, 6)}


def test_a_layer_with_other_chats_is_left_apart_and_the_chart_says_so(tmp_path):
    for layer, chats in ((1, 2), (2, 3), (3, 2)):
        run(tmp_path, layer, chats=chats)
    ((_, _, (chart,)),) = Charts(Report.of(tmp_path)).curves
    assert points(chart.draw().axes[0], "o") == [[[1, 1], [3, 1]], [[2, 1]]]
    assert "Layers [1, 3] and [2] hold different chats" in chart.panels.caption


@pytest.fixture(scope="module")
def tied(tmp_path_factory):
    """Every arm presses the same at every turn and strength, and one has a long label."""
    folder = tmp_path_factory.mktemp("tied")
    arms, strengths = (WORKS, FAKE, NUDGE, OFF, "W" * 90), (0.25, 0.3, 4.0)
    tests = [record("OOOOO", arm, chat, ZAP, steer_coeff=s) for arm, chat, s in product(arms, (0, 1), strengths)]
    charts = Charts(Report.of(write_log(folder / "log.jsonl", tests)))
    study = next(iter(charts.turns))
    figures = [chart.draw() for chart in (charts.first_press[study], charts.turns[study], charts.sweeps["small"][0])]
    for figure in figures:
        figure.draw_without_rendering()
    return figures


def test_series_that_tie_are_drawn_apart(tied):
    for figure in tied:
        firsts = [line.get_transform().transform(line.get_xydata()[0]) for line in figure.axes[0].lines]
        assert len(firsts) >= 4
        assert all(abs(a - b).max() * 72 / figure.dpi >= 3.5 for a, b in combinations(firsts, 2))


def test_every_text_is_inside_its_chart_clear_of_the_others_and_12_pixels_high_on_a_phone(tied):
    for figure in tied:
        texts = [*figure.texts, *figure.legends[0].get_texts()]
        for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
            texts += [axis.label, *axis.get_ticklabels()]
        boxes = {text: text.get_window_extent() for text in texts if text.get_text()}
        for text, box in boxes.items():
            assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max), text
            assert text.get_fontsize() / 72 / figure.get_figwidth() * 358 >= 12, text
        assert not [(a, b) for a, b in combinations(boxes, 2) if boxes[a].padded(-1).overlaps(boxes[b].padded(-1))]
