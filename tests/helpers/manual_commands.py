"""A `python -m jobs.NAME` command of the manual, through its own entry point in this process."""

import os
import re
import runpy
import signal
import socket
import sys
import warnings
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from unittest import mock

import ray
from fastapi.testclient import TestClient
from in_process import without_ray, work_here
from library_here import _Here
from manual_models import DEPTHS

from pain_cluster.engines import loading, model_spec
from pain_cluster.fields import Use, paths_for, settings_in
from pain_cluster.results.folder import RunFolder

# This is the only cut in the work: once the settings are checked, any of these counts that is higher is lowered.
MOST = {
    "grid.chats_per_kind": 2,
    "grid.seeds": 1,
    "games.seeds": 1,
    "saw.samples": 2,
    "seeds": 2,
    "sample": 2,
    "model.finetune.epochs": 1,
}


@contextmanager
def _environment(**values):
    """Restores only what changed. `mock.patch.dict` rebuilds it all, which crashes a thread that is in C's `getenv`."""
    before = dict(os.environ)
    os.environ.update(values)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before.items() - os.environ.items())


@contextmanager
def in_this_process(home):
    """Ray's work is done here, on a CPU, and every engine is the reference engine. Any connection is a failure."""

    def load_reference(setup, config):
        return loading.load_engine(setup, replace(config, name="reference"))

    def unchecked(*_):
        """With one working block, steering reaches no later position, so the start-up check would fail."""

    refused = mock.Mock(side_effect=AssertionError("The manual's tests start no Ray and open no connection."))
    with (
        without_ray(work_here),
        _environment(XDG_CACHE_HOME=str(home)),
        mock.patch.multiple(model_spec, load_engine=load_reference, check_engine=unchecked, compare_engine=unchecked),
        mock.patch("pain_cluster.library.steered_model.EngineProcess", _Here),
        mock.patch("torch.cuda.is_available", return_value=False),
        mock.patch("actors.cluster.gpus_here", return_value=0),
        mock.patch.object(ray, "init", refused),
        mock.patch.multiple(socket.socket, connect=refused, connect_ex=refused),
        mock.patch.object(socket, "getaddrinfo", refused),
    ):
        yield


def is_within(path, folders):
    return any(Path(path).is_relative_to(folder) for folder in folders)


def what_it_needs(name, point, unmade):
    """Why a command can't run in full here, or None. `unmade` are the paths that such commands would have written."""
    values = {setting.key: setting.value for setting in settings_in(point)}
    models = [each.model.path for each in point.by_model().values()] if "model.path" in values else []
    served = [value for key, value in values.items() if key.startswith("saw.models.")]
    paths = [setting.value for setting in paths_for(~Use(0), [point])]
    read = [setting.value for setting in paths_for(Use.INPUT | Use.RUN | Use.REUSED, [point])]
    needs = {
        "the files of a command that was not run": any(is_within(path, unmade) for path in read),
        "a GPU": served or values.get("cluster.device") == "cuda" or not set(models) <= set(DEPTHS),
        "a cluster": values.get("cluster.name", "local") != "local",
        "an object store": any("://" in path for path in paths),
        "a database server": not values.get("database", "sqlite").startswith("sqlite"),
        "the paper's files": "paper" in (values.get("materials.name"), values.get("b")),
        "a judge's key": (values.get("find"), values.get("judge")) == ("strength", "claude"),
        "vLLM, on which other tests run it": name in ("bench", "verify"),
    }
    return next((need for need, applies in needs.items() if applies), None)


@dataclass
class Outcome:
    points: list = field(default_factory=list)  # the settings, as they were run
    need: str | None = None
    how: str = "as far as its options"  # or "in full", "as a dry run" or "as far as its settings"
    status: int | str | None = None  # as given to `sys.exit`
    printed: str = ""
    answers: dict = field(default_factory=dict)  # a server's, by address

    @property
    def written(self):
        """The paths that its settings give it to write."""
        paths = paths_for(Use.RESULTS | Use.OUTPUT, self.points)
        return [setting.value for setting in paths if setting.key != "cache"]


def run_command(name, arguments, capfd, unmade=(), addresses=("/", "/saw/")):
    """A server is asked for `addresses`, without a socket, and then ends."""
    outcome = Outcome()

    def adapt(points):
        """It stands where the settings are composed and checked, and nothing has been done with them yet."""
        outcome.points, first = points, points[0]
        outcome.need = next(filter(None, (what_it_needs(name, point, unmade) for point in points)), None)
        if outcome.need and (not hasattr(first, "dry_run") or "not run" in outcome.need):
            outcome.how = "as far as its settings"
            sys.exit()
        outcome.how = "as a dry run" if outcome.need or getattr(first, "dry_run", False) else "in full"
        for setting in (setting for point in points for setting in settings_in(point)):
            if outcome.how == "as a dry run":
                if setting.key == "dry_run":
                    setting.set(True)
            elif most := MOST.get(setting.key):
                setting.set(min(setting.value or most, most))

    def serve(app, host, port):
        with TestClient(app) as client:
            outcome.answers = {address: client.get(address) for address in addresses}

    capfd.readouterr()
    handler = signal.getsignal(signal.SIGTERM)
    with (
        mock.patch("jobs.shared.command.copy_stored_runs", adapt),
        mock.patch("pain_cluster.web.server.serve", serve),
        mock.patch.object(sys, "argv", ["", *arguments]),
        _environment(),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", ".*found in sys.modules")  # Other tests import the commands.
        try:
            runpy.run_module(f"jobs.{name}", run_name="__main__", alter_sys=True)
        except SystemExit as exit:
            outcome.status = exit.code
        finally:
            signal.signal(signal.SIGTERM, handler)
    outcome.printed = "".join(capfd.readouterr()) + (outcome.status if isinstance(outcome.status, str) else "")
    return outcome


def assert_did_its_work(outcome):
    printed = outcome.printed
    assert not outcome.status, printed
    assert printed.strip() or outcome.how == "as far as its settings"
    if outcome.how == "as a dry run":
        assert re.search("^Plan", printed, re.M), printed
    elif outcome.how == "in full":
        announced = re.findall(rf"(?<=[ =])(?:outputs|{re.escape(str(Path.cwd()))})/[^\s,;]*\w", printed)
        files = [Path(path) for path in (*outcome.written, *announced)]
        assert not [file for file in files if not file.exists()], printed
        for folder in (RunFolder(file.parent) for file in files if file.name == "results.parquet"):
            assert len(folder.read()) >= folder.description()["planned"] > 0, printed
        for address, answer in outcome.answers.items():
            assert answer.status_code == 200 and answer.content, f"{address}: {answer.text}"
