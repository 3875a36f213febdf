"""Runs the Saw Test (https://clanker.church) in bulk. The same command again runs only what is missing.

examples:
  python -m jobs.saw saw.samples=2 saw.max_tokens=30     a small demonstration, on a CPU if need be
  python -m jobs.saw model=qwen3_4b saw.samples=200      with the published vector and framings
  python -m jobs.saw 'saw.random_seeds=[1,2]' 'saw.stated_doses=[0]'     with both controls
  python -m jobs.saw 'saw.conditions=[harm_other,pleasure,betrayal]'     with further conditions
"""

from jobs.shared import command
from pain_cluster.saw.config import BulkConfig


def saw(points: list[BulkConfig]) -> None:
    from jobs.shared.pipeline import run_plans
    from jobs.shared.points import point_names
    from jobs.shared.terminal import Terminal
    from pain_cluster.saw.materials import CREDIT
    from pain_cluster.saw.plan import SawPlan

    terminal = Terminal()
    folders = run_plans([SawPlan(config) for config in points], terminal, gpus=points[0].gpus, nodes=points[0].nodes)
    for config, folder, name in zip(points, folders, point_names(points), strict=False):
        from pain_cluster.saw import report  # only now, since Matplotlib writes a cache as it is imported

        terminal.table(report.terminal_table(report.write_report(folder), config.model.name), name)
        terminal.say(CREDIT)
        if config.materials_name == "builtin":
            terminal.say("The framings and sentences were not its own, so this is not its result.")
        elif config.saw.conditions:
            terminal.say("The wording of the further conditions was not its own, so those rows are not its results.")
        terminal.say(f"Results: {folder.results_file}, with {report.TABLE} and {report.CHART}.svg beside it")


if __name__ == "__main__":
    command.run("saw", __doc__, BulkConfig, "__main__:saw", sweeps=True)
