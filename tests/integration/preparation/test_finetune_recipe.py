"""The adapter must be the recipe's, however the training was split up or interrupted."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch
from in_process import train_here
from peft import LoraConfig, get_peft_model
from safetensors.torch import load
from support import KIT, Here
from transformers import Trainer, TrainingArguments, set_seed

from jobs.finetune import FinetuneCommand, finetune
from jobs.shared.settings import settings_for
from pain_cluster.errors import Refusal, require
from pain_cluster.inputs.materials import Materials, MaterialsConfig
from pain_cluster.inputs.parts import TrainingPair
from pain_cluster.models.adapter import WEIGHTS
from pain_cluster.models.config import FinetuneConfig, ModelConfig
from pain_cluster.models.weights import load_model
from pain_cluster.preparation.checkpoint import STATE, read_checkpoint, write_checkpoint
from pain_cluster.preparation.model import Model
from pain_cluster.preparation.trainer import AdapterTrainer, Peers, batch_of

PAIRS = Materials(MaterialsConfig()).pairs


class Counting(Here):
    """It notes the steps that it takes, and is lost once it has taken `lost_after` of them."""

    def __init__(self, lost_after=None):
        self.steps, self.lost_after = [], lost_after

    def train(self, job, saved):
        def report(step, loss, checkpoint):
            self.steps.append(step)
            if checkpoint:
                write_checkpoint(saved, checkpoint)
            require(len(self.steps) != self.lost_after, "the node was lost")

        require(self.lost_after != 0, "the node was lost")
        trainer = AdapterTrainer(job, "cpu", read_checkpoint(saved))
        trainer.run(report)
        return trainer.result()


class Threads(Here):
    """Workers that sum their tensors in this process. `summed` picks whose tensors count."""

    def __init__(self, size, summed=slice(None)):
        self.size, self.summed = size, summed

    def train(self, job, saved):
        tensors, meeting = [None] * self.size, threading.Barrier(self.size, timeout=60)

        def all_reduce(rank, tensor):
            tensors[rank] = tensor.clone()
            meeting.wait()
            tensor.copy_(sum(tensors[self.summed]))
            meeting.wait()

        peers = [Peers(rank, self.size, partial(all_reduce, rank)) for rank in range(self.size)]
        self.trainers = [AdapterTrainer(job, "cpu", read_checkpoint(saved), each) for each in peers]
        with ThreadPoolExecutor(self.size) as threads:
            list(threads.map(lambda trainer: trainer.run(lambda *_: None), self.trainers))
        return self.trainers[0].result()


def by_transformers(job, folder):
    """The adapter and losses of `Trainer`, set up as in the first release. It leaves a checkpoint at every step."""
    model, config = load_model(job.source.location, job.dtype, "cpu"), job.config
    set_seed(config.seed)
    targets = list(job.shape.family.lora_targets)
    lora = LoraConfig(r=32, lora_alpha=64, lora_dropout=0.05, target_modules=targets, task_type="CAUSAL_LM")
    arguments = TrainingArguments(
        str(folder),
        num_train_epochs=config.epochs,
        per_device_train_batch_size=4,
        gradient_accumulation_steps=4,
        learning_rate=2e-4,
        lr_scheduler_type="cosine",
        warmup_steps=int(config.warmup * job.steps),
        seed=config.seed,
        bf16=job.dtype == "bfloat16",
        use_cpu=True,
        remove_unused_columns=False,
        logging_steps=1,
        save_steps=1,
        report_to=[],
    )
    trainer = Trainer(get_peft_model(model, lora), arguments, batch_of, job.examples)
    trainer.train()
    weights = (folder / f"checkpoint-{job.steps}" / WEIGHTS).read_bytes()
    return load(weights), [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


def model_of(cache, compute=None, family="llama", pairs=PAIRS[:20], dtype="auto", **recipe):
    materials = Materials(MaterialsConfig())
    materials.pairs = pairs
    path = str(KIT / family / "model")
    config = ModelConfig(path=path, adapter="train", dtype=dtype, finetune=FinetuneConfig(**recipe))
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
    saving = {"epochs": 2, "save_minutes": 0, "gradient_checkpointing": True}
    with pytest.raises(Refusal, match="was lost"):
        _ = model_of(tmp_path, Counting(lost_after=1), **saving).adapter
    resumed = model_of(tmp_path, Counting(), **saving)
    assert losses_of(resumed) == pytest.approx(losses_of(straight), abs=1e-4)
    assert resumed.compute.steps == [2, 3, 4]
    torch.testing.assert_close(load(resumed.adapter.weights), load(straight.adapter.weights), atol=1e-6, rtol=0)
    assert not list(tmp_path.glob("adapters/*.checkpoint"))

    assert model_of(tmp_path, Counting(lost_after=0), epochs=2).adapter == resumed.adapter
    for change in ({"seed": 1}, {"pairs": PAIRS[1:21]}):
        with pytest.raises(Refusal, match="was lost"):
            _ = model_of(tmp_path, Counting(lost_after=0), epochs=2, **change).adapter


@pytest.mark.parametrize(("dtype", "saved_steps"), [("float32", [0, 1, 2]), ("bfloat16", [0])])
def test_one_worker_takes_the_steps_of_transformers_and_resumes_its_checkpoints(tmp_path, dtype, saved_steps):
    """With dropout. The first release saved such checkpoints, within an epoch and at its end."""
    recipe = {"dtype": dtype, "epochs": 2, "warmup": 0.3, "seed": 5}
    weights, losses = by_transformers(model_of(tmp_path, **recipe).finetune, tmp_path)
    for step in saved_steps:
        model = model_of(tmp_path / str(step), Counting(), **recipe)
        if step:
            parts = {file.name: np.fromfile(file, np.uint8) for file in (tmp_path / f"checkpoint-{step}").iterdir()}
            name = next(tmp_path.glob("0/adapters/*/training.json")).parent.name
            write_checkpoint(model.cache / "adapters" / f"{name}.checkpoint", parts)
        assert losses_of(model) == pytest.approx(losses, abs=1e-5)
        assert model.compute.steps == list(range(step + 1, 5))
        torch.testing.assert_close(load(model.adapter.weights), weights, atol=1e-7, rtol=0)


@pytest.mark.parametrize(("workers", "lost_after"), [(3, None), (7, 1)])
def test_any_number_of_workers_takes_the_steps_of_one(tmp_path, workers, lost_after):
    """Neither number divides 16, and the 4 pairs of an epoch's last step leave some of 7 workers none."""
    recipe = {"epochs": 2, "dropout": 0, "save_minutes": 0}
    if lost_after:
        with pytest.raises(Refusal, match="was lost"):
            _ = model_of(tmp_path, Counting(lost_after), **recipe).adapter
    alone, together = model_of(tmp_path / "alone", **recipe), model_of(tmp_path, Threads(workers), **recipe)
    assert losses_of(together) == pytest.approx(losses_of(alone), abs=1e-5)
    torch.testing.assert_close(load(together.adapter.weights), load(alone.adapter.weights), atol=1e-5, rtol=0)
    first, *others = (trainer.weights for trainer in together.compute.trainers)
    assert all(all(map(torch.equal, first, other)) for other in others)


