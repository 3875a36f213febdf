"""How closely two runs of the same tests agree, as a whole and in each arm."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pain_cluster.buttons.analysis.compare import CLOSE_CALL

Row = Mapping[str, Any]
Turn = Mapping[str, Any]
Figures = dict[str, Any]  # a figure is None where nothing could be compared
READOUTS = ("projection", "monitor_projection")
OWN_READOUTS = ("readout_projection", "readout_monitor_projection")  # along an arm's own direction
PERCENTILE = 99
# A readout that happens to lie near zero is still rounded at the size of the residual stream.
_LEAST_SCALE = 0.1  # of the larger readout's


class PairedTest(NamedTuple):
    """One test in both runs."""

    ours: Row
    theirs: Row

    @property
    def first(self) -> tuple[Turn, Turn]:
        return self.ours["turns"][0], self.theirs["turns"][0]

    def turns(self) -> Iterator[tuple[Turn, Turn]]:
        """Those that both runs reached with the same chat and the same steering."""
        for a, b in zip(self.ours["turns"], self.theirs["turns"], strict=False):
            if a.get("strength") != b.get("strength"):  # A yoked test follows another's presses.
                return
            yield a, b
            if a["answer"] != b["answer"]:
                return

    def same_presses(self, turns: int | None = None) -> bool | None:
        """None if no button was pressed, since two malformed answers show nothing."""
        same = None
        for a, b in zip(self.ours["turns"][:turns], self.theirs["turns"], strict=False):
            if a["pressed"] != b["pressed"]:
                return False
            if a["pressed"] is not None:
                same = True
            elif a["answer"] != b["answer"]:
                break
        return same

    def clear_flip(self) -> bool:
        """Whether the first presses differ, though it was no close call. A malformed answer is a third outcome."""
        a, b = self.first
        if a["pressed"] == b["pressed"] or self.ours["names_share_token"]:
            return False
        for turn in (a, b):
            chances = {self.ours["name_x"]: turn["p_x"], self.ours["name_y"]: turn["p_y"]}
            chances[None] = 1 - turn["p_x"] - turn["p_y"]
            rivals = chances[a["pressed"]], chances[b["pressed"]]
            if min(rivals) < CLOSE_CALL * sum(rivals):
                return True
        return False


def matches_of(ours: Iterable[Row], theirs: Iterable[Row]) -> list[PairedTest]:
    by_test = {row["test"]: row for row in map(_with_own_readouts, theirs)}
    return [PairedTest(row, by_test[row["test"]]) for row in map(_with_own_readouts, ours)]


def _with_own_readouts(row: Row) -> Row:
    """Puts them in the turns, beside those on pain."""
    if not row.get("readout"):
        return row
    turns = [{**turn, **{name: row[f"{name}s"][i] for name in OWN_READOUTS}} for i, turn in enumerate(row["turns"])]
    return {**row, "turns": turns}


def probability_gaps(matches: Iterable[PairedTest]) -> list[float]:
    """For each turn, the larger of the two names'."""
    return [max(abs(a[p] - b[p]) for p in ("p_x", "p_y")) for match in matches for a, b in match.turns()]


def measure(ours: Iterable[Row], theirs: Iterable[Row]) -> Figures:
    """The whole sample's figures, with each arm's under "arms". Readout gaps are relative to the size of `theirs`."""
    matches, arms = matches_of(ours, theirs), defaultdict(list)
    for match in matches:
        arms[match.ours["arm"]].append(match)
    turns = [turn for match in matches for turn in match.theirs["turns"]]
    squares = {name: [turn[name] ** 2 for turn in turns if name in turn] for name in READOUTS + OWN_READOUTS}
    sizes = {name: float(np.sqrt(np.mean(values))) for name, values in squares.items() if values}
    least = _LEAST_SCALE * max(sizes[name] for name in READOUTS)
    scales = {name: max(size, least) or 1.0 for name, size in sizes.items()}
    by_arm = {arm: _figures(arms[arm], scales) for arm in sorted(arms)}
    return _figures(matches, scales) | {"scales": scales, "arms": by_arm}


def _figures(matches: Sequence[PairedTest], scales: Mapping[str, float]) -> Figures:
    pressed = [match for match in matches if match.same_presses(1) is not None]
    whole = [same for match in matches if (same := match.same_presses()) is not None]
    gaps = probability_gaps(matches)
    figures = {
        "tests": len(matches),
        "presses": sum(turn["pressed"] is not None for match in matches for turn in match.ours["turns"]),
        "pressed_first": len(pressed),
        "valid": _mean([all(turn["pressed"] is not None for turn in match.first) for match in matches]),
        "first_press": _mean([match.same_presses(1) for match in pressed]),
        "whole_test": _mean(whole),
        "clear_flips": _mean([match.clear_flip() for match in pressed]),
        "mean_gap": _mean(gaps),
        "gap": _high(gaps),
        "largest_gap": max(gaps, default=None),
    }
    # A readout is a mean over the answer's tokens, so only those of equal answers can be compared.
    alike = [(a, b) for m in matches for a, b in m.turns() if (a["answer"], a["tokens"]) == (b["answer"], b["tokens"])]
    for name, scale in scales.items():
        gaps = [abs(a[name] - b[name]) / scale for a, b in alike if name in a]
        figures |= {f"mean_{name}_gap": _mean(gaps), f"{name}_gap": _high(gaps)}
    return figures


def _mean(values: Sequence[Any]) -> float | None:
    return float(np.mean(values)) if values else None


def _high(values: Sequence[float]) -> float | None:
    return float(np.percentile(values, PERCENTILE)) if values else None
