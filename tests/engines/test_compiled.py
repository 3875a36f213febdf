"""vLLM's torch.compile pipeline, as on a GPU but for the CUDA graphs."""

from oracle import Oracle
from probes import MIXED, engine_of, setup_of
from programs import program

from pain_cluster.engines.engine import answer_all


def test_compilation_changes_nothing_and_its_cache_key_has_the_layer(tmp_path, monkeypatch):
    program("g++")
    monkeypatch.setenv("VLLM_CACHE_ROOT", str(tmp_path))
    setup = setup_of("llama")
    with engine_of(setup, compile=True) as engine:
        from vllm.compilation.counter import compilation_counter

        from pain_cluster.engines.config import EngineConfig
        from pain_cluster.engines.vllm.arguments import vllm_config

        oracle = Oracle(setup)
        for request, reply in zip(MIXED, answer_all(engine, MIXED), strict=True):
            oracle.assert_answers(request, reply)
        assert compilation_counter.num_backend_compilations > 0

    variants = [
        (setup, True),
        (setup, False),
        (setup_of("llama", layer=2), True),
        (setup_of("llama", monitor_layer=2), True),
    ]
    assert (
        len({repr(vllm_config(one, EngineConfig(compile=True), hooks).compile_factors()) for one, hooks in variants})
        == 4
    )
