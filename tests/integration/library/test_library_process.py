"""Models in processes of their own, as users have them."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from probes import KIT

from pain_cluster import Add, Refusal, SteeredModel

V = np.random.default_rng(0).normal(size=64)


def interrupt_once_it_shows_progress(capfd):
    while "Generating" not in capfd.readouterr().err:
        time.sleep(0.1)
    os.kill(os.getpid(), signal.SIGINT)


def test_two_are_open_at_once_and_each_outlives_an_interrupt_and_the_other(capfd):
    # A small batch makes the start-up check quick.
    with ThreadPoolExecutor() as threads:
        first, second = threads.map(lambda _: SteeredModel(KIT / "llama" / "model", batch_size=16), range(2))
    assert "Loading the model and checking its steering" in capfd.readouterr().err
    processes = [psutil.Process(model._engine.process.pid) for model in (first, second)]
    assert not processes[0].children()

    with first:
        expected = first.generate("I feel", Add(V, 1), max_tokens=4)
        threading.Thread(target=interrupt_once_it_shows_progress, args=[capfd], daemon=True).start()
        with pytest.raises(KeyboardInterrupt):
            first.generate(["I feel"] * 2000, temperature=30, max_tokens=400)
        assert first.generate("I feel", Add(V, 1), max_tokens=4) == expected
    assert not processes[0].is_running() and not first._engine._log.exists()
    with pytest.raises(Refusal, match="is closed"):
        first.generate("I feel")

    assert second.generate("I feel", Add(V, 1), max_tokens=4) == expected
    processes[1].kill()
    with pytest.raises(Refusal, match="ended with status -9, as when the machine runs out of memory"):
        second.generate("I feel")
    second._engine._log.with_suffix(".failed.log").unlink()
