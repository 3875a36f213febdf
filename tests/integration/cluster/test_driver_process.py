"""Ray's driver as the server's child. `saw/test_saw_ray_outages.py` kills its Ray under a real server."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest
import ray
import toy_server
from changing_hub import changing_hub, files_of
from saw_support import eventually, served_with

from actors.driver.remote_model import Driver, RemoteModel
from pain_cluster.running.device import Load
from pain_cluster.running.streaming import ClusterLost

ray.cloudpickle.register_pickle_by_value(toy_server)


def driver_of(said, *overrides):
    (config,) = served_with(["model=custom", "model.name=tiny", "model.path=lab/tiny", *overrides])
    return closing(Driver(config.cluster, [Load(config.model, config.engine)], said.append, print))


def test_the_terminal_gets_the_bytes_of_a_download(tmp_path, monkeypatch):
    said = []
    with changing_hub(monkeypatch, tmp_path) as hub, ThreadPoolExecutor(1) as thread, driver_of(said) as driver:
        hub.commit(files_of("qwen2"))
        (load,) = driver.settings.loads
        hub.sends_weights.clear()
        ready = thread.submit(RemoteModel(driver, "tiny").ready, toy_server.Toy(load.source, load.shape, "float32"))
        try:
            eventually(lambda: ready.done() or "Loading tiny: downloading the weights, 0.0 of 0." in "".join(said))
        finally:
            hub.sends_weights.set()
        ready.result()
    assert "downloading the weights" in "".join(said) and "tiny is live." in said
    assert len(hub.downloads(".safetensors")) == 1


def test_a_frozen_gcs_is_given_up_after_hang_seconds():
    said = []
    with driver_of(said, "cluster.hang_seconds=2", "cluster.device=cpu") as driver:
        process = driver.process()
        assert process.call("tiny", "device") == "cpu"
        (gcs,) = (each for each in psutil.Process(process._process.pid).children() if each.name() == "gcs_server")
        gcs.suspend()
        eventually(lambda: "Ray is down: it gave no answer for 2 seconds." in "".join(said))
        with pytest.raises(ClusterLost):
            process.call("tiny", "device")
        assert not gcs.is_running() or gcs.status() == psutil.STATUS_ZOMBIE
