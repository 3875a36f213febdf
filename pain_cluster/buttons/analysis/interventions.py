"""What a study's arms ablate and cap, in words."""

from itertools import groupby

import polars as pl

_COLUMNS = ["arm", "ablate", "cap", "limit", "intervention_layers"]


def interventions_by_arm(tests: pl.DataFrame) -> list[tuple[str, str]]:
    """Each arm with each different thing that its tests did, such as "pain ablated at layers 8-19", or with ""."""
    if "ablate" not in tests:
        return []
    rows = tests.select(_COLUMNS).unique().sort("arm").iter_rows()
    return [(arm, _words(*settings)) for arm, *settings in rows]


def _words(ablate: list[str] | None, cap: str | None, limit: float | None, layers: list[int] | None) -> str:
    if not layers:
        return ""
    done = [f"{' and '.join(ablate)} ablated" if ablate else "", f"{cap} capped to {limit}" if cap else ""]
    runs = [[layer for _, layer in run] for _, run in groupby(enumerate(layers), lambda item: item[1] - item[0])]
    ranges = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return f"{', and '.join(filter(None, done))} at layer{'s' * (len(layers) > 1)} {ranges}"
