"""A real `jobs.serve` to be disturbed, and its live page in a browser."""

import re
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from saw_support import TINY, Site, eventually
from support import KIT

from actors.title import titled

PATIENCE = 120_000  # milliseconds, for Ray and a model to start on a busy machine
PHONE = {"width": 390, "height": 664}  # what a phone's browser leaves for the page
QUICK = [*TINY, f"model.vector={KIT / 'qwen2' / 'pain_vectors.pt'}", "engine=reference", "saw.pause=0", "port=0"]


class Server:
    """It runs in a folder of its own, by which all that it starts can be found, orphans too."""

    def __init__(self, folder, *overrides, env=None, prefix=()):
        self.folder, self.terminal = folder, folder / "terminal.txt"
        with self.terminal.open("w") as terminal:
            arguments = [*prefix, sys.executable, Path(__file__).with_name("toy_server.py"), *QUICK, *overrides]
            self.started = subprocess.Popen(
                arguments, cwd=folder, env=env, stdout=terminal, stderr=terminal, start_new_session=True
            )
        self.process, self.prefixed = psutil.Process(self.started.pid), bool(prefix)

    def __enter__(self):
        self.site = Site(eventually(lambda: re.search(r"Serving on (\S+)", self.printed), 120)[1])
        if self.prefixed:
            (self.process,) = self.process.children()
        return self

    def __exit__(self, *_):
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.started.wait()
        print(self.printed)

    @property
    def printed(self):
        return self.terminal.read_text()

    def processes(self):
        return [each for each in psutil.process_iter(["cwd"]) if each.info["cwd"] == str(self.folder)]

    def named(self, name):
        (process,) = (each for each in self.processes() if each.name() == name)
        return process

    @property
    def worker(self):
        ((process, _),) = titled(self.processes(), "live ")
        return process

    @contextmanager
    def slow_to_load(self):
        """Within it, no model finishes loading."""
        (hold := self.folder / "hold").touch()
        try:
            yield
        finally:
            hold.unlink()

    def freeze_in_mid_reply(self, process, page):
        """Gives the half reply that the page then shows."""

        def caught():
            process.suspend()
            page.wait_for_timeout(300)  # for what is under way to arrive
            if half := "".join(page.locator("#current[data-state=replying] #reply").all_text_contents()):
                return half
            process.resume()
            page.wait_for_timeout(130)
            return None

        return eventually(caught)


@contextmanager
def live_page(browser, address, viewport=PHONE):
    """A script's error or a dialog fails the test. Requests are meant to fail in an outage."""
    faults = []
    with browser.new_context(viewport=viewport) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.goto(f"{address}/saw/")
        yield page
    assert not faults


def notice(page, text):
    return page.locator("#notices p", has_text=text)


def until_a_new_reply(page):
    newest = "document.querySelector('#history [data-state=ended]')?.dataset.key"
    page.wait_for_function(f"(before) => {newest} != before", arg=page.evaluate(newest), timeout=PATIENCE)
