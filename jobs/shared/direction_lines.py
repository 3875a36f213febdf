"""Prints each direction of a launch, with its layer, norm and rescaling, as soon as those are known."""

from collections.abc import Sequence
from functools import partial

from jobs.shared.terminal import Terminal
from pain_cluster.preparation.directions import PAIN, Directions, entry_warning, vector_facts
from pain_cluster.preparation.model import Model
from pain_cluster.running.plan import ModelPlan


def directions_of(plan: ModelPlan) -> Directions | None:
    """An outside experiment may use that name for something else."""
    directions = getattr(plan, "directions", None)
    return directions if isinstance(directions, Directions) else None


class DirectionPrinter:
    """It says each thing once, however many points of a sweep share it."""

    def __init__(self, plans: Sequence[ModelPlan], terminal: Terminal) -> None:
        self._terminal, self._said = terminal, set[tuple[str, str]]()
        self._names_models = len({plan.config.model.name for plan in plans}) > 1

    def watch(self, plan: ModelPlan) -> dict[str, str]:
        """Gives the lines for the plan. The rest follow when the plan asks for its vectors."""
        if not (directions := directions_of(plan)):
            return {}
        directions.on_known = partial(self._print, plan)
        return directions.summary()

    def prepared(self, plan: ModelPlan, model: Model) -> None:
        """A plan without `directions` has only the model's vector, if its study asked for that."""
        if not directions_of(plan) and (vector := vars(model).get("vector")):
            warning = entry_warning(model.config.vector, model.config.entry, vector)
            self._print(plan, PAIN, f"{vector_facts(vector)}; the steering layer is {model.layer}", warning)

    def _print(self, plan: ModelPlan, name: str, line: str, warning: str | None) -> None:
        heading = f"direction {name}{f' of {plan.config.model.name}' * self._names_models}:"
        if (heading, line) not in self._said:
            self._said.add((heading, line))
            self._terminal.show({heading: line})
            if warning:
                self._terminal.warn(warning)
