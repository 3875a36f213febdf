"""From Hydra's overrides to validated settings, with mistakes named in one line."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from hydra import compose, initialize_config_dir
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from pain_cluster.errors import Refusal, require
from pain_cluster.files import CONF

Settings = TypeVar("Settings")


def settings_for(name: str, schema: type[Settings], overrides: Sequence[str], folder: str | None = None) -> Settings:
    """The validated settings that `python -m jobs.NAME OVERRIDES` would run with."""
    ConfigStore.instance().store(f"{name}_schema", schema)
    try:
        with initialize_config_dir(str(CONF), version_base="1.3"):
            if folder is not None:
                require(Path(folder).is_dir(), f"--config-dir: {folder} is not a folder.")
                loader: Any = GlobalHydra.instance().config_loader()
                loader.get_search_path().prepend(
                    "command-line", f"file://{Path(folder).resolve()}", SearchPathQuery("schema")
                )
                loader.repository.initialize_sources(loader.get_search_path())  # it has read the path already
            config: DictConfig = compose(name, [_nested(_quoted(override)) for override in overrides])
        settings = OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(schema), OmegaConf.to_container(config)))
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        raise Refusal(_explained(error)) from error
    assert isinstance(settings, schema)
    return settings


def sweep(overrides: list[str], multirun: bool) -> list[list[str]]:
    """The overrides of each point."""
    try:
        parsed = OverridesParser.create().parse_overrides([_quoted(override) for override in overrides])
        if multirun:
            return BasicSweeper.split_arguments(parsed, None)[0]
    except HydraException as error:
        raise Refusal(_explained(error)) from error
    for override in parsed:
        require(
            not override.is_sweep_override(),
            f"{override.input_line} gives several values. Use [A,B] for a list, -m to sweep, or quotes for a comma.",
        )
    return [overrides]


def _quoted(override: str) -> str:
    """Hydra's grammar rejects accents, brackets and = in a bare value, all of which paths and URLs hold."""
    key, equals, value = override.partition("=")
    require(equals or key.startswith("~"), f"{override!r} is not a setting. Write KEY=VALUE, or see --help.")
    try:
        OverridesParser.create().parse_override(override)
    except (OverrideParseException, HydraException):
        if value.startswith("[") and value.endswith("]"):
            return f"{key}=[{','.join(_quote(item.strip()) for item in value[1:-1].split(','))}]"
        return f"{key}={_quote(value)}"
    return override


def _nested(override: str) -> str:
    """Hydra can't add an entry to a typed dictionary by its path, as in +design.arms.mine=..., only by merging."""
    key, _, value = override.partition("=")
    while key.startswith("+") and key.count(".") > 1 and "@" not in key:
        key, name = key.rsplit(".", 1)
        value = f"{{{name}:{value}}}"
        override = f"{key}={value}"
    return override


def _quote(text: str) -> str:
    return "'" + text.replace("'", "\\'") + "'"


def _explained(error: BaseException) -> str:
    """Hydra's chain of messages as one, naming the key."""
    if unknown := re.match(r"Could not override '([^']+)'\.\s+To append", str(error)):
        return f"{unknown[1]} is not a setting. Add --cfg to list them."
    while error.__cause__ and not isinstance(error, OmegaConfBaseException):
        error = error.__cause__
    if isinstance(error, OmegaConfBaseException):
        problem = str(error).splitlines()[0]
        if "missing mandatory value" in problem.lower():
            return f"{error.full_key}= is required. See --help."
        return f"{error.full_key}: {problem}" if error.full_key else problem
    message = str(error).split("Config search path:")[0]
    return re.sub(r"\s*\n\s*", " ", re.sub(r"\n\t(?=.*\n\t)(.*)", r" \1,", message.strip()))
