from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from pain_cluster.running.leases import Leases, Unit


def chats(count, size=36):
    return [[Unit(f"{chat}/{group}", (0,)) for group in range(size)] for chat in range(count)]


def test_leases_are_whole_chats_at_first_and_smaller_near_the_end():
    leases, sizes = Leases(chats(20), attempts=3, grains=(4, 2)), []
    for worker in "ab":
        leases.join(worker)
    while lease := leases.lease("a", busy=0):
        assert len({unit.group.split("/")[0] for unit in lease}) == 1
        sizes.append(len(lease))
        leases.done(lease)
    assert sizes[:14] == [36] * 14
    assert (sizes[-1], sum(sizes)) == (2, 720)


def test_the_first_worker_to_load_leaves_work_for_the_others():
    leases, busy = Leases(chats(101), attempts=3, grains=(4, 2)), 0
    for worker in range(64):
        leases.join(str(worker))
    while lease := leases.lease("0", busy):
        busy += len(lease)
    assert 0 < busy <= 101 * 36 / 64


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.sampled_from(["lease", "lease", "save", "fail", "die"]), st.sampled_from("abc")), max_size=60)
)
def test_whatever_happens_each_unit_ends_saved_once_or_recorded_as_failed(events):
    work = chats(3, size=10)
    leases, held, saved = Leases(work, attempts=3, grains=(4, 2)), {worker: [] for worker in "abc"}, Counter()
    for worker in held:
        leases.join(worker)
    drain = [(event, worker) for _ in range(40) for event in ("save", "lease") for worker in held]
    for event, worker in events + drain:
        mine = held[worker]
        if event == "lease":
            mine += leases.lease(worker, len(mine))
        elif event == "save":
            leases.done(mine)
            saved.update(mine)
            mine.clear()
        elif event == "fail" and mine:
            leases.fail(worker, [mine.pop()], "fault")
        elif event == "die":
            leases.leave(worker, "fault")
            leases.join(worker)
            mine.clear()
    assert not leases.unfinished
    assert saved + Counter(leases.failed.keys()) == Counter(unit for chat in work for unit in chat)
