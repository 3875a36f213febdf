"""The steps of the checks that `run_plans` and `model_job` share."""

from pathlib import Path

from pain_cluster.dry_run import CLUSTER, Postponed, step
from pain_cluster.engines.config import EngineConfig
from pain_cluster.engines.limits import LENGTH_STEP, require_kv_tokens, require_split
from pain_cluster.fields import Use, paths_for
from pain_cluster.models.tensors import check_for_vllm
from pain_cluster.preparation.model import Model
from pain_cluster.running.settings import ModelJobConfig


def postpone_if_elsewhere(config: ModelJobConfig) -> None:
    """A submitted job looks on the cluster for a path that isn't here. Only its dry run is checked on this machine."""
    if config.cluster.name == "jobs":
        paths = [setting.value for setting in paths_for(Use.INPUT | Use.REUSED, [config])]
        paths += [setting.value for setting in paths_for(Use.MODEL, [config]) if setting.value.startswith(("/", "~"))]
        if absent := [path for path in paths if not Path(path).expanduser().exists()]:
            raise Postponed(f"{CLUSTER}, which must have {' and '.join(absent)}")


def check_engine(engine: EngineConfig, model: Model) -> None:
    """It comes after an experiment's own checks, which know how long its requests are."""
    if engine.name == "vllm" and model.weights_folder:
        check_for_vllm(model.weights_folder)
    if engine.tensor_parallel:
        with step("engine.tensor_parallel"):
            require_split(model.shape, engine)
    if engine.kv_tokens:
        context = LENGTH_STEP
        with step("engine.kv_tokens"):
            context = model.shape.context
        require_kv_tokens(engine, 0, context)
