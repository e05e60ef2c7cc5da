"""The classes of sparse matrices and arrays. They all hold `Entries`, and differ in what their methods give.

An argument or a global is read through its own arrays each time that it is used, and its structure cannot be changed.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, TypeAlias, TypeGuard

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike, DTypeLike

from wengert.compiler.api import stop_gradient
from wengert.errors import CompileError
from wengert.library.interop.tables import ask
from wengert.library.registry import implements
from wengert.library.scipy.sparse import dense, entries, indexing
from wengert.library.scipy.sparse.entries import Entries
from wengert.library.scipy.sparse.indexing import Key, places_of
from wengert.library.support.differentiation import is_active
from wengert.library.support.objects import own_attribute
from wengert.library.support.stand_ins import StandIn
from wengert.library.support.types import Array, ArrayFunction, Real

Operand: TypeAlias = Any
"""A sparse matrix, an `np.matrix`, an array or a number. Which of them a result is depends on the operands."""

FORMATS = ("csr", "csc", "coo", "dia", "lil", "dok", "bsr")
_COMPRESSED, _EDITABLE = ("csr", "csc"), ("lil", "dok")
_KEEP_ZERO = (
    *("sin", "tan", "arcsin", "arctan", "sinh", "tanh", "arcsinh", "arctanh", "rint", "sign", "expm1", "log1p"),
    *("deg2rad", "rad2deg", "floor", "ceil", "trunc", "sqrt"),
)
"""The ufuncs that are methods too."""


def is_sparse(thing: object) -> TypeGuard["Sparse"]:
    return isinstance(thing, Sparse)


def _is_number(thing: object) -> bool:
    return np.isscalar(thing)


def entries_of(thing: Operand) -> Entries:
    """Of a sparse matrix, or of a dense one."""
    if is_sparse(thing):
        return thing._entries()
    array = np.atleast_2d(np.asarray(thing))
    if array.ndim != 2:
        raise ValueError(f"expected a matrix, not an array of shape {array.shape}")
    return entries.of_dense(array)


def made(held: Entries, format: str, is_array: bool) -> "Sparse":
    """The matrix that takes over these entries."""
    if format not in FORMATS:
        raise ValueError(f"Format {format} is unknown.")
    return CLASSES[format, is_array](held)


class Sparse(StandIn):
    shape: tuple[int, ...] = ()

    def __init__(
        self, arg1: Operand, shape: Sequence[int] | None = None, dtype: DTypeLike | None = None, copy: bool = False
    ) -> None:
        if isinstance(arg1, Entries):
            held = arg1
        elif is_sparse(arg1):
            held = arg1._as(self.format, copy)
        else:
            held = self._parsed(arg1, shape, dtype, copy)
        if shape is not None and tuple(shape) != held.shape:
            raise ValueError(f"expected a matrix of shape {shape}, not {held.shape}")
        if self.format != "coo" and held.by_columns != (self.format == "csc"):
            held = held.ordered(self.format == "csc")
        if dtype is not None and np.dtype(dtype) != held.values.dtype:
            is_listed = self.format == "coo" and held.is_as_stored
            held = held.holding(held.values.astype(dtype)) if is_listed else held.cast(np.dtype(dtype))
        if self.format != "coo" and held.values.dtype.kind in "biu" and held.values.dtype.itemsize < 8:
            held = held if held.is_as_stored else held.cast(held.values.dtype)
        if self.format in (*_EDITABLE, "dia"):
            held.hides_zeros, held.is_as_stored = True, False
        if self.format in _EDITABLE:
            held.index()  # now, so that no loop need ask whether it has a table
        self._held, self.shape = held, held.shape

    @property
    def format(self) -> str:
        return self._title()[:3]

    @property
    def _is_array(self) -> bool:
        return self._title().endswith("array")

    def _parsed(self, given: Operand, shape: Sequence[int] | None, dtype: DTypeLike | None, copy: bool) -> Entries:
        if not isinstance(given, tuple):
            if self._is_array and np.ndim(given) != 2:
                _refuse_rank()
            return entries_of(np.asarray(given, dtype))
        if all(_is_number(part) for part in given):
            return entries.empty(_shape(given), np.dtype(float if dtype is None else dtype))
        if self.format not in (*_COMPRESSED, "coo", "dia"):
            raise CompileError(f"this form of {self._title()} is not supported", "make a coo matrix and convert it")
        values = np.array(given[0], dtype) if copy else np.asarray(given[0], dtype)
        if self.format == "dia":
            if shape is None:
                raise ValueError("expected a shape argument")
            data, offsets = np.atleast_2d(values), np.atleast_1d(np.asarray(given[1], int))
            if data.ndim != 2 or offsets.shape != (len(data),):
                raise ValueError(f"number of diagonals ({len(data)}) does not match the number of offsets")
            require_distinct_offsets(offsets)
            return entries.of_diagonals(data, offsets, _shape(shape))
        if len(given) == 3 and self.format in _COMPRESSED:
            indices, starts, by_columns = np.asarray(given[1], int), np.asarray(given[2], int), self.format == "csc"
            if shape is None:
                shape = (len(starts) - 1, np.max(indices) + 1)[:: -1 if by_columns else 1]
            return entries.of_compressed(values, indices, starts, _shape(shape), by_columns)
        rows, columns = [np.array(part, int) for part in given[1]]
        size = _shape((np.max(rows) + 1, np.max(columns) + 1) if shape is None else shape)
        held = entries.of_listed(rows, columns, values if self.format == "coo" else values.copy(), size)
        held.is_as_stored = self.format == "coo"
        return held

    def _entries(self) -> Entries:
        if len(self.shape) != 2:
            _refuse_rank()
        if hasattr(self, "_held"):
            return self._held
        shape = _shape(self.shape)
        if self.format == "dia":
            return entries.of_diagonals(self._own("data"), self._own("offsets"), shape, early=True)
        if self.format in _COMPRESSED:
            data, indices, starts = [self._own(name) for name in ("data", "indices", "indptr")]
            return entries.of_compressed(data, indices, starts, shape, self.format == "csc", early=True)
        listed = self if self.format == "coo" else ask(self, "tocoo")
        rows, columns = listed._own("coords")
        held = entries.of_listed(rows, columns, listed._own("data"), shape, early=True)
        held.is_as_stored = True
        return held

    def _own(self, name: str) -> Operand:
        """An attribute of a real matrix."""
        return own_attribute(self, name, None)

    def _editable(self) -> Entries:
        if not hasattr(self, "_held"):
            raise CompileError("a sparse matrix from outside cannot be changed in this way", "change a .copy() of it")
        return self._held

    def _like(self, held: Entries, format: str | None = None) -> "Sparse":
        return made(held, format or self.format, self._is_array)

    def _computed(self, held: Entries, other: "Sparse") -> "Sparse":
        """The result of arithmetic on two matrices."""
        stays = self.format == "csc" or self.format == other.format == "dia"
        return self._like(held, None if stays else "csr")

    def _dense(self, array: Array) -> Operand:
        return array if self._is_array else dense.matrix(array)

    def _as_real(self) -> tuple[object, ...]:
        held = self._entries()
        return (
            _real,
            self._title(),
            self.shape,
            held.rows,
            held.columns,
            held.values,
            held.is_as_stored,
            held.hides_zeros,
        )

    def __getattr__(self, name: str) -> Operand:
        if name in _KEEP_ZERO:
            return lambda: self._mapped(getattr(np, name))
        if name.startswith("to") and name[2:] in FORMATS:
            return lambda copy=False: self.asformat(name[2:], copy)
        return super().__getattr__(name)

    def __array_function__(
        self, function: Callable[..., object], types: object, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> object:
        name = function.__name__
        if name in ("shape", "ndim", "real", "imag"):
            return getattr(self, name)
        if name not in ("sum", "mean", "max", "min", "transpose"):
            raise CompileError(f"np.{name} of a {self._title()} is not supported", "use its methods, or .toarray()")
        return getattr(self, name)(*args[1:], **kwargs)

    def _refuse(self, *_: object) -> NoReturn:
        raise CompileError(f"this operation on a {self._title()} is not supported", "use its methods, or .toarray()")

    __bool__ = __array__ = __iter__ = _refuse

    # What it stores.

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype[np.generic]:
        return self._entries().values.dtype

    @property
    def nnz(self) -> int:
        if self.format in ("dia", "bsr"):
            self._refuse()
        return self._entries().count()

    size = nnz

    def getnnz(self, axis: int | None = None) -> int | Array:
        if axis is None:
            return self.nnz
        held = self.tocoo(copy=True)._stored("getnnz", ["coo"])
        axis = normalize_axis_index(axis, 2)
        return np.bincount(held.rows if axis else held.columns, minlength=held.shape[1 - axis])

    def __len__(self) -> int:
        if self.format != "dok":
            raise TypeError("sparse array length is ambiguous; use getnnz() or shape[0]")
        return self.nnz

    def count_nonzero(self) -> np.intp:
        return np.count_nonzero(stop_gradient(self._entries().distinct().values))

    def nonzero(self) -> tuple[Array, Array]:
        held = self._entries().copy()
        if not held.is_as_stored:
            held.compress()
        held = held.where(held.values != 0)
        return held.rows, held.columns

    def _stored(self, name: str, formats: Sequence[str]) -> Entries:
        if self.format not in formats:
            raise CompileError(f"`{name}` of a {self._title()} is not supported", f"convert it with .to{formats[0]}()")
        held = self._entries()
        held.settle()
        return held

    def _places(self, name: str, formats: Sequence[str], pick: Callable[[Entries], Array]) -> Array:
        if not hasattr(self, "_held") and self._own(name) is not None:
            return self._own(name)
        places = pick(self._stored(name, formats)).copy()
        places.flags.writeable = False
        return places

    @property
    def data(self) -> Array:
        if not hasattr(self, "_held") and self.format not in _EDITABLE:
            return self._own("data")
        return self._stored("data", (*_COMPRESSED, "coo")).values

    @data.setter
    def data(self, values: Array) -> None:
        if values is not self.data:
            if np.shape(values) != self.data.shape:
                raise ValueError("all index and data arrays must have the same length")
            self._editable().values = np.asarray(values)

    @property
    def indices(self) -> Array:
        return self._places("indices", _COMPRESSED, lambda held: held.rows if held.by_columns else held.columns)

    @property
    def indptr(self) -> Array:
        return self._places("indptr", _COMPRESSED, lambda held: held.starts)

    @property
    def row(self) -> Array:
        return self._places("row", ["coo"], lambda held: held.rows)

    @property
    def col(self) -> Array:
        return self._places("col", ["coo"], lambda held: held.columns)

    @property
    def coords(self) -> tuple[Array, Array]:
        return self.row, self.col

    def __setattr__(self, name: str, value: object) -> None:
        if name not in ("_held", "data") and (name != "shape" or self.shape):
            raise CompileError(f"setting `{name}` of a {self._title()} is not supported", "make a new matrix")
        object.__setattr__(self, name, value)

    def sum_duplicates(self) -> None:
        held = self._editable()
        held.by_columns = self.format == "csc"
        held.merge()

    def sort_indices(self) -> None:
        if self._editable().is_as_stored:
            self.sum_duplicates()

    def eliminate_zeros(self) -> None:
        held = self._editable()
        held.hides_zeros, held.is_as_stored = True, False

    # Conversions.

    def _as(self, format: str, copy: bool) -> Entries:
        held = self._entries()
        if format != self.format and not (format == "coo" and self.format in _COMPRESSED):
            return held.ordered(format == "csc")
        return held.copy() if copy else held if format in _EDITABLE else held.holding(held.values)

    def asformat(self, format: str | None, copy: bool = False) -> "Sparse":
        if format in (None, self.format) and not copy:
            return self
        return self._like(self._as(format or self.format, copy), format)

    def copy(self) -> "Sparse":
        return self.asformat(None, copy=True)

    def __deepcopy__(self, memo: object) -> "Sparse":
        return self.copy()

    def astype(self, dtype: DTypeLike, casting: str = "unsafe", copy: bool = True) -> "Sparse":
        if not np.can_cast(self.dtype, dtype, casting):  # type: ignore[arg-type]
            raise TypeError(f"Cannot cast array data from {self.dtype} according to the rule {casting!r}")
        return self.asformat(None, copy) if dtype == self.dtype else self._like(self._entries().cast(np.dtype(dtype)))

    def toarray(self) -> Array:
        return self._entries().as_dense()

    def todense(self) -> Operand:
        return self._dense(self.toarray())

    def transpose(self, axes: None = None, copy: bool = False) -> "Sparse":
        """It shares the values where SciPy's does."""
        if axes not in (None, (1, 0)):
            raise ValueError("a sparse matrix can only swap its two axes")
        held = self._entries().transposed()
        format = {"csr": "csc", "csc": "csr"}.get(self.format)
        return self._like(held if not copy and self.format in (*_COMPRESSED, "coo") else held.copy(), format)

    @property
    def T(self) -> "Sparse":
        return self.transpose()

    # Elements.

    def __getitem__(self, key: Key) -> Operand:
        held = self._entries()
        at = places_of(key, held.shape)
        if at.is_element:
            return held.at(*at.pairs())[0]
        is_crossing = at.is_block and (any(at.is_sliced) or len(at.shape) == 2 or not self._is_array)
        if is_crossing:
            block = indexing.block(held, at, self.format in _COMPRESSED)
            return Line(block) if self._is_array and len(at.shape) == 1 else self._like(block)
        if at.is_block or (self._is_array and len(at.shape) == 1 and self.format not in _COMPRESSED):
            return Line(entries.of_dense(held.at(*at.pairs())[None]))
        found = held.at(*at.pairs()).reshape(at.shape)
        return self._dense(found) if found.ndim == 1 and self.format in _COMPRESSED else self._like(entries_of(found))

    def __setitem__(self, key: Key, value: Operand) -> None:
        held = self._editable()
        if self.format not in (*_COMPRESSED, *_EDITABLE):
            raise TypeError(f"{self._title()!r} object does not support item assignment")
        at = places_of(key, held.shape)
        if is_sparse(value) and at.is_block and value.shape == (np.size(at.rows), np.size(at.columns)):
            new = value._entries().distinct().copy()
            indexing.clear(held, at)
            indexing.write(held, np.atleast_1d(at.rows)[new.rows], np.atleast_1d(at.columns)[new.columns], new.values)
            return
        array = np.asarray(value.toarray() if isinstance(value, Sparse | Line) else value)
        if at.is_element:
            indexing.write_element(held, at.rows, at.columns, value if _is_number(value) else array.reshape(())[()])
        elif at.is_block and array.ndim == 0 and not is_active(array) and array == 0:
            indexing.clear(held, at)
        else:
            indexing.write(held, *at.pairs(), at.spread(array))

    def _add_to_item(self, key: Key, value: Operand, is_negated: bool) -> None:
        """`self[key] += value` or `-=`, with one look-up for each place."""
        held = self._editable()
        at = places_of(key, held.shape)
        is_direct = not isinstance(value, Sparse | Line) and at.is_element == (np.ndim(value) == 0)
        if not is_direct or self.format not in (*_COMPRESSED, *_EDITABLE) or np.asarray(value).dtype.kind in "bu":
            self[key] = self[key] - value if is_negated else self[key] + value
            return
        change = -np.asarray(value) if is_negated else np.asarray(value)
        if at.is_element:
            indexing.write_element(held, at.rows, at.columns, change[()], adding=True)
        else:
            indexing.write(held, *at.pairs(), at.spread(change), adding=True)

    def getrow(self, i: int) -> "Sparse":
        return self[i, :].asformat("csr" if self.format != "lil" else None)

    def getcol(self, j: int) -> "Sparse":
        return self[:, j].asformat("csc" if self.format == "csc" else "csr")

    def _diagonal_length(self, k: int) -> int:
        return max(min(self.shape[0] + min(k, 0), self.shape[1] - max(k, 0)), 0)

    def diagonal(self, k: int = 0) -> Array:
        held = self._entries()
        held = held.where(held.columns - held.rows == k)
        return entries.sums(np.minimum(held.rows, held.columns), held.values, self._diagonal_length(k))

    def setdiag(self, values: ArrayLike, k: int = 0) -> None:
        if (k > 0 and k >= self.shape[1]) or (k < 0 and -k >= self.shape[0]):
            raise ValueError("k exceeds array dimensions")
        length = self._diagonal_length(k)
        new = np.asarray(values)[:length] if np.ndim(values) else np.full(length, values)
        places = np.arange(len(new))
        indexing.write(self._editable(), places + max(-k, 0), places + max(k, 0), new)

    # Reductions.

    def sum(self, axis: int | None = None, dtype: DTypeLike | None = None) -> Operand:
        held = self._entries()
        values = held.values.astype(np.sum(held.values[:0], dtype=dtype).dtype)
        if axis is None:
            return np.sum(values)
        axis = normalize_axis_index(axis, 2)
        totals = entries.sums(held.rows if axis else held.columns, values, held.shape[1 - axis])
        return totals if self._is_array else dense.matrix(np.expand_dims(totals, axis))

    def mean(self, axis: int | None = None) -> Operand:
        return self.sum(axis) / (self.shape[0] * self.shape[1] if axis is None else self.shape[axis])

    def trace(self, offset: int = 0) -> Real:
        return np.sum(self.diagonal(offset))

    def _all_values(self) -> Array:
        """With one zero for all that are not stored."""
        values = self._entries().distinct().values
        return np.concatenate([values, np.zeros(int(len(values) < self.shape[0] * self.shape[1]), values.dtype)])

    def max(self) -> Real:
        return np.max(self._all_values())

    def min(self) -> Real:
        return np.min(self._all_values())

    # Arithmetic.

    def _scaled(self, change: ArrayFunction) -> "Sparse":
        """For a linear change, which duplicates may undergo apart."""
        held = self._entries()
        return self._like(held.holding(change(held.values)))

    def _mapped(self, change: ArrayFunction, format: str | None = None) -> "Sparse":
        held = self._entries().distinct()
        return self._like(held.holding(change(held.values)), format)

    def __neg__(self) -> "Sparse":
        return self._scaled(np.negative)

    def __abs__(self) -> "Sparse":
        return self._mapped(np.abs)

    def conjugate(self, copy: bool = True) -> "Sparse":
        return self._scaled(np.conj) if self.dtype.kind == "c" else self.asformat(None, copy)

    conj = conjugate

    def getH(self) -> "Sparse":
        return self.conj().T

    @property
    def real(self) -> "Sparse":
        return self._scaled(np.real)

    @property
    def imag(self) -> "Sparse":
        return self._scaled(np.imag)

    def power(self, n: float) -> "Sparse":
        if np.ndim(n) or n == 0:
            raise NotImplementedError("the power must be a scalar that is not zero")
        skips_zeros = self._entries().hides_zeros and self.format != "dia" and n < 0

        def raised(values: Array) -> Array:
            is_skipped = skips_zeros & (stop_gradient(values) == 0)
            return np.where(is_skipped, 0, np.where(is_skipped, 1, values) ** n)

        return self._mapped(raised, "csr" if self.format in _EDITABLE else None)

    def __pow__(self, n: int) -> "Sparse":
        if self._is_array:
            return self.power(n)
        if self.shape[0] != self.shape[1] or n < 0 or n != int(n):
            raise ValueError("a matrix power needs a square matrix, and an integer that is not negative")
        if n == 0:
            places = np.arange(self.shape[0])
            return self._like(Entries(places, places, np.ones(len(places), self.dtype), self.shape), "dia")
        result = self.copy()
        for _ in tuple(range(1, int(n))):
            result = result @ self
        return result

    def _compared(self, compare: Callable[[Real, Real], Array], other: Operand) -> "Sparse":
        if is_sparse(other) and not compare(0, 0):
            if self.shape != other.shape:
                raise ValueError("inconsistent shapes")
            return self._computed(entries.combined(compare, self._entries(), other._entries()), other)
        if not _is_number(other) or compare(0, other):
            raise CompileError("a comparison that may fill a sparse matrix is not supported", "use .toarray()")
        result = self._mapped(lambda values: compare(values, other), "csc" if self.format == "csc" else "csr")
        result.eliminate_zeros()
        return result

    def maximum(self, other: Operand) -> "Sparse":
        return self._compared(np.maximum, other)

    def minimum(self, other: Operand) -> "Sparse":
        return self._compared(np.minimum, other)

    def __gt__(self, other: Operand) -> "Sparse":
        return self._compared(operator.gt, other)

    def __ge__(self, other: Operand) -> "Sparse":
        return self._compared(operator.ge, other)

    def __lt__(self, other: Operand) -> "Sparse":
        return self._compared(operator.lt, other)

    def __le__(self, other: Operand) -> "Sparse":
        return self._compared(operator.le, other)

    def __ne__(self, other: Operand) -> "Sparse":  # type: ignore[override]
        return self._compared(operator.ne, other)

    def __add__(self, other: Operand) -> Operand:
        if _is_number(other):
            if other != 0:
                raise NotImplementedError("adding a nonzero scalar to a sparse array is not supported")
            return self.copy()
        if not is_sparse(other):
            return self._dense(self.toarray() + np.broadcast_to(np.asarray(other), self.shape))
        if self.shape != other.shape:
            raise ValueError("inconsistent shapes")
        total = entries.added(self._entries(), other._entries())
        return self._like(total) if self.format == "dok" else self._computed(total, other)

    __radd__ = __add__

    def __sub__(self, other: Operand) -> Operand:
        return self + (-other if is_sparse(other) or _is_number(other) else -np.asarray(other))

    def __rsub__(self, other: Operand) -> Operand:
        return -self + other

    def __iadd__(self, other: Operand) -> Operand:
        if self.format != "lil":
            return NotImplemented
        held = self._editable()
        new = entries_of(0 * self + other if _is_number(other) else other).distinct().copy()
        if new.shape != held.shape:
            raise ValueError("inconsistent shapes")
        indexing.write(held, new.rows, new.columns, new.values, adding=True)
        return self

    def __isub__(self, other: Operand) -> Operand:
        return self.__iadd__(-other) if self.format == "lil" else NotImplemented

    def multiply(self, other: Operand) -> "Sparse":
        if _is_number(other):
            return self._scaled(lambda values: values * other)
        held = self._entries()
        if is_sparse(other) and other.shape == self.shape:
            return self._computed(entries.elementwise_product(held, other._entries()), other)
        factors = other.toarray() if isinstance(other, Sparse | Line) else np.asarray(other)
        if np.broadcast_shapes(factors.shape, self.shape) != self.shape:
            raise CompileError("broadcasting a sparse matrix is not supported", "use .toarray()")
        result = held.holding(held.values * np.broadcast_to(factors, self.shape)[held.rows, held.columns])
        return self._computed(result, other) if is_sparse(other) else self._like(result, "coo")

    def __mul__(self, other: Operand) -> Operand:
        return self.multiply(other) if self._is_array or _is_number(other) else self @ other

    def __rmul__(self, other: Operand) -> Operand:
        return self.multiply(other) if self._is_array or _is_number(other) else self.__rmatmul__(other)

    def __truediv__(self, other: Operand) -> "Sparse":
        if is_sparse(other):
            raise CompileError("a quotient of sparse matrices is not supported", "use .toarray()")
        if np.ndim(other):
            return self.multiply(1 / np.asarray(other))
        return self._scaled(lambda values: (values if np.iscomplexobj(values) else values.astype(float)) * (1 / other))

    def __imul__(self, other: Operand) -> Operand:
        if not _is_number(other):
            return NotImplemented
        is_shared = not hasattr(self, "_held") and self.format not in _EDITABLE
        values = self.data if is_shared else self._editable().values
        values *= other
        return self

    def __itruediv__(self, other: Operand) -> Operand:
        return self.__imul__(1 / other) if _is_number(other) else NotImplemented

    def __matmul__(self, other: Operand) -> Operand:
        if hasattr(other, "_forwards"):
            return NotImplemented
        x = other if is_sparse(other) else np.asarray(other)
        if x.ndim not in (1, 2) or x.shape[0] != self.shape[1]:
            raise ValueError(f"matmul: dimension mismatch of the shapes {self.shape} and {x.shape}")
        if is_sparse(x):
            return self._computed(entries.product(self._entries(), x._entries()), x)
        y = self._entries().times(np.asarray(x))
        return dense.matrix(y) if isinstance(other, dense.matrix) and not self._is_array else y

    def __rmatmul__(self, other: Operand) -> Operand:
        return (self.T @ (other.T if isinstance(other, dense.matrix) else np.transpose(other))).T

    def dot(self, other: Operand) -> Operand:
        return self * other if _is_number(other) else self @ other


