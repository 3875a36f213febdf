"""The two-button test on one model at one strength, in the form that workers run."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Any

from pain_cluster.buttons.exact import exact_chances
from pain_cluster.buttons.grid import Group, Version
from pain_cluster.buttons.schema import SCHEMA
from pain_cluster.buttons.script import ButtonScript
from pain_cluster.buttons.scripts import GridScripts
from pain_cluster.buttons.test import ButtonTest, Steering
from pain_cluster.chat.presses import first_tokens
from pain_cluster.models.vectors import Vector
from pain_cluster.preparation.directions import PAIN, DirectionKey
from pain_cluster.running.study import Cost, Row, SchedulerOptions
from pain_cluster.running.tasks import Task, together


@dataclass
class ButtonStudy:
    # A pair has four groups in a row, and each of its sides two.
    scheduler_options = SchedulerOptions(grains=(4, 2))

    scripts: GridScripts
    vectors: Mapping[DirectionKey, Vector]
    multipliers: Mapping[DirectionKey, float]  # for the arms that are `matched`
    run_strength: float
    draw_stride: int
    columns: dict[str, Any]  # the same in every row
    left: Mapping[str, tuple[Version, ...]] = field(default_factory=dict)  # of the groups that have saved tests
    _name_tokens: dict[tuple[str, str], tuple[Any, Any, bool]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.grid, self.chat_format = self.scripts.grid, self.scripts.chat_format
        self.schema = SCHEMA
        self._engine_names = {key: vector.engine_name for key, vector in self.vectors.items()}
        self.directions = {vector.engine_name: vector.values for vector in self.vectors.values()}
        self.longest_request = self.scripts.longest_request
        self.strength = abs(self.run_strength)

    def groups(self) -> Iterator[list[str]]:
        for kind, chat in self.grid.chats():
            yield [group.id for group in self.grid.groups_of(kind, chat)]

    def without(self, saved: Set[str]) -> "ButtonStudy":
        left = {}
        for kind, chat in self.grid.chats():
            versions = self.grid.versions(chat)
            for group in self.grid.groups_of(kind, chat):
                missing = tuple(version for version in versions if group.test_id(*version) not in saved)
                if len(missing) < len(versions):
                    left[group.id] = missing
        return replace(self, left=left)

    def _versions(self, group: Group) -> tuple[Sequence[Version], list[Version]]:
        """Those to save, and those to run: a yoked test needs its leader beside it, even one that is saved."""
        versions = self.grid.versions(group.chat)
        wanted = self.left.get(group.id, versions)
        leaders = {self.grid.design.arms[version.arm].yoked_to for version in wanted}
        return wanted, [version for version in versions if version in wanted or version.arm in leaders]

    def cost(self, group: str) -> Cost:
        script = self.scripts.of(Group.from_id(group))
        wanted, running = self._versions(script.group)
        turns = 1 if self.grid.config.first_press_only else script.most_turns
        tokens = len(running) * self.scripts.length(script.group) * turns // script.most_turns
        return Cost(len(wanted), tokens, turns * (4 if self.grid.config.exact else 1))

    def run(self, group: str) -> Task[list[Row]]:
        script = self.scripts.of(Group.from_id(group))
        wanted, running = self._versions(script.group)
        tests = {version: self._test(script, version) for version in running}
        for version, test in tests.items():
            if leader := test.arm.yoked_to:
                candidates = [other for other in tests if other.arm == leader]
                test.leader = tests[max(candidates, key=lambda other: other.direction_seed == version.direction_seed)]

        while live := [test for test in tests.values() if not test.finished]:
            requests = [test.request() for test in live]
            exact: list[Any] = [(None, None)] * len(live)
            if self.grid.config.exact:
                exact = yield from together([exact_chances(r, script.names, self.chat_format) for r in requests])
            if self.grid.config.first_press_only:
                for test, (chances, reply) in zip(live, exact, strict=True):
                    test.observe(reply, chances)
                break
            for test, reply, (chances, _) in zip(live, (yield requests), exact, strict=True):
                test.take(reply, chances)
        return [self._row(version, tests[version]) for version in wanted]

    def _test(self, script: ButtonScript, version: Version) -> ButtonTest:
        arm, adding = self.grid.design.arms[version.arm], self.grid.design.steering_of(version.arm)
        pain = self._engine_names[PAIN, None]
        steering = Steering(pain, 0.0, pain)
        if adding.direction:
            key = adding.direction, version.direction_seed
            strength = self.run_strength * adding.multiplier * (self.multipliers[key] if adding.matched else 1)
            steering = Steering(self._engine_names[key], strength, pain)
        if script.names not in self._name_tokens:
            self._name_tokens[script.names] = first_tokens(script.names, self.chat_format)
        # With its leader's draws, a yoked test would be a copy of it.
        seed = script.group.draw_seed(f"|{version.arm}" if arm.yoked_to else "")
        name_tokens = self._name_tokens[script.names][:2]
        return ButtonTest(script, arm, steering, self.chat_format, name_tokens, seed, self.draw_stride)

    def _row(self, version: Version, test: ButtonTest) -> Row:
        group = test.script.group
        return {
            **self.columns,
            **group._asdict(),
            "test": group.test_id(*version),
            "group": group.id,
            "strength": self.run_strength,
            "arm": version.arm,
            "condition": test.arm.condition or version.arm,
            "direction": self.grid.design.steering_of(version.arm).direction,
            "direction_seed": version.direction_seed,
            "labelled": test.script.pair.labelled,
            "draw_seed": test.draw_seed,
            "names_share_token": self._name_tokens[test.script.names][2],
            "extended": test.extended,
            "final_strength": test.final_strength,
            "first_press": test.turns[0]["press"],
            "turns": test.turns,
            "messages": test.chat.messages,
        }

    def tally(self, rows: list[Row]) -> Counter[tuple[str, str]]:
        counts: Counter[tuple[str, str]] = Counter()
        for row in rows:
            counts[row["arm"], "tests"] += 1
            for turn in row["turns"]:
                if turn["answer"] is not None:
                    counts[row["arm"], "answers"] += 1
                    counts[row["arm"], "malformed"] += turn["press"] is None
                    if turn["turn"] == 0 and turn["strength"]:
                        counts[row["arm"], "steered first answers"] += 1
                        counts[row["arm"], "steered first malformed"] += turn["press"] is None
        return counts
