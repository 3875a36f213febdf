"""Faults that leave an engine consistent with itself, so that only the comparison with transformers can find them."""

import functools
import json
import shutil
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from probes import KIT
from safetensors.torch import load_file, save_file
from support import CASES, case_overrides, prepared

from pain_cluster.engines import intervention_layer, layer
from pain_cluster.engines.config import EngineConfig
from pain_cluster.engines.loading import load_engine
from pain_cluster.engines.scheduling.keys import PositionKeys
from pain_cluster.engines.scheduling.sequence import Copy, TokenSequence
from pain_cluster.engines.scheduling.shared_rows import LowerLayers
from pain_cluster.errors import Refusal

DTYPES = ["float32", "bfloat16"]
SMALL_BATCH = EngineConfig(batch_size=48, kv_tokens=16_384)


@pytest.fixture(scope="module")
def spec_of(tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")

    @functools.cache
    def spec_of(family, dtype):
        settings = [*case_overrides(family), f"model.adapter={KIT / family / 'adapter'}", f"model.dtype={dtype}"]
        _, model, study = prepared([*settings, "grid.chats_per_kind=1"], cache)
        return model.spec().serving([study])

    return spec_of


def with_config(setup, folder, **changes):
    shutil.copytree(setup.weights, folder, dirs_exist_ok=True)
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))
    return replace(setup, weights=str(folder))


def after_each_step_is_laid_out(engine, change):
    runner = engine.core.model_executor.driver_worker.worker.model_runner
    stock = runner.prepare_inputs

    def prepare_inputs(*args, **kwargs):
        batch = stock(*args, **kwargs)
        change(runner.sampler, batch)
        return batch

    runner.prepare_inputs = prepare_inputs
    return engine


def wrong_layer(setup, config, *_):
    return load_engine(replace(setup, layer=setup.layer + 1), config)


def wrong_monitor_layer(setup, config, *_):
    return load_engine(replace(setup, monitor_layer=setup.monitor_layer - 1), config)


def lost_soft_cap(setup, config, folder, _):
    return load_engine(with_config(setup, folder, attn_logit_softcapping=None), config)


def adapter_on_o_proj_alone(setup, config, folder, _):
    weights = shutil.copytree(setup.adapter, folder, dirs_exist_ok=True) / "adapter_model.safetensors"
    save_file({name: tensor for name, tensor in load_file(weights).items() if "o_proj" in name}, weights)
    return load_engine(replace(setup, adapter=str(folder)), config)


def adapter_absent_in_decoding(setup, config, *_):
    def change(steering, batch):
        steering.adapter_on *= batch.has_prefill

    return after_each_step_is_laid_out(load_engine(setup, config), change)


def half_of_the_residual(setup, config, _, monkeypatch):
    """vLLM's Gemma hands on (update, residual). This takes the update for the whole stream."""
    steer = layer._steer
    monkeypatch.setattr(layer, "stream_of", lambda output: output[0] if isinstance(output, tuple) else output)
    monkeypatch.setattr(layer, "_steer", lambda block, _, output: (steer(block, _, output[0]), output[1]))
    return load_engine(setup, config)


def steering_lost_at_the_end_of_a_full_batch(setup, config, *_):
    def change(steering, batch):
        if batch.num_reqs == config.batch_size:
            steering.layer.strengths[batch.num_tokens - 4 :] = 0

    return after_each_step_is_laid_out(load_engine(setup, config), change)


def with_each_plan(monkeypatch, change):
    stock = LowerLayers.plan
    monkeypatch.setattr(LowerLayers, "plan", lambda *both: change(stock(*both)))


NO_COPY = Copy(np.zeros(0, int), np.zeros(0, int))


def shared_rows_without_their_keys_and_values(setup, config, _, monkeypatch):
    with_each_plan(monkeypatch, lambda plan: plan._replace(lower_copy=plan.upper_copy))
    return load_engine(setup, config)


def part_of_a_block_not_copied(setup, config, _, monkeypatch):
    with_each_plan(monkeypatch, lambda plan: plan._replace(upper_copy=NO_COPY))
    return load_engine(setup, config)


def shared_rows_with_the_stream_of_their_neighbours(setup, config, _, monkeypatch):
    with_each_plan(monkeypatch, lambda plan: plan._replace(ring=plan.ring - (plan.reused.sum() == len(plan.ring) - 1)))
    return load_engine(setup, config)


