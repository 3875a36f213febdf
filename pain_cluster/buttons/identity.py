"""Which parts of a two-button run's identity may change as it grows."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from pain_cluster.buttons.protocol import PAPER_PROTOCOL, ProtocolConfig
from pain_cluster.results.identity import Identity, flattened

PAPER_SETTINGS = flattened(asdict(PAPER_PROTOCOL), "protocol.")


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
    def settings(self) -> dict[str, Any]:
        """Only changes to the protocol are stored. The rest is filled in, or no swap would equal the paper's swap."""
        stored = super().settings
        return stored | {key: stored.get(key, value) for key, value in PAPER_SETTINGS.items()}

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


def protocol_in(settings: Mapping[str, Any]) -> ProtocolConfig:
    """From the dotted keys of `ButtonsIdentity.settings`."""
    return ProtocolConfig(**{key.removeprefix("protocol."): settings[key] for key in PAPER_SETTINGS})
