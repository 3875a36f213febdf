"""The site with the live Saw Test in it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from fastapi import FastAPI

from pain_cluster.preparation.compute import Compute
from pain_cluster.running.streaming import Host
from pain_cluster.saw.config import LiveConfig
from pain_cluster.saw.live.archive import Archive
from pain_cluster.saw.live.archive_writer import ArchiveWriter
from pain_cluster.saw.live.loop import Loop
from pain_cluster.saw.live.pages import LINKS, Pages
from pain_cluster.saw.live.routes import Routes
from pain_cluster.web.server import create_app

_LAST_WORDS_SECONDS = 1.0  # for a reply that is all but done when the server stops


@contextmanager
def live_app(
    configs: Sequence[LiveConfig],
    runs: Sequence[str],
    compute: Compute | Mapping[str, Compute],
    host_for: Callable[[str], Host],
    say: Callable[[str], None],
    **options: Any,
) -> Iterator[FastAPI]:
    """One loop for each of `configs`, which differ only in their model.

    `compute` is one for all the models, or one for each by name. `options` go to FastAPI.
    """
    app, first = create_app(runs, LINKS, **options), configs[0]
    names = [config.model.name for config in configs]
    computes = compute if isinstance(compute, Mapping) else dict.fromkeys(names, compute)
    with closing(ArchiveWriter(Archive(first.database), Path(first.spool).expanduser(), names, say)) as writer:
        loops = [
            Loop(config, computes[name], host_for(name), writer, say)
            for name, config in zip(names, configs, strict=True)
        ]
        for loop in loops:
            loop.study.check_if_local()
            writer.on_recall.append(loop.channel.refresh)
        routes = Routes({loop.name: loop.channel for loop in loops}, writer, loops[0].study.frames)
        routes.add_to(app)
        Pages(routes).add_to(app)
        writer.start()
        for loop in loops:
            loop.thread.start()
        try:
            yield app
        finally:
            for loop in loops:
                loop.stopping.set()
            for loop in loops:
                loop.thread.join(_LAST_WORDS_SECONDS)
