import json
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from pain_cluster.errors import Refusal
from pain_cluster.models.vectors import Vector, read_vector

KIT = Path(__file__).parents[2] / "data" / "conformance"
VALUES = [0.5, -2.0, 3.0, 0.0]  # exact in bfloat16
TENSOR = torch.tensor(VALUES)
WRITERS = {
    ".pt": lambda path, content: torch.save(content, path),
    ".safetensors": lambda path, content: save_file(content, path),
    ".npy": np.save,
    ".json": lambda path, content: path.write_text(json.dumps(content), "utf-8-sig"),
}


def written(folder, suffix, content):
    path = folder / f"my vector{suffix}"
    WRITERS[suffix](path, content)
    return path


@pytest.mark.parametrize("family", ["qwen2", "llama", "gemma2", "phi3"])
def test_the_papers_layout_with_its_numpy_layer_loads(family):
    path = KIT / family / "pain_vectors.pt"
    stored = torch.load(path, weights_only=False)
    vector = read_vector(path, len(stored["s2_pain_vector"]))
    assert isinstance(stored["layer"], np.integer)
    assert (type(vector.layer), vector.layer, vector.steering_layer) == (int, stored["layer"], None)
    assert vector.values.tobytes() == stored["s2_pain_vector"].numpy().tobytes()


@pytest.mark.parametrize(
    ("suffix", "content", "layer"),
    [
        (".pt", TENSOR.bfloat16(), None),
        (".pt", torch.nn.Parameter(TENSOR[None]), None),
        (".pt", {"s1_pain_vector": -TENSOR, "s2_pain_vector": TENSOR, "layer": torch.tensor(3)}, 3),
        (".safetensors", {"fear": TENSOR.bfloat16()[None], "layer": torch.tensor([0])}, 0),
        (".npy", np.array([VALUES], np.float16), None),
        (".npy", np.array(VALUES, ">f8"), None),
        (".json", {"pain_v": VALUES, "scale": 13.48}, None),
        (".json", {"vector": [0.5, -2, 3, 0], "layer": 3.0}, 3),
        (".json", VALUES, None),
    ],
)
def test_every_format_gives_the_same_unscaled_float32_vector(tmp_path, suffix, content, layer):
    vector = read_vector(written(tmp_path, suffix, content), 4)
    assert (vector.values.tobytes(), vector.values.shape, vector.layer) == (TENSOR.numpy().tobytes(), (4,), layer)


def test_layers_are_not_lost(tmp_path):
    Vector(TENSOR.numpy(), 3, 1).save(tmp_path / "v.pt")
    save_file({"vector": TENSOR}, tmp_path / "v.safetensors", {"layer": "3", "steering_layer": "1", "format": "pt"})
    for name in ("v.pt", "v.safetensors"):
        vector = read_vector(tmp_path / name, 4)
        assert (vector.values.tolist(), vector.layer, vector.steering_layer) == (VALUES, 3, 1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("suffix", "content", "cause"),
    [
        (".pt", torch.ones(5), r"shape \[5\]; the model's width is 4"),
        (".npy", np.ones((2, 2)), r"shape \[2, 2\]"),
        (".safetensors", {"vector": torch.ones(3, 4)}, r"shape \[3, 4\]"),
        (".pt", torch.tensor([1, float("nan"), 1, 1]), "NaN"),
        (".json", [1, float("inf"), 1, 1], "infinite"),
        (".npy", np.full(4, 1e300), "too large"),
        (".npy", np.full(4, 1e30), "too large"),
        (".npy", np.zeros(4), "only zeros"),
        (".npy", np.ones(4, complex), "aren't real numbers"),
        (".pt", torch.ones(4, dtype=torch.bool), "aren't real numbers"),
        (".json", [1, None, "1", True], "aren't real numbers"),
        (".json", {"vector": "file.pt"}, "no list of numbers"),
        (".pt", {0: TENSOR, 1: TENSOR}, "holds 0, 1. Keep one"),
        (".json", {"pain_v": VALUES, "vector": VALUES}, "Keep one"),
        (".json", {"vector": VALUES, "layer": 2.5}, "layer is 2.5"),
        (".json", {"vector": VALUES, "layer": -1}, "layer is -1"),
        (".json", {"vector": VALUES, "steering_layer": True}, "steering_layer is True"),
    ],
)
def test_a_vector_that_would_steer_wrongly_is_refused(tmp_path, suffix, content, cause):
    with pytest.raises(Refusal, match=f"my vector.*{cause}"):
        read_vector(written(tmp_path, suffix, content), 4)


class Trap:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return Path.touch, (self.marker,)


@pytest.mark.parametrize(("suffix", "cause"), [(".pt", "could run code"), (".npy", "Object arrays")])
def test_a_pickle_runs_no_code(tmp_path, suffix, cause):
    trap = Trap(tmp_path / "ran")
    with pytest.raises(Refusal, match=cause):
        read_vector(written(tmp_path, suffix, np.array([trap]) if suffix == ".npy" else {"vector": trap}), 4)
    assert not trap.marker.exists()


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_download_cut_short_is_refused_in_one_line(tmp_path, suffix, kept):
    path = written(tmp_path, suffix, VALUES if suffix in (".npy", ".json") else {"vector": TENSOR})
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(Refusal, match=r"\A.*my vector.*\w\)?\.\Z"):
        read_vector(path, 4)


def test_a_models_weights_are_refused_unread(tmp_path):
    with (tmp_path / "model.safetensors").open("wb") as file:
        file.truncate(257 << 20)
    with pytest.raises(Refusal, match="over 256 MiB"):
        read_vector(tmp_path / "model.safetensors", 4)
