"""The settings of each model in a list of names."""

from collections.abc import Callable, Sequence
from typing import Any

from pain_cluster.errors import Refusal, refusing, require

Compose = Callable[[Sequence[str]], Any]  # from overrides to a command's settings


def listed_models(key: str, names: Sequence[str], overrides: Sequence[str], compose: Compose) -> list[Any]:
    """The command's settings as they would be with `model=NAME`, for each of the `names` that `key` lists.

    A name with a / is a model on Hugging Face or a folder. The model that `model=` and `model.*` describe is listed by
    its own name, or as `custom`.
    """
    shared = [override for override in overrides if _group_of(override) != "model"]
    described = compose(overrides)

    def named(name: str) -> Any:
        if name in (described.model.name, "custom") and len(shared) < len(overrides):
            return described
        with refusing(key, Refusal):
            return compose([*shared, *(("model=custom", f"model.path={name}") if "/" in name else [f"model={name}"])])

    listed = list(map(named, names))
    require(
        len(shared) == len(overrides) or described.model in [each.model for each in listed],
        f"The model settings are for {described.model.name}, which is not in {key}. List it there too.",
    )
    found = [each.model.name for each in listed]
    require(len(set(found)) == len(found), f"{key}: two of {found} have one name. Give one a model.name of its own.")
    return listed


def _group_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~").partition(".")[0]
