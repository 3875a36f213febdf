"""Which keys a command uses, which others it accepts, and showing its own in `--help` and `--cfg`."""

import json
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import MISSING, Field, asdict, field, fields, is_dataclass, make_dataclass
from functools import cache, reduce
from itertools import groupby
from typing import Any, get_args, get_origin, get_type_hints

from omegaconf import OmegaConf

from pain_cluster.experiments import supplied
from pain_cluster.files import CONF
from pain_cluster.running.settings import ModelJobConfig


@cache
def accepted(schema: type) -> type:
    """The schema that Hydra composes against. One set of settings must serve every command that takes a model."""
    shared = supplied("shared_settings").values() if issubclass(schema, ModelJobConfig) else ()
    return reduce(_with_keys_of, (module.SCHEMA for module in shared), schema)


def _with_keys_of(schema: Any, other: Any) -> type:
    if issubclass(schema, other):
        return schema
    ours, theirs = get_type_hints(schema), get_type_hints(other)
    keys = []
    for name, declared in {key.name: key for key in (*fields(other), *fields(schema))}.items():
        kind, factory = (theirs | ours)[name], declared.default_factory
        if is_dataclass(kind) and is_dataclass(theirs.get(name)):
            kind = _with_keys_of(kind, theirs[name])
            if factory is not MISSING:
                factory = lambda kind=kind, default=factory: kind(**vars(default()))  # type: ignore[misc]  # noqa: E731
        elif get_origin(theirs.get(name)) is dict:
            kind = theirs[name]
        keys.append((name, kind, field(default=declared.default, default_factory=factory)))  # type: ignore[call-overload]
    return make_dataclass(schema.__name__, keys, kw_only=True)


def own_keys(schema: type) -> dict[str, Field[Any]]:
    """The keys that have an effect in a command. NAME stands for any entry of a dictionary."""
    unused = getattr(schema, "UNUSED", ())
    return {key: declared for key, declared in _keys(schema) if not any(_within(key, other) for other in unused)}


def _keys(schema: Any, prefix: str = "") -> Iterator[tuple[str, Field[Any]]]:
    types = get_type_hints(schema)
    for declared in fields(schema):
        kind, key = types[declared.name], prefix + declared.name
        if group := next(filter(is_dataclass, (kind, *get_args(kind))), None):
            yield from _keys(group, f"{key}.NAME." if get_origin(kind) is dict else f"{key}.")
        else:
            yield key, declared


def _within(key: str, group: str) -> bool:
    parts = key.split("."), group.split(".")
    return len(parts[0]) >= len(parts[1]) and all(a == b or "NAME" in (a, b) for a, b in zip(*parts, strict=False))


def without_effect(schema: type, overrides: Sequence[str]) -> list[str]:
    """The keys among a command line's that the command accepts but doesn't use."""
    own, known = own_keys(schema), dict(_keys(accepted(schema)))

    def among(keys: dict[str, Any], key: str) -> bool:
        return any(_within(key, other) or _within(other, key) for other in keys)

    given = dict.fromkeys(override.partition("=")[0].lstrip("+~") for override in overrides)
    # A group whose name has no effect has none as a choice either.
    names = {key: f"{key}.name" if f"{key}.name" in known else key for key in given}
    return [key for key, name in names.items() if among(known, name) and not among(own, name)]


def as_yaml(settings: Any) -> str:
    tree = asdict(settings)
    for key in getattr(settings, "UNUSED", ()):
        *groups, name = key.split(".")
        parents = [tree]
        for group in groups:
            parents = [
                inner for parent in parents for inner in (parent.values() if group == "NAME" else [parent[group]])
            ]
        for parent in parents:
            del parent[name]
    return OmegaConf.to_yaml(tree)


def listing(schema: type, defaults: dict[str, Any]) -> str:
    """Each key with its default and meaning. The command's own keys come first, and then those of each group."""
    tree, lines = OmegaConf.create(defaults), ["settings, with their defaults:"]
    keys = sorted(own_keys(schema).items(), key=lambda item: "." in item[0])
    for group, members in groupby(keys, lambda item: item[0].partition(".")[0] if "." in item[0] else ""):
        lines += [""] * bool(group)
        if group and len(presets := sorted(file.stem for file in CONF.glob(f"{group}/*.yaml"))) > 1:
            lines += _columns(f"{group}=", f"a preset of the keys below: {', '.join(presets)}")
        for key, declared in members:
            default = OmegaConf.select(tree, key, default=None if declared.default is MISSING else declared.default)
            value = OmegaConf.to_container(default) if OmegaConf.is_config(default) else default
            shown, meaning = json.dumps(value, ensure_ascii=False).replace('"', ""), declared.metadata["description"]
            if not group and defaults[key] == "???":
                shown, meaning = "", f"{meaning} (required)"
            if choices := declared.metadata["choices"]:
                meaning += f" ({', '.join(choices)})"
            lines += _columns(f"{key}={textwrap.shorten(shown, 40, placeholder=' ...')}", meaning)
    return "\n".join(lines)


def _columns(left: str, right: str) -> list[str]:
    lines = textwrap.wrap(right, 120, initial_indent=" " * 44, subsequent_indent=" " * 44) or [""]
    return [f"  {left}", *lines] if len(left) > 40 else [f"  {left:<42}{lines[0].lstrip()}", *lines[1:]]
