"""What can be done to the residual stream. An intervention is a value: two are equal if they do the same."""

import math
import operator
from collections.abc import Iterable
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from pain_cluster.errors import Refusal, refusing, require
from pain_cluster.files import content_hash

NO_END = 2**31 - 1
Layers = int | Iterable[int]
# Unit rows are taken as dependent when they are this near to it, which is a hundred times float32's rounding.
_DEPENDENT = 1e-5


class Intervention:
    """Acts on the stream `h` that leaves each of `layers`, at the positions from `start` up to `end`."""

    kind: ClassVar[str]

    def __init__(self, rows: np.ndarray, layers: Layers, number: float, start: int, end: int | None) -> None:
        name = type(self).__name__
        self.rows, self.layers, self.number = rows, tuple(sorted(layers_in(layers, name))), number
        self.rows.flags.writeable = False
        self.start = min(whole_number(start, f"{name}: start"), NO_END)
        self.end = NO_END if end is None else min(whole_number(end, f"{name}: end"), NO_END)
        require(self.start <= self.end, f"{name}: end ({end}) comes before start ({start}).")
        # Requests that share this can be served by one operation, each with its own number and range.
        self.operation = content_hash([self.kind, content_hash(rows.tobytes()), rows.shape, self.layers])
        self._key = self.operation, self.number, self.start, self.end

    def fault_for(self, depth: int, width: int) -> str | None:
        """Why it can't act on a model of that size, if it can't."""
        return size_fault(type(self).__name__, self.layers, depth, self.rows.shape[1], width)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Intervention) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        number = {"add": f", strength={self.number:g}", "cap": f", limit={self.number:g}"}.get(self.kind, "")
        where = f"layers={list(self.layers)}{number}, start={self.start}"
        end = None if self.end == NO_END else self.end
        return f"{type(self).__name__}(<{' × '.join(map(str, self.rows.shape))}>, {where}, end={end})"


class Add(Intervention):
    """`h += strength × vector`. The vector keeps its length.

    `Add(calm, layers=14, strength=2.0, start=30)` acts on what leaves block 14, from position 30 on.
    """

    kind = "add"

    def __init__(
        self, vector: ArrayLike, layers: Layers, strength: float = 1.0, start: int = 0, end: int | None = None
    ) -> None:
        super().__init__(one_row(vector, "Add"), layers, real_number(strength, "Add: strength"), start, end)


class Ablate(Intervention):
    """`h -= (h·û) û`, with û the unit vector. Given a [directions, width] matrix, it removes the span of the rows.

    `Ablate(fear, layers=range(8, 20))` leaves nothing along `fear` after any of blocks 8 to 19.
    """

    kind = "ablate"

    def __init__(self, vector: ArrayLike, layers: Layers, start: int = 0, end: int | None = None) -> None:
        basis = units_of(rows_of(vector, "Ablate"), "Ablate")
        if len(basis) > 1:
            # Removing the rows in turn would bring back part of each earlier one, unless they are orthogonal.
            _, sizes, axes = np.linalg.svd(basis.astype(np.float64), full_matrices=False)
            basis = np.ascontiguousarray(axes[sizes > _DEPENDENT * sizes[0]], np.float32)
        super().__init__(basis, layers, 0.0, start, end)


class Cap(Intervention):
    """`h -= max(h·û − limit, 0) û`, with û the unit vector, so no projection on it stays above `limit`.

    `Cap(pain, layers=14, limit=3.0)` changes only the positions whose projection is over 3.
    """

    kind = "cap"

    def __init__(self, vector: ArrayLike, layers: Layers, limit: float, start: int = 0, end: int | None = None) -> None:
        super().__init__(units_of(one_row(vector, "Cap"), "Cap"), layers, real_number(limit, "Cap: limit"), start, end)


def size_fault(name: str, layers: Iterable[int], depth: int, given_width: int, width: int) -> str | None:
    if given_width != width:
        return f"{name}: the vector's width is {given_width:,}, and the model's is {width:,}"
    if (last := max(layers)) >= depth:
        return f"{name}: layer {last} is out of range, since this model has layers 0 to {depth - 1}"
    return None


def rows_of(vector: ArrayLike, name: str) -> np.ndarray:
    """A float32 copy of a vector or a matrix, as [rows, width]."""
    with refusing(f"{name}: the vector is not an array of numbers", TypeError, ValueError, RuntimeError):
        given = np.asarray(vector)
    require(np.can_cast(given.dtype, np.float64, "same_kind"), f"{name}: the vector must hold real numbers.")
    require(given.ndim in (1, 2) and given.size, f"{name}: a vector can't have the shape {list(given.shape)}.")
    with np.errstate(over="ignore"):
        rows = np.array(given, np.float32, order="C", ndmin=2)
    require(np.isfinite(rows).all(), f"{name}: the vector holds NaN, or a value that is infinite in float32.")
    return rows


def one_row(vector: ArrayLike, name: str) -> np.ndarray:
    rows = rows_of(vector, name)
    require(len(rows) == 1, f"{name} takes one vector, and this has the shape {list(rows.shape)}.")
    return rows


def units_of(rows: np.ndarray, name: str) -> np.ndarray:
    norms = np.linalg.norm(rows.astype(np.float64), axis=1, keepdims=True)
    which = "the vector" if len(rows) == 1 else f"row {norms.argmin()} of the matrix"
    require(norms.all(), f"{name}: {which} is all zeros, so it has no direction.")
    return (rows / norms).astype(np.float32)


def layers_in(layers: Layers, name: str) -> tuple[int, ...]:
    """One layer or several, in the order given."""
    numbers = tuple(whole_number(n, f"{name}: a layer") for n in (layers if np.iterable(layers) else [layers]))  # type: ignore[union-attr]
    require(numbers, f"{name}: layers is empty.")
    require(len(set(numbers)) == len(numbers), f"{name}: layers names a layer twice.")
    return numbers


def whole_number(value: Any, name: str, least: int = 0) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise Refusal(f"{name} must be a whole number, not {value!r}.")
    with refusing(f"{name} must be a whole number", TypeError):
        number = operator.index(value)
    require(number >= least, f"{name} is {number}, which is out of range: it must be at least {least}.")
    return number


def real_number(value: Any, name: str) -> float:
    """A number that float32 can hold. Arrays and tensors of one number count as it."""
    number = value.item() if getattr(value, "ndim", None) == 0 else value
    require(isinstance(number, Real) and not isinstance(number, bool), f"{name} must be a number, not {value!r}.")
    require(not math.isnan(number), f"{name} is NaN.")
    require(abs(number) <= float(np.finfo(np.float32).max), f"{name} is {number}, which is infinite in float32.")
    return float(number)
