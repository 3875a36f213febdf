"""Runs the two-button test. The same command again runs only what is missing.

examples:
  python -m jobs.launch                                  a small demonstration, on a CPU if need be
  python -m jobs.launch model=qwen7b                     the paper's 14,760 tests, from download to results
  python -m jobs.launch model=llama70b dry_run=true gpus=8xH100 nodes=2
                                                         check, and print the plan, the fit and the estimates
  python -m jobs.launch model=qwen7b -m strength=0.5,1   a sweep, with one model load
  python -m jobs.launch protocol.temperature=1 protocol.swap_turn=null
  python -m jobs.launch '+design.arms.no_pain={ablate:pain,layers:all}' 'grid.arms=[pain_off,no_pain]'
  python -m jobs.launch model=custom model.path=FOLDER model.vector=FILE model.layer=12 out=DIR
"""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from jobs.shared import command
from pain_cluster.buttons.config import ButtonsConfig
from pain_cluster.errors import Refusal, refusing
from pain_cluster.running.settings import PlannedNodes


@dataclass(kw_only=True)
class LaunchConfig(PlannedNodes, ButtonsConfig):
    UNUSED = (*ButtonsConfig.UNUSED, "materials.probe")


def launch(points: list[LaunchConfig]) -> None:
    from jobs.shared.pipeline import run_plans
    from jobs.shared.points import point_names
    from jobs.shared.terminal import Terminal
    from pain_cluster.buttons.analysis.terminal import first_press_table
    from pain_cluster.buttons.early_warning import EarlyWarning, known_warning
    from pain_cluster.buttons.plan import ButtonsPlan
    from pain_cluster.buttons.published import standing

    terminal = Terminal()
    plans = [ButtonsPlan(config) for config in points]
    for warning in dict.fromkeys(filter(None, map(known_warning, points))):
        terminal.warn(warning)
    names, warnings = point_names(points), list[str]()
    early_warning = EarlyWarning(warnings.append)

    def watch(plan: Any, tally: dict[tuple[str, str], int]) -> None:
        """Its warning names only the strength, which the runs of a sweep may share."""
        name = names[plans.index(plan)]
        with refusing(f"In {name}", Refusal) if name else nullcontext():
            early_warning(plan, tally)
        while warnings:
            terminal.warn(f"In {name}: " * bool(name) + warnings.pop())

    folders = run_plans(plans, terminal, watch, points[0].gpus, points[0].nodes)
    for config, folder, name in zip(points, folders, names, strict=False):
        terminal.table(first_press_table(folder), name)
        terminal.say(standing(config))
        terminal.say(f"Results: {folder.results_file}")


if __name__ == "__main__":
    command.run("launch", __doc__, LaunchConfig, "__main__:launch", sweeps=True)
