import psutil
from launching import Launch, working
from support import assert_conforms, case_overrides, rows_in, with_checks_cached


def test_two_cpu_ranks_conform_and_end_with_their_worker_when_it_is_killed(tmp_path):
    case = [*case_overrides("qwen2"), "grid.chats_per_kind=1", "grid.kinds=[hostile]", "engine.tensor_parallel=2"]
    case.append("grid.pairs=[relief_vs_inert,kidspics_relief_vs_inert]")
    case = with_checks_cached(case, tmp_path / "cache")
    with Launch(tmp_path / "run", *case, "engine.batch_size=6", "cluster.save_seconds=0.1") as launch:
        launch.until_a_new_shard()
        started = psutil.Process(launch.process.pid).children(recursive=True)
        (worker,) = launch.until(lambda: working(started))
        ranks = worker.children(recursive=True)
        assert len(ranks) >= 2
        worker.kill()
        launch.ends(0)
        assert "Lost worker-1" in launch.printed
        _, alive = psutil.wait_procs(started, timeout=20)
        assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []
    rows = rows_in(tmp_path / "run")
    assert len(rows) == 48
    assert_conforms("qwen2", rows, whole=False)
