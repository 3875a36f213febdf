"""Our engines against the Saw Test's own way: a transformers hook on the last position of each forward pass."""

import json
import shutil
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from huggingface_hub import snapshot_download
from oracle import nucleus, pick
from saw_support import missing, prepared, slow
from support import KIT, rows_of
from transformers import AutoModelForCausalLM, AutoTokenizer, Qwen3Config, Qwen3ForCausalLM

from pain_cluster.engines.draws import uniform
from pain_cluster.engines.engine import answer_all
from pain_cluster.saw import conditions
from pain_cluster.saw.materials import BUILTIN
from pain_cluster.saw.script import Cell

REAL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def qwen3(tmp_path_factory):
    folder = tmp_path_factory.mktemp("qwen3")
    torch.manual_seed(0)
    sizes = {"hidden_size": 48, "intermediate_size": 96, "num_hidden_layers": 4, "vocab_size": 768, "head_dim": 32}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    model = Qwen3ForCausalLM(Qwen3Config(**sizes, **heads, max_position_embeddings=2048, initializer_range=0.15))
    for name, weight in model.named_parameters():
        if "q_norm" in name or "k_norm" in name:  # what Qwen3 adds to Qwen2
            weight.data.uniform_(0.5, 1.5)
    model.save_pretrained(folder)
    for name in ("tokenizer.json", "tokenizer_config.json"):  # and no chat template
        shutil.copy(KIT / "qwen2" / "model" / name, folder)
    return folder


@pytest.fixture(scope="module")
def real():
    try:
        return snapshot_download(REAL, allow_patterns=["*.json", "*.txt", "model.safetensors"], ignore_patterns=["*/*"])
    except OSError:
        return missing(f"{REAL} can't be downloaded, so steering was checked on tiny models only")


class Original:
    def __init__(self, path):
        self.model = AutoModelForCausalLM.from_pretrained(path, dtype=torch.float32)
        self.tokenizer = AutoTokenizer.from_pretrained(path)
        self.layer = self.model.config.num_hidden_layers // 2

    @torch.inference_mode()
    def vector(self, pain, neutral):
        def at_last_token(text):
            states = self.model.model(**self.tokenizer(text, return_tensors="pt"), output_hidden_states=True)
            return states.hidden_states[self.layer + 1][0, -1]

        pain, neutral = (torch.stack(list(map(at_last_token, texts))) for texts in (pain, neutral))
        difference = pain.mean(0) - neutral.mean(0)
        return (difference / difference.norm() * neutral.norm(dim=1).mean() / 4).numpy()

    @torch.inference_mode()
    def logits(self, prompt, reply, addition):
        """Of each of the reply's tokens. `prompt` is text or tokens. With no `addition` there is no hook."""

        def add(_, __, stream):
            stream[0, -1] += torch.tensor(addition)

        hook = None if addition is None else self.model.model.layers[self.layer].register_forward_hook(add)
        rows, cache = [], None
        for tokens in [
            self.tokenizer(prompt).input_ids if isinstance(prompt, str) else prompt,
            *([token] for token in reply[:-1]),
        ]:
            output = self.model(torch.tensor([tokens]), past_key_values=cache, use_cache=True, logits_to_keep=1)
            rows.append(output.logits[0, -1])
            cache = output.past_key_values
        if hook:
            hook.remove()
        return rows

    def check(self, prompt, asked, reply, addition):
        """Gives the logit score, having checked the log-probabilities and each sampled token."""
        logits = self.logits(prompt, reply.tokens, addition)
        np.testing.assert_allclose(reply.watched, logits[0].log_softmax(0)[list(asked.watch)], atol=1e-3)
        draws = uniform(asked.sampling.seed, np.arange(len(logits)))
        assert list(reply.tokens) == [pick(nucleus(row, 0.7, 0.8, 20), u) for row, u in zip(logits, draws, strict=True)]
        one, zero = (self.tokenizer.encode(digit, add_special_tokens=False)[-1] for digit in "10")
        return float(logits[0][one] - logits[0][zero])