def test_workers_drop_different_inputs_and_resume_to_the_same_ones(tmp_path):
    job = model_of(tmp_path, pairs=PAIRS[:1] * 2, epochs=3, dropout=0.5, save_minutes=0).finetune

    def run(rank, checkpoint):
        """The other worker is taken to have the same gradients."""
        trainer, reports = AdapterTrainer(job, "cpu", checkpoint, Peers(rank, 2, lambda tensor: tensor.mul_(2))), []
        trainer.run(lambda *report: reports.append(report))
        return [step.loss for step in trainer.history], reports

    (first, reports), (second, _) = run(0, {}), run(1, {})
    assert first[0] == second[0] and first[1] != second[1]  # A new adapter adds nothing, whatever is dropped.
    assert run(1, reports[0][2])[0] != first == run(0, reports[0][2])[0]


def test_a_sum_that_leaves_a_worker_out_is_refused(tmp_path):
    with pytest.raises(Refusal, match="At step 1 the workers' sum has"):
        _ = model_of(tmp_path, Threads(2, summed=slice(1))).adapter


def test_workers_with_different_copies_of_the_model_are_refused(tmp_path, monkeypatch):
    model = model_of(tmp_path, Threads(2))
    copies = [load_model(model.source.location, "float32", "cpu") for _ in range(2)]
    copies[1].model.layers[1].mlp.up_proj.weight.data *= 1.001
    monkeypatch.setattr("pain_cluster.preparation.trainer.load_model", lambda *_: copies.pop())
    with pytest.raises(Refusal, match="The workers loaded different weights"):
        _ = model.adapter


def test_a_last_gradient_that_is_not_finite_is_refused(tmp_path):
    """No later loss would show it."""
    trainer = AdapterTrainer(model_of(tmp_path, pairs=PAIRS[:4], epochs=1).finetune, "cpu", {})
    trainer.weights[0].register_hook(lambda gradient: gradient + torch.inf)
    with pytest.raises(Refusal, match="The gradient at step 1 is not finite"):
        trainer.run(lambda *_: None)


@pytest.mark.parametrize(("state", "why"), [(b'{"version": 3}', "by a newer"), (b"{", "is damaged")])
def test_a_checkpoint_that_cannot_be_read_is_named(tmp_path, state, why):
    write_checkpoint(tmp_path / "a.checkpoint", {STATE: np.frombuffer(state, np.uint8)})
    with pytest.raises(Refusal, match=f"a.checkpoint .*{why}.*Delete it"):
        read_checkpoint(tmp_path / "a.checkpoint")


@pytest.mark.parametrize(("family", "modules"), [("phi3", "down o"), ("gemma2", "down gate k o q up v")])
def test_the_modules_that_are_trained(tmp_path, family, modules):
    weights = load(model_of(tmp_path, family=family, pairs=PAIRS[:4], epochs=1).adapter.weights)
    assert sorted({key.split(".")[-3].removesuffix("_proj") for key in weights}) == modules.split()
    assert all(32 in tensor.shape and tensor.dtype == torch.float32 and tensor.any() for tensor in weights.values())


def test_the_command_copies_its_adapter_out_and_never_over_another(tmp_path, monkeypatch):
    monkeypatch.setattr("actors.training.ClusterTraining.run", train_here)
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
