"""vLLM's torch.compile pipeline, as on a GPU but for the CUDA graphs."""

import shutil

from oracle import Oracle
from probes import MIXED, engine_of, setup_of
from programs import program
from safetensors.torch import load_file, save_file
from torch._inductor import config as inductor

from pain_cluster.engines.engine import answer_all


def test_compilation_changes_nothing_and_its_cache_key_has_the_layer_and_the_adapter(tmp_path, monkeypatch):
    program("g++")
    monkeypatch.setenv("VLLM_CACHE_ROOT", str(tmp_path))
    setup = setup_of("llama")
    # The C++ only stands in for a GPU's kernels, and most of its cost is in finding and using vector instructions.
    plain = inductor.patch({"cpp.vec_isa_ok": False, "compile_threads": 1})
    with plain, engine_of(setup, compile=True) as engine:
        from vllm.compilation.counter import compilation_counter

        from pain_cluster.engines.config import EngineConfig
        from pain_cluster.engines.vllm.arguments import vllm_config

        oracle = Oracle(setup)
        for request, reply in zip(MIXED, answer_all(engine, MIXED), strict=True):
            oracle.assert_answers(request, reply)
        assert compilation_counter.num_backend_compilations > 0
        assert compilation_counter.num_inductor_compiles > 0
    assert not (tmp_path / "modelinfos").exists(), "vLLM started a process to look at the model's class"

    variants = [
        (setup, True),
        (setup, False),
        (setup_of("llama", layer=2), True),
        (setup_of("llama", monitor_layer=2), True),
        (setup_of("llama", adapter=None), True),
    ]

    def key(one, hooks=True):
        return repr(vllm_config(one, EngineConfig(compile=True), hooks).compile_factors())

    assert len({key(*variant) for variant in variants}) == 5

    weights = shutil.copytree(setup.adapter, tmp_path / "adapter") / "adapter_model.safetensors"
    copied = setup_of("llama", adapter=str(weights.parent))
    keys = [key(copied)]
    save_file({name: tensor for name, tensor in load_file(weights).items() if "o_proj" in name}, weights)
    keys.append(key(copied))
    monkeypatch.setattr("pain_cluster.engines.vllm.lora.__file__", __file__)
    assert len({*keys, key(copied)}) == 3
