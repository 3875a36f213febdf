"""Tells the model's time from the host's. The first release runs this file too, so it imports nothing of ours."""

import time
from collections import defaultdict
from typing import Any


def time_model(engine: Any) -> dict[str, float]:
    """Gives running totals of the seconds spent in vLLM's `runner` and, within that, in the `model` and the sampler.

    There are none unless the model is in this process and on a CPU, where a call lasts as long as its work.
    """
    seconds: dict[str, float] = defaultdict(float)

    def count(part: str, owner: Any, method: str) -> None:
        function = getattr(owner, method)

        def call(*args: Any, **kwargs: Any) -> Any:
            started = time.perf_counter()
            result = function(*args, **kwargs)
            seconds[part] += time.perf_counter() - started
            return result

        setattr(owner, method, call)

    executor: Any = hasattr(engine, "core") and engine.core.model_executor
    if (
        hasattr(executor, "driver_worker")
        and (runner := executor.driver_worker.worker.model_runner).device.type == "cpu"
    ):
        count("runner", executor, "execute_model")
        count("runner", executor, "sample_tokens")
        count("model", runner.model, "forward")
        count("model", runner, "sample")
    return seconds
