"""Steering vectors and their files."""

import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pain_cluster.errors import Refusal, require
from pain_cluster.files import content_hash, write_bytes

_KEYS = ("s2_pain_vector", "pain_v", "vector")  # the paper's, the Saw Test's, and the obvious one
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


def read_vector(path: Path, width: int) -> Vector:
    require(path.is_file(), f"The vector file {path} does not exist.")
    require(path.stat().st_size <= _LARGEST_FILE, f"{path} is over {_LARGEST_FILE >> 20} MiB, too large for a vector.")
    reader = _READERS.get(path.suffix.lower())
    if reader is None:
        raise Refusal(f"{path}: a vector file must end in one of {', '.join(_READERS)}.")
    try:
        content = reader(path)
        fields = content if isinstance(content, dict) else {_KEYS[0]: content}
        keys = [key for key in _KEYS if key in fields] or [key for key in fields if not key.endswith("layer")]
        require(len(keys) == 1, f"{path} holds {', '.join(fields) or 'nothing'}. Name the one to use {_KEYS[-1]!r}.")
        values = fields[keys[0]]
        values = np.array(values.tolist() if hasattr(values, "tolist") else values, np.float32).squeeze()
        layers = [None if fields.get(key) is None else int(fields[key]) for key in ("layer", "steering_layer")]
    except Refusal:
        raise
    except Exception as error:  # each library has its own errors for a file that it can't parse
        raise Refusal(f"{path} is not a readable vector file: {str(error).strip().splitlines()[0]}") from error
    require(values.shape == (width,), f"{path} holds a vector of shape {values.shape}; the model's width is {width}.")
    require(np.isfinite(values).all(), f"{path} holds NaN or infinite values.")
    require(values.any(), f"{path} holds only zeros, which would steer nothing.")
    return Vector(values, *layers)


def _read_torch(path: Path) -> Any:
    import torch

    # The paper's files keep `layer` as a numpy scalar. Nothing else beyond tensors may be unpickled.
    scalar: Any = np.int64(0).__reduce__()[0]
    names = [(scalar, f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")]
    kinds = [type(np.dtype(kind)) for kind in ("int32", "int64", "float32", "float64")]
    with torch.serialization.safe_globals([*names, np.dtype, *kinds]):
        return torch.load(path, map_location="cpu", weights_only=True)


def _read_safetensors(path: Path) -> Any:
    from safetensors.torch import load_file

    return load_file(path)


_READERS = {
    ".pt": _read_torch,
    ".safetensors": _read_safetensors,
    ".npy": np.load,
    ".json": lambda path: json.loads(path.read_bytes()),
}
