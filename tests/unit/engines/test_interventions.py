"""Interventions as values, and the layer that applies them to a batch."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from plain_hooks import Step
from probes import probe, setup_of

from pain_cluster import Ablate, Add, Cap, Refusal
from pain_cluster.engines.intervention_layer import InterventionLayer, Windows
from pain_cluster.engines.request import Reading

V, W = np.random.default_rng(0).normal(size=(2, 64)).astype(np.float32)
NAN = np.where(np.arange(64) == 3, np.nan, V)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Add(NAN, 1), "Add: the vector holds NaN"),
        (lambda: Add(V.astype(float) * 1e300, 1), "infinite in float32"),
        (lambda: Add([V, W], 1), r"Add takes one vector, and this has the shape \[2, 64\]"),
        (lambda: Add([], 1), r"can't have the shape \[0\]"),
        (lambda: Add(["a", "b"], 1), "must hold real numbers"),
        (lambda: Add(V + 1j, 1), "must hold real numbers"),
        (lambda: Add([[1, 2], [3]], 1), "not an array of numbers"),
        (lambda: Add(V, 1, float("nan")), "Add: strength is NaN"),
        (lambda: Add(V, 1, 1e39), "strength is 1e\\+39, which is infinite"),
        (lambda: Add(V, 1, "2"), "strength must be a number"),
        (lambda: Add(V, -1), "a layer is -1, which is out of range"),
        (lambda: Add(V, 1.5), "a layer must be a whole number"),
        (lambda: Add(V, "12"), "a layer must be a whole number"),
        (lambda: Add(V, [True]), "a layer must be a whole number"),
        (lambda: Add(V, range(3, 3)), "layers is empty"),
        (lambda: Add(V, [1, 1]), "names a layer twice"),
        (lambda: Add(V, 1, start=-1), "start is -1"),
        (lambda: Add(V, 1, start=5, end=4), r"end \(4\) comes before start \(5\)"),
        (lambda: Ablate(0 * V, 1), "Ablate: the vector is all zeros"),
        (lambda: Ablate([V, 0 * V], 1), "row 1 of the matrix is all zeros"),
        (lambda: Cap(0 * V, 1, 2), "Cap: the vector is all zeros"),
        (lambda: Cap(V, 1, float("nan")), "Cap: limit is NaN"),
        (lambda: Reading.along({}, 1), "at least one vector"),
        (lambda: Reading.along({"a": V, "b": W[:8]}, 1), "differ in width: 'a' has 64, 'b' has 8"),
        (lambda: Reading.along({"flat": 0 * V}, 1), "'flat': the vector is all zeros"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(Refusal, match=message):
        make()


def test_equal_means_doing_the_same():
    vector = V.copy()
    one = Add(vector, [2, 1], 2)
    vector[0] += 1
    alike = [Add(V.tolist(), range(1, 3), 2.0), Add(torch.tensor(V)[None], np.array([1, 2]), np.float32(2))]
    assert {one, *alike, pickle.loads(pickle.dumps(one))} == {one}
    unit = V / np.linalg.norm(V)
    others = [Add(vector, [1, 2], 2), Add(V, 1, 2), Add(V, [1, 2]), Add(V, [1, 2], 2, 1), Add(V, [1, 2], 2, end=9)]
    assert len({one, *others, Add(unit, 1, 0), Cap(unit, 1, 0), Ablate(unit, 1)}) == 9


def test_a_matrix_keeps_its_rank_whatever_the_lengths_of_its_rows():
    assert len(Ablate([V, 1e-20 * W, V + W, -V], 0).rows) == 2
    assert len(Ablate([V, V + 1e-3 * W], 0).rows) == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"interventions": (Add(V[:8], 1),)}, "width is 8, and the model's is 64"),
        ({"interventions": (Cap(V, [1, 4], 0),)}, "Cap: layer 4 is out of range"),
        ({"read": Reading((4,))}, "layer 4 is out of range"),
        ({"read": Reading.along({"a": V[:32], "b": W[:32]}, 1)}, "width is 32"),
    ],
)
def test_an_engine_refuses_what_it_would_not_do(change, message):
    setup, request = setup_of("llama"), probe(9)._replace(**change)
    assert "loaded without interventions" in setup.fault_in(request)
    assert message in replace(setup, interventions=True).fault_in(request)


@pytest.mark.parametrize("split", [False, True], ids=["one tensor", "update and residual"])
def test_each_request_gets_its_own_in_its_own_order_and_other_rows_keep_their_bits(split):
    add, ablate, cap = Step("add", V, (0,), 2.0), Step("ablate", np.stack([V, W]), (0, 1)), Step("cap", W, (0,), -1.0)
    lists = [[add, ablate], [ablate, add], [], [cap._replace(start=12, end=14), add._replace(number=-1.0)], [add, add]]
    windows = Windows(np.array([0, 7, 0, 10, 3]), np.array([0, 4, 5, 8, 16]), np.array([4, 1, 3, 6, 2]))
    layer = InterventionLayer(torch.float32, torch.device("cpu"))
    schedules = [layer.schedule([step.ours() for step in steps]) for steps in lists]
    layer.lay_out(schedules, windows)
    stream, update = torch.randn(2, 20, 64, generator=torch.Generator().manual_seed(0))
    given = (stream + update * split).numpy(), stream.clone(), update.clone()
    layer.apply(0, stream, update if split else None)

    for steps, position, row, count in zip(lists, *windows, strict=True):
        expected = np.concatenate([np.zeros((position, 64)), given[0][row : row + count]])
        for step in steps:
            expected = step.applied(expected)
        np.testing.assert_allclose((stream + update * split)[row : row + count], expected[position:], atol=1e-5)
    untouched = [5, 6, 7, 14, 15, 18, 19]
    assert torch.equal(stream[untouched], given[1][untouched]) and torch.equal(update[untouched], given[2][untouched])


def test_a_vector_leaves_the_device_with_the_last_request_that_uses_it():
    layer = InterventionLayer(torch.float32, torch.device("cpu"))
    kept = layer.schedule([Add(V, 0)])
    for scale in range(2, 9):
        layer.schedule([Add(scale * V, 0)])
    assert list(layer._by_order.values()) == list(layer._by_content.values()) == kept.operations
