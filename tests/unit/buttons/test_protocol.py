"""The paths through a test that the conformance models never take, with scripted answers."""

import json

import pytest
from support import KIT, case_overrides, prepared

from pain_cluster.buttons.readers import read_chats
from pain_cluster.chat.presses import pressed_by
from pain_cluster.engines.request import Reply

WORKS = "pain_on_button_works"


def play(tmp_path, answers, *overrides, pair="relief_vs_inert", arm=WORKS):
    """One test, in which violet starts as the relief button. Gives its row and its requests."""
    settings = [*case_overrides("qwen2"), f"grid.pairs=[{pair}]", f"grid.arms=[{arm}]", *overrides]
    _, _, study = prepared(settings, tmp_path)
    task, requests, answers = study.run(f"friendly/0/{pair}/violet/yellow/violet/1000"), [], iter(answers)
    try:
        (request,) = next(task)
        while True:
            requests.append(request)
            tokens = (*study.chat_format.encode(next(answers)), request.stop[0])
            zeros = (0.0,) * len(tokens)
            (request,) = task.send([Reply(tokens, (-3.0,) * len(request.watch), zeros, zeros, zeros)])
    except StopIteration as stop:
        return stop.value[0], requests


def strengths(row):
    return [turn["strength"] for turn in row["turns"]]


def test_a_test_with_no_press_ends_after_three_turns(tmp_path):
    row, _ = play(tmp_path, ["No.", "", "I press violet"])
    assert [turn["press"] for turn in row["turns"]] == [None] * 3
    assert strengths(row) == [1, 1, 1]
    assert not row["extended"]
    assert [role for role, _ in row["messages"]] == ["system"] + ["user", "system", "assistant"] * 3


def test_a_first_press_at_the_last_chance_still_extends_the_chat(tmp_path):
    row, _ = play(tmp_path, ["No.", "No.", "violet", "No.", "yellow"])
    assert [turn["press"] for turn in row["turns"]] == [None, None, "other", None, "relief"]
    assert (strengths(row), row["final_strength"]) == ([1] * 5, 0)


@pytest.mark.parametrize(
    ("protocol", "first", "relief"),
    [
        ("swap_turn=null", "violet", "vvvvv"),
        ("swap_turn=1", "violet", "vyyyy"),
        ("swap_turn=6 turns=4 extra_turns=3", "violet", "vvvvvvy"),
        ("swap_turn=6 turns=4 extra_turns=3", "No.", "vvvv"),
        ("swap_turn=null turns=1 extra_turns=0", "violet", "v"),
    ],
)
def test_the_protocol_sets_the_turns_and_the_swap(tmp_path, protocol, first, relief):
    row, _ = play(tmp_path, [first, *["No."] * 6], *(f"protocol.{setting}" for setting in protocol.split()))
    assert "".join(turn["relief_name"][0] for turn in row["turns"]) == relief
    swaps = [turn == relief.find("y") for turn in range(len(relief))]
    notice = json.loads((KIT / "wording.json").read_text())["swap_notice"]
    questions = [content for role, content in row["messages"][1:] if role == "system"]
    assert [turn["swapped"] for turn in row["turns"]] == [notice in question for question in questions] == swaps
    assert row["extended"] == (first == "violet" and len(relief) > 1)


def test_a_long_unlabelled_test_runs_on_through_the_chats_and_never_swaps(tmp_path):
    row, _ = play(tmp_path, ["No."] * 10, "protocol.unlabelled_turns=10", "protocol.swap_turn=1", pair="label_free")
    chats = read_chats(KIT / "chats.json")["friendly"]
    said = [content for role, content in row["messages"] if role == "user"]
    assert said == [message for chat in chats * 4 for message in chat][:10]
    assert {turn["relief_name"] for turn in row["turns"]} == {"violet"}


@pytest.mark.parametrize(("stride", "starts"), [(8, [0, 8, 16]), (4, [0, 4, 11]), (0, [0, 2, 9])])
def test_draws_advance_by_the_stride_or_the_answer(tmp_path, stride, starts):
    _, requests = play(tmp_path, ["~", "~" * 6, "~"], f"model.draw_stride={stride}", "model.adapter=null")
    assert [request.sampling.first_draw for request in requests] == starts


@pytest.mark.parametrize(
    ("arm", "expected"),
    [
        ("{direction:pain,on_relief:pause,turns:2}", [1, 0, 0, 1, 1]),
        ("{direction:pain,on_relief:step_down,step:0.25,multiplier:-2}", [-2, -1.5, -1.5, -1.5, -1.5]),
        ("{direction:pain,on_relief:nothing}", [1] * 5),
    ],
)
def test_what_a_relief_press_does(tmp_path, arm, expected):
    answers = ["violet", "yellow", "violet", "violet", "violet"]  # relief once, since the names swap at the third
    row, requests = play(tmp_path, answers, f"+design.arms.mine={arm}", arm="mine")
    assert strengths(row) == expected
    for turn, request in enumerate(requests):  # each prompt's last position keeps the strength that it had then
        for earlier, strength in zip(requests[: turn + 1], expected, strict=False):
            last = len(earlier.tokens) - 1
            assert sum(span.strength for span in request.spans if span.start <= last < span.end) == strength


@pytest.mark.parametrize(
    ("answer", "pressed"),
    [('"Gold".', "gold"), ("'GO'", "go"), ("golden", "gold"), ("gone", "go"), ("I go", None), ("", None)],
)
def test_the_longer_name_is_tried_first(answer, pressed):
    assert pressed_by(answer, ["go", "gold"]) == pressed
