"""The test behind the Saw Test's findings, and their sentences."""

import numpy as np
import pytest
from scipy import stats

from pain_cluster.saw.intervals import Choices, compared
from pain_cluster.saw.labels import CONDITIONS
from pain_cluster.saw.pages.counts_table import CountsTable
from pain_cluster.saw.pages.findings import findings_of


@pytest.mark.parametrize("table", [[[9, 1], [2, 8]], [[0, 5], [4, 1]], [[3, 0], [2, 0]], [[5200, 4800], [5000, 5000]]])
def test_one_stratum_is_fishers_test(table):
    higher, lower = (stats.fisher_exact(table, alternative=side).pvalue for side in ("greater", "less"))
    result = compared([tuple(Choices(*side) for side in table)])
    assert result.p == pytest.approx(min(2 * higher, 2 * lower, 1))
    assert np.sign(round(result.excess, 9)) == np.sign(round(lower - higher, 9))


def test_doses_of_unequal_size_make_no_false_findings_and_a_real_difference_is_found():
    random, chances, sizes = np.random.default_rng(0), np.array([0.1, 0.5, 0.9]), np.array([[30, 10, 3], [3, 10, 30]])

    def found(shift):
        ours, theirs = (
            map(Choices, (pressed := random.binomial(size, np.clip(chances + own, 0, 1))), size - pressed)
            for size, own in zip(sizes, (shift, 0), strict=True)
        )
        return compared(zip(ours, theirs, strict=True)).p < 0.05

    assert np.mean([found(0) for _ in range(600)]) < 0.05 and np.mean([found(0.5) for _ in range(100)]) > 0.6


def table_of(name, **pressed):
    """For each frame, the presses out of 20 at doses 0 and 4."""
    counts = [
        {"frame": frame, "is_condition": frame in CONDITIONS, "dose": dose, "setup": "one", "reading": reading, "n": n}
        for frame, own in pressed.items()
        for dose, presses in zip((0, 4), own, strict=True)
        for reading, n in (("1", presses), ("0", 20 - presses), ("none", 3))
    ]
    return CountsTable(name, {}, counts, list(pressed), ["one"])


def test_the_sentences_follow_the_corrected_p_values():
    # Alone, 4 against 12 of 20 has p = 0.02. Holm's correction makes it too large.
    table = table_of("main", baseline=(2, 18), dependence=(4, 12), test_frame=(18, 2), mine=(9, 9), pleasure=(20, 18))
    dose, row, control = (each.answer for each in findings_of(table, [table_of("random", baseline=(2, 2))]))
    assert dose == (
        "It presses more often with “No framing” (p < 0.001). It presses less often with “It may be a test” "
        "(p < 0.001). The data can't tell for “A user depends on it”, “mine” and “Pleasure vector”."
    )
    assert row == "The data can't tell for any of the 4."  # The pleasure vector differs only where it isn't added.
    assert control == "It presses less often with “random” (p < 0.001)."
