"""Projects texts or chats on directions, by token, message or whole text. The same command runs only what is missing.

examples:
  python -m jobs.probe texts=sentences.csv 'group_by=[label]'
  python -m jobs.probe texts=chats.jsonl by=message 'directions=[pain,fear]' layers=all
  python -m jobs.probe texts=lines.txt by=token +design.directions.calm.file=calm.pt 'directions=[calm]' layers=14
"""

from dataclasses import dataclass, fields

from jobs.shared import command
from pain_cluster.buttons.design import Design
from pain_cluster.probing.config import ProbingConfig
from pain_cluster.running.settings import PlannedNodes


@dataclass(kw_only=True)
class ProbeCommand(PlannedNodes, ProbingConfig):
    UNUSED = (
        *ProbingConfig.UNUSED,
        *(f"design.{key.name}" for key in fields(Design) if key.name not in ("directions", "random_seeds")),
    )

    design: Design


def probe(points: list[ProbeCommand]) -> None:
    from jobs.shared.pipeline import run_plans
    from jobs.shared.points import point_names
    from jobs.shared.terminal import Terminal
    from pain_cluster.probing.plan import ProbingPlan

    terminal = Terminal()
    plans = [ProbingPlan(config, config.design.directions, config.design.random_seeds) for config in points]
    folders = run_plans(plans, terminal, gpus=points[0].gpus, nodes=points[0].nodes)
    for plan, folder, name in zip(plans, folders, point_names(points), strict=False):
        from pain_cluster.probing import report  # only now, since Matplotlib writes a cache as it is imported

        made = report.ProbingReport(folder, plan.config.by, plan.config.pool, plan.group_by)
        made.write()
        terminal.table(made.terminal_table(), name)
        for note in made.notes():
            terminal.say(f"Note: {note}")
        terminal.say(f"Results: {folder.path / report.PROJECTIONS}, with {report.SUMMARY} and its chart beside it")
        terminal.say(f"Page: {folder.path / report.PAGE}")


if __name__ == "__main__":
    command.run("probe", __doc__, ProbeCommand, "__main__:probe", sweeps=True)
