"""The `np.matrix` that a sparse matrix gives for its sums, and from `todense`."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike

from wengert.errors import CompileError
from wengert.library.support.stand_ins import StandIn
from wengert.library.support.types import Array

_AS_ARRAY = "convert it with np.asarray"
_REDUCTIONS = ("sum", "mean", "max", "min", "any", "all")
_KEEP_THE_CLASS = ("ravel", "flatten", "reshape", "transpose", "copy", "astype", "conj", "dot")
_GIVE_NO_MATRIX = ("shape", "ndim", "size", "ravel", "norm", "det", "eigvalsh", "diag", "allclose", "iscomplexobj")


def _plain(thing: object) -> Array:
    return thing.A if isinstance(thing, matrix) else thing  # type: ignore[return-value]


class matrix(StandIn, NDArrayOperatorsMixin):
    stands_for = np.matrix
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, array: ArrayLike) -> None:
        self.A = np.atleast_2d(array)

    def _as_real(self) -> tuple[object, ...]:
        return np.asmatrix, self.A

    def __array__(self) -> Array:
        return self.A

    def __len__(self) -> int:
        return len(self.A)

    def __bool__(self) -> bool:
        return bool(self.A)

    def __float__(self) -> float:
        return float(self.A.item())

    def __getattr__(self, name: str) -> object:
        if name in ("shape", "ndim", "size", "dtype", "item", "tolist", "flat"):
            return getattr(self.A, name)
        if name in ("T", "real", "imag"):
            return matrix(getattr(self.A, name))
        if name in _KEEP_THE_CLASS:
            return lambda *args: matrix(getattr(self.A, name)(*[_plain(x) for x in args]))
        if name in _REDUCTIONS:
            method = getattr(self.A, name)
            return lambda axis=None: method() if axis is None else matrix(method(axis, keepdims=True))
        return self.A.ravel() if name == "A1" else super().__getattr__(name)

    def __getitem__(self, key: object) -> object:
        found = self.A[_plain(key)]
        if np.ndim(found) == 0:
            return found
        is_column = isinstance(key, tuple) and len(key) == 2 and np.isscalar(key[1])
        return matrix(found[:, None] if is_column else found)

    def __setitem__(self, key: object, value: object) -> None:
        self.A[_plain(key)] = _plain(value)

    def __mul__(self, other: object) -> object:
        if np.isscalar(other):
            return matrix(self.A * other)
        return matrix(self.A @ np.atleast_2d(_plain(other))) if not hasattr(other, "_entries") else NotImplemented

    def __rmul__(self, other: ArrayLike) -> object:
        return self * other if np.isscalar(other) else matrix(other @ self.A)

    def __pow__(self, exponent: int) -> object:
        return matrix(np.linalg.matrix_power(self.A, exponent))

    def __imul__(self, other: object) -> object:
        self.A[...] = _plain(self * other)
        return self

    def __ipow__(self, exponent: int) -> object:
        self.A[...] = _plain(self**exponent)
        return self

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: object, out: Sequence[object] = ()) -> object:
        if ufunc is np.multiply and not isinstance(inputs[0], matrix) and np.ndim(_plain(inputs[0])):
            raise CompileError("an array times an np.matrix is not supported", f"use `@`, or {_AS_ARRAY}")
        result = ufunc(*[_plain(x) for x in inputs], *[_plain(x) for x in out])
        return out[0] if out else matrix(result)

    def __array_function__(
        self, function: Callable[..., Array], types: object, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> object:
        name = function.__name__
        if name in _GIVE_NO_MATRIX:
            return function(*[_plain(x) for x in args], **kwargs)
        if name in ("inv", "pinv", "cholesky") or (name == "solve" and isinstance(args[1], matrix)):
            return matrix(function(*[_plain(x) for x in args], **kwargs))
        if name == "solve":
            return function(self.A, args[1])
        if name not in _REDUCTIONS:
            raise CompileError(f"`{name}` of an np.matrix is not supported", _AS_ARRAY)
        return getattr(self, name)(*args[1:], **kwargs)
