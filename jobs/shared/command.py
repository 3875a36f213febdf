"""What every command shares: its options, being submitted to a cluster, and one-line errors."""

import argparse
import importlib
import os
import signal
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from actors.submit.settings import copy_stored_runs, is_submitted
from jobs.shared import keys
from jobs.shared.listed_models import Compose
from jobs.shared.settings import composed, settings_for, sweep
from pain_cluster.errors import Refusal, require
from pain_cluster.stats.wording import printable

_QUIET = {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_VERBOSITY": "error", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}


def run(
    name: str,
    usage: str | None,
    schema: type,
    action: str,
    sweeps: bool = False,
    composes: bool = False,
    check: Callable[[Any], object] | None = None,
    complete: Callable[[Any, list[str], Compose], object] | None = None,
) -> NoReturn:
    """Runs the command `jobs.NAME`, configured by `conf/NAME.yaml` over the dataclass `schema`.

    `action` is "module:function", imported late so that help and mistakes are quick. It takes the settings
    (a list of them if the command `sweeps`) and may return an exit status. If the command `composes` further
    settings, it also takes the function that makes them from overrides.

    `check` is the action's own check of the files that it will write. It runs here too before a job is submitted,
    since the job's results are copied over files that the cluster never saw.

    `complete` takes a point's settings, its overrides and that same function, and gives the settings to use in their
    place. It runs before a job is submitted, so the files that they name go with the job.
    """
    raw = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(f"python -m jobs.{name}", description=usage, formatter_class=raw, add_help=False)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="settings, in Hydra's syntax")
    parser.add_argument("-h", "--help", action="store_true", help="show this, and stop")
    parser.add_argument("-cd", "--config-dir", help="a folder with config groups of your own")
    parser.add_argument("-c", "--cfg", nargs="?", const="job", choices=["job"], help="print the settings and stop")
    parser.add_argument("--upload", help=argparse.SUPPRESS)  # A submitted job finds its settings there.
    if sweeps:
        parser.add_argument("-m", "--multirun", action="store_true", help="sweep over values given as KEY=A,B")
    arguments = parser.parse_intermixed_args()
    os.environ.update(_QUIET | dict(os.environ))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if arguments.help:
            defaults = composed(name, schema, [], arguments.config_dir)
            print(parser.format_help(), keys.listing(schema, defaults), sep="\n")
            sys.exit()
        compose = partial(settings_for, name, schema, folder=arguments.config_dir)
        if arguments.upload:
            from actors.submit.job import received

            points = received(arguments.upload)
        else:
            swept = sweep(arguments.overrides, sweeps and arguments.multirun)
            points = [complete(compose(each), each, compose) if complete else compose(each) for each in swept]
        for key in keys.without_effect(schema, arguments.overrides):
            print(f"Note: {key} has no effect in jobs.{name}.", file=sys.stderr)
        if arguments.cfg:
            print(*map(keys.as_yaml, points), sep="---\n", end="")
            sys.exit()
        for key in ("cluster", "dry_run"):
            same = all(getattr(point, key) == getattr(points[0], key) for point in points[1:])
            require(same, f"A sweep is one job, so it can't sweep over {key}.")
        copy_stored_runs(points)
        if is_submitted(points[0]):
            from actors.submit.job import submit

            if check:
                check(points[0])
            sys.exit(submit(name, points))
        module, function = action.split(":")
        act: Callable[..., int | None] = getattr(importlib.import_module(module), function)
        sys.exit(act(points if sweeps else points[0], *[compose] * composes))
    except Refusal as refusal:
        sys.exit(f"Error: {printable(str(refusal))}")
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)
