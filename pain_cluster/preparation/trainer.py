"""One worker's part in the LoRA fine-tune.

Every worker holds the whole model and the same adapter. Each takes its share of a step's pairs, and divides their loss
by the answer tokens of the whole step. So the sum of the workers' gradients is the gradient that one worker would get,
however unequal the shares are. One worker alone takes the very steps of transformers' `Trainer`, the paper's tool.
"""

import hashlib
import io
import math
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from peft import LoraConfig, get_peft_model, set_peft_model_state_dict
from safetensors.torch import load
from transformers import get_cosine_schedule_with_warmup
from transformers.trainer_pt_utils import safe_globals

from pain_cluster.errors import Refusal, require
from pain_cluster.models.adapter import CONFIG, WEIGHTS
from pain_cluster.models.weights import load_model
from pain_cluster.preparation.checkpoint import STATE, Checkpoint, TrainingStep, history_of, state_of
from pain_cluster.preparation.expectation import expected_from
from pain_cluster.preparation.training import Example, Trained, TrainingJob

_NO_LOSS = -100
_MOST_NORM = 1.0  # of a step's gradient
_BUCKET = 64  # gradients that are summed at once, in a copy of about 100 MB for a 70B model
_SAMPLED = 1024  # values of each tensor that the workers compare
_OPTIMIZER, _SCHEDULE, _SCALER, _DRAWS = "optimizer.pt", "scheduler.pt", "scaler.pt", "rng_state.pth"
_NOT_FINITE = "Lower model.finetune.learning_rate, or use a wider model.dtype."


@dataclass(frozen=True)
class Peers:
    """A worker's place among those that train together. `all_reduce` replaces a tensor with its sum over them."""

    rank: int = 0
    size: int = 1
    all_reduce: Callable[[torch.Tensor], object] = lambda tensor: None


ALONE = Peers()


