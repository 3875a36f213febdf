"""A `jobs.launch`, or another command, in the background, to be disturbed."""

import os
import re
import signal
import subprocess
import time
from contextlib import suppress

from support import command

from actors.title import titled
from pain_cluster.results.folder import RunFolder


class Launch:
    def __init__(self, out, *arguments, env=None, job="launch"):
        self.folder, self.log = RunFolder(out), out.with_name(f"{out.name}-{time.monotonic_ns()}.txt")
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                command(job, *arguments, f"out={out}"), stdout=log, stderr=log, env=env, start_new_session=True
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    @property
    def printed(self):
        return self.log.read_text()

    def until(self, condition, seconds=300):
        """Gives the condition's first true value. The launch must still be running then."""
        for _ in range(10 * seconds):
            assert self.process.poll() is None, self.printed
            if value := condition():
                return value
            time.sleep(0.1)
        raise TimeoutError(self.printed)

    def until_a_new_shard(self):
        before = len(self.folder.shards())
        self.until(lambda: len(self.folder.shards()) > before)

    def ends(self, status):
        assert self.process.wait(400) == status, self.printed


def working(processes):
    """The workers among them that have groups running."""
    return [process for process, title in titled(processes, "worker-") if re.search(r" [1-9]\d* groups", title)]
