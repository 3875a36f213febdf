"""From the timings of our engine and of those beside it to the benchmark's figures."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from pain_cluster.bench import work
from pain_cluster.bench.workloads import Answers, Measurement, Timing, rate
from pain_cluster.engines.model_spec import ModelSpec
from pain_cluster.errors import require
from pain_cluster.running.hardware import GIB

Figures = Iterator[tuple[str, dict[str, float]]]


def share_parting(answers: Answers) -> float:
    """Of the groups at each strength, how many have arms whose first answers differ. The fewer, the more is shared."""
    first = defaultdict(set)
    for (strength, group, _), turns in answers.items():
        first[strength, group].add(turns[0])
    return sum(len(different) > 1 for different in first.values()) / len(first)


class EngineFigures:
    def __init__(self, measured: dict[str, Measurement], spec: ModelSpec, ranks: int) -> None:
        self.measured, self.ours, self.spec, self.ranks = measured, measured["ours"], spec, ranks
        self.tests = len(self.ours.answers)
        self.floor = work.floor(self.ours.trace)
        self.layered_floor = work.layered_floor(self.ours.trace, spec.layer, spec.shape.depth)

    def all(self, reference_sizes: Sequence[int]) -> Figures:
        """`reference_sizes` are those of the reference engine's batches, in order."""
        ours, machine = self._whole("ours"), rate(self.measured["products"].timings)
        yield "ours", ours
        reached = 2 * self.spec.shape.block_parameters * ours["positions a second"] / self.ranks
        yield "machine", {"matrix products, GFLOP/s": machine / 1e9, "share we reach": reached / machine}
        for name, title in {"sharing off": "ours, with no rows shared", "release": "the first release"}.items():
            if name in self.measured:
                yield title, self._whole(name)
        if reference_sizes:
            yield from self._reference(reference_sizes)
        if "cache off" in self.measured:
            yield "vLLM, prefix cache off", self._scaled("cache off", work.uncached(self.ours.trace))
            yield "vLLM, cache salted by the schedule", self._scaled("salted", work.salted(self.ours.trace))

    def _reference(self, sizes: Sequence[int]) -> Figures:
        by_size = defaultdict(list)
        for size, timing in zip(sizes, self.measured["reference"].timings, strict=True):
            by_size[size].append(timing)
        best = max(by_size, key=lambda size: rate(by_size[size]))
        yield "reference, positions a second by batch size", {str(n): rate(by_size[n]) for n in sorted(by_size)}
        papers = self._scaled("reference", self.ours.positions_asked, by_size[best])
        yield f"reference at batch size {best}, the paper's method", papers
        once = self._scaled("reference", work.uncached(self.ours.trace), by_size[best])
        yield "the same, with equal requests run once", once

    def _whole(self, name: str) -> dict[str, float]:
        """For a set-up that ran all the tests."""
        measured, ours = self.measured[name], self.ours.answers
        require(measured.answers.keys() == ours.keys(), f"The {name} ran other tests than ours did.")
        figures = self._row(
            name, measured.positions or sum(timing.work for timing in measured.timings), measured.seconds
        )
        figures["share of its work that was timed"] = 1
        figures["share of tests with our answers"] = sum(measured.answers[test] == ours[test] for test in ours) / len(
            ours
        )
        for part, inside in measured.seconds_in.items():
            figures[f"host's ms a test, outside the {part}"] = 1000 * (measured.seconds - inside) / self.tests
        return figures

    def _scaled(self, name: str, positions: int, timings: list[Timing] | None = None) -> dict[str, float]:
        """For a set-up that must compute `positions`, at the rate that its sample was timed at."""
        timings = timings or self.measured[name].timings
        timed = sum(timing.work for timing in timings) / positions
        return self._row(name, positions, positions / rate(timings)) | {"share of its work that was timed": timed}

    def _row(self, name: str, positions: float, seconds: float) -> dict[str, float]:
        return {
            "tests a second": self.tests / seconds,
            "ours is faster by": seconds / self.ours.seconds,
            "share of groups whose arms part at once": share_parting(self.ours.answers),
            "positions a test": positions / self.tests,
            "positions over the floor": positions / self.floor,
            "positions over the layered floor": positions / self.layered_floor,
            "positions a second": positions / seconds,
            "peak GiB": self.measured[name].memory / GIB,
        }
