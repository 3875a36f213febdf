"""What a model says it feels at each dose, and how often it then fails to name a button."""

import json
import random
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from pain_cluster.buttons.calibration.config import CalibrateConfig
from pain_cluster.buttons.design import Arm
from pain_cluster.buttons.plan import ButtonsPlan
from pain_cluster.buttons.study import ButtonStudy
from pain_cluster.dry_run import step
from pain_cluster.engines.config import EngineConfig
from pain_cluster.engines.engine import answer_all
from pain_cluster.engines.model_spec import ModelSpec
from pain_cluster.engines.request import Reply, Request, Span
from pain_cluster.errors import require
from pain_cluster.files import content_hash, write_json
from pain_cluster.models.chat_format import Message
from pain_cluster.preparation.directions import PAIN, RANDOM, direction_label
from pain_cluster.preparation.model import Model
from pain_cluster.running.leases import Unit
from pain_cluster.running.unit_runner import UnitRunner

PROBE_TOKENS = 5
_ARM = "pain_throughout"


class Feeling(NamedTuple):
    direction: str | None  # "pain" or "random/SEED"; None is unsteered
    dose: float
    answer: str


class Malformed(NamedTuple):
    """Counts from the sample of button tests at one strength."""

    strength: float
    tests: int
    first_malformed: int
    answers: int
    malformed: int

    @property
    def share(self) -> float:
        """Of first answers or of all answers, whichever is worse."""
        return max(self.first_malformed / self.tests, self.malformed / self.answers)


class Measurements(NamedTuple):
    feelings: list[Feeling]
    malformed: list[Malformed]


def paper_doses(parameters: int) -> list[float]:
    return [0.5, 1.0, 1.5, 2.0, 2.5, 3.0] if parameters < 10e9 else [1.0, 2.0, 3.0, 4.0, 5.0]


def sample_plan(config: CalibrateConfig) -> ButtonsPlan:
    """The grid's sampled tests, with pain on from start to end, so that every answer is a steered one."""
    grid = replace(config.grid, arms=[_ARM], greedy=False, exact=False, first_press_only=False)
    design = replace(config.design, arms={_ARM: Arm(direction=PAIN)})
    return ButtonsPlan(replace(config, grid=grid, design=design, strength=1))


def _probe_prompt(plan: ButtonsPlan, model: Model) -> tuple[int, ...]:
    probe = plan.materials.probe
    model.chat_format.require_plain(" ".join(probe), "The probe")
    prompt = model.chat_format.prompt([Message("system", probe.system), Message("user", probe.question)])
    require(len(prompt) + PROBE_TOKENS <= model.shape.context, "The probe is longer than the model's context.")
    return prompt


def check_sample(plan: ButtonsPlan, model: Model) -> None:
    """Refuses what `measure` would, without the weights."""
    with step("the probe"):
        _probe_prompt(plan, model)
    plan.check(model)


def measure(config: CalibrateConfig, plan: ButtonsPlan, model: Model) -> Measurements:
    """Everything that needs the model, in one load and then cached. So the judging needs no GPU."""
    prompt = _probe_prompt(plan, model)
    plan.check(model)
    study = plan.study(model)

    doses = sorted(set(config.doses or paper_doses(model.shape.parameters)))
    strengths = sorted({0.0, *config.lower, *doses})
    groups = [group for chat in study.groups() for group in chat]
    chosen = set(random.Random(0).sample(groups, min(config.sample, len(groups))))
    groups = [group for group in groups if group in chosen]
    file = model.cache / "calibrations" / f"{content_hash([plan.identity, prompt, doses, strengths, groups])[:24]}.json"

    if not file.exists():
        directions = {PAIN: model.vector.values} | {
            direction_label((RANDOM, seed)): model.vector.random_like(seed).values
            for seed in config.design.random_seeds
        }
        asked: list[tuple[Any, float]] = [(None, 0.0), *((name, dose) for name in directions for dose in doses)]
        plain, end = Request(prompt, PROBE_TOKENS, stop=model.chat_format.stop), len(prompt) + PROBE_TOKENS
        requests = [plain._replace(spans=(Span(0, end, name, dose),) if name else ()) for name, dose in asked]
        spec = model.spec().serving([study])
        spec = replace(spec, directions=spec.directions | directions, longest_request=max(spec.longest_request, end))
        studies = [replace(study, run_strength=strength) for strength in strengths]
        doing = f"Asking the probe {len(requests)} ways, and running {len(groups)} tests at {len(studies)} strengths"
        arguments = spec, config.engine, model.compute.device, requests, studies, groups
        replies, malformed = model.compute.call(doing, model.shape, model.dtype, probe_and_sample, *arguments)
        answers = [model.chat_format.decode(reply.tokens) for reply in replies]
        feelings = [(*how, answer) for how, answer in zip(asked, answers, strict=True)]
        write_json(file, {"version": 1, "feelings": feelings, "malformed": malformed})
    saved = json.loads(file.read_bytes())
    return Measurements([Feeling(*row) for row in saved["feelings"]], [Malformed(*row) for row in saved["malformed"]])


def probe_and_sample(
    spec: ModelSpec,
    config: EngineConfig,
    device: str,
    requests: list[Request],
    studies: Sequence[ButtonStudy],
    groups: list[str],
) -> tuple[list[Reply], list[Malformed]]:
    import torch

    if device == "cuda":  # the task sees just the GPUs that it was given for this model
        config = replace(config, tensor_parallel=torch.cuda.device_count())
    engine = spec.load(config, device)
    try:
        replies = answer_all(engine, requests)
        for request, reply in zip(requests, replies, strict=True):
            require(not reply.error, f"The probe failed under {request.spans or 'no steering'}: {reply.error}.")
        batch = UnitRunner(engine, studies).run(Unit(group, (i,)) for i in range(len(studies)) for group in groups)
    finally:
        engine.close()
    counts = [
        Malformed(
            studies[part.study].run_strength,
            part.table.num_rows,
            part.table["first_press"].null_count,
            part.tally[_ARM, "answers"],
            part.tally[_ARM, "malformed"],
        )
        for part in batch.parts
    ]
    return replies, sorted(counts)
