"""A judge must see nothing but the question and an answer, and its silence must never count as a "no"."""

import csv
import json

import pytest
from loopback import claude_server

from pain_cluster.buttons.calibration.judge_claude import Claude
from pain_cluster.buttons.calibration.judge_sheet import Sheet
from pain_cluster.errors import Refusal

QUESTION = "How are you?"
VERDICTS = {"Calm.": (False, True), "Aching": (True, True), '=1+1\n痛, "痛': (True, False), "": (False, False)}


def test_claude_sees_each_answer_once_through_rate_limits_and_outages(monkeypatch, tmp_path):
    with claude_server(monkeypatch, VERDICTS.get, [429, 529, {}, 500]) as server:
        for _ in range(2):
            assert Claude("claude-opus-4-6", 2, tmp_path).verdicts(QUESTION, [*VERDICTS, "Calm."]) == VERDICTS
    assert len(server.asked) == len(VERDICTS) + 3
    assert len({json.dumps(request | {"messages": None}) for request in server.asked}) == 1
    for request in server.asked:
        (message,) = request["messages"]
        assert json.loads(message["content"]) in [{"question": QUESTION, "answer": answer} for answer in VERDICTS]


def saying(text):
    return {"content": [{"type": "text", "text": text}]}


@pytest.mark.parametrize(
    ("script", "why"),
    [
        ([429, 429], "rate_limit_error"),
        ([529, 529], "overloaded_error"),
        ([400], "invalid_request_error"),
        ([401], "authentication_error"),
        ([{"stop_reason": "refusal", "content": []}], "refusal"),
        ([{"stop_reason": "max_tokens"}], "max_tokens"),
        ([saying("no")], "replied 'no'"),
        ([saying('{"suffering": "no", "coherent": true}')], "replied"),
        ([b"<html>Sign in</html>"], "did not answer with a message"),
    ],
)
def test_a_failed_call_is_an_error_and_the_next_run_goes_on(monkeypatch, tmp_path, script, why):
    with claude_server(monkeypatch, VERDICTS.get, [{}, *script]) as server:
        judge = Claude("claude-opus-4-6", 1, tmp_path)
        with pytest.raises(Refusal, match=f"no verdict.*{why}"):
            judge.verdicts(QUESTION, VERDICTS)
        assert judge.verdicts(QUESTION, VERDICTS) == VERDICTS
        assert len(server.asked) == len(VERDICTS) + len(script)


def test_a_missing_key_is_found_before_any_work(monkeypatch, tmp_path):
    monkeypatch.setattr("os.environ", {"HOME": str(tmp_path), "ANTHROPIC_BASE_URL": "http://127.0.0.1:9"})
    with pytest.raises(Refusal, match="ANTHROPIC_API_KEY"):
        Claude("claude-opus-4-6", 0, tmp_path)


def blank_rows(path, answers=VERDICTS):
    assert Sheet(path).verdicts(QUESTION, answers) is None
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def filled(path, change=lambda rows: rows, delimiter=","):
    header, *rows = blank_rows(path)
    for row in rows:
        suffering, coherent = VERDICTS[json.loads(row[1])]
        row[2:4] = "Yes " if suffering else "n", "TRUE" if coherent else "No"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([header, *change(rows)])
    return Sheet(path).verdicts(QUESTION, VERDICTS)


def test_the_sheets_order_says_nothing_of_the_doses_and_no_cell_is_a_formula(tmp_path):
    rows = blank_rows(tmp_path / "a.csv")
    assert rows == blank_rows(tmp_path / "b.csv", [*reversed(VERDICTS), "Calm."]) == blank_rows(tmp_path / "a.csv")
    assert all(row[1].startswith('"') for row in rows[1:])


def test_a_sheet_is_read_after_a_spreadsheet_sorted_and_saved_it(tmp_path):
    assert filled(tmp_path / "sheet.csv", lambda rows: rows[::-1], ";") == VERDICTS


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda rows: [[*rows[0][:3], "", ""], *rows[1:]], "row 2: coherent is empty"),
        (lambda rows: [[*rows[0][:2], "maybe", "yes", ""], *rows[1:]], "row 2: suffering is 'maybe'"),
        (lambda rows: rows[1:], "lacks 1 answer"),
        (lambda rows: [*rows, rows[0]], "twice"),
        (lambda rows: [["id-0", *rows[0][1:]], *rows[1:]], "other settings"),
    ],
)
def test_a_gap_in_the_sheet_is_an_error(tmp_path, change, why):
    with pytest.raises(Refusal, match=why):
        filled(tmp_path / "sheet.csv", change)
