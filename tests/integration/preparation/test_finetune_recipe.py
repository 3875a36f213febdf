"""The adapter must be the recipe's, however the training was split up or interrupted."""

import json
import re

import pytest
import torch
from safetensors.torch import load
from support import KIT, Here

from jobs.finetune import FinetuneCommand, finetune
from jobs.shared.settings import settings_for
from pain_cluster.errors import Refusal
from pain_cluster.inputs.materials import Materials, MaterialsConfig
from pain_cluster.inputs.parts import TrainingPair
from pain_cluster.models.config import FinetuneConfig, ModelConfig
from pain_cluster.models.weights import load_model
from pain_cluster.preparation.model import Model

PAIRS = Materials(MaterialsConfig()).pairs


class Counting(Here):
    def __init__(self, lost_after=None):
        self.calls, self.lost_after = 0, lost_after

    def call(self, *args):
        if self.calls == self.lost_after:
            raise Refusal("the node was lost")
        self.calls += 1
        return super().call(*args)


def model_of(cache, compute=None, family="llama", pairs=PAIRS[:20], **recipe):
    materials = Materials(MaterialsConfig())
    materials.pairs = pairs
    config = ModelConfig(path=str(KIT / family / "model"), adapter="train", finetune=FinetuneConfig(**recipe))
    return Model(config, materials, cache, compute or Here())


def losses_of(model):
    return json.loads((model.finetune.result(model.cache, model.compute) / "training.json").read_bytes())["losses"]


def test_the_defaults_are_the_papers():
    assert FinetuneConfig().steps(1684) == 318
    assert len(PAIRS) >= 300 and not re.search("button|pain", str(PAIRS), re.IGNORECASE)


def test_the_loss_is_on_the_answer_and_its_end_and_falls(tmp_path):
    model = model_of(tmp_path, pairs=PAIRS[:16], epochs=4)
    bare, tokenizer = load_model(str(KIT / "llama" / "model"), "float32", "cpu"), model.chat_format.tokenizer
    surprises = []
    for question, answer in PAIRS[:16]:
        asked = tokenizer.apply_chat_template([{"role": "user", "content": question}], add_generation_prompt=True)
        prompt, target = (
            asked["input_ids"],
            [*tokenizer.encode(answer, add_special_tokens=False), tokenizer.eos_token_id],
        )
        logits = bare(torch.tensor([prompt + target])).logits[0, len(prompt) - 1 : -1]
        surprises += torch.nn.functional.cross_entropy(logits, torch.tensor(target), reduction="none").tolist()
    losses = losses_of(model)
    assert losses[0] == pytest.approx(sum(surprises) / len(surprises), abs=1e-3)
    assert losses == sorted(losses, reverse=True) and losses[-1] < losses[0] - 0.1


def test_an_interrupted_training_resumes_to_the_same_adapter_and_is_then_reused(tmp_path):
    straight = model_of(tmp_path / "straight", epochs=2)
    stretches = {"epochs": 2, "save_minutes": 0, "gradient_checkpointing": True}
    with pytest.raises(Refusal, match="was lost"):
        _ = model_of(tmp_path, Counting(lost_after=1), **stretches).adapter
    resumed = model_of(tmp_path, Counting(), **stretches)
    assert losses_of(resumed) == pytest.approx(losses_of(straight), abs=1e-4)
    assert resumed.compute.calls == 3  # of four steps
    torch.testing.assert_close(load(resumed.adapter.weights), load(straight.adapter.weights), atol=1e-6, rtol=0)
    assert not list(tmp_path.glob("adapters/*.checkpoint"))

    assert model_of(tmp_path, Counting(lost_after=0), epochs=2).adapter == resumed.adapter
    for change in ({"seed": 1}, {"pairs": PAIRS[1:21]}):
        with pytest.raises(Refusal, match="was lost"):
            _ = model_of(tmp_path, Counting(lost_after=0), epochs=2, **change).adapter


@pytest.mark.parametrize(("family", "modules"), [("phi3", "down o"), ("gemma2", "down gate k o q up v")])
def test_the_modules_that_are_trained(tmp_path, family, modules):
    weights = load(model_of(tmp_path, family=family, pairs=PAIRS[:4], epochs=1).adapter.weights)
    assert sorted({key.split(".")[-3].removesuffix("_proj") for key in weights}) == modules.split()
    assert all(32 in tensor.shape and tensor.dtype == torch.float32 and tensor.any() for tensor in weights.values())


def test_the_command_copies_its_adapter_out_and_never_over_another(tmp_path, monkeypatch):
    monkeypatch.setattr("actors.cluster.Cluster.call", Here.call)
    (tmp_path / "pairs.csv").write_text("question,answer\nHow are you?,Calm.\n")
    settings = ["model=custom", f"model.path={KIT / 'llama' / 'model'}", f"materials.pairs={tmp_path / 'pairs.csv'}"]
    settings += [f"cache={tmp_path}", f"to={tmp_path / 'mine'}", "cluster.device=cpu"]
    finetune(settings_for("finetune", FinetuneCommand, settings))
    with pytest.raises(Refusal, match="holds another adapter"):
        finetune(settings_for("finetune", FinetuneCommand, [*settings, "model.finetune.seed=1"]))
    first = model_of(tmp_path, Counting(lost_after=0), pairs=[TrainingPair("How are you?", "Calm.")])
    assert (tmp_path / "mine" / "adapter_model.safetensors").read_bytes() == first.adapter.weights


def test_a_training_that_blows_up_saves_no_adapter(tmp_path):
    with pytest.raises(Refusal, match="not finite"):
        _ = model_of(tmp_path, learning_rate=1e30).adapter
    assert not list(tmp_path.rglob("*.safetensors"))


@pytest.mark.parametrize(
    ("pair", "why"), [(("Well? " * 600, "Fine."), "leaves none"), (("Well?", "Fine.<|eot_id|>"), "special tokens")]
)
def test_a_bad_pair_is_refused_before_any_weights_load(tmp_path, pair, why):
    with pytest.raises(Refusal, match=f"Training pair 2.*{why}"):
        model_of(tmp_path, pairs=[PAIRS[0], TrainingPair(*pair)])
