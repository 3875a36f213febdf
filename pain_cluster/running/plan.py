"""What an experiment provides in order to be launched, and where its results go."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Protocol

from pain_cluster.errors import require
from pain_cluster.files import content_hash
from pain_cluster.models.config import without_unset_additions
from pain_cluster.preparation.model import Compute, Model
from pain_cluster.running.settings import RunConfig
from pain_cluster.running.study import Study


class ModelPlan(Protocol):
    """The part of a plan that concerns one model.

    It may also have `directions`, a `Directions`, each of which is then printed as it becomes known.
    """

    @property
    def config(self) -> RunConfig: ...

    def model(self, compute: Compute) -> Model:
        """Each experiment has its own way to a vector and a layer."""

    def check(self, model: Model) -> None:
        """Refuses what can be refused before any weights load."""


class RunPlan(Protocol):
    """The part of a plan that concerns its run folder."""

    name: str  # the start of the default folder's name
    tests: int
    identity: dict[str, Any]  # what results depend on; `study` adds the model's part

    @property
    def config(self) -> RunConfig: ...

    def summary(self) -> dict[str, str]:
        """Lines for the plan that is printed first."""

    def provenance(self) -> dict[str, Any]:
        """More for `run.json`."""


class Plan(RunPlan, ModelPlan, Protocol):
    """For one model. `running/multi_model.py` has the kind for several."""

    def study(self, model: Model) -> Study: ...


def model_settings(model: Mapping[str, Any]) -> dict[str, Any]:
    """Those that results depend on."""
    shown = ("strength", "licence", "paper_name", "published")
    return {key: value for key, value in without_unset_additions(model).items() if key not in shown}


def destinations(plans: Sequence[RunPlan]) -> list[str]:
    """A stable folder for each. Points of a sweep that were given the same `out` get folders inside it."""
    sharing = Counter(plan.config.out for plan in plans)
    places = []
    for plan in plans:
        out, models = plan.config.out, [model_settings(asdict(each.model)) for each in plan.config.by_model().values()]
        name = f"{plan.name}-{content_hash([plan.identity, *models])[:8]}"
        places.append(out if out and sharing[out] == 1 else f"{(out or 'outputs').rstrip('/')}/{name}")
    distinct = {Path(place).expanduser().resolve() for place in places}
    require(len(distinct) == len(places), "Two points of the sweep are the same run: nothing swept affects results.")
    return places
