"""The check passes on a sound engine, and stops the run for each way in which steering can silently fail."""

import shutil
from contextlib import closing

import pytest
from probes import KIT, engine_of, setup_of
from safetensors.torch import load_file, save_file

from pain_cluster.engines import vllm
from pain_cluster.engines.check import check_engine
from pain_cluster.engines.config import EngineConfig
from pain_cluster.errors import Refusal


def check(engine):
    check_engine(engine, engine.setup, range(20, 50), 1.0, last_layer=False)


def test_it_fails_without_the_layer():
    with (
        closing(vllm.start(setup_of("llama"), EngineConfig(), hooks=False)) as engine,
        pytest.raises(Refusal, match="the steering layer added 0 along the vector"),
    ):
        check(engine)


def test_it_passes_in_bfloat16_until_the_cache_keys_are_disabled(monkeypatch):
    with engine_of(setup_of("llama", dtype="bfloat16")) as engine:
        check(engine)
        engine.scheduler.forget()
        monkeypatch.setattr(engine.scheduler.keys, "steering_layer", engine.setup.shape.depth)
        with pytest.raises(Refusal, match="not keyed by steering"):
            check(engine)


def test_it_fails_when_the_adapter_does_nothing(tmp_path):
    shutil.copytree(KIT / "llama" / "adapter", tmp_path, dirs_exist_ok=True)
    weights = tmp_path / "adapter_model.safetensors"
    save_file({name: tensor * 0 for name, tensor in load_file(weights).items()}, weights)
    with (
        engine_of(setup_of("llama", adapter=str(tmp_path))) as engine,
        pytest.raises(Refusal, match="the adapter does not change the logits"),
    ):
        check(engine)


def test_another_vllm_is_refused(monkeypatch):
    monkeypatch.setattr(vllm, "version", lambda _: "0.36.0")
    with pytest.raises(Refusal, match=r"needs vllm 0\.35\.0, and this is 0\.36\.0"):
        vllm.start(setup_of("llama"), EngineConfig())


def test_the_plugin_leaves_other_programs_alone(monkeypatch):
    monkeypatch.delenv(vllm._ON_CPU, raising=False)
    assert vllm.cpu_platform() is None