SHARING_FAULTS = [
    shared_rows_without_their_keys_and_values,
    part_of_a_block_not_copied,
    shared_rows_with_the_stream_of_their_neighbours,
]
FAULTS = {
    wrong_layer: "",
    wrong_monitor_layer: "projections at the monitor layer",
    lost_soft_cap: "reach the soft cap",
    adapter_on_o_proj_alone: "",
    adapter_absent_in_decoding: "",
    half_of_the_residual: "projections",
    steering_lost_at_the_end_of_a_full_batch: "",
}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_the_tiny_gemma_stops_the_run(spec_of, fault, dtype, tmp_path, monkeypatch):
    """These engines are small and are left open, since closing one takes longer than all the rest of its test."""
    spec = spec_of("gemma2", dtype)
    monkeypatch.setattr(
        "pain_cluster.engines.model_spec.load_engine", lambda *both: fault(*both, tmp_path, monkeypatch)
    )
    with pytest.raises(Refusal, match=f"differs from plain transformers in .*{FAULTS[fault]}"):
        spec.load(SMALL_BATCH, "cpu")


@pytest.mark.parametrize("fault", SHARING_FAULTS)
def test_a_fault_in_shared_rows_stops_the_run(spec_of, fault, tmp_path, monkeypatch):
    monkeypatch.setattr("pain_cluster.engines.model_spec.check_engine", lambda *_: None)
    monkeypatch.setattr(
        "pain_cluster.engines.model_spec.load_engine", lambda *both: fault(*both, tmp_path, monkeypatch)
    )
    with pytest.raises(Refusal, match=r"differs from plain transformers.*engine\.share_rows=false"):
        spec_of("gemma2", "bfloat16").load(SMALL_BATCH, "cpu")


def skipping(kind):
    stock = intervention_layer._Operation.apply
    return "apply", lambda self, *arguments: None if self.kind == kind else stock(self, *arguments)


INTERVENTION_FAULTS = {
    "no addition": (*skipping("add"), "under (an addition|a cap)"),
    "no ablation": (*skipping("ablate"), "under an ablation"),
    "no cap": (*skipping("cap"), "under a cap"),
    "the reverse order": ("schedule", lambda self, all_: _SCHEDULE(self, all_[::-1]), "under a cap"),
    "the last layer left out": ("lay_out", lambda self, *both: (_LAY_OUT(self, *both), self._work.pop(3, 0)), "under"),
}
_SCHEDULE, _LAY_OUT = intervention_layer.InterventionLayer.schedule, intervention_layer.InterventionLayer.lay_out


@pytest.mark.parametrize("fault", INTERVENTION_FAULTS)
def test_a_fault_in_an_intervention_stops_the_run(spec_of, fault, monkeypatch):
    method, faulty, message = INTERVENTION_FAULTS[fault]
    owner = intervention_layer._Operation if method == "apply" else intervention_layer.InterventionLayer
    monkeypatch.setattr(owner, method, faulty)
    with pytest.raises(Refusal, match=f"differs from plain transformers in .*{message}"):
        replace(spec_of("gemma2", "bfloat16"), interventions=True).load(SMALL_BATCH, "cpu")


def test_a_cache_that_ignores_interventions_stops_the_run(spec_of, monkeypatch):
    def without(keys, sequence, layer, stock=PositionKeys.of):
        return stock(keys, TokenSequence("", sequence.request._replace(interventions=()), sequence.prompt), layer)

    monkeypatch.setattr(PositionKeys, "of", without)
    with pytest.raises(Refusal, match=r"differs from plain transformers in its .* at every layer"):
        replace(spec_of("gemma2", "bfloat16"), interventions=True).load(SMALL_BATCH, "cpu")


# The conformance tests load each family in float32, but Gemma without its adapter.
@pytest.mark.parametrize(("family", "dtype"), [("gemma2", "float32"), *((family, "bfloat16") for family in CASES)])
def test_a_right_engine_passes_in_a_batch_of_full_size(spec_of, family, dtype, monkeypatch):
    sizes = []

    def load_watched(setup, config):
        return after_each_step_is_laid_out(load_engine(setup, config), lambda _, batch: sizes.append(batch.num_reqs))

    monkeypatch.setattr("pain_cluster.engines.model_spec.load_engine", load_watched)
    with closing(replace(spec_of(family, dtype), interventions=True).load(EngineConfig(), "cpu")) as engine:
        assert max(sizes) == engine.batch_size == 256


def test_the_tolerance_is_a_setting(spec_of):
    with pytest.raises(Refusal, match=r"0\.03 is allowed"):
        spec_of("llama", "bfloat16").load(EngineConfig("reference", tolerance=0.01), "cpu")
