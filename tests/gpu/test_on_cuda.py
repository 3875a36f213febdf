"""These need only torch, transformers, peft and pytest."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from oracle import Oracle
from plain_hooks import Step
from probes import MIXED, engine_of, setup_of

from pain_cluster.engines.check import check_engine
from pain_cluster.engines.comparison import compare_engine
from pain_cluster.engines.draws import uniform
from pain_cluster.engines.engine import answer_all
from pain_cluster.engines.expected import LENGTH
from pain_cluster.engines.intervention_layer import InterventionLayer, Windows
from pain_cluster.engines.layer import SteeringLayer
from pain_cluster.engines.reader import Reader, Record
from pain_cluster.engines.request import Reading
from pain_cluster.engines.sampler import choose
from pain_cluster.models.weights import load_model
from pain_cluster.preparation.baseline import expected_of

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("seed", [0, 42, 2290004903, 2**61 + 12345])
def test_draws_equal_a_cuda_generators(seed):
    generator = torch.Generator("cuda").manual_seed(seed)
    theirs = [torch.rand(1, generator=generator, device="cuda").item() for _ in range(64)]
    assert uniform(seed, np.arange(64)).tolist() == theirs


def test_the_layer_and_the_sampler_follow_new_settings_under_graph_replay():
    torch.manual_seed(0)
    rng, cuda, rows = np.random.default_rng(0), torch.device("cuda"), 32
    blocks = [torch.nn.Linear(64, 64, device=cuda) for _ in range(3)]
    head = torch.nn.Linear(64, 5000, device=cuda)
    directions = rng.normal(size=(2, 64)).astype(np.float32)
    layer = SteeringLayer(2, 64, rows, torch.float32, cuda)
    layer.set_directions(directions)
    layer.attach(blocks, 0, 2)
    inputs, settings = torch.randn(rows, 64, device=cuda), torch.tensor([[0.7, 0.95, 0, 0.5]] * rows, device=cuda)

    def forward():
        logits = 40 * head(blocks[2](blocks[1](blocks[0](inputs))))
        return logits, choose(logits, settings)

    graph = torch.cuda.CUDAGraph()
    with torch.no_grad():
        forward()
        with torch.cuda.graph(graph):  # capturing fails if anything waits for the device
            logits, choice = forward()
        for _ in range(3):
            which, strengths = rng.integers(2, size=rows), rng.choice([0, 1.5, -2], rows).astype(np.float32)
            layer.set_positions(which, strengths, which)
            settings[:, 3] = torch.rand(rows, device=cuda)
            graph.replay()

            stream = blocks[0].forward(inputs) + torch.tensor(strengths[:, None] * directions[which], device=cuda)
            expected = 40 * head(blocks[2].forward(blocks[1].forward(stream)))
            torch.testing.assert_close(logits, expected, atol=1e-3, rtol=1e-4)
            moved = strengths * np.linalg.norm(directions, axis=1)[which]
            assert (layer.after - layer.before).tolist() == pytest.approx(moved.tolist(), abs=1e-3)
            assert choice.settled.all()
            assert choice.tokens.tolist() == choose(logits.cpu(), settings.cpu(), sort_all=True).tokens.tolist()


def test_interventions_and_readings_never_make_the_host_wait():
    cuda, (a, b) = torch.device("cuda"), np.random.default_rng(0).normal(size=(2, 64)).astype(np.float32)
    steps = [Step("add", a, (0,), 2.0), Step("ablate", b, (0,), start=2), Step("cap", a, (0,), 1.0)]
    layer, reader, record = InterventionLayer(torch.float32, cuda), Reader(64, cuda), Record(Reading((0,)), 4)
    stream, update = torch.randn(2, 8, 64, device=cuda)
    expected, windows = (stream + update).cpu().numpy()[4:], Windows(*np.array([[0, 0], [0, 4], [4, 4]]))
    torch.cuda.set_sync_debug_mode("error")
    try:
        schedule = layer.schedule([step.ours() for step in steps])
        layer.lay_out([schedule, schedule], windows)
        reader.lay_out([record], windows.pick(np.array([1])))
        layer.apply(0, stream, update)
        reader.read(0, stream, update)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    for step in steps:
        expected = step.applied(expected)
    np.testing.assert_allclose(record.values()[0, 0], expected[-1], atol=1e-4)


@pytest.mark.parametrize("family", ["llama", "qwen2", "gemma2", "phi3"])
def test_the_reference_engine_on_cuda(family):
    setup = setup_of(family, device="cuda")
    with engine_of(setup, name="reference") as engine:
        oracle = Oracle(setup)
        for request, reply in zip(MIXED, answer_all(engine, MIXED), strict=True):
            oracle.assert_answers(request, reply)
    setup = setup_of(family, device="cuda", dtype="bfloat16")
    with engine_of(setup, name="reference") as engine:
        check_engine(engine, setup, range(20, 50), 1.0, last_layer=False)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("family", ["llama", "gemma2"])
def test_the_start_up_checks_numbers_on_cuda(family, dtype):
    setup, texts = setup_of(family, device="cuda", dtype=dtype), np.random.default_rng(0).integers(12, 700, (2, LENGTH))
    on_cpu, on_cuda = (
        expected_of(load_model(setup.weights, dtype, device, setup.adapter), texts, setup.layer)
        for device in ("cpu", "cuda")
    )
    for expected in (on_cpu, on_cuda):
        setup = replace(setup, directions=expected.named_directions(), interventions=True)
        with engine_of(setup, name="reference") as engine:
            compare_engine(engine, setup, expected)
