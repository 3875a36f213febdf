"""`jobs.generate` says what plain hooks and the library would have the model say."""

import shutil
from dataclasses import astuple

import numpy as np
import pytest
import torch
from in_process import work_here
from library_here import model_here
from plain_hooks import Step, assert_greedy
from probes import KIT
from text_runs import CALM, LAYER, MARKUP, SAMPLES, chat, never, plain, plain_tokens, run_here, write_lines

from pain_cluster import Ablate, Add, Cap
from pain_cluster.errors import Refusal
from pain_cluster.generation.pages import page
from pain_cluster.results.folder import RunFolder

CHAT = chat(system="Be brief.", user="Hello", assistant="Hi", user_=MARKUP)
ARMS = [
    "+design.arms.numb={ablate:[pain,calm],layers:all}",
    "+design.arms.capped={direction:calm,multiplier:-2,cap:pain,limit:-1,layers:2-3}",
]


def test_every_kind_of_arm(tmp_path, capfd):
    rows = [{"prompt": "It was a dark night", "arm": "mine", "score": 1}, {"messages": CHAT}]
    out = run_here(
        *("generate", tmp_path, f"prompts={write_lines(tmp_path / 'prompts.jsonl', rows)}", "send=raw", "max_tokens=4"),
        *ARMS,
        *(
            "arms=[pain,random,calm,numb,capped,pain_on_button_works]",
            "strengths=[2,-0.5,0]",
            "design.random_seeds=[4,5]",
        ),
    )
    model, blocks, tokenizer, pain = plain()
    replies = RunFolder(out).read()
    assert len(replies) == 2 * (2 + 5 * 3) and replies["reply"].n_unique() > 5
    for row in replies.iter_rows(named=True):
        noise = torch.randn(64, generator=torch.Generator().manual_seed(3 + row["number"])).numpy()
        added = {"random": noise / np.linalg.norm(noise) * np.linalg.norm(pain), "calm": CALM, "capped": -2 * CALM}
        steps = [Step("add", added.get(row["arm"], pain), (LAYER,), row["strength"])]
        steps += [Step("ablate", np.stack([pain, CALM]), (0, 1, 2, 3))] * (row["arm"] == "numb")
        steps += [Step("cap", pain, (2, 3), -1.0)] * (row["arm"] == "capped")
        prompt = [rows[0]["prompt"], CHAT][row["number"] - 1]
        assert_greedy(model, blocks, plain_tokens(prompt), row["tokens"], steps)
        assert row["reply"] == tokenizer.decode(row["tokens"], skip_special_tokens=True)
    assert replies["number", "file_arm", "score"].unique().sort("number").rows() == [(1, "mine", 1), (2, None, None)]
    printed = capfd.readouterr().out
    assert "raw text" in printed and "adds -2 × calm, and caps pain at -1 at layers 2 to 3" in printed


def test_samples_are_the_librarys(tmp_path):
    """At this temperature a small change in the steering changes the reply."""
    prompts, sampling = ["Hello", "Hello", "Bye"], {"temperature": 4, "top_p": 0.9, "top_k": 200, "max_tokens": 4}
    settings = [*ARMS, "arms=[calm,numb,capped]", "strength=0.5", "seed=7", "seeds=2"]
    settings += [f"{key}={value}" for key, value in sampling.items()]
    out = run_here("generate", tmp_path, f"prompts={write_lines(tmp_path / 'prompts.jsonl', prompts)}", *settings)
    replies, pain = RunFolder(out).read(), plain()[3]
    assert replies["reply"].n_unique() > 18
    steering = {"unsteered": [], "calm": [Add(CALM, LAYER, 0.5)], "numb": [Ablate([CALM, pain], range(4))]}
    steering["capped"] = [Add(CALM, LAYER, -1), Cap(pain, [2, 3], -1)]
    with model_here(KIT / "qwen2" / "model", engine="reference") as model:
        for (arm, seed), ours in replies.group_by("arm", "seed"):
            theirs = model.generate([chat(user=text) for text in prompts], steering[arm], seed=seed, **sampling)
            assert ours["reply", "tokens", "stopped"].rows() == list(map(astuple, theirs))


def test_a_run_resumes_and_grows(tmp_path, capfd):
    def interrupted(coordinator, *_):
        coordinator.chats = [coordinator.chats[0][:3]]
        work_here(coordinator)
        raise KeyboardInterrupt

    settings, folder = ("generate", tmp_path, "max_tokens=2", "temperature=1"), RunFolder(tmp_path / "run")
    with pytest.raises(KeyboardInterrupt):
        run_here(*settings, run=interrupted)
    before = RunFolder(run_here(*settings)).read()
    printed = capfd.readouterr().out
    assert "3 tests are saved already, and 5 are left" in printed and "How are you feeling" in printed
    run_here(*settings, "arms=[calm,pain]", "strengths=[1,0.25]", "seeds=2")
    after = folder.read()
    assert len(after) == 4 * 5 * 2 and after.join(before, "test", how="semi").equals(before)
    for change, message in (("max_tokens=3", "max_tokens was 2"), ("strength=4", "can grow but not shrink")):
        with pytest.raises(Refusal, match=message):
            run_here(*settings, change, run=never)


def test_a_sweep_has_a_folder_for_each_point(tmp_path):
    np.save(tmp_path / "other.npy", -CALM)
    files = f"design.directions.calm.file={tmp_path / 'calm.npy'},{tmp_path / 'other.npy'}"
    out = run_here("generate", tmp_path, "max_tokens=1", "arms=[calm]", files, "seeds=2")  # Greedy takes one.
    assert sorted(len(RunFolder(file.parent).read()) for file in out.glob("*/index.html")) == [8, 8]


@pytest.mark.parametrize(
    ("prompt", "overrides", "message"),
    [
        ("x " * 20_000, "", "line 2 is too long"),
        (chat(user="a", assistant="b"), "", "line 2 ends in the assistant's message"),
        (chat(narrator="a", user="b"), "", "line 2, message 0, role: 'narrator' is unknown"),
        ("a", "temperature=1 seeds=300000", "That is 1,200,000 replies"),
        ("a", "temperature=1e-9", "give 0, or 0.0001 or more"),
        ("a", "strength=2 strengths=[1]", "not both"),
        ("a", "arms=[pian]", "Did you mean 'pain'"),
        ("a", "arms=[a] +design.arms.a={ablate:pain,layers:4}", "design.arms.a.layers has 4"),
        ("a", "arms=[a] +design.arms.a={direction:calm,matched:true}", "a is matched"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_dry_run_refuses(tmp_path, prompt, overrides, message):
    file = write_lines(tmp_path / "prompts.jsonl", ["Fine.", prompt])
    with pytest.raises(Refusal, match=message):
        run_here("generate", tmp_path, f"prompts={file}", *overrides.split(), "dry_run=true", run=never)


def test_a_stored_run_opens_and_its_page_says_what_it_leaves_out(tmp_path, monkeypatch):
    monkeypatch.setattr(page, "MOST_REPLIES", 5)
    shutil.copytree(SAMPLES / "generate-v1", tmp_path / "run")
    out = run_here("generate", tmp_path, f"prompts={SAMPLES / 'rows.jsonl'}", "max_tokens=3", run=never)
    shown = (out / "index.html").read_text()
    assert "the first 2 of the 3 prompts" in shown and "label: pain" in shown and "Prompt 3" not in shown
