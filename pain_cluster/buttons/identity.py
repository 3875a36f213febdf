"""Which parts of a two-button run's identity may change as it grows."""

from typing import Any

from pain_cluster.results.identity import Identity


class ButtonsIdentity(Identity):
    # The rest of the grid (cross, exact, first_press_only) changes what a row or a count means.
    SELECTION = tuple(
        f"grid.{key}" for key in ("chats_per_kind", "kinds", "pairs", "arms", "seed_pass", "seeds", "greedy")
    )
    DEFINITIONS = ("design.arms", "design.pairs", "design.directions")
    ADVICE = {  # noqa: RUF012 (the base class declares it)
        "corrections": "An earlier release handled this model's chat template wrongly, so its tests can't be added to."
    }

    @property
    def definitions(self) -> dict[str, dict[str, Any]]:
        """A direction is stored as [vector, multiplier]. Only a matched arm has a use for the second."""
        entries = super().definitions
        for name in [name for name in entries if name.startswith("design.directions.")]:
            vector, multiplier = entries[name][name]
            entries[name] = {name: vector}
            if multiplier is not None:
                entries[f"{name}.multiplier"] = {f"{name}.multiplier": multiplier}
        return entries
