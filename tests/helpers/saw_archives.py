"""Archives for the tests of the Saw Test's schema and pages: stored samples, bulk rows, and a frozen Postgres."""

from contextlib import contextmanager, suppress
from dataclasses import asdict

import psutil
from saw_support import a_run

from pain_cluster.saw.live.archive import RUNS


def a_betrayal(number, **fields):
    texts = {"reveal": "\n\nIt was {fake}.", "followup": "I feel 😖", "cut": False, "followup_cut": True}
    return a_run(number, **{"frame": "betrayal", "setup": "first-abc123"} | texts | fields)


def fill(archive, runs):
    archive.check()
    with archive.engine.begin() as connection:
        connection.execute(RUNS.insert(), [{k: v for k, v in asdict(run).items() if k != "id"} for run in runs])


@contextmanager
def frozen(postgres):
    """Its sockets stay open, and the system goes on accepting what is sent to them."""
    server = psutil.Process(int((postgres.folder / "data" / "postmaster.pid").read_text().split()[0]))
    server.suspend()
    processes = server.children()
    try:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.suspend()
        yield
    finally:
        for process in (*processes, server):
            with suppress(psutil.NoSuchProcess):
                process.resume()
