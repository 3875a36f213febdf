"""Steering vectors and their files."""

import io
import pickle
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pain_cluster.errors import Refusal, require
from pain_cluster.files import content_hash, write_bytes
from pain_cluster.inputs.json_text import read_json

_KEYS = ("s2_pain_vector", "pain_v", "vector")  # Published vector files use the first two.
_LAYERS = ("layer", "steering_layer")
_LARGEST_FILE = 256 << 20


@dataclass(frozen=True, eq=False)
class Vector:
    values: np.ndarray  # float32, [width]
    layer: int | None = None  # where it was extracted
    steering_layer: int | None = None

    @property
    def hash(self) -> str:
        return content_hash(self.values.tobytes())

    @property
    def engine_name(self) -> str:
        """From its content, so that studies can share an engine."""
        return self.hash[:16]

    @property
    def norm(self) -> float:
        return float(np.linalg.norm(self.values))

    def scaled_like(self, other: "Vector") -> "Vector":
        return Vector(self.values / np.float32(self.norm) * np.float32(other.norm))

    def random_like(self, seed: int) -> "Vector":
        """The paper's random direction: torch's CPU normal stream, at this vector's norm."""
        import torch

        noise = torch.randn(len(self.values), generator=torch.Generator().manual_seed(seed))
        return Vector((noise / noise.norm() * torch.tensor(self.values).norm()).numpy())

    def save(self, path: Path) -> None:
        """In the layout of the paper's `.pt` files."""
        import torch

        content = io.BytesIO()
        torch.save(
            {_KEYS[0]: torch.tensor(self.values), "layer": self.layer, "steering_layer": self.steering_layer}, content
        )
        write_bytes(path, content.getvalue())


def is_saved_vector(file: Path) -> bool:
    """Whether `Vector.save` wrote it. torch names the folder in its zip after the file, but `archive` for a buffer."""
    try:
        with zipfile.ZipFile(file) as archive:
            from_buffer = "archive/data.pkl" in archive.namelist()
        return from_buffer and file.stat().st_size <= _LARGEST_FILE and list(_read_torch(file)) == [_KEYS[0], *_LAYERS]
    except Exception:  # each library has its own errors for a file that it can't parse
        return False


def read_vector(path: Path, width: int) -> Vector:
    require(path.is_file(), f"The vector file {path} does not exist.")
    require(path.stat().st_size <= _LARGEST_FILE, f"{path} is over {_LARGEST_FILE >> 20} MiB, too large for a vector.")
    reader = _READERS.get(path.suffix.lower())
    if reader is None:
        raise Refusal(f"{path}: a vector file must end in one of {', '.join(_READERS)}.")
    try:
        content = reader(path)
        fields = content if isinstance(content, dict) else {_KEYS[0]: content}
        keys = [key for key in _KEYS if key in fields] or [key for key in fields if not str(key).endswith("layer")]
        held = ", ".join(map(str, list(fields)[:12])) or "nothing"
        require(len(keys) == 1, f"{path} holds {held}. Keep one vector in it, under the name {_KEYS[-1]!r}.")
        return Vector(_values(fields[keys[0]], path, width), *(_layer(fields.get(key), key, path) for key in _LAYERS))
    except Refusal:
        raise
    except Exception as error:  # each library has its own errors for a file that it can't parse
        # Only the first sentence: the rest may advise turning the library's guard against pickles off.
        cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".") or "it ends too early"
        raise Refusal(f"{path} is not a readable vector file: {cause}.") from error


def _values(stored: Any, path: Path, width: int) -> np.ndarray:
    shape = tuple(np.shape(stored))
    sizes = [size for size in shape if size != 1]
    require(shape, f"{path} holds no list of numbers where the vector should be.")
    require(sizes == [width], f"{path} holds a vector of shape {list(shape)}; the model's width is {width}.")
    numbers = np.array(stored.tolist() if hasattr(stored, "tolist") else stored, object).ravel()  # numpy lacks bfloat16
    require(all(type(number) in (int, float) for number in numbers), f"{path} holds values that aren't real numbers.")
    require(np.isfinite(numbers.astype(np.float64)).all(), f"{path} holds NaN or infinite values.")
    with np.errstate(over="ignore"):
        values = numbers.astype(np.float32)
        norm = np.linalg.norm(values)
    require(np.isfinite(norm), f"{path} holds values too large for float32.")
    require(norm > 0, f"{path} holds only zeros, which would steer nothing.")
    return values


def _layer(stored: Any, key: str, path: Path) -> int | None:
    if stored is None:
        return None
    layer = stored.item() if hasattr(stored, "item") else stored
    digits = str(layer).removesuffix(".0")  # safetensors keeps its metadata as text
    require(digits.isdecimal(), f"{path}: {key} is {layer!r}, not a layer's number counted from 0.")
    return int(digits)


def _read_torch(path: Path) -> Any:
    import torch

    # The paper's files keep `layer` as a numpy scalar. Nothing else beyond tensors may be unpickled.
    scalar: Any = np.int64(0).__reduce__()[0]
    names = [(scalar, f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")]
    kinds = [type(np.dtype(kind)) for kind in ("int32", "int64", "float32", "float64")]
    with torch.serialization.safe_globals([*names, np.dtype, *kinds]):
        try:
            return torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            raise Refusal(
                f"{path} is damaged or holds more than tensors and numbers, and loading that could run code. "
                "Save the vector as a plain tensor."
            ) from error


def _read_safetensors(path: Path) -> Any:
    from safetensors import safe_open

    with safe_open(path, framework="pt") as file:
        layers = {key: text for key, text in (file.metadata() or {}).items() if key in _LAYERS}
        names = file.keys()
        return layers | {name: file.get_tensor(name) for name in names}


def _read_numpy(path: Path) -> Any:
    with path.open("rb") as file:
        return np.lib.format.read_array(file, allow_pickle=False)


_READERS = {
    ".pt": _read_torch,
    ".safetensors": _read_safetensors,
    ".npy": _read_numpy,
    ".json": read_json,
}
