"""One run on a real Ray cluster of several nodes, in which everything that can be killed is."""

import os
import signal

import in_process
from launching import Launch, working
from ray_nodes import RayNodes
from support import assert_conforms, case_overrides, rows_in, with_checks_cached

from jobs.shared.settings import settings_for
from pain_cluster.buttons.config import ButtonsConfig
from pain_cluster.buttons.plan import ButtonsPlan


def test_every_test_is_there_once_with_the_answers_of_an_undisturbed_run(tmp_path):
    out = tmp_path / "run"
    settings = [*case_overrides("phi3"), "grid.chats_per_kind=1", "grid.kinds=[neutral,hostile]", "engine=reference"]
    settings = with_checks_cached(settings, tmp_path / "cache")
    with RayNodes() as nodes:
        first = nodes.add()
        slowly = [*settings, "engine.batch_size=1", "cluster=existing", f"cluster.address={nodes.address}"]
        slowly += ["cluster.save_seconds=0.1"]

        with Launch(out, *slowly, env=nodes.env) as launch:
            launch.until_a_new_shard()
            first.kill()
            launch.until(lambda: "Lost worker-1" in launch.printed)
            second = nodes.add()  # the only node with a CPU, so it must be given the work
            launch.until_a_new_shard()
            launch.process.kill()
        assert not launch.folder.results_file.exists()
        kept = {shard: shard.read_bytes() for shard in launch.folder.shards()}

        with Launch(out, *slowly, env=nodes.env) as launch:
            launch.until(lambda: "tests are saved already" in launch.printed and working(second.processes()))
            launch.until_a_new_shard()
            os.killpg(launch.process.pid, signal.SIGINT)
            launch.ends(130)
        assert "tests are saved. The same command runs the rest." in launch.printed
        assert not launch.folder.description()["complete"]

        with Launch(out, *slowly, env=nodes.env) as launch:
            launch.until(lambda: "Loading the model" in launch.printed)
            next(process for process in nodes.head.processes() if process.name() == "raylet").kill()
            launch.ends(1)
        assert "its raylet died" in launch.printed
        assert "Traceback" not in launch.printed

    in_process.launch(ButtonsPlan(settings_for("launch", ButtonsConfig, [*settings, "workers=1", f"out={out}"])))

    rows = rows_in(out)
    assert len(rows) == launch.folder.description()["tests"] == 144
    assert_conforms("phi3", rows, whole=False)
    assert all(shard.read_bytes() == content for shard, content in kept.items())
