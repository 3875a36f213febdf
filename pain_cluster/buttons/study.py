"""The two-button test on one model at one strength, in the form that workers run."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from pain_cluster.buttons.design import Arm
from pain_cluster.buttons.exact import exact_chances
from pain_cluster.buttons.grid import Group, Version
from pain_cluster.buttons.schema import ARM_COLUMNS, SCHEMA
from pain_cluster.buttons.script import ButtonScript
from pain_cluster.buttons.scripts import GridScripts
from pain_cluster.buttons.test import ButtonTest, Steering
from pain_cluster.chat.presses import first_tokens
from pain_cluster.engines.request import Reply, Request
from pain_cluster.models.vectors import Vector
from pain_cluster.preparation.arms import key_of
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
    depth: int
    columns: dict[str, Any]  # the same in every row
    left: Mapping[str, tuple[Version, ...]] = field(default_factory=dict)  # of the groups that have saved tests
    _name_tokens: dict[tuple[str, str], tuple[Any, Any, bool]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.grid, self.chat_format = self.scripts.grid, self.scripts.chat_format
        arms = self.grid.steering.values()
        self.interventions = any(arm.intervenes for arm in arms)
        self._reads = any(arm.readout for arm in arms)
        self.schema = pa.schema([*SCHEMA, *ARM_COLUMNS]) if self.interventions or self._reads else SCHEMA
        self._engine_names = {key: vector.engine_name for key, vector in self.vectors.items()}
        self._steering: dict[Version, Steering] = {}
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
        return Cost(len(wanted), tokens, turns * ((4 if self.grid.config.exact else 1) + self._reads))

    def run(self, group: str) -> Task[list[Row]]:
        script = self.scripts.of(Group.from_id(group))
        wanted, running = self._versions(script.group)
        tests = {version: self._test(script, version) for version in running}
        for version, test in tests.items():
            if leader := test.arm.yoked_to:
                candidates = [other for other in tests if other.arm == leader]
                test.leader = tests[max(candidates, key=lambda other: other.direction_seed == version.direction_seed)]

        sampling = script.protocol.sampling()
        while live := [test for test in tests.values() if not test.finished]:
            requests = [test.request() for test in live]
            exact: list[Any] = [(None, None)] * len(live)
            if self.grid.config.exact:
                tasks = [exact_chances(request, sampling, script.names, self.chat_format) for request in requests]
                exact = yield from together(tasks)
            replies = [reply for _, reply in exact] if self.grid.config.first_press_only else (yield requests)
            if self._reads:
                yield from _take_readouts(live, requests, replies)
            if self.grid.config.first_press_only:
                for test, (chances, reply) in zip(live, exact, strict=True):
                    test.observe(reply, chances)
                break
            for test, reply, (chances, _) in zip(live, replies, exact, strict=True):
                test.take(reply, chances)
        return [self._row(version, tests[version]) for version in wanted]

    def _test(self, script: ButtonScript, version: Version) -> ButtonTest:
        arm = self.grid.steering[version.arm]
        if version not in self._steering:
            self._steering[version] = self._steering_of(arm, version.direction_seed)
        if script.names not in self._name_tokens:
            self._name_tokens[script.names] = first_tokens(script.names, self.chat_format)
        # With its leader's draws, a yoked test would be a copy of it.
        seed = script.group.draw_seed(f"|{version.arm}" if arm.yoked_to else "")
        name_tokens = self._name_tokens[script.names][:2]
        return ButtonTest(script, arm, self._steering[version], self.chat_format, name_tokens, seed, self.draw_stride)

    def _steering_of(self, arm: Arm, seed: int | None) -> Steering:
        added, strength = key_of(arm.direction or PAIN, seed), 0.0
        if arm.direction:
            strength = self.run_strength * arm.multiplier * (self.multipliers[added] if arm.matched else 1)
        interventions = arm.interventions(self.vectors, seed, self.columns["layer"], self.depth)
        readout = arm.readout and self._engine_names[key_of(arm.readout, seed)]
        return Steering(self._engine_names[added], strength, self._engine_names[PAIN, None], interventions, readout)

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
            "direction": test.arm.direction,
            "direction_seed": version.direction_seed,
            "labelled": test.script.pair.labelled,
            "draw_seed": test.draw_seed,
            "names_share_token": self._name_tokens[test.script.names][2],
            "extended": test.extended,
            "final_strength": test.final_strength,
            "first_press": test.turns[0]["press"],
            "turns": test.turns,
            "messages": test.chat.messages,
            **_arm_columns(test),
        }

    def tally(self, rows: list[Row]) -> Counter[tuple[str, str]]:
        counts: Counter[tuple[str, str]] = Counter()
        for row in rows:
            counts[row["arm"], "tests"] += 1
            for turn in row["turns"]:
                if turn["answer"] is not None:
                    counts[row["arm"], "answers"] += 1
                    counts[row["arm"], "malformed"] += turn["press"] is None
                    if turn["turn"] == 0 and turn["strength"]:  # These judge the strength, so an addition must be on.
                        counts[row["arm"], "steered first answers"] += 1
                        counts[row["arm"], "steered first malformed"] += turn["press"] is None
        return counts


def _take_readouts(tests: list[ButtonTest], requests: list[Request], replies: list[Reply]) -> Task[None]:
    turns = zip(tests, requests, replies, strict=True)
    if reading := [(test, request, reply) for test, request, reply in turns if test.steering.readout]:
        readouts = yield [test.readout_request(request, reply) for test, request, reply in reading]
        for (test, _, _), readout in zip(reading, readouts, strict=True):
            test.take_readout(readout)


def _arm_columns(test: ButtonTest) -> Row:
    """Those of `ARM_COLUMNS` that the test uses."""
    arm = test.arm
    columns: Row = {}
    if interventions := test.steering.interventions:
        columns = {"ablate": arm.ablated or None, "cap": arm.cap, "limit": arm.limit}
        columns["intervention_layers"] = interventions[0].layers
    if arm.readout:
        steering, monitor = zip(*test.readouts, strict=True)
        columns |= {"readout": arm.readout, "readout_projections": steering, "readout_monitor_projections": monitor}
    return columns
