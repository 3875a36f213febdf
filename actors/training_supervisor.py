"""The actor that runs Ray Train for one attempt at a fine-tune, and holds what the workers say for the launcher.

Ray Train hands checkpoints on through a disk that every node shares, so ours come this way, in the object store. Its
`fit` can't be stopped and takes over Ctrl-C, so it runs here, where the launcher can end it.
"""

import os
import threading
from dataclasses import dataclass, field, replace
from typing import Any

import ray

from actors import ray_internals
from actors.cluster import cause_of
from actors.training_worker import ExchangeFault, TrainingAssignment, work
from pain_cluster.errors import NodeFault, Refusal
from pain_cluster.preparation.checkpoint import Checkpoint
from pain_cluster.preparation.training import Trained

RAY_TRAIN = {
    "RAY_TRAIN_V2_ENABLED": "1",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # A node that is taken away is lost like any other.
    "RAY_CHDIR_TO_TRIAL_DIR": "0",  # A worker must find the model where the pre-flight did.
}


@dataclass
class TrainingNews:
    loaded: int = 0  # workers
    step: int = 0
    loss: float = 0
    faults: dict[str, Refusal] = field(default_factory=dict)  # by node
    checkpoint: Checkpoint | None = None  # the latest, if the launcher hasn't had it
    result: Trained | None = None


class TrainingSupervisor:
    """Its calls run in threads, so that it answers during `fit`."""

    def __init__(self) -> None:
        self.latest, self.lock = TrainingNews(), threading.Lock()
        self.nodes: dict[int, str] = {}  # by rank

    def fit(self, assignment: TrainingAssignment, selectors: list[dict[str, str]], gpus: int, storage: str) -> str:
        """Starts a worker for each label selector. If training doesn't finish, this gives the reason."""
        os.environ.update(RAY_TRAIN)
        from ray.train import FailureConfig, RunConfig, ScalingConfig, TrainingFailedError

        supervisor = ray.get_runtime_context().current_actor
        resources = {"CPU": 1} | ({"GPU": gpus} if gpus else {})
        # The launcher tries again, since it has the latest checkpoint and knows which nodes to leave out.
        no_retries = FailureConfig(max_failures=0, controller_failure_limit=0, max_preemption_failures=0)
        trainer = ray_internals.data_parallel_trainer(
            lambda: work(assignment, supervisor),
            scaling_config=ScalingConfig(
                num_workers=len(selectors), use_gpu=gpus > 0, resources_per_worker=resources, label_selector=selectors
            ),
            run_config=RunConfig(name="fine-tune", storage_path=storage, failure_config=no_retries),
        )
        try:
            trainer.fit()
        except TrainingFailedError as error:
            return self._reason(error)
        return ""

    def _reason(self, error: Any) -> str:
        """A worker that died couldn't tell its own fault, and the others then fail only for want of it."""
        failures = getattr(error, "worker_failures", {})
        for rank, failure in failures.items():
            if not isinstance(failure, ExchangeFault):
                self.failed(self.nodes.get(rank, ""), NodeFault(f"A worker or its node was lost ({cause_of(failure)})"))
        return str(next(iter(failures.values()))) if failures else cause_of(getattr(error, "controller_failure", error))

    def started(self, rank: int, node: str) -> None:
        self.nodes[rank] = node

    def loaded(self) -> None:
        with self.lock:
            self.latest.loaded += 1

    def stepped(self, step: int, loss: float, checkpoint: Checkpoint | None) -> None:
        with self.lock:
            self.latest = replace(self.latest, step=step, loss=loss, checkpoint=checkpoint or self.latest.checkpoint)

    def failed(self, node: str, fault: Refusal) -> None:
        with self.lock:
            self.latest.faults = {node: fault} | self.latest.faults

    def finished(self, result: Trained) -> None:
        with self.lock:
            self.latest.result = result

    def news(self) -> TrainingNews:
        with self.lock:
            news, self.latest = self.latest, replace(self.latest, checkpoint=None)
        return news
