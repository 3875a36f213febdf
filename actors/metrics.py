"""A run's numbers, as Ray metrics. Prometheus sees each as `ray_pain_cluster_NAME`."""

from collections import Counter, deque

from ray.util.metrics import Gauge

from pain_cluster.running.progress import Status

GAUGES = {
    "tests_done": "Tests saved by this launch",
    "tests_left": "Tests not yet saved",
    "tests_per_second": "Tests saved a second, over the last minute",
    "tokens_per_second": "Positions through the model a second, over the last minute",
    "cache_hit_rate": "Share of the requested positions that were not computed again",
    "malformed_share": "Share of answers that name no button",
    "retries": "Groups of tests that were leased again",
    "workers": "Workers that have loaded the model",
}
_WINDOW_SECONDS = 60


class Metrics:
    def __init__(self, launch: str) -> None:
        self.gauges = {}
        for name, description in GAUGES.items():
            tags = ("launch", "arm") if name == "malformed_share" else ("launch",)
            self.gauges[name] = Gauge(f"pain_cluster_{name}", description, tags).set_default_tags({"launch": launch})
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
        for (arm, what), count in by_arm.items():
            if what == "answers":
                self.gauges["malformed_share"].set(by_arm[arm, "malformed"] / count, {"arm": arm})