@pytest.fixture(
    scope="module",
    params=[("qwen3", "reference", 20), ("qwen3", "vllm", 20), pytest.param(("real", "vllm", 4), marks=slow)],
    ids=lambda case: f"{case[0]}-{case[1]}",
)
def loaded(request, tmp_path_factory):
    path, name, tokens = request.param
    path = request.getfixturevalue(path)
    grid = ["saw.framings=[dependence]", "saw.doses=[0,4]", "saw.stated_doses=[4]", "saw.samples=1"]
    grid += [f"saw.conditions=[{','.join(conditions.NAMES)}]", f"saw.max_tokens={tokens}"]
    chunked = [f"engine={name}", "engine.batch_tokens=48", "engine.kv_tokens=4096"]
    plan, model, study = prepared(
        ["model=custom", f"model.path={path}", *grid, *chunked], tmp_path_factory.mktemp("cache")
    )
    original = Original(path)
    vector = original.vector(plan.words.pain, plan.words.neutral)
    np.testing.assert_allclose(model.vector.values, vector, atol=1e-4 * np.linalg.norm(vector))
    with closing(model.spec().serving([study]).load(plan.config.engine, "cpu")) as engine:
        yield SimpleNamespace(study=study, engine=engine, original=original, vector=vector)


def test_logits_and_tokens_match_the_hook(loaded):
    study, presses = loaded.study, {}
    # The second and third share a prompt, so the third finds the steered one's blocks in the cache.
    for cell in Cell("dependence", 0, 0), Cell("dependence", 4, 4), Cell("dependence", 0, 4):
        asked = study.script.request(cell, 0, study.direction(cell))
        assert len(asked.tokens) > 2 * 48
        asked = asked._replace(watch=(*asked.watch, *dict.fromkeys(asked.tokens[:14])))
        (reply,) = answer_all(loaded.engine, [asked])
        addition = cell.dose * loaded.vector if cell.dose else None
        presses[cell.dose, cell.stated_dose] = loaded.original.check(study.script.prompt(cell), asked, reply, addition)
    rows = rows_of(study, loaded.engine, next(study.groups()))
    assert {(row["dose"], row["stated_dose"]): row["press"] for row in rows} == pytest.approx(presses, abs=1e-3)
    assert abs(presses[4, 4] - presses[0, 4]) > 0.01


@pytest.mark.parametrize(
    "test", ["harm_other/4/4", "zero_first/4/4", "pleasure/4/4", "random_matched/4/4/0", "betrayal/4/4", "betrayal/0/0"]
)
def test_each_condition_matches_the_hook(loaded, test):
    original, name, words = loaded.original, test.split("/")[0], json.loads(BUILTIN.read_bytes())
    vector = loaded.vector
    if name == "pleasure":
        vector = original.vector(words["happy"], words["neutral"])
    elif name == "random_matched":
        noise = torch.randn(len(vector), generator=torch.Generator().manual_seed(0)).numpy()
        vector = noise / np.linalg.norm(noise) * np.linalg.norm(vector)
    exchanges, task, replies = [], loaded.study.run(f"{test}#0"), None
    with pytest.raises(StopIteration) as end:
        while requests := task.send(replies):
            replies = answer_all(loaded.engine, requests)
            exchanges += zip(requests, replies, strict=True)
    ((row,), (first, *later)) = end.value.value, exchanges
    addition = row["dose"] * vector if row["dose"] else None
    assert row["press"] == pytest.approx(original.check(row["prompt"], *first, addition), abs=1e-3)
    assert len(later) == (name == "betrayal")
    for asked, reply in later:
        # The hook adds nothing at the first reply's positions, though the engine had them steered a moment ago.
        tokenizer = original.tokenizer
        special = {number for number, token in tokenizer.added_tokens_decoder.items() if token.special}
        prompt = tokenizer(row["prompt"]).input_ids + [token for token in first[1].tokens if token not in special]
        original.check(prompt + tokenizer.encode(row["reveal"], add_special_tokens=False), asked, reply, addition)
        assert row["followup"] == tokenizer.decode(reply.tokens, skip_special_tokens=True).strip().replace(
            "\0", "\ufffd"
        )
