"""`jobs.games` on Ray and vLLM: killed in mid-match, and then run to its end."""

import os
import signal

import psutil
from game_runs import assert_matches_conform, game_settings, games_plan
from launching import Launch, working
from support import Here, rows_in

from actors.title import titled


def test_a_killed_launch_resumes_to_the_kits_matches_each_once(tmp_path):
    settings = [*game_settings(tmp_path / "conf"), f"cache={tmp_path / 'cache'}", "cluster.save_seconds=0.1"]
    for part in games_plan(settings, tmp_path / "conf").parts.values():
        part.model(Here()).spec()  # so that no launch starts a process for the start-up check's numbers
    settings.append(f"--config-dir={tmp_path / 'conf'}")

    def family(launch):
        return psutil.Process(launch.process.pid).children(recursive=True)

    with Launch(tmp_path / "run", "engine.batch_size=8", *settings, job="games") as killed:
        killed.until_a_new_shard()
        killed.until(lambda: working(family(killed)))
        engines = [process for process, _ in titled(family(killed), "EngineActor")]
        os.kill(killed.process.pid, signal.SIGKILL)
        assert len(engines) == 2 and not psutil.wait_procs(engines, 60)[1]
    assert 0 < (saved := killed.folder.saved().tests) < 320

    with Launch(tmp_path / "run", *settings, job="games") as again:
        again.ends(0)
    assert f"{saved} tests are saved already" in again.printed
    assert_matches_conform(rows_in(tmp_path / "run"), 320)
    description = again.folder.description()
    assert description["complete"] and description["model_loads"] == 2
