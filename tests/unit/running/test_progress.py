"""What the user is told while a command runs, and the seconds that go into run.json. The clock is made up."""

import io
import queue
from collections import Counter
from contextlib import nullcontext
from types import SimpleNamespace
from unittest import mock

import pytest
from loopback import paper_server
from rich.console import Console

from actors import scheduler
from actors.cluster import Cluster
from jobs.shared.terminal import Terminal
from pain_cluster.inputs.downloads import PaperSource, downloads_shown, fetch_adapter
from pain_cluster.preparation.expectation import expected_numbers
from pain_cluster.preparation.extraction import extract
from pain_cluster.running import progress
from pain_cluster.running.leases import Unit
from pain_cluster.running.messages import Heartbeat, SchedulerOptions, Status
from pain_cluster.running.progress import Activity, Timeline, as_lines, bytes_of
from pain_cluster.running.settings import ClusterConfig


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(progress, "time", clock)
    monkeypatch.setattr(progress, "_LOOK_SECONDS", 0.001)
    return clock


def test_no_second_counts_for_two_phases_and_a_failed_phase_counts_too(clock):
    timeline = Timeline(nullcontext)
    with timeline.phase("checks", "Checking"):
        clock.now += 7
    with timeline.phase("extraction", "Extracting"):
        clock.now += 1
        timeline.downloading("no node has it", waiting=True)
        clock.now += 100
        timeline.downloading("one node has it", waiting=False)
        clock.now += 20
    clock.now += 3
    with pytest.raises(KeyboardInterrupt), timeline.phase("fine-tune", "Training"):
        clock.now += 50
        raise KeyboardInterrupt
    assert timeline.take() == {"download": 100, "extraction": 21, "fine-tune": 50}
    assert not timeline.take()


@pytest.mark.parametrize(("step", "phase"), [(extract, "extraction"), (expected_numbers, "loading"), (print, None)])
def test_a_step_counts_for_its_phase(clock, step, phase):
    cluster = Cluster(ClusterConfig(), display=nullcontext)
    with mock.patch.multiple(cluster, ranks=mock.DEFAULT, connect=mock.DEFAULT, _on_a_node=mock.DEFAULT) as mocks:
        mocks["_on_a_node"].side_effect = lambda *_, **__: setattr(clock, "now", 5)
        cluster.call("A step", None, "float32", step)
    assert cluster.timeline.take() == ({phase: 5} if phase else {})


def test_a_log_gets_news_soon_and_a_sign_of_life_now_and_then(clock):
    lines, activity = queue.Queue(), Activity("Training")
    with as_lines(lines.put, activity):
        assert lines.get() == "Training..."
        activity.update("step 1")
        assert lines.get(timeout=60) == "Training: step 1 [0:00]"
        activity.update("step 2")
        activity.update("step 3")
        clock.now = 6
        assert lines.get(timeout=60) == "Training: step 3 [0:06]"
        clock.now = 3725
        assert lines.get(timeout=60) == "Training: step 3 [1:02:05]"
    assert list(lines.queue) == ["Training: step 3 [took 1:02:05]"]


def test_a_terminal_redraws_one_line_and_keeps_the_last(clock):
    terminal, screen = Terminal(), io.StringIO()
    terminal.console = Console(file=screen, force_terminal=True, force_interactive=True, markup=False, highlight=False)
    timeline = Timeline(terminal.display)
    timeline.downloading("downloading", waiting=True)
    with timeline.transfer("Fetching [red]") as update:
        update(2**29, 2**31)
        clock.now = 75
    drawn, _, kept = screen.getvalue().rpartition("\x1b[2K")
    assert "Fetching [red]: 0.5 of 2.0 GiB; downloading [1:15]" in drawn and "━" * 10 in drawn
    assert kept == "Fetching [red]: 0.5 of 2.0 GiB; downloading [took 1:15]\n"


def test_the_share_is_the_same_whether_a_shard_or_the_next_heartbeat_comes_first():
    units = [Unit(group, (0,)) for group in "abcd"]
    with mock.patch.multiple(scheduler, Metrics=mock.DEFAULT, describe=mock.DEFAULT):
        actor = scheduler.Scheduler("launch", [units], 8, 3, SchedulerOptions())

        def worth():
            status = actor.status()
            return status.done + status.under_way

        actor.join("worker")
        actor.heartbeat("worker", Heartbeat(0, True))
        actor.heartbeat("worker", Heartbeat(3, False, under_way=3))
        actor.saved(units[:1], 2, 0, 0, Counter())
        assert worth() == 3
        actor.heartbeat("worker", Heartbeat(2, False, under_way=1, handed_in=4))
        assert worth() == 5
        actor.saved(units[1:2], 2, 0, 0, Counter())
        assert worth() == 5
        actor.leave("worker", "it died")
        assert worth() == 4


@pytest.mark.parametrize(
    ("changes", "account"),
    [
        ({}, "0% done, 1 of 2 workers ready"),
        ({"under_way": 20.0, "workers": 1}, "31% done, 2 tests/s, 0:22 left, 1 worker"),
        ({"done": 32, "under_way": 32.0}, "99% done, 6.4 tests/s, 0:00 left, 1 of 2 workers ready"),
        ({"done": 64, "finished": True, "workers": 1}, "100% done, 6.4 tests/s, 1 worker"),
        ({"done": 48, "finished": True, "workers": 1}, "75% done, 4.8 tests/s, 1 worker"),
    ],
)
def test_the_tests_have_one_figure_which_is_full_only_when_all_are_saved(changes, account):
    status = Status(64, **{"seconds": 10.0, "workers": 2, "silence": {"worker-1": 0.0}} | changes)
    assert progress.tests_account(status)[0] == account


def test_the_papers_adapter_tells_its_bytes_when_it_is_downloaded(tmp_path):
    told = []
    with paper_server(tmp_path) as server, downloads_shown(lambda _: nullcontext(lambda *count: told.append(count))):
        fetch_adapter("Qwen_2.5_7B_instruct", PaperSource(**server.source))
        (size,) = (len(content) for name, content in server.files.items() if name.endswith(".tar.gz"))
        assert told == sorted(told) and told[0][0] < size and told[-1] == (size, size)
        told.clear()
        fetch_adapter("Qwen_2.5_7B_instruct", PaperSource(**server.source))
    assert not told and bytes_of(3 * 2**19, 0) == "1.5 MiB"
