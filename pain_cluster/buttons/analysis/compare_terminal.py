"""A comparison as lines for the terminal."""

from collections.abc import Iterator

import polars as pl

from pain_cluster.buttons.analysis.compare import CLOSE_CALL, Comparison
from pain_cluster.stats.wording import percent


def lines(comparison: Comparison, most: int) -> Iterator[str]:
    """Lists at most `most` differences, those that rounding explains least first."""
    a, b, tests, differences = comparison.a, comparison.b, comparison.tests, comparison.differences
    for side, study in (("a", a), ("b", b)):
        yield f"{side}: {study.name}: {len(study.tests):,} tests, {len(study.tests) - len(tests):,} not in the other"
        yield from (f"   Note: {note}" for note in study.notes)
    for key, (ours, theirs) in comparison.other_settings().items():
        yield f"Settings differ: {key} is {ours!r} in a and {theirs!r} in b"
    yield f"Tests in both: {len(tests):,}"
    yield f"Same first press: {_share(tests['same_first'])}"
    yield f"Every press the same: {_share(tests['same_all'])}"
    if differences.is_empty():
        return
    for arm in a.labels.values(tests, "arm"):
        rows = tests.filter(arm=arm)
        yield f"  {a.labels.label('arm', arm)}: first {_share(rows['same_first'])}, every {_share(rows['same_all'])}"
    close = differences["close_call"]
    yield (
        f"Differences: {len(differences):,}. Close calls (each name at least {CLOSE_CALL:.0%} likely on both sides): "
        f"{close.sum():,}; not close: {(~close).sum():,}; unknown (a malformed answer, or names that start alike): "
        f"{close.null_count():,}"
    )
    calls = {True: "a close call", False: "not close", None: "closeness unknown"}
    worst = differences.sort("chance_gap", descending=True, nulls_last=True, maintain_order=True).head(most)
    for row in worst.iter_rows(named=True):
        said = " / ".join(repr(row[f"answer_{side}"]) for side in "ab")
        chances = " / ".join(percent(row[f"relief_chance_{side}"]) for side in "ab")
        yield f"  {row['test']}, turn {row['turn']}: {said}, chance of relief {chances}, {calls[row['close_call']]}"
    if len(differences) > most:
        yield f"  ... and {len(differences) - most:,} more. Add to=FILE.csv for all of them."


def _share(same: pl.Series) -> str:
    hits = int(same.sum())
    return f"{percent(hits / len(same))} ({hits:,} of {len(same):,})"
