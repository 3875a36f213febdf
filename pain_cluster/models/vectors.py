"""Steering vectors and their files."""

import io
import os
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pain_cluster.errors import Refusal, require
from pain_cluster.files import content_hash, write_bytes
from pain_cluster.models.vector_entries import USUAL_NAMES, Entry, chosen_entry
from pain_cluster.models.vector_formats import LAYER_KEYS, read_content

_SAVED_KEYS = (USUAL_NAMES[0], *LAYER_KEYS)
_WIDEST = 1 << 20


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
        return Vector(self.values / np.float32(self.norm) * np.float32(other.norm), self.layer)

    def random_like(self, seed: int) -> "Vector":
        """The paper's random direction: torch's CPU normal stream, at this vector's norm."""
        import torch

        noise = torch.randn(len(self.values), generator=torch.Generator().manual_seed(seed))
        return Vector((noise / noise.norm() * torch.tensor(self.values).norm()).numpy())

    def save(self, path: Path) -> None:
        """In the layout of the paper's `.pt` files."""
        import torch

        content = io.BytesIO()
        fields = torch.tensor(self.values), self.layer, self.steering_layer
        torch.save(dict(zip(_SAVED_KEYS, fields, strict=True)), content)
        write_bytes(path, content.getvalue())


def is_saved_vector(file: Path) -> bool:
    """Whether `Vector.save` wrote it. torch names the folder in its zip after the file, but `archive` for a buffer."""
    try:
        with zipfile.ZipFile(file) as archive:
            from_buffer = "archive/data.pkl" in archive.namelist()
        return from_buffer and tuple(read_content(file)) == _SAVED_KEYS
    except Exception:  # each library has its own errors for a file that it can't parse
        return False


def load_vector(path: str | os.PathLike[str], entry: Entry | None = None) -> np.ndarray:
    """One direction from a `.pt`, `.safetensors`, `.npy`, `.npz`, `.gguf` or `.json` file, as float32 [width].

    If the file holds several, `entry` is the name or the number of one, as the file has it: a key, a row of a
    [layers, width] array, or the N of a GGUF control vector's `direction.N`. Without it, the error lists them.
    The values are never rescaled, and no code from the file is run.

        calm = load_vector("calm.gguf", entry=14)
    """
    return read_vector(Path(path).expanduser(), None, entry).values


def read_vector(
    path: Path, width: int | None, entry: Entry | None = None, key: str = "entry", depth: int | None = None
) -> Vector:
    """`key` is the setting that gave `entry`. Given the model's `depth`, an entry's number tells its layer."""
    try:
        content = read_content(path)
        stored = chosen_entry(content, entry, path, key)
        values = _values(stored.values, f"{path}" if entry is None else f"{path}, entry {entry},", width)
        fields = content if isinstance(content, dict) else {}
        layer, steering_layer = (_layer(fields.get(name), name, path) for name in LAYER_KEYS)
        return Vector(values, stored.layer(depth) if depth and stored.number is not None else layer, steering_layer)
    except Refusal:
        raise
    except Exception as error:  # each library has its own errors for a file that it can't parse
        # Only the first sentence: the rest may advise turning the library's guard against pickles off.
        cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".") or "it ends too early"
        raise Refusal(f"{path} is not a readable vector file: {cause}.") from error


def _values(stored: Any, where: str, width: int | None) -> np.ndarray:
    shape = tuple(np.shape(stored))
    sizes = [size for size in shape if size != 1]
    wanted = f"the model's width is {width}" if width else "no model has that width"
    fits = sizes == [width] if width else len(sizes) == 1 and sizes[0] <= _WIDEST
    require(fits, f"{where} holds a vector of shape {list(shape)}; {wanted}.")
    numbers = np.array(stored.tolist() if hasattr(stored, "tolist") else stored, object).ravel()  # numpy lacks bfloat16
    require(all(type(number) in (int, float) for number in numbers), f"{where} holds values that aren't real numbers.")
    require(np.isfinite(numbers.astype(np.float64)).all(), f"{where} holds NaN or infinite values.")
    with np.errstate(over="ignore"):
        values = numbers.astype(np.float32)
        norm = np.linalg.norm(values)
    require(np.isfinite(norm), f"{where} holds values too large for float32.")
    require(norm > 0, f"{where} holds only zeros, which would steer nothing.")
    return values


def _layer(stored: Any, key: str, path: Path) -> int | None:
    if stored is None:
        return None
    layer = stored.item() if hasattr(stored, "item") else stored
    digits = str(layer).removesuffix(".0")  # safetensors keeps its metadata as text
    require(digits.isdecimal(), f"{path}: {key} is {layer!r}, not a layer's number counted from 0.")
    return int(digits)
