"""Run folders with a row a group, for testing where results go."""

import pyarrow as pa


def add(folder, *groups):
    return folder.add_shard(pa.table({"test": groups, "group": groups}), 1, "launch", 1.0)


def fill(folder, *groups, strength=1, **fields):
    with folder.locked():
        folder.describe(identity={"strength": strength}, **fields)
        for group in groups:
            add(folder, group)
    return folder
