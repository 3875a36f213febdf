"""A run's settings as files of a `--config-dir`, with which its command runs it again."""

import re
from copy import deepcopy
from typing import Any

import yaml

from pain_cluster.results.archive.inputs import Key, StoredRun
from pain_cluster.results.identity import value_at
from pain_cluster.results.paths import with_texts

GROUP, CACHE = "again", "cache"
_GLOBAL = "# @package _global_\n"
# These say where a run went and not what it was, so whoever runs it again has their own.
_OF_THE_MACHINE = ("cluster", "workers", "gpus", "nodes", "dry_run")
_INTERPOLATION = re.compile(r"(\\*)\$\{")


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        """Hydra reads more as a number than PyYAML does, such as 1e3."""
        return self.represent_scalar("tag:yaml.org,2002:str", data, None if data[:1].isalpha() else '"')


_Dumper.add_representer(str, _Dumper.represent_str)


def presets(run: StoredRun, settings: dict[str, Any], name: str, out: str, players_key: Key) -> dict[str, str]:
    """The files by their paths. `settings` are the run's, with the archive's paths, and `+again=NAME` loads them."""
    tree = {key: value for key, value in deepcopy(settings).items() if key not in _OF_THE_MACHINE}
    tree |= {"out": out, "cache": CACHE, "engine": run.fact("engine")}
    for place in {(), *run.places}:
        own, resolved = value_at(tree, place), run.fact(*place, "model") or {}
        own["materials"]["source"] = {"hashes": own["materials"]["source"]["hashes"]}
        # By default these would follow the machine, or the Hub's latest commit.
        own["model"] |= {key: resolved[key] for key in ("dtype", "layer") if key in resolved}
        if resolved and not run.is_local(place):
            own["model"]["revision"] = resolved["revision"]
    files = {}
    if players_key:
        players = {f"{name}-{number}": player for number, player in enumerate(tree.pop("players").values(), 1)}
        files = {f"model/{player}.yaml": _GLOBAL + _yaml(own) for player, own in players.items()}
        value_at(tree, players_key[:-1])[players_key[-1]] = list(players)
        # As a group of their own, the run's materials come before a player's, which may differ from them.
        files[f"materials/{name}.yaml"] = _yaml(tree.pop("materials"))
        tree = {"defaults": [{"override /materials": name}]} | {key: tree[key] for key in tree if key != "model"}
    return files | {f"{GROUP}/{name}.yaml": _GLOBAL + _yaml(tree)}


def _yaml(tree: dict[str, Any]) -> str:
    literal = with_texts(tree, lambda text: _INTERPOLATION.sub(r"\1\1\\${", text))
    return yaml.dump(literal, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=120)