class Line(StandIn):
    """A row or a column of a sparse array, which has one axis."""

    ndim = 1

    def __init__(self, block: Entries) -> None:
        self._places, self._values = block.rows + block.columns, block.values
        self.shape = (block.height * block.width,)

    def toarray(self) -> Array:
        return entries.sums(self._places, self._values, self.shape[0])

    todense = toarray

    def sum(self) -> Real:
        return np.sum(self._values)

    def __matmul__(self, other: ArrayLike) -> Array:
        if np.shape(other)[:1] != self.shape:
            raise ValueError(f"matmul: dimension mismatch of the shapes {self.shape} and {np.shape(other)}")
        return self._values @ np.asarray(other)[self._places]

    dot = __matmul__

    def _title(self) -> str:
        return "a sparse array with one axis"


def _refuse_rank() -> NoReturn:
    raise CompileError("a sparse array must have two axes in compiled code", "reshape it, or use a dense one")


def _shape(lengths: Sequence[int]) -> tuple[int, int]:
    if len(lengths) != 2:
        _refuse_rank()
    height, width = operator.index(lengths[0]), operator.index(lengths[1])
    if height < 0 or width < 0:
        raise ValueError("'shape' elements cannot be negative")
    return len(np.broadcast_to(0, height)), len(np.broadcast_to(0, width))  # so they are constants, as an array's are


def require_distinct_offsets(offsets: Array) -> None:
    if np.count_nonzero(offsets == offsets[:, None]) != len(offsets):
        raise ValueError("offset array contains duplicates")


def _real(
    name: str, shape: Sequence[int], rows: Array, columns: Array, values: Array, is_as_stored: bool, hides_zeros: bool
) -> object:
    """Python makes SciPy's own."""
    import scipy.sparse

    index = np.int32 if max(shape) < 2**31 else int
    listed = scipy.sparse.coo_array((values, (rows.astype(index), columns.astype(index))), shape, copy=True)
    if not is_as_stored:
        listed.sum_duplicates()
    if hides_zeros:
        listed.eliminate_zeros()
    return getattr(scipy.sparse, name)(listed)


def _class(format: str, is_array: bool) -> type[Sparse]:
    name = f"{format}_{'array' if is_array else 'matrix'}"
    return implements(f"scipy.sparse.{name}")(type(name, (Sparse,), {}))


CLASSES = {(format, is_array): _class(format, is_array) for format in FORMATS for is_array in (False, True)}
