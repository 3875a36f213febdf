import json
import struct
import zipfile
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from pain_cluster import load_vector
from pain_cluster.errors import Refusal
from pain_cluster.models.vectors import Vector, read_vector

KIT = Path(__file__).parents[2] / "data" / "conformance"
VALUES = [0.5, -2.0, 3.0, 0.0]  # exact in bfloat16
TENSOR = torch.tensor(VALUES)
STACK = torch.stack([TENSOR + 1, TENSOR + 2, TENSOR])


def write_gguf(path, tensors, kind="F32"):
    """As repeng and llama.cpp lay a control vector out."""
    writer, kind = gguf.GGUFWriter(path, "controlvector"), gguf.GGMLQuantizationType[kind]
    writer.add_string("controlvector.model_hint", "llama")
    writer.add_array("notes", [7, 7, 7])
    for name, tensor in tensors.items():
        writer.add_tensor(name, gguf.quantize(np.asarray(tensor), kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


WRITERS = {
    ".pt": lambda path, content: torch.save(content, path),
    ".safetensors": lambda path, content: save_file(content, path),
    ".npy": np.save,
    ".npz": lambda path, content: np.savez_compressed(path, **content),
    ".gguf": write_gguf,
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
        (".pt", {0: TENSOR, 1: TENSOR}, "entries 0, 1. Choose one with entry="),
        (".json", {"pain_v": VALUES, "vector": VALUES}, "entries pain_v, vector. Choose"),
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


@pytest.mark.parametrize(
    ("suffix", "holding", "cause"),
    [
        (".pt", lambda trap: {"vector": trap}, "could run code"),
        (".pt", lambda trap: {"vector": np.array([trap])}, "could run code"),
        (".pt", lambda _: np.array(VALUES, object), "could run code"),
        (".npy", lambda trap: np.array([trap]), "Object arrays"),
        (".npz", lambda trap: {"vector": np.array([trap])}, "Object arrays"),
    ],
)
def test_a_pickle_runs_no_code(tmp_path, suffix, holding, cause):
    trap = Trap(tmp_path / "ran")
    with pytest.raises(Refusal, match=cause):
        read_vector(written(tmp_path, suffix, holding(trap)), 4)
    assert not trap.marker.exists()


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_download_cut_short_is_refused_in_one_line(tmp_path, suffix, kept):
    path = written(tmp_path, suffix, VALUES if suffix in (".npy", ".json") else {"direction.1": TENSOR})
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(Refusal, match=r"\A.*my vector.*\w\)?\.\Z"):
        read_vector(path, 4)


def test_a_models_weights_are_refused_unread(tmp_path):
    with (tmp_path / "model.safetensors").open("wb") as file:
        file.truncate(257 << 20)
    with pytest.raises(Refusal, match="over 256 MiB"):
        read_vector(tmp_path / "model.safetensors", 4)


@pytest.mark.parametrize(
    ("suffix", "content", "entry", "layer"),
    [
        (".pt", STACK.bfloat16(), 2, 2),
        (".pt", STACK[:, None].requires_grad_(), "2", 2),
        (".pt", STACK[None], 2, 2),
        (".pt", [None, -TENSOR, TENSOR], np.int64(2), 2),
        (".npy", np.asfortranarray(STACK), 2, 2),
        (".json", STACK.tolist(), 2, 2),
        (".safetensors", {"directions": STACK}, 2, 2),
        (".npy", np.stack([*STACK, -TENSOR]), 2, None),  # The first of four rows may be the embeddings'.
        (".pt", {2: -TENSOR, 1: TENSOR}, 1, 1),
        (".pt", {np.int64(0): TENSOR.numpy(), np.int64(1): -TENSOR.numpy()}, 0, 0),
        (".json", {"01": VALUES, "2": [1, 1, 1, 1]}, 1, 1),
        (".safetensors", {"1": TENSOR, "2": -TENSOR}, 1, 1),
        (".pt", {-1: TENSOR, -2: -TENSOR}, -1, 2),
        (".pt", {1: TENSOR, 3: -TENSOR}, 1, None),
        (".pt", {1: TENSOR}, None, None),  # The first release read this, and took no layer from it.
        (".pt", {"model_type": "llama", "directions": {1: TENSOR.numpy(), 2: np.ones(4)}}, 1, 1),
        (".pt", {"calm": np.array(VALUES, ">f2"), "fear": np.ones(4), "layer": np.array(1)}, "calm", 1),
        (".pt", {"calm": np.asfortranarray(STACK), "fear": -STACK}, "calm/2", 2),
        (".pt", {"s1_pain_vector": TENSOR, "s2_pain_vector": -TENSOR}, "s1_pain_vector", None),
        (".npz", {"calm": VALUES, "fear": np.ones(4), "layer": 2}, "calm", 2),
        (".npz", {"calm": VALUES, "model": "mine"}, None, None),
        (".gguf", {"direction.1": -TENSOR, "direction.2": TENSOR}, 2, 2),
    ],
)
def test_an_entry_of_another_tools_file_and_its_layer_among_three(tmp_path, suffix, content, entry, layer):
    path = written(tmp_path, suffix, content)
    values = load_vector(str(path), entry=entry)
    assert (type(values), values.dtype, values.tolist()) == (np.ndarray, np.float32, VALUES)
    assert read_vector(path, 4, entry, depth=3).layer == layer


@pytest.mark.parametrize("kind", ["F16", "BF16"])
def test_a_control_vector_in_half_precision(tmp_path, kind):
    write_gguf(tmp_path / "calm.gguf", {"direction.14": TENSOR}, kind)
    assert load_vector(tmp_path / "calm.gguf").tolist() == load_vector(tmp_path / "calm.gguf", 14).tolist() == VALUES


def test_arrays_that_numpy_1_pickled(tmp_path):
    path = tmp_path / "old.pt"
    torch.save({"calm": TENSOR.numpy(), "layer": np.int64(1)}, path, _use_new_zipfile_serialization=False)
    assert b"numpy._core.multiarray" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"numpy._core.", b"numpy.core."))
    assert load_vector(path, "calm").tolist() == VALUES


@pytest.mark.parametrize(
    ("suffix", "content", "entry", "cause"),
    [
        (".pt", torch.ones(32, 4), None, "entries 0 to 31. Choose one with entry="),
        (".pt", STACK, 3, "no entry 3 .* 0, 1, 2"),
        (".pt", STACK, -1, "no entry -1"),
        (".pt", {-1: TENSOR, -2: TENSOR}, 1, "no entry 1 .* -2, -1"),
        (".pt", {1: TENSOR, "1": -TENSOR}, 1, "entry 1 twice"),
        (".pt", {0: 0 * TENSOR, 1: TENSOR}, 0, "entry 0, holds only zeros"),
        (".pt", {"vector": TENSOR, "layer": 2}, 2, "no entry 2 .* vector"),
        (".pt", {"calm": torch.ones(9, 4), "fear": TENSOR}, 2, "fear, calm/0 to calm/8"),
        (".pt", torch.ones(1).expand(10**11), None, "no model has that width"),
        (".pt", torch.ones(4).expand(10**11, 4), 1, "too many"),
        (".npy", VALUES, 0, "one vector, with no name or number. Leave out entry=0"),
        (".npz", {"calm": VALUES, "fear": VALUES}, None, "entries calm, fear"),
        (".npz", {"calm": VALUES, "fear": VALUES}, "joy", "no entry 'joy' .* calm, fear"),
        (".gguf", {"direction.1": TENSOR, "direction.2": TENSOR}, 0, "no entry 0 .* 1, 2"),
        (".gguf", {"output.weight": TENSOR}, None, "not a control vector"),
    ],
)
def test_an_entry_is_never_guessed(tmp_path, suffix, content, entry, cause):
    with pytest.raises(Refusal, match=f"my vector.*{cause}"):
        load_vector(written(tmp_path, suffix, content), entry)


@pytest.mark.parametrize("suffix", [".npz", ".pt"])
def test_an_archive_is_bounded_by_its_unpacked_size(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr("pain_cluster.models.vector_formats._LARGEST_FILE", 1 << 20)
    with zipfile.ZipFile(path := tmp_path / f"small{suffix}", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("calm.npy", bytes(2 << 20))
    with pytest.raises(Refusal, match="over 1 MiB"):
        load_vector(path)


def test_a_gguf_header_with_a_wrong_count_is_not_read_for_ever(tmp_path, monkeypatch):
    monkeypatch.setattr("pain_cluster.models.vector_formats._MOST_GGUF_FIELDS", 1000)
    path = written(tmp_path, ".gguf", {"direction.1": TENSOR})
    header = path.read_bytes().partition(struct.pack("<Qi", 3, 7))[0]
    path.write_bytes(header + struct.pack("<Qi", 2**60, 7))
    with pytest.raises(Refusal, match="is damaged"):
        load_vector(path)
