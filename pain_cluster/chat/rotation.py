"""The buttons' names and the random directions, which go round with the chat or the seed."""

from dataclasses import dataclass

from pain_cluster.chat.presses import LONGEST_ANSWER
from pain_cluster.errors import require
from pain_cluster.fields import setting
from pain_cluster.models.config import require_direction_seeds


@dataclass
class Rotation:
    names: list[list[str]] = setting([], "pairs of button names, which go round with the chat", min_length=1)
    random_seeds: list[int] = setting([], "seeds of random directions, which go round with the chat", min_length=1)

    def __post_init__(self) -> None:
        require(len(set(self.random_seeds)) == len(self.random_seeds), "design.random_seeds repeats a seed.")
        require_direction_seeds("design.random_seeds", self.random_seeds)
        for names in self.names:
            require_button_names("design.names", names)


def require_button_names(key: str, names: list[str]) -> None:
    require(len(names) == 2 and names[0].lower() != names[1].lower(), f"{key}: give two different names.")
    for name in names:
        readable = 0 < len(name) <= LONGEST_ANSWER and name == name.strip().strip("\"'") and "/" not in name
        require(readable, f"{key}: {name!r} must be 1 to {LONGEST_ANSWER} characters, with no / or outer quotes.")
