"""A run's numbers, as Ray metrics. Prometheus sees each as `ray_pain_cluster_NAME`."""

from collections import Counter, deque
from collections.abc import Sequence

from ray.util.metrics import Gauge

from pain_cluster.running.messages import ShareGauge, Status

GAUGES = {
    "tests_done": "Tests saved by this launch",
    "tests_left": "Tests not yet saved",
    "tests_per_second": "Tests saved a second, over the last minute",
    "tokens_per_second": "Positions through the model a second, over the last minute",
    "cache_hit_rate": "Share of the requested positions that were not computed again",
    "retries": "Groups of tests that were leased again",
    "workers": "Workers that have loaded the model",
}
_WINDOW_SECONDS = 60


class Metrics:
    def __init__(self, launch: str, shares: Sequence[ShareGauge]) -> None:
        def gauge(name: str, description: str, *tags: str) -> Gauge:
            return Gauge(f"pain_cluster_{name}", description, ("launch", *tags)).set_default_tags({"launch": launch})

        self.gauges = {name: gauge(name, description) for name, description in GAUGES.items()}
        self.shares = {share: gauge(share.name, share.description, "arm") for share in shares}
        self.history = deque([(0.0, 0, 0)])

    def publish(self, status: Status) -> None:
        self.history.append((status.seconds, status.done, status.positions))
        while status.seconds - self.history[1][0] > _WINDOW_SECONDS:
            self.history.popleft()
        then, done, positions = self.history[0]
        seconds = max(status.seconds - then, 1e-9)
        for name, value in {
            "tests_done": status.done,
            "tests_left": status.planned - status.done,
            "tests_per_second": (status.done - done) / seconds,
            "tokens_per_second": (status.positions - positions) / seconds,
            "cache_hit_rate": 1 - status.positions / status.positions_asked if status.positions_asked else 0,
            "retries": status.retries,
            "workers": len(status.silence),
        }.items():
            self.gauges[name].set(value)
        by_arm: Counter[tuple[str, str]] = Counter()
        for (_, arm, what), count in status.tally.items():
            by_arm[arm, what] += count
        for share, gauge in self.shares.items():
            for (arm, what), count in by_arm.items():
                if what == share.whole and count:
                    gauge.set(by_arm[arm, share.part] / count, {"arm": arm})
