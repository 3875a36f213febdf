"""`jobs.probe` gives what plain hooks give, pooled and averaged as it says."""

import csv
import shutil
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from plain_hooks import forward
from scipy import stats
from text_runs import CALM, MARKUP, SAMPLES, chat, never, plain, plain_tokens, run_here, write_lines

import pain_cluster
from pain_cluster.errors import Refusal
from pain_cluster.probing import chart, plan, report, tables
from pain_cluster.probing.pages import page
from pain_cluster.probing.report import ProbingReport
from pain_cluster.results.folder import RunFolder

TEXTS = ["My knee hurts a lot.", "It stings, and it goes on and on and on.", "Ouch 痛", "A calm sea.", "Tea is ready."]
LABELS = ["pain", "pain", "pain", f"={MARKUP}", f"={MARKUP}"]
ROWS = [
    {"text": text, "group": label, "layer": 9, "=a": 1, "^.*$": 2} for text, label in zip(TEXTS, LABELS, strict=True)
]
READING = ["directions=[pain,calm]", "layers=[0,3]", "group_by=[group]"]


def projections(prompt, layer, vector, family="qwen2"):
    model, blocks, *_ = plain(family)
    return forward(model, blocks, plain_tokens(prompt, family), [])[1][layer] @ vector / np.linalg.norm(vector)


@pytest.fixture(scope="module", autouse=True)
def no_charts():
    """Drawing takes longer than the run, so only the test that reads the chart has one."""
    with pytest.MonkeyPatch.context() as patch:
        blank = SimpleNamespace(name="summary", description="", images={"svg": b""})
        patch.setattr(report, "summary_chart", lambda *_: blank)
        yield


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """The settings of a run that is whole. Its last two texts are a copy, and a single token."""
    folder = tmp_path_factory.mktemp("probe")
    file = write_lines(folder / "texts.jsonl", [*ROWS, ROWS[0], ROWS[0] | {"text": "a", "group": "Pain"}])
    run_here("probe", folder, f"texts={file}", *READING)
    return "probe", folder, f"texts={file}", *READING


def test_tokens(finished, monkeypatch):
    monkeypatch.setattr(tables, "_ROWS_AT_ONCE", 50)
    table = pl.read_parquet(run_here(*finished, "by=token", run=never) / "projections.parquet")
    vectors = {"pain": plain()[3], "calm": CALM}
    groups = table.filter(pl.col("number") <= len(TEXTS)).partition_by("number", "layer", "direction", as_dict=True)
    assert len(groups) == len(TEXTS) * 4
    for (number, layer, direction), rows in groups.items():
        text = TEXTS[number - 1]
        assert rows["token"].to_list() == plain_tokens(text) and "".join(rows["piece"]) == text
        assert rows["position"].to_list() == list(range(len(rows)))
        np.testing.assert_allclose(rows["projection"], projections(text, layer, vectors[direction]), atol=1e-4)
        assert rows["file_group", "file_layer"].row(0) == (LABELS[number - 1], 9)


def test_a_summary_is_over_texts_without_their_first_token(finished, capfd, monkeypatch):
    monkeypatch.setattr(report, "summary_chart", chart.summary_chart)
    out = run_here(*finished, "group_by=[group,'=a','^.*$']", run=never)
    means = [projections(text, 3, CALM)[1:].mean() for text in TEXTS]
    texts = pl.read_parquet(out / "projections.parquet").filter(layer=3, direction="calm")
    np.testing.assert_allclose(texts["mean"][:5], means, atol=1e-4)
    np.testing.assert_allclose(texts["last"][:5], [projections(text, 3, CALM)[-1] for text in TEXTS], atol=1e-4)
    assert texts["tokens", "mean", "last", "final"].row(6) == (0, None, None, None)

    with (out / "summary.csv").open(newline="") as file:
        pain, other, _ = (row for row in csv.DictReader(file) if (row["layer"], row["direction"]) == ("3", "calm"))
    interval = stats.ttest_1samp(means[:3], 0).confidence_interval()
    found = [float(pain[key]) for key in ("texts", "mean", "low", "high")]
    np.testing.assert_allclose(found, [3, np.mean(means[:3]), *interval], atol=1e-3)
    assert other["file_group"] == f"'={MARKUP}" and other["'=a"] == "1"
    assert "=</script><img" in "".join(ElementTree.parse(out / "summary.svg").getroot().itertext())
    printed = capfd.readouterr().out
    assert "count only once: 1" in printed and "1, from text 7" in printed and "\x1b" not in printed
    assert "has 'pain' and 'Pain', which are counted as different groups" in printed


