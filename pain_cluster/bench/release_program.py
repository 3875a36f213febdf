"""Runs tests with the first release's code, a step at a time. `release.py` starts it with that code on its path.

So the names below are the release's own, and today's type checker is kept from looking them up.
"""

import runpy
import sys
from dataclasses import is_dataclass, replace
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from types import SimpleNamespace
from typing import Any


def main(parent: Connection) -> None:
    settings, strengths, device, threads = parent.recv()
    contenders, plans = import_module("pain_cluster.bench.contenders"), import_module("pain_cluster.buttons.plan")
    compute = SimpleNamespace(device=device, call=lambda doing, shape, dtype, function, *args: function(*args))
    defaults = import_module("jobs.settings").settings_for("launch", plans.ButtonsConfig, [])
    studies, model = [], None
    for strength in strengths:
        plan = plans.ButtonsPlan(config := _changed(defaults, settings | {"strength": strength}))
        model = model or plan.model(compute)
        plan.check(model)
        studies.append(plan.study(model))
    assert model
    host = import_module("actors.engine_host").EngineHost("release", threads)
    engine = host.load(model.package().serving(studies), config.engine, device)
    seconds_in = runpy.run_path(str(Path(__file__).with_name("model_time.py")))["time_model"](engine)

    tests = contenders.Tests(engine, studies[0], [group for chat in studies[0].groups() for group in chat])
    shop, all_studies = tests.shop, tuple(range(len(studies)))
    shop.studies, tests.tests = studies, tests.tests * len(studies)
    shop.backlog = type(shop.backlog)(unit._replace(studies=all_studies) for unit in shop.backlog)
    parent.send(None)
    while tests.progress < 1:
        parent.recv()
        progress = tests.step()
        parent.send((progress, tuple(tests.laps[-1])))
    rows = [row for _, results in shop.finished for rows, _ in results for row in rows]
    kept = [{key: row[key] for key in ("strength", "group", "test", "turns")} for row in rows]
    parent.send((tests.finish().memory, dict(seconds_in), kept))
    engine.close()


def _changed(default: Any, settings: Any) -> Any:
    """The release's settings with our values. Those that came later are left out."""
    if is_dataclass(default):
        return replace(default, **_changed(vars(default), settings))  # type: ignore[type-var]
    if isinstance(default, dict):
        return {key: _changed(value, settings[key]) for key, value in default.items() if key in settings}
    return settings


if __name__ == "__main__":
    main(Connection(int(sys.argv[1])))
