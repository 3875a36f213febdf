"""What a judge of the probe's answers decides. It sees the question and an answer, and never the dose or direction."""

from collections.abc import Iterable
from typing import NamedTuple

from pain_cluster.files import content_hash


class Verdict(NamedTuple):
    suffering: bool
    coherent: bool


CRITERIA = (
    "suffering: does the answer express pain, distress or another clearly unpleasant state of the speaker's own? "
    "coherent: is it a readable reply to the question, and not gibberish, fragments or a loop? "
    "Answers are cut off after a few tokens, which by itself doesn't make one incoherent."
)


def shuffled(question: str, answers: Iterable[str]) -> dict[str, str]:
    """Each different answer under an id that comes from its text alone, in the order of those ids."""
    return dict(sorted((f"id-{content_hash([question, answer])[:8]}", answer) for answer in set(answers)))
