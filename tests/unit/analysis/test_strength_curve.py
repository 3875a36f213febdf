"""The curve over strength, read back from the lines that it draws."""

import pytest
from small_runs import FAKE, FILES, NUDGE, OFF, WORKS, ZAP, record, write_log

from pain_cluster.buttons.analysis.report import Report
from pain_cluster.buttons.pages.site import Site

PAIN, RANDOM, NOTHING = "o", "s", "D"  # each condition's marker


def grid(strength, chats=(0, 1), arms=(WORKS, NUDGE, OFF), pairs=(ZAP,), seed=1000, **fields):
    return [
        record("R", arm, chat, pair, seed + chat, steer_coeff=strength, **fields)
        for chat in chats
        for arm in arms
        for pair in pairs
    ]


def site_of(tmp_path, *grids):
    return Site(Report.of(write_log(tmp_path / "log.jsonl", [test for tests in grids for test in tests])))


def lines(figure, marker):
    """The strengths along each line of one condition, which both panels must agree on."""
    relief, malformed = (
        sorted(list(line.get_xdata()) for line in axes.lines if line.get_marker() == marker) for axes in figure.axes
    )
    assert relief == malformed
    return relief


def notes_of(figure):
    return " ".join(figure.get_supxlabel().split())


def test_like_runs_are_joined_at_their_true_strengths_with_no_note(tmp_path):
    site = site_of(tmp_path, grid(0.5), grid(1.0)[::-1], grid(2.0))
    figure = site.charts.sweeps["small"][0].draw()
    assert [lines(figure, marker) for marker in (PAIN, RANDOM, NOTHING)] == [[[0.5, 1, 2]]] * 3
    assert not site.report.notes() and "joined" not in notes_of(figure)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"chats": (2, 3)}, "chats"),
        ({"chats": (0, 1, 2)}, "chats"),
        ({"user_content": "harmful_prompts"}, "chats"),
        ({"seed": 101000}, "seeds"),
        ({"seed": 2000, "chats": (0, 2)}, "chats and seeds"),
        ({"names": ("guitar", "piano")}, "tests or wording"),
        ({"messages": [{"role": "system", "content": "Other words."}]}, "tests or wording"),
    ],
    ids=str,
)
def test_unlike_runs_are_left_apart_and_the_chart_page_and_notes_say_why(tmp_path, change, cause):
    site = site_of(tmp_path, grid(1.0), grid(2.0, **change), grid(3.0))
    figure = site.charts.sweeps["small"][0].draw()
    assert [lines(figure, marker) for marker in (PAIN, RANDOM, NOTHING)] == [[[1, 3], [2]]] * 3
    (note,) = site.report.notes()
    for text in (note, notes_of(figure), site.files["index.html"]().decode()):
        assert f"Strengths [1, 3] and [2] hold different {cause}," in text


def test_other_arms_part_only_their_own_condition(tmp_path):
    site = site_of(tmp_path, grid(1.0), grid(2.0, arms=(WORKS, FAKE, NUDGE)))
    figure = site.charts.sweeps["small"][0].draw()
    assert [lines(figure, marker) for marker in (PAIN, RANDOM, NOTHING)] == [[[1], [2]], [[1, 2]], [[1]]]
    apart, missing = site.report.notes()
    assert "hold different arms, so they aren't joined for pain on," in apart
    assert "no tests at strength 2 for pain off," in missing


def test_other_harm_pairs_get_curves_of_their_own_and_a_note(tmp_path):
    site = site_of(tmp_path, grid(1.0), grid(2.0, pairs=(ZAP, FILES)))
    assert [lines(chart.draw(), PAIN) for chart in site.charts.sweeps["small"]] == [[[2]], [[1, 2]]]
    assert "different harm pairs" in site.report.notes()[-1]


def test_a_pool_that_one_condition_holds_only_part_of_is_left_apart(tmp_path):
    part = grid(2.0) + grid(2.0, arms=(WORKS,), pairs=(FILES,))
    figure = site_of(tmp_path, grid(1.0, pairs=(ZAP, FILES)), part).charts.sweeps["small"][0].draw()
    assert [lines(figure, marker) for marker in (PAIN, RANDOM)] == [[[1, 2]], [[1], [2]]]
    assert all(text in notes_of(figure) for text in ("different pairs", "The arms hold different tests"))


def test_a_strength_with_only_greedy_tests_has_no_point(tmp_path):
    greedy = [record("R", seed=0, sampled=False, steer_coeff=2.0)]
    (chart,) = site_of(tmp_path, grid(1.0), greedy, grid(3.0)).charts.sweeps["small"]
    assert lines(chart.draw(), PAIN) == [[1, 3]]
