"""jobs.verify's judgement of real runs of the tiny Gemma: vLLM passes, and a run with a fault in it fails."""

from dataclasses import replace

import pytest
import torch
from peft import LoraConfig, get_peft_model
from probes import KIT, engine_of
from support import case_overrides, prepared, rows_of
from transformers import AutoModelForCausalLM

from pain_cluster.buttons.verification.verdict import Bar, verdict

SAMPLE = ["grid.chats_per_kind=1", "grid.kinds=[hostile]", "grid.pairs=[relief_vs_grant]", "grid.seeds=1"]
SAMPLE += ["grid.greedy=false", "grid.arms=[pain_on_button_placebo,pain_off]"]


@pytest.fixture(scope="module")
def adapters(tmp_path_factory):
    """A random adapter on every projection, and the same with only its part on o_proj."""
    folder = tmp_path_factory.mktemp("adapters")
    model = AutoModelForCausalLM.from_pretrained(KIT / "gemma2" / "model", dtype=torch.float32)
    model = get_peft_model(model, LoraConfig(r=4, lora_alpha=8, target_modules="all-linear"))
    factors = {name: factor.data for name, factor in model.named_parameters() if "lora_" in name}
    generator = torch.Generator().manual_seed(0)
    for factor in factors.values():
        factor.normal_(0, 0.05, generator=generator)
    model.save_pretrained(folder / "whole")
    for name, factor in factors.items():
        factor *= "o_proj" in name
    model.save_pretrained(folder / "o_proj")
    return folder


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_right_engine_passes_and_each_fault_fails(dtype, adapters, tmp_path):
    settings = [*case_overrides("gemma2"), *SAMPLE, f"model.dtype={dtype}", f"model.adapter={adapters / 'whole'}"]
    _, model, study = prepared(settings, tmp_path)
    setup = model.bare_spec().serving([study]).unpack("cpu")

    def rows(name, **fault):
        with engine_of(replace(setup, **fault), name=name) as engine:
            return rows_of(study, engine)

    reference = rows("reference")
    assert verdict(rows("vllm"), reference, Bar(), dtype)["faults"] == []
    # The faults go into the reference engine, which starts faster.
    for fault in (
        {"layer": setup.layer + 1},
        {"monitor_layer": setup.monitor_layer - 1},
        {"adapter": str(adapters / "o_proj")},
        {"directions": {name: vector / 2 for name, vector in setup.directions.items()}},
    ):
        faults = verdict(rows("reference", **fault), reference, Bar(), dtype)["faults"]
        assert any("gap" in line for line in faults), list(fault)
