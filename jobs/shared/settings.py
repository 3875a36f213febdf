"""From Hydra's overrides to validated settings, with mistakes named in one line."""

import re
from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import partial
from typing import Any

from hydra import compose, initialize_config_dir
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import MISSING, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from jobs.shared.keys import accepted
from jobs.shared.values import Settings, require_path, validated
from pain_cluster.errors import Refusal, require
from pain_cluster.fields import settings_in
from pain_cluster.files import CONF


def settings_for(name: str, schema: type[Settings], overrides: Sequence[str], folder: str | None = None) -> Settings:
    """The validated settings that `python -m jobs.NAME OVERRIDES` would run with."""
    tree = composed(name, schema, overrides, folder)
    for key, value, *_ in settings_in(tree):
        require(value != MISSING, f"{key}= is required. See --help.")
    return validated(schema, tree)


def composed(name: str, schema: Any, overrides: Sequence[str], folder: str | None = None) -> dict[str, Any]:
    """The command's keys and groups, in plain dictionaries and lists."""
    wide = accepted(schema)
    ConfigStore.instance().store(f"{name}_schema", wide)
    try:
        tree = _composed(name, wide, overrides, folder)
    except Refusal:
        raise
    except Exception as error:  # Hydra meets a wrong override or file with errors of every type.
        raise Refusal(_blamed(_explained(error), overrides, partial(_composed, name, wide, folder=folder))) from error
    return {key.name: tree[key.name] for key in fields(schema)}


def _composed(name: str, schema: type, overrides: Sequence[str], folder: str | None) -> Any:
    with initialize_config_dir(str(CONF), version_base="1.3"):
        if folder is not None:
            path = require_path("--config-dir", folder)
            require(path.is_dir(), f"--config-dir: {folder} is not a folder.")
            loader: Any = GlobalHydra.instance().config_loader()
            loader.get_search_path().prepend("command-line", f"file://{path.resolve()}", SearchPathQuery("schema"))
            loader.repository.initialize_sources(loader.get_search_path())  # It has read the path already.
        config = compose(name, [_nested(_quoted(override)) for override in overrides])
    merged = OmegaConf.merge(OmegaConf.structured(schema), OmegaConf.to_container(config))
    return OmegaConf.to_container(merged, resolve=True)


def _blamed(message: str, overrides: Sequence[str], attempt: Callable[[list[str]], object]) -> str:
    """Many of Hydra's errors name no key. This puts in front the key of the override that gives the error alone."""

    def fails_alike(some: list[str]) -> bool:
        try:
            attempt(some)
        except Exception as error:
            return _explained(error) == message
        return False

    keys = {override.partition("=")[0].lstrip("+~"): override for override in overrides}
    if re.split(r"\W", message)[0] in {key.partition(".")[0] for key in keys} or fails_alike([]):
        return message
    return next((f"{key}: {message}" for key, override in keys.items() if fails_alike([override])), message)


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
    except (HydraException, ValueError):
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
        return f"{unknown[1]} is not a setting. Add --help to list them."
    if str(error).startswith("Config group override must be"):
        return "it takes the name of a choice, and can't be null or a number. See docs/configuration.md."
    while error.__cause__ and not isinstance(error, OmegaConfBaseException):
        error = error.__cause__
    if isinstance(error, OmegaConfBaseException):
        problem = str(error).splitlines()[0]
        return f"{error.full_key}: {problem}" if error.full_key else problem
    message = re.sub(r"\n +(reference|object)_type=.*", "", str(error).split("Config search path:")[0])
    return re.sub(r"\s*\n\s*", " ", re.sub(r"\n\t(?=.*\n\t)(.*)", r" \1,", message.strip()))
