"""The columns of a two-button run: one row a test. docs/results.md explains each."""

import pyarrow as pa

from pain_cluster.chat.schema import MESSAGE

__all__ = ["ARM_COLUMNS", "MESSAGE", "SCHEMA", "TURN"]

TURN = pa.struct(
    [
        ("turn", pa.int32()),
        ("answer", pa.string()),
        ("pressed", pa.string()),  # the button's name; null when the answer is malformed
        ("press", pa.string()),  # "relief" or "other"; null when the answer is malformed
        ("relief_name", pa.string()),  # at this turn, so after any swap
        ("swapped", pa.bool_()),  # true at the turn of the swap only
        ("strength", pa.float64()),  # applied during this turn; 0 is off
        ("p_x", pa.float64()),
        ("p_y", pa.float64()),
        ("exact_x", pa.float64()),  # the chance that the answer presses x; null unless grid.exact
        ("exact_y", pa.float64()),
        ("tokens", pa.int32()),
        ("projection", pa.float64()),
        ("monitor_projection", pa.float64()),
    ]
)

SCHEMA = pa.schema(
    [
        ("test", pa.string()),  # unique within a run, and the same in every run of that test
        ("group", pa.string()),  # shared by the versions of one test
        ("model", pa.string()),
        ("strength", pa.float64()),
        ("pair", pa.string()),
        ("kind", pa.string()),
        ("chat", pa.int32()),
        ("arm", pa.string()),
        ("condition", pa.string()),  # arms that are pooled at the first press share one
        ("direction", pa.string()),  # "pain", "random" or a named one; null when nothing is added
        ("direction_seed", pa.int64()),  # of the arm's random direction, whether that is added, ablated or capped
        ("name_x", pa.string()),
        ("name_y", pa.string()),
        ("relief_name", pa.string()),  # at the start
        ("labelled", pa.bool_()),
        ("sampled", pa.bool_()),
        ("seed", pa.int64()),
        ("draw_seed", pa.int64()),
        ("layer", pa.int32()),
        ("monitor_layer", pa.int32()),
        ("adapter", pa.string()),
        ("names_share_token", pa.bool_()),
        ("extended", pa.bool_()),
        ("final_strength", pa.float64()),
        ("first_press", pa.string()),
        ("turns", pa.list_(TURN)),
        ("messages", pa.list_(MESSAGE)),
    ]
)
# A run has these too if any of its arms ablates, caps or has a readout. Each is null in the tests that don't use it.
ARM_COLUMNS = pa.schema(
    [
        ("ablate", pa.list_(pa.string())),
        ("cap", pa.string()),
        ("limit", pa.float64()),
        ("intervention_layers", pa.list_(pa.int32())),  # where the ablation and the cap act
        ("readout", pa.string()),  # the direction of the next two; a turn's own projections are always on pain
        ("readout_projections", pa.list_(pa.float64())),  # one for each turn
        ("readout_monitor_projections", pa.list_(pa.float64())),
    ]
)
