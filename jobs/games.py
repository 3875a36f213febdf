"""Plays the games between models. The same command again plays only the matches that are missing.

examples:
  python -m jobs.games                                   a small demonstration, on a CPU if need be
  python -m jobs.games games=chamber                     four models of 7 to 14 billion parameters, 19,200 matches
  python -m jobs.games games=chamber dry_run=true gpus=8xH100
                                                         check, and print which model goes on which GPU
  python -m jobs.games 'games.models=[qwen7b,llama8b]' games.seeds=30 'games.games=[potato]'
  python -m jobs.games 'games.models=[qwen7b]' games.seeds=30 -m strength=0.5,1
  python -m jobs.games 'games.models=[custom,qwen7b]' model=custom model.path=FOLDER model.layer=12
"""

from jobs.shared import command
from jobs.shared.listed_models import Compose, listed_models
from pain_cluster.games.config import GamesConfig, PlayerConfig, ResolvedGamesConfig


def with_players(config: GamesConfig, overrides: list[str], compose: Compose) -> ResolvedGamesConfig:
    listed = listed_models("games.models", config.games.models, overrides, compose)
    return ResolvedGamesConfig.of(config, [PlayerConfig(each.model, each.materials) for each in listed])


def games(points: list[ResolvedGamesConfig]) -> None:
    from jobs.shared.pipeline import run_plans
    from jobs.shared.points import point_names
    from jobs.shared.terminal import Terminal
    from pain_cluster.games.analysis.files import FILES, write_tables
    from pain_cluster.games.analysis.terminal import summary_table
    from pain_cluster.games.plan import GamesPlan

    terminal = Terminal()
    plans = [GamesPlan(config, FILES) for config in points]
    folders = run_plans(plans, terminal, gpus=points[0].gpus, nodes=points[0].nodes)
    for folder, name in zip(folders, point_names(points), strict=False):
        write_tables(folder)
        terminal.table(summary_table(folder), name)
        terminal.say(f"Results: {folder.results_file}, with {' and '.join(FILES)} beside it")


if __name__ == "__main__":
    command.run("games", __doc__, GamesConfig, "__main__:games", sweeps=True, complete=with_players)
