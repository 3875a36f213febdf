"""What a vector file holds, in each format: arrays, and dicts and lists of them. No code from a file is run."""

import pickle
import re
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from pain_cluster.errors import Refusal, require
from pain_cluster.inputs.json_text import read_json

LAYER_KEYS = ("layer", "steering_layer")
_LARGEST_FILE = 256 << 20
_NUMPY_TYPES = ("bool", "int8", "uint8", "int16", "int32", "int64", "float16", "float32", "float64", "str")
_MOST_GGUF_FIELDS = 50_000  # A control vector has six for each layer.


def read_content(path: Path) -> Any:
    require(path.is_file(), f"The vector file {path} does not exist.")
    _require_small(path.stat().st_size, path)
    reader = _READERS.get(path.suffix.lower())
    if reader is None:
        raise Refusal(f"{path}: a vector file must end in one of {', '.join(_READERS)}.")
    return reader(path)


def _require_small(size: int, path: Path) -> None:
    require(size <= _LARGEST_FILE, f"{path} is over {_LARGEST_FILE >> 20} MiB, too large for a vector.")


def _require_small_unpacked(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        _require_small(sum(member.file_size for member in archive.infolist()), path)


class _PickledArray(np.ndarray):
    """Stands for numpy's own constructors, with which a pickle could make Python objects out of raw bytes."""

    def __new__(cls, *_: Any) -> "_PickledArray":
        return super().__new__(cls, 0)

    def __setstate__(self, state: Any) -> None:
        version, shape, stored, by_columns, content = state
        if (dtype := np.dtype(stored.str)).hasobject:
            raise pickle.UnpicklingError
        super().__setstate__((version, shape, dtype, by_columns, content))


def _read_torch(path: Path) -> Any:
    import torch

    with path.open("rb") as file:
        if file.read(2) == b"PK":  # Files of torch before 1.6 are not archives.
            _require_small_unpacked(path)
    # numpy 2 renamed `core` to `_core`. Nothing else beyond tensors may be unpickled.
    makers: dict[str, Any] = {"scalar": np.int64(0).__reduce__()[0], "_reconstruct": _PickledArray}
    names = [(make, f"numpy.{core}.multiarray.{name}") for name, make in makers.items() for core in ("core", "_core")]
    kinds = [type(np.dtype(kind)) for kind in _NUMPY_TYPES]
    with torch.serialization.safe_globals([*names, (_PickledArray, "numpy.ndarray"), np.dtype, *kinds]):
        try:
            return torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            raise Refusal(
                f"{path} is damaged or holds more than tensors, arrays and numbers, and loading that could run code. "
                "Save the vector as a plain tensor."
            ) from error


def _read_safetensors(path: Path) -> Any:
    from safetensors import safe_open

    with safe_open(path, framework="pt") as file:
        layers = {key: text for key, text in (file.metadata() or {}).items() if key in LAYER_KEYS}
        names = file.keys()
        return layers | {name: file.get_tensor(name) for name in names}


def _read_npy(path: Path) -> Any:
    with path.open("rb") as file:
        return np.lib.format.read_array(file, allow_pickle=False)


def _read_npz(path: Path) -> Any:
    _require_small_unpacked(path)
    with np.load(path, allow_pickle=False) as arrays:
        return dict(arrays)


def _read_gguf(path: Path) -> Any:
    import gguf

    class BoundedReader(gguf.GGUFReader):
        """The library trusts the counts in a header, so a damaged one would keep it reading for ever."""

        fields_read = 0

        def _get(self, *arguments: Any, **options: Any) -> Any:
            self.fields_read += 1
            require(self.fields_read <= _MOST_GGUF_FIELDS, f"{path} is damaged, or is not a control vector.")
            return super()._get(*arguments, **options)

    named = [(re.fullmatch(r"direction\.(-?\d+)", tensor.name), tensor) for tensor in BoundedReader(path).tensors]
    tensors = {name[1]: tensor for name, tensor in named if name}
    require(tensors, f"{path} is not a control vector: it has no tensor named direction.N.")
    _require_small(sum(4 * tensor.n_elements for tensor in tensors.values()), path)
    # The library gives bfloat16 and the quantized types as bytes.
    return {
        number: gguf.dequantize(tensor.data, tensor.tensor_type) if tensor.data.dtype == np.uint8 else tensor.data
        for number, tensor in tensors.items()
    }


_READERS: dict[str, Callable[[Path], Any]] = {
    ".pt": _read_torch,
    ".safetensors": _read_safetensors,
    ".npy": _read_npy,
    ".npz": _read_npz,
    ".gguf": _read_gguf,
    ".json": read_json,
}
