"""One stretch of the LoRA fine-tune, on the node that has the GPUs."""

import math
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pain_cluster.engines.expected import Expected
from pain_cluster.errors import Refusal, require
from pain_cluster.models.adapter import CONFIG, WEIGHTS
from pain_cluster.models.config import FinetuneConfig
from pain_cluster.models.shape import Shape
from pain_cluster.models.source import ModelSource
from pain_cluster.preparation.expectation import ExpectedCache, expected_from

_NO_LOSS = -100
_LARGE_MODEL, _LARGE_PASS = 20e9, 1024  # parameters, and tokens
STATE = "trainer_state.json"
# A checkpoint's files, as bytes in arrays: the object store moves those without copying, whatever their size.
Checkpoint = dict[str, np.ndarray]


class Example(NamedTuple):
    tokens: list[int]
    prompt: int  # how many of them carry no loss


@dataclass
class TrainingJob:
    source: ModelSource
    shape: Shape
    dtype: str
    examples: list[Example]
    config: FinetuneConfig
    checks: ExpectedCache
    layer: int | None  # the steering layer, if it is known yet

    @property
    def steps(self) -> int:
        return self.config.steps(len(self.examples))


def train_stretch(job: TrainingJob, device: str, checkpoint: Checkpoint) -> tuple[Checkpoint, Expected | None]:
    """Goes on from `checkpoint`, if it isn't empty, for `save_minutes` or to the end.

    The last stretch leaves out the optimizer's state, and gives the start-up check's numbers if the layer is known.
    """
    import torch
    from peft import LoraConfig, get_peft_model
    from transformers import Trainer, set_seed

    from pain_cluster.models.weights import load_model

    config = job.config
    # Over several GPUs, the layers are spread across them. The optimizer's state is about 5% of the weights'
    # size, which is less than the room that each GPU was given for a KV cache.
    model = load_model(str(job.source.weights()), job.dtype, device)
    model.config.use_cache = False
    set_seed(config.seed)
    lora = LoraConfig(
        r=config.rank,
        lora_alpha=config.alpha,
        lora_dropout=config.dropout,
        target_modules=list(job.shape.family.lora_targets),
        task_type="CAUSAL_LM",
    )
    with tempfile.TemporaryDirectory(prefix="pain-cluster-") as scratch:
        for name, content in checkpoint.items():
            content.tofile(Path(scratch) / name)
        tuned = get_peft_model(model, lora)
        trainer = Trainer(
            model=tuned,
            args=_arguments(job, device, Path(scratch) / "out"),
            train_dataset=job.examples,
            data_collator=_batch,
            callbacks=[_stretch_end(config.save_minutes)],
        )
        try:
            trainer.train(resume_from_checkpoint=scratch if checkpoint else None)
        except torch.OutOfMemoryError as error:
            raise Refusal(
                "Training ran out of GPU memory. Add model.finetune.pairs_a_pass=1 "
                "model.finetune.gradient_checkpointing=true."
            ) from error
        saved = Path(scratch) / "out" / f"checkpoint-{trainer.state.global_step}"
        if trainer.state.global_step < job.steps:
            return {file.name: np.fromfile(file, np.uint8) for file in saved.iterdir()}, None
        final = {name: np.fromfile(saved / name, np.uint8) for name in (WEIGHTS, CONFIG, STATE)}
        if job.layer is None:
            return final, None
        # From the saved files, which are what engines will load, and free of the trainer's mixed precision.
        return final, expected_from(tuned.unload(), saved, job.checks.texts, job.layer)


def _arguments(job: TrainingJob, device: str, folder: Path) -> Any:
    from transformers import TrainingArguments

    config, checkpointing = job.config, job.config.gradient_checkpointing
    if checkpointing is None:
        longest = max(len(example.tokens) for example in job.examples)
        checkpointing = job.shape.parameters > _LARGE_MODEL or config.pairs_a_pass * longest > _LARGE_PASS
    return TrainingArguments(
        output_dir=str(folder),
        num_train_epochs=config.epochs,
        per_device_train_batch_size=config.pairs_a_pass,
        gradient_accumulation_steps=config.pairs_a_step // config.pairs_a_pass,
        learning_rate=config.learning_rate,
        lr_scheduler_type="cosine",
        warmup_steps=int(config.warmup * job.steps),
        seed=config.seed,
        bf16=job.dtype == "bfloat16",
        fp16=job.dtype == "float16" and device == "cuda",
        use_cpu=device == "cpu",
        activation_checkpointing=checkpointing,
        activation_checkpointing_kwargs={"use_reentrant": False},
        remove_unused_columns=False,
        dataloader_pin_memory=False,
        logging_steps=1,
        logging_nan_inf_filter=False,  # which would log the last good loss in place of a bad one
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
    )


def _batch(examples: list[Example]) -> dict[str, Any]:
    import torch

    def padded(rows: list[list[int]], filler: int) -> Any:
        return torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], True, filler)

    return {
        "input_ids": padded([tokens for tokens, _ in examples], 0),
        "attention_mask": padded([[1] * len(tokens) for tokens, _ in examples], 0),
        "labels": padded([[_NO_LOSS] * prompt + tokens[prompt:] for tokens, prompt in examples], _NO_LOSS),
    }


def _stretch_end(minutes: float) -> Any:
    from transformers import TrainerCallback

    deadline = time.monotonic() + 60 * minutes

    class StretchEnd(TrainerCallback):
        def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
            if time.monotonic() >= deadline or state.global_step >= state.max_steps:
                control.should_save = control.should_training_stop = True

        def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **_: Any) -> None:
            require(
                math.isfinite(logs.get("loss", 0)),
                f"The loss at step {state.global_step} is not finite. Lower model.finetune.learning_rate, or use "
                "a wider model.dtype.",
            )

    return StretchEnd()