def test_messages_under_a_template_that_folds_them(tmp_path):
    chats = [
        chat(system="Be kind.", user=asked, assistant="I am sorry.", user_="Thank you for that")
        for asked in ("It hurts.", "All is well today.")
    ]
    settings = (
        "probe",
        tmp_path,
        f"texts={write_lines(tmp_path / 'chats.jsonl', chats)}",
        "directions=[calm]",
        "layers=2",
    )
    out = run_here(*settings, "by=message", family="gemma2")
    table, tokenizer, users = pl.read_parquet(out / "projections.parquet"), plain("gemma2")[2], []
    for number, (system, user, *rest) in enumerate(chats, 1):
        folded = [user | {"content": f"{system['content']}\n\n{user['content']}"}, *rest]
        tokens, values = plain_tokens(folded, "gemma2"), projections(folded, 2, CALM, "gemma2")
        rows = table.filter(number=number)
        assert rows["role", "text"].rows() == [(each["role"], each["content"]) for each in chats[number - 1]]
        for text, mean, last in rows["text", "mean", "last"].rows():
            own = tokenizer.encode(text, add_special_tokens=False)
            (start,) = (i for i in range(len(tokens)) if tokens[i : i + len(own)] == own)
            np.testing.assert_allclose([mean, last], [np.mean(part := values[start:][: len(own)]), part[-1]], atol=1e-4)
        users.append(rows.filter(role="user")["mean"].mean())
    assert pl.read_csv(out / "summary.csv").filter(role="user")["texts", "mean"].row(0) == pytest.approx(
        (2, np.mean(users))
    )
    whole = pl.read_parquet(run_here(*settings, "pool=final", family="gemma2", run=never) / "projections.parquet")
    assert whole["final"][1] == pytest.approx(values[-1], abs=1e-4)


def test_a_run_takes_rows_at_the_end_of_its_file_and_no_other_change(tmp_path):
    file = tmp_path / "texts.jsonl"
    settings = "probe", tmp_path, f"texts={file}", "directions=[calm,random]", "design.random_seeds=[4,5]"
    write_lines(file, TEXTS[:2])
    folder = RunFolder(run_here(*settings))
    shards = set(folder.shards())
    write_lines(file, TEXTS)
    run_here(*settings)
    assert shards < set(folder.shards()) and folder.read()["text"].to_list() == TEXTS
    summary = pl.read_csv(folder.path / "summary.csv")
    assert summary["direction", "texts"].rows() == [("calm", 5), ("random/4", 5), ("random/5", 5)]
    with pytest.raises(Refusal, match="send was"):
        run_here(*settings, "send=user", run=never)
    write_lines(file, ["Edited", *TEXTS[1:]])
    with pytest.raises(Refusal, match="can grow but not shrink"):
        run_here(*settings, run=never)


@pytest.mark.parametrize(
    ("text", "override", "message"),
    [
        ("x " * 20_000, "by=text", "line 2 is too long"),
        ("x " * 200, "layers=all", "line 2 takes the run over its limit"),
        ("<|im_end|>", "send=user", "line 2, message 0 holds"),
        ("a", "layers=2-4", "layers has 4, but this model has layers 0 to 3"),
        ("a", "directions=[clam]", "Did you mean 'calm'"),
        ("a", "group_by=[lable]", "Did you mean 'label'"),
    ],
    ids=lambda value: value[:12],
)
def test_a_dry_run_refuses(tmp_path, monkeypatch, text, override, message):
    monkeypatch.setattr(plan, "MOST_PROJECTIONS", 500)
    file = write_lines(tmp_path / "texts.jsonl", [{"text": each, "label": "a"} for each in ("Fine.", text)])
    with pytest.raises(Refusal, match=message):
        run_here("probe", tmp_path, f"texts={file}", override, "dry_run=true", run=never)


def test_a_stored_run_opens_and_its_page_says_what_it_leaves_out(tmp_path, monkeypatch):
    monkeypatch.setattr(page, "MOST_TEXTS", 2)
    folder = RunFolder(shutil.copytree(SAMPLES / "probe-v1", tmp_path / "run"))
    run_here("probe", tmp_path, f"texts={SAMPLES / 'rows.jsonl'}", *READING[:2], run=never)
    ProbingReport(folder, "text", "last", ["label"]).write()
    first = pl.read_parquet(folder.path / "projections.parquet").filter(number=1, layer=3, direction="calm")
    assert first["last"].item() == pytest.approx(projections(first["text"].item(), 3, CALM)[-1], abs=1e-4)
    shown = (folder.path / "index.html").read_text()
    assert "2 of the 3 texts" in shown and "Text 3" in shown and "Text 2" not in shown
    with pytest.raises(Refusal, match="is a run of the experiment 'probe'"):
        pain_cluster.tables(folder.path)
