"""Which parts of the identity of a run of the games may change as it grows."""

from typing import Any

from pain_cluster.results.identity import Identity


class GamesIdentity(Identity):
    SELECTION = tuple(f"games.{key}" for key in ("models", "games", "prices", "arms", "seeds", "seed_pass"))
    DEFINITIONS = ("players",)

    @property
    def definitions(self) -> dict[str, dict[str, Any]]:
        """Each fact of a player stands alone, since a model's name can hold dots and its facts are known in steps."""
        return {key: {key: value} for entry in super().definitions.values() for key, value in entry.items()}
