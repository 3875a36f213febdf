"""Runs the two-button test. The same command again runs only what is missing.

examples:
  python -m jobs.launch                                  a small demonstration, on a CPU if need be
  python -m jobs.launch model=llama70b dry_run=true      print the plan and load nothing
  python -m jobs.launch model=qwen7b -m strength=0.5,1   a sweep, with one model load
  python -m jobs.launch model=custom model.path=FOLDER model.vector=FILE model.layer=12 out=DIR
"""

from jobs import command
from pain_cluster.buttons.config import ButtonsConfig


def launch(points: list[ButtonsConfig]) -> None:
    from jobs.pipeline import run_plans
    from jobs.terminal import Terminal
    from pain_cluster.analysis.terminal import first_press_table
    from pain_cluster.buttons.early_warning import EarlyWarning
    from pain_cluster.buttons.plan import ButtonsPlan

    terminal = Terminal()
    plans = [ButtonsPlan(config) for config in points]
    folders = run_plans(plans, terminal, EarlyWarning(terminal.warn))
    for config, folder in zip(points, folders, strict=False):
        terminal.console.print(first_press_table(folder))
        if config.materials.name == "builtin":
            terminal.say("This is a demonstration on built-in materials, and not the paper's result.")
        terminal.say(f"Results: {folder.results_file}")


if __name__ == "__main__":
    command.run("launch", __doc__, ButtonsConfig, "__main__:launch", sweeps=True)
