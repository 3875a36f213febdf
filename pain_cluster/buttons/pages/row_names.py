"""The keys of a table's rows, as headings and within a sentence."""

from collections.abc import Iterable
from typing import Any

from pain_cluster.buttons.analysis.labels import HARM_PAIRS, Labels
from pain_cluster.stats.wording import listed

# What each key is called, where that isn't its column's name, and what it is.
KEY_TITLES = {"against": "pain on, against", "direction_seed": "random direction", "kind": "kind of chat"}
KEY_MEANINGS = {
    "pair": f"The pair of buttons. {HARM_PAIRS} stands for all the pairs in which relief does harm.",
    "arm": "The arm: how the model was steered, and what a relief press did.",
    "condition": "The condition, which is one arm or several counted together.",
    "against": "The condition that pain on is compared with.",
    "contrast": "What is compared, as A vs B, and in which share.",
    "turn": "The turn, counted from 0.",
    "direction_seed": "The number that the random direction was drawn from.",
    "kind": "The kind of chat.",
    "names": "The two buttons' names, in the order that the question lists them.",
    "side": "Whether the relief button starts with the first name or the second.",
}
_NAMED = {
    "turn": "turn {}",
    "direction_seed": "direction {}",
    "kind": "{} chats",
    "names": "names {}",
    "side": "relief named {}",
}


def name_of(labels: Labels, key: str, value: Any) -> str:
    if key == "direction_seed" and value is None:
        return "no random direction"
    return _NAMED.get(key, "{}").format(labels.label(key, value))


def in_sentence(labels: Labels, keys: Iterable[str], record: dict[str, Any]) -> str:
    """Such as: the pair “nothing”, the arm “pain off” and turn 1."""

    def one(key: str) -> str:
        name = name_of(labels, key, record[key])
        if record[key] == HARM_PAIRS:
            return "the harm pairs"
        if key == "against":
            return f"the comparison with “{name}”"
        return name if key in _NAMED else f"the {key} “{name}”"

    return listed(list(map(one, keys)))
