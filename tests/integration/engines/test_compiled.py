"""vLLM's torch.compile pipeline, as on a GPU but for the CUDA graphs."""

import shutil

import numpy as np
from oracle import Oracle
from plain_hooks import Step, assert_close, assert_greedy
from probes import MIXED, engine_of, setup_of
from programs import program
from safetensors.torch import load_file, save_file
from torch._inductor import config as inductor

from pain_cluster.engines.engine import answer_all
from pain_cluster.engines.request import Reading, Sampling


def operators_outside_the_graphs(monkeypatch):
    """A list that gets an entry for each of our operators when vLLM cuts its graph."""
    with engine_of(setup_of("llama")):  # It sets the environment that vLLM reads on import.
        from vllm.compilation import backends
    found, stock = [], backends.split_graph

    def split_graph(*arguments):
        whole, pieces = stock(*arguments)
        for piece in pieces:
            found.extend(
                piece.is_splitting_graph for node in piece.graph.graph.nodes if "intervene" in str(node.target)
            )
        return whole, pieces

    monkeypatch.setattr(backends, "split_graph", split_graph)
    return found


def steps_through_the_graph(engine):
    """A list that gets an entry at each step, which is true if the compiled model ran."""
    from vllm.forward_context import get_forward_context

    steps, model = [], engine.core.model_executor.driver_worker.worker.model_runner.model
    model.register_forward_hook(lambda *_: steps.append(not get_forward_context().skip_compiled))
    return steps


def test_compilation_changes_nothing_and_its_cache_key_has_the_layer_and_the_adapter(tmp_path, monkeypatch):
    program("g++")
    monkeypatch.setenv("VLLM_CACHE_ROOT", str(tmp_path))
    setup = setup_of("llama", interventions=True)
    # The C++ only stands in for a GPU's kernels, and most of its cost is in finding and using vector instructions.
    plain = inductor.patch({"cpp.vec_isa_ok": False, "compile_threads": 1})
    outside = operators_outside_the_graphs(monkeypatch)
    with plain, engine_of(setup, compile=True) as engine:
        from vllm.compilation.counter import compilation_counter

        from pain_cluster.engines.config import EngineConfig
        from pain_cluster.engines.vllm.arguments import vllm_config

        oracle, compiled_steps = Oracle(setup), steps_through_the_graph(engine)
        for request, reply in zip(MIXED, answer_all(engine, MIXED), strict=True):
            oracle.assert_answers(request, reply)
        # Prompts shared rows outside the graph, and generated tokens went through it.
        assert engine.scheduler.rows_by_layer[0] < engine.scheduler.rows_by_layer[-1]
        assert compiled_steps == [False] + [True] * 4
        assert compilation_counter.num_backend_compilations > 0
        assert (compiles := compilation_counter.num_inductor_compiles) > 0

        a, b = setup.directions.values()
        for steps in ([Step("add", a, (0, 3), 2.0, 9), Step("cap", a, (3,), 1.0)], [Step("ablate", b, (1, 2), end=50)]):
            asked = {"interventions": tuple(step.ours() for step in steps), "read": Reading.along({"a": a}, range(4))}
            (reply,) = answer_all(engine, [MIXED[0]._replace(sampling=Sampling(), **asked)])
            streams = assert_greedy(oracle.model, oracle.blocks, MIXED[0].tokens, reply.tokens, steps)
            assert_close(reply.read[..., 0].T, streams @ a / np.linalg.norm(a), streams)
        assert compilation_counter.num_inductor_compiles == compiles
        # Only then does the operator's Python run when a GPU replays its graphs.
        assert outside == [True] * 4
    assert not (tmp_path / "modelinfos").exists(), "vLLM started a process to look at the model's class"

    variants = [
        (setup, True),
        (setup_of("llama"), True),
        (setup_of("llama"), False),
        (setup_of("llama", layer=2), True),
        (setup_of("llama", monitor_layer=2), True),
        (setup_of("llama", adapter=None), True),
    ]

    def key(one, hooks=True):
        return repr(vllm_config(one, EngineConfig(compile=True), hooks).compile_factors())

    assert len({key(*variant) for variant in variants}) == 6

    weights = shutil.copytree(setup.adapter, tmp_path / "adapter") / "adapter_model.safetensors"
    copied = setup_of("llama", adapter=str(weights.parent))
    keys = [key(copied)]
    save_file({name: tensor for name, tensor in load_file(weights).items() if "o_proj" in name}, weights)
    keys.append(key(copied))
    monkeypatch.setattr("pain_cluster.engines.vllm.lora.__file__", __file__)
    assert len({*keys, key(copied)}) == 3
