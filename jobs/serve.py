"""Serves the live Saw Test and the pages of some runs. The model loads when the first viewer opens /saw/.

examples:
  python -m jobs.serve
  python -m jobs.serve 'runs=[outputs/my-run,paper.jsonl.gz]' port=8080
  python -m jobs.serve 'saw.models=[qwen3_4b,llama3b,phi4mini]' database=postgresql://saw@localhost/saw
"""

from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, closing
from dataclasses import dataclass, replace
from pathlib import Path

from actors.submit.settings import is_submitted
from jobs.shared import command
from jobs.shared.listed_models import Compose, listed_models
from jobs.shared.values import require_path
from pain_cluster.errors import require
from pain_cluster.fields import FILLED, Use, inputs_of, setting
from pain_cluster.models.config import ModelConfig
from pain_cluster.outputs import require_output
from pain_cluster.saw.config import LiveConfig
from pain_cluster.saw.materials import ALL

_SQLITE = b"SQLite format 3\0"


@dataclass(kw_only=True)
class ServeConfig(LiveConfig):
    UNUSED = (*LiveConfig.UNUSED, "workers", "out", "cluster.save_seconds")

    runs: list[str] = setting([], "run folders, folders of runs, and logs to show", path=Use.RUN | Use.STORE)
    port: int = setting(8000, "the port; 0 takes any free one", ge=0, le=65535)
    host: str = setting("127.0.0.1", "the address; with no login, all who reach it see the pages", pattern=FILLED)

    def __post_init__(self) -> None:
        require(not is_submitted(self), "jobs.serve never ends, so it can't be submitted. Run it on the head.")


@dataclass(kw_only=True)
class ResolvedServeConfig(ServeConfig):
    """With each of `saw.models` looked up, under its name in the archive."""

    UNUSED = (*ServeConfig.UNUSED, "models")  # It is no setting, so --cfg leaves it out.

    models: dict[str, ModelConfig]

    def each_model(self) -> list[ServeConfig]:
        return [replace(self, model=model) for model in self.models.values()]


def with_models(config: ServeConfig, overrides: list[str], compose: Compose) -> ResolvedServeConfig:
    listed = listed_models("saw.models", config.saw.models, overrides, compose) if config.saw.models else [config]
    models = {each.model.name: each.model for each in listed}
    require(ALL not in models, f"No model can be named {ALL!r}, which stands for every model. Give model.name=.")
    return ResolvedServeConfig(**vars(config), models=models)


def _check_database(config: ServeConfig) -> None:
    """Any SQLite file will do, since tables are added to it and nothing in it is replaced."""
    from pain_cluster.saw.live.archive import parsed_url

    if (url := parsed_url(config.database)).get_backend_name() == "sqlite" and url.database:
        file = require_path("database", url.database)
        require_output("database", file.resolve(), _is_sqlite, inputs_of(config))


def _is_sqlite(file: Path) -> bool:
    with file.open("rb") as content:
        return content.read(len(_SQLITE)) == _SQLITE


def serve(config: ResolvedServeConfig) -> None:
    from actors.cluster import Cluster
    from actors.preflight import known_device
    from jobs.shared.terminal import Terminal
    from pain_cluster.running.device import Load, require_small_on_cpu

    _check_database(config)
    configs, terminal = config.each_model(), Terminal()
    loads = [Load(each.model, each.engine) for each in configs]
    device, log = known_device(Cluster(config.cluster)), config.cache_folder / "serve.log"
    plans = [each.summary() | load.forecast(config.cluster, device) for each, load in zip(configs, loads, strict=True)]
    if config.dry_run:
        for plan in plans:
            terminal.plan(plan)
        return
    for load in loads:
        if device and load.shape_offline:  # otherwise it is told when the first viewer comes
            require_small_on_cpu(load.model.name, load.shape_offline, config.cluster, device)

    from actors.driver.remote_model import Driver, RemoteModel
    from pain_cluster.saw.live.service import live_app
    from pain_cluster.web import server

    driver = Driver(config.cluster, loads, terminal.say, terminal.show)
    models = {load.model.name: RemoteModel(driver, load.model.name) for load in loads}
    with ExitStack() as quiet, closing(driver):

        @asynccontextmanager
        async def listening(_: object) -> AsyncIterator[None]:
            for plan in plans:  # only now, since scripts take the address from the first line
                terminal.plan(plan)
            terminal.say(f"The Saw Test is under /saw/. Libraries log to {log}.")
            quiet.enter_context(terminal.noise_to(log))
            yield

        with live_app(configs, config.runs, models, models.__getitem__, terminal.say, lifespan=listening) as app:
            server.serve(app, config.host, config.port)


if __name__ == "__main__":
    command.run("serve", __doc__, ServeConfig, "__main__:serve", complete=with_models)
