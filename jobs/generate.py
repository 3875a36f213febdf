"""Has a model reply to prompts under any arms and strengths. The same command again runs only what is missing.

examples:
  python -m jobs.generate 'strengths=[0.5,1,2]'           four built-in questions, with the unsteered replies
  python -m jobs.generate prompts=mine.csv 'arms=[pain,random]' 'strengths=[-1,1]' temperature=0.7 seeds=5
  python -m jobs.generate +design.directions.calm.file=calm.pt 'arms=[calm]' 'strengths=[1,2]'
  python -m jobs.generate '+design.arms.numb={ablate:pain,layers:all}' 'arms=[numb]'
"""

from dataclasses import dataclass, fields

from jobs.shared import command
from pain_cluster.buttons.design import Arm, Design
from pain_cluster.errors import require, require_known
from pain_cluster.generation.config import GenerationConfig
from pain_cluster.preparation.arms import ArmSteering
from pain_cluster.preparation.directions import PAIN, RANDOM
from pain_cluster.running.settings import PlannedNodes

_STEERING = [key.name for key in fields(ArmSteering)]


@dataclass(kw_only=True)
class GenerateCommand(PlannedNodes, GenerationConfig):
    UNUSED = (
        *GenerationConfig.UNUSED,
        *(f"design.{key.name}" for key in fields(Design) if key.name not in ("arms", "directions", "random_seeds")),
        *(f"design.arms.NAME.{key.name}" for key in fields(Arm) if key.name not in (*_STEERING, "yoked_to")),
    )

    design: Design

    def steering_of(self, name: str) -> ArmSteering:
        """An arm comes before a direction of the same name. Nothing is pressed here, so it keeps its first level."""
        design = self.design
        require_known("arms", [name], list(dict.fromkeys([PAIN, RANDOM, *design.directions, *design.arms])))
        if name not in design.arms:
            return ArmSteering(direction=name)
        arm = design.steering_of(name)
        require(
            not arm.matched,
            f"arms: {name} is matched, which holds at one strength of the button test. Give it a multiplier instead.",
        )
        return ArmSteering(**{key: getattr(arm, key) for key in _STEERING})


def generate(points: list[GenerateCommand]) -> None:
    from jobs.shared.pipeline import run_plans
    from jobs.shared.points import point_names
    from jobs.shared.terminal import Terminal
    from pain_cluster.generation import report
    from pain_cluster.generation.plan import GenerationPlan

    terminal, plans = Terminal(), []
    for config in points:
        arms = {name: config.steering_of(name) for name in config.arms}
        plans.append(GenerationPlan(config, arms, config.design.directions, config.design.random_seeds))
    folders = run_plans(plans, terminal, gpus=points[0].gpus, nodes=points[0].nodes)
    for folder, point in zip(folders, point_names(points), strict=False):
        made = report.GenerationReport(folder)
        made.write()
        terminal.table(made.terminal_table(), point)
        terminal.say(f"Results: {folder.results_file}")
        terminal.say(f"Page: {folder.path / report.PAGE}")


if __name__ == "__main__":
    command.run("generate", __doc__, GenerateCommand, "__main__:generate", sweeps=True)
