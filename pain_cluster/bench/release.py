"""The first release, as something to be timed beside today's code."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

import torch

from pain_cluster.bench.workloads import Measurement, Timing, Workload, answers_in
from pain_cluster.errors import Refusal, require
from pain_cluster.files import ROOT

COMMIT = "8416172"


@contextmanager
def release_source() -> Iterator[Path]:
    """A folder with the release's code, from this clone's history."""
    archive = subprocess.run(["git", "-C", str(ROOT), "archive", COMMIT], capture_output=True)
    require(not archive.returncode, f"Timing the first release needs a git clone that has its commit, {COMMIT}.")
    with tempfile.TemporaryDirectory(prefix="pain-cluster-") as folder:
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        yield Path(folder)


class ReleaseTests(Workload):
    """Whole tests, as the release's workers ran them. Its modules have our names, so it gets a process of its own."""

    def __init__(self, source: Path, settings: dict[str, Any], strengths: list[float], device: str) -> None:
        super().__init__()
        self.child, theirs = Pipe()
        with theirs:
            command = [sys.executable, "-P", str(Path(__file__).with_name("release_program.py")), str(theirs.fileno())]
            environment = os.environ | {"PYTHONPATH": str(source)}
            self.process = subprocess.Popen(command, env=environment, pass_fds=[theirs.fileno()])
        self.done = 0.0
        self.child.send((settings, strengths, device, torch.get_num_threads()))  # Ray's environment allows it only one.
        self._receive()

    def _receive(self) -> Any:
        try:
            return self.child.recv()
        except EOFError:
            raise Refusal("The first release failed, perhaps on a setting that it lacks. The log says why.") from None

    def _step(self) -> Timing:
        self.child.send(None)
        self.done, timing = self._receive()
        return Timing(*timing)

    @property
    def progress(self) -> float:
        return self.done

    def finish(self) -> Measurement:
        super().finish()
        memory, seconds_in, rows = self._receive()
        self.process.wait()
        return Measurement(self.timings, memory, answers=answers_in(rows), seconds_in=seconds_in)