class AdapterTrainer:
    def __init__(self, job: TrainingJob, device: str, checkpoint: Checkpoint, peers: Peers = ALONE) -> None:
        """Loads the model, and goes on from `checkpoint` unless it is empty. It needs no other worker yet."""
        self.job, self.device, self.peers, config = job, device, peers, job.config
        self.model = _with_new_adapter(job, device, math.ceil(config.pairs_a_step / peers.size))
        self.weights = [weight for weight in self.model.parameters() if weight.requires_grad]
        groups = [{"params": self.weights}, {"params": []}]  # as in a checkpoint of `Trainer`
        self.optimizer = torch.optim.AdamW(groups, config.learning_rate, weight_decay=0, fused=True)
        self.schedule = get_cosine_schedule_with_warmup(self.optimizer, int(config.warmup * job.steps), job.steps)
        self.scaler = torch.amp.GradScaler(device, enabled=job.dtype == "float16" and device == "cuda")
        self.history = history_of(checkpoint)
        torch.manual_seed(config.seed)
        if checkpoint:
            self._restore(checkpoint)
        self.fingerprint = _fingerprint(self.model) if peers.size > 1 else 0

    def run(self, report: Callable[[int, float, Checkpoint | None], object]) -> None:
        """Takes the steps that are left.

        The first worker reports each step's number and loss, with a checkpoint every `save_minutes`.
        """
        saved_at = time.monotonic()
        while len(self.history) < self.job.steps:
            try:
                loss = self._step(len(self.history))
            except torch.OutOfMemoryError as error:
                raise Refusal(
                    "Training ran out of GPU memory. Add model.finetune.pairs_a_pass=1 "
                    "model.finetune.gradient_checkpointing=true."
                ) from error
            self.history.append(TrainingStep(loss, self.peers.size))
            if self.peers.rank == 0:
                step = len(self.history)
                due = step < self.job.steps and time.monotonic() - saved_at >= 60 * self.job.config.save_minutes
                report(step, loss, self._checkpoint() if due else None)
                saved_at = time.monotonic() if due else saved_at

    def result(self) -> Trained:
        """This ends the trainer's use."""
        self.optimizer.state.clear()
        with tempfile.TemporaryDirectory(prefix="pain-cluster-") as folder:
            final, layer = self._adapter_in(Path(folder)), self.job.layer
            if layer is None:
                return Trained(final, None)
            # From the saved files, which are what engines will load.
            return Trained(final, expected_from(self.model.unload(), folder, self.job.checks.texts, layer))

    def _step(self, step: int) -> float:
        """Gives the mean loss of the step's answer tokens. Steps count from 0."""
        pairs, config, peers = self._pairs(step), self.job.config, self.peers
        if peers.size > 1:  # The workers must drop different inputs, and resume with no state of their own.
            torch.manual_seed(int(np.random.SeedSequence([config.seed, step, peers.rank]).generate_state(1)[0]))
        share, tokens = pairs[peers.rank :: peers.size], _answer_tokens(pairs)
        loss = torch.zeros((), device=self.model.device)
        self.scaler.scale(loss)  # The scaler starts at its first use, and an epoch's last step may leave no share.
        for start in range(0, len(share), config.pairs_a_pass):
            loss += self._pass(share[start : start + config.pairs_a_pass], tokens)
        totals = loss.new_tensor([loss.item(), _answer_tokens(share), self.fingerprint], dtype=torch.float64)
        if peers.size > 1:
            peers.all_reduce(totals)
            self._sum_gradients()
        mean, counted, fingerprints = totals.tolist()
        require(
            counted == tokens,
            f"At step {step + 1} the workers' sum has {counted:g} answer tokens, not {tokens}. Train with workers=1.",
        )
        require(
            fingerprints == peers.size * self.fingerprint,
            f"The workers loaded different weights from {self.job.source.location}. Give every node the same copy.",
        )
        require(math.isfinite(mean), f"The loss at step {step + 1} is not finite. {_NOT_FINITE}")
        self._update(step)
        return mean

    def _pairs(self, step: int) -> list[Example]:
        examples, config = self.job.examples, self.job.config
        epoch, place = divmod(step, self.job.steps // config.epochs)
        if place == 0:
            torch.empty((), dtype=torch.int64).random_()  # `Trainer`'s loader takes this draw from dropout's stream.
        order = torch.randperm(len(examples), generator=torch.Generator().manual_seed(config.seed + epoch))
        return [examples[index] for index in order.split(config.pairs_a_step)[place]]

    def _pass(self, pairs: Sequence[Example], tokens: int) -> torch.Tensor:
        """Adds to the gradients, and gives these pairs' part of the loss of a step with that many answer tokens."""
        batch = {name: rows.to(self.model.device) for name, rows in batch_of(pairs).items()}
        mixed = self.job.dtype == "bfloat16" or self.scaler.is_enabled()
        with torch.autocast(self.device, getattr(torch, self.job.dtype) if mixed else None, enabled=mixed):
            loss = self.model(**batch, num_items_in_batch=tokens).loss
        self.scaler.scale(loss).backward()
        return loss.detach().to(self.model.device)

    def _sum_gradients(self) -> None:
        """A model that is spread over several GPUs sends all of them through its first."""
        for start in range(0, len(self.weights), _BUCKET):
            weights = self.weights[start : start + _BUCKET]
            gradients = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in weights]
            bucket = torch.cat([gradient.flatten().to(self.model.device) for gradient in gradients])
            self.peers.all_reduce(bucket)
            for weight, total in zip(weights, bucket.split([weight.numel() for weight in weights]), strict=True):
                weight.grad = total.view_as(weight).to(weight.device)

    def _update(self, step: int) -> None:
        scale = self.scaler.get_scale()
        self.scaler.unscale_(self.optimizer)
        norm = torch.nn.utils.clip_grad_norm_(self.weights, _MOST_NORM)
        sound = self.scaler.is_enabled() or math.isfinite(norm)  # The scaler skips such a step by itself.
        require(sound, f"The gradient at step {step + 1} is not finite. {_NOT_FINITE}")
        self.scaler.step(self.optimizer)
        self.scaler.update()
        if self.scaler.get_scale() >= scale:  # It falls when float16 overflowed, and the update was skipped.
            self.schedule.step()
        self.optimizer.zero_grad()

    def _adapter_in(self, folder: Path) -> Checkpoint:
        self.model.save_pretrained(folder)
        files = {name: np.fromfile(folder / name, np.uint8) for name in (WEIGHTS, CONFIG)}
        return files | {STATE: state_of(self.history)}

    def _checkpoint(self) -> Checkpoint:
        draws = {"cpu": torch.get_rng_state()} | ({"cuda": torch.cuda.get_rng_state()} if self.device == "cuda" else {})
        states = {name: part.state_dict() for name, part in self._stateful().items()} | {_DRAWS: draws}
        with tempfile.TemporaryDirectory(prefix="pain-cluster-") as folder:
            return self._adapter_in(Path(folder)) | {name: _packed(state) for name, state in states.items()}

    def _restore(self, checkpoint: Checkpoint) -> None:
        set_peft_model_state_dict(self.model, load(checkpoint[WEIGHTS].tobytes()))
        for name, part in self._stateful().items():
            if name in checkpoint or name != _SCALER:  # A checkpoint made on a CPU has no scaler.
                part.load_state_dict(_unpacked(checkpoint[name]))
        draws = _unpacked(checkpoint[_DRAWS])
        torch.set_rng_state(draws["cpu"])
        if self.device == "cuda" and "cuda" in draws:
            torch.cuda.set_rng_state(draws["cuda"])

    def _stateful(self) -> dict[str, Any]:
        scaler = {_SCALER: self.scaler} if self.scaler.is_enabled() else {}
        return {_OPTIMIZER: self.optimizer, _SCHEDULE: self.schedule, **scaler}


