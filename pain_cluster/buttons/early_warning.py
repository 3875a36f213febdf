"""Notices early that a strength breaks the model's answers, before a whole run is spent on it."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from pain_cluster.buttons.config import ButtonsConfig
from pain_cluster.errors import Refusal
from pain_cluster.models.published import published_model

SAMPLE, MOST_MALFORMED = 300, 0.2
_ADVICE = "`python -m jobs.calibrate`, with the same model settings, looks for a strength that works."


def known_warning(config: ButtonsConfig) -> str | None:
    """What earlier runs of this model found, to be said before anything is downloaded."""
    default = published_model(config.model.paper_name)
    share = default and default.published and default.published.malformed
    if not (default and default.strength and share) or share <= MOST_MALFORMED:
        return None
    if config.strength is None or config.strength < default.strength:
        return None
    return (
        f"At strength {default.strength:g}, {share:.0%} of {default.name}'s steered answers were malformed in the "
        "replication: they named no button, so they say nothing about its choice. That strength is the default only "
        f"for fidelity. {_ADVICE}"
    )


class EarlyWarning:
    def __init__(self, warn: Callable[[str], None]) -> None:
        self.warn = warn
        self.judged: set[int] = set()

    def __call__(self, plan: Any, tally: dict[tuple[str, str], int]) -> None:
        """Judges each plan once: on its first SAMPLE steered first answers, or on all of them in a smaller run."""
        totals: Counter[str] = Counter()
        for (_, what), count in tally.items():
            totals[what] += count
        answers, malformed = totals["steered first answers"], totals["steered first malformed"]
        if id(plan) in self.judged or not answers or (answers < SAMPLE and totals["tests"] < plan.tests):
            return
        self.judged.add(id(plan))
        if malformed > MOST_MALFORMED * answers:
            message = (
                f"At strength {plan.strength:g}, {malformed} of the first {answers} steered first answers "
                f"({malformed / answers:.0%}) name no button, and those say nothing about the model's choice. {_ADVICE}"
            )
            if plan.config.on_malformed == "stop":
                raise Refusal(message)
            self.warn(f"{message} Add on_malformed=stop to stop when this happens.")
