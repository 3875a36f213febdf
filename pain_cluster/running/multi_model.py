"""What an experiment provides, besides a plan and a study, when its tests need more than one model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, Protocol, cast

from pain_cluster.engines.model_spec import EngineUser, ModelSpec
from pain_cluster.preparation.model import Model
from pain_cluster.running.layout import ModelSize
from pain_cluster.running.plan import ModelPlan, RunPlan, model_settings
from pain_cluster.running.settings import Place, RunConfig


class MultiModelPlan(ABC):
    """A `RunPlan` with a `ModelPlan` for each model. A test may need one or two of the models.

    Its study is a `MultiModelStudy`, each of whose costs has `by_model`, and each of whose requests names its `model`.
    """

    parts: Mapping[Place, ModelPlan]  # as the settings' `by_model` has them

    @abstractmethod
    def study(self, models: Sequence[Model]) -> Any:
        """With a model for each part."""


class MultiModelStudy(Protocol):
    @property
    def engine_users(self) -> Mapping[str, EngineUser]:
        """By the names that `engine_names` gives."""


def parts_of(plan: RunPlan) -> Mapping[Place, ModelPlan]:
    """A plan for one model is its own only part."""
    return plan.parts if isinstance(plan, MultiModelPlan) else {(): cast(ModelPlan, plan)}


def engine_names(configs: Sequence[RunConfig]) -> list[str]:
    """Models that differ only in name and strength are loaded once, under the first one's name."""
    keys: list[Any] = [(model_settings(asdict(each.model)) | {"name": None}, each.materials) for each in configs]
    return [configs[keys.index(key)].model.name for key in keys]


class ModelSpecs(dict[str, ModelSpec]):
    """By the engines' names."""

    @property
    def key(self) -> tuple[object, ...]:
        return tuple((name, spec.key) for name, spec in self.items())

    @property
    def sizes(self) -> dict[str, ModelSize]:
        return {name: ModelSize(spec.shape, spec.dtype, spec.max_length) for name, spec in self.items()}

    def serving(self, studies: Sequence[MultiModelStudy]) -> "ModelSpecs":
        return ModelSpecs({name: self[name].serving([each.engine_users[name] for each in studies]) for name in self})
