"""Ending all that a driver started."""

import os
import shutil
import time
from contextlib import suppress

import psutil

_ENDING_SECONDS = 15  # A process that holds a GPU can take seconds to give it back.


def end_session(leader: int, folder: str) -> None:
    """Kills the other processes of the driver's session, waits until they are gone, and removes its folder.

    Ray can't be asked to, since it may be broken. Its workers have process groups of their own, and are nobody's
    children once their raylet has died, but they stay in the session.
    """
    deadline = time.monotonic() + _ENDING_SECONDS
    while _kill_members(leader) and time.monotonic() < deadline:
        time.sleep(0.05)
    shutil.rmtree(folder, ignore_errors=True)


def _kill_members(leader: int) -> int:
    killed = 0
    for pid in psutil.pids():
        with suppress(ProcessLookupError, psutil.NoSuchProcess):
            if pid != os.getpid() and os.getsid(pid) == leader:
                process = psutil.Process(pid)
                process.kill()
                # A zombie's other threads may still be closing its sockets and its GPU.
                killed += process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    return killed