def _with_new_adapter(job: TrainingJob, device: str, largest_share: int) -> Any:
    # Over several GPUs, the layers are spread across them. The optimizer's state is about 5% of the weights'
    # size, which is less than the room that each GPU was given for a KV cache.
    model, config = load_model(str(job.source.weights()), job.dtype, device), job.config
    model.config.use_cache = False
    torch.manual_seed(config.seed)  # so that every worker starts from the same adapter
    lora = LoraConfig(
        r=config.rank,
        lora_alpha=config.alpha,
        lora_dropout=config.dropout,
        target_modules=list(job.shape.family.lora_targets),
        task_type="CAUSAL_LM",
    )
    tuned, longest = get_peft_model(model, lora), max(len(pair.tokens) for pair in job.examples)
    if config.checkpoints(job.shape.parameters, largest_share, longest):
        tuned.activation_checkpointing_enable({"use_reentrant": False})
    return tuned.train()


def _fingerprint(model: Any) -> int:
    """Each node has its own copy of a model's folder. The number has 40 bits, so that sums in float64 are exact."""
    digest = hashlib.blake2b(digest_size=5)
    for weight in model.parameters():
        stride = weight.numel() // _SAMPLED | 1  # It is odd, or it would meet only a few columns.
        digest.update(weight.detach().flatten()[::stride].float().cpu().numpy().tobytes())
    return int.from_bytes(digest.digest())


def batch_of(pairs: Sequence[Example]) -> dict[str, torch.Tensor]:
    def padded(rows: list[list[int]], filler: int) -> torch.Tensor:
        return torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], True, filler)

    return {
        "input_ids": padded([tokens for tokens, _ in pairs], 0),
        "attention_mask": padded([[1] * len(tokens) for tokens, _ in pairs], 0),
        "labels": padded([[_NO_LOSS] * prompt + tokens[prompt:] for tokens, prompt in pairs], _NO_LOSS),
    }


def _answer_tokens(pairs: Sequence[Example]) -> int:
    return sum(len(tokens) - prompt for tokens, prompt in pairs)


def _packed(state: object) -> np.ndarray:
    torch.save(state, content := io.BytesIO())
    return np.frombuffer(content.getbuffer(), np.uint8)


def _unpacked(content: np.ndarray) -> Any:
    with safe_globals():  # Version 1 holds the state of NumPy's generator too.
        return torch.load(io.BytesIO(content.tobytes()), map_location="cpu", weights_only=True)
