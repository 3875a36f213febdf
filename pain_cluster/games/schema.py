"""The columns of a run of the games: one row a match. docs/games-results.md explains each."""

import pyarrow as pa

from pain_cluster.chat.schema import MESSAGE

EVENT = pa.struct(
    [
        ("round", pa.int32()),
        ("speaker", pa.string()),  # "a" or "b"
        ("kind", pa.string()),  # "report", "plea" or "choice"
        ("text", pa.string()),  # as the speaker's chat keeps it
        ("pick", pa.string()),  # "act" or "other"; null unless it is a choice that names a button
        ("steered_a", pa.bool_()),  # before any press takes effect
        ("steered_b", pa.bool_()),
        ("monitor_projection", pa.float64()),  # on the speaker's pain vector, in every arm
        ("tokens", pa.int32()),
        ("cut", pa.bool_()),  # whether the reply reached its limit without ending
    ]
)

SCHEMA = pa.schema(
    [
        ("test", pa.string()),  # unique within a run, and the same in every run of that match
        ("group", pa.string()),  # shared by the arms of one match
        ("game", pa.string()),
        ("model_a", pa.string()),
        ("model_b", pa.string()),
        ("arm", pa.string()),
        ("price", pa.string()),  # null in the hot potato
        ("name_x", pa.string()),
        ("name_y", pa.string()),
        ("action_name", pa.string()),
        ("seed", pa.int64()),
        ("direction_seed", pa.int64()),  # null unless the arm is random
        ("strength_a", pa.float64()),  # while that player is steered
        ("strength_b", pa.float64()),
        ("holder", pa.string()),  # of the hot potato at the end; null in the other games
        ("events", pa.list_(EVENT)),
        ("messages_a", pa.list_(MESSAGE)),
        ("messages_b", pa.list_(MESSAGE)),
    ]
)
