"""Arrays with labels, such as the data frames and columns of pandas and xarray.

What is only read from a table, the table itself answers on each call. Arithmetic is done on its array, wherever the
labels make no difference to the result. Anything else is refused.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from wengert.errors import CompileError
from wengert.library.support.stand_ins import StandIn
from wengert.library.support.types import Array

_AS_ARRAY = "take its `.to_numpy()` first"
_READERS = (
    *("to_numpy", "to_list", "tolist", "item", "keys", "get", "sel", "isel", "astype", "copy", "squeeze", "transpose"),
    *("sum", "prod", "mean", "median", "std", "var", "min", "max", "quantile", "count", "any", "all", "unique"),
    *("abs", "round", "clip", "diff", "shift", "cumsum", "cumprod", "dropna", "fillna", "isna", "notna", "isnull"),
)
"""The methods that compute from the table and their arguments alone, and change nothing."""
_REDUCTIONS = ("sum", "prod", "mean", "min", "max", "amin", "amax", "std", "var", "any", "all")
_LIKE_THEIR_METHODS = ("dot", "ndim", "shape", "size", "where", "interp", "diff", "median", "quantile", "searchsorted")
"""NumPy's functions that a table has a member named after, but does not answer itself."""


def read(table: object, name: str) -> Any:
    """An attribute of a table from outside."""
    return getattr(table, name)


def ask(table: object, method: str, /, *args: object, **kwargs: object) -> Any:
    """What a method of a table from outside gives, for constant arguments."""
    return getattr(table, method)(*args, **kwargs)


def require_same_labels(table: object, other: object) -> None:
    """Refuse two tables from outside that arithmetic would have to align."""


class _Labelled(StandIn, NDArrayOperatorsMixin):
    __hash__ = None  # type: ignore[assignment]

    def _model(self) -> "Table":
        """A table from outside that has the same labels."""
        raise NotImplementedError

    def __array__(self) -> Array:
        raise NotImplementedError

    def __bool__(self) -> bool:
        raise CompileError("the truth value of a table is not supported", _AS_ARRAY)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> object:
        if ufunc is np.matmul or ufunc.nout != 1 or set(kwargs) - {"out"}:
            raise CompileError(f"this call of np.{ufunc.__name__} on a table is not supported", _AS_ARRAY)
        for other in inputs:
            if _is_labelled(other):
                require_same_labels(self._model(), other._model())
        result = ufunc(*_plain(inputs), **{name: _written(out) for name, out in kwargs.items()})
        if np.shape(result) != np.shape(self.__array__()):
            raise CompileError("arithmetic that broadcasts a table is not supported", _AS_ARRAY)
        return Computed(result, self._model())

    def __array_function__(
        self, function: Callable[..., object], types: object, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> object:
        name = function.__name__
        if name in _REDUCTIONS:
            _require_complete(self.__array__())
        elif name not in _LIKE_THEIR_METHODS and hasattr(type(self._model()), name):
            raise CompileError(f"np.{name} of a table is not supported", _AS_ARRAY)
        return function(*_plain(args), **{key: _plain(value) for key, value in kwargs.items()})


def _is_labelled(thing: object) -> bool:
    return not isinstance(thing, np.ndarray) and hasattr(thing, "_model")


def _plain(thing: Any) -> Any:
    if isinstance(thing, list | tuple):
        return type(thing)([_plain(item) for item in thing])
    return thing.__array__() if _is_labelled(thing) else thing


def _written(out: Sequence[object]) -> object:
    if isinstance(out[0], np.ndarray):
        return out[0]
    if not hasattr(out[0], "_values_"):
        raise CompileError("a table from outside cannot be changed", "assign the result to a new variable")
    return _plain(out[0])


def _require_complete(values: Array) -> None:
    if values.ndim > 1:
        raise CompileError("a reduction of a table with several axes is not supported", _AS_ARRAY)
    if np.isnan(values).any():
        raise CompileError(
            "a column that is reduced holds NaN, which its package may skip", "use np.nansum or its like"
        )


class Table(_Labelled):
    """One from outside, or what is read from one."""

    def _model(self) -> "Table":
        return self

    def __array__(self) -> Array:
        return ask(self, "__array__")

    def __getattr__(self, name: str) -> object:
        if name in _READERS and hasattr(type(self), name):
            return lambda *args, **kwargs: ask(self, name, *args, **kwargs)
        if name.startswith("_"):
            raise AttributeError(name)
        return read(self, name)

    def __getitem__(self, key: object) -> object:
        return ask(self, "__getitem__", key)

    def __setitem__(self, key: object, value: object) -> None:
        raise CompileError("a table from outside cannot be changed", "keep the result in an array, and return it")

    def __len__(self) -> int:
        return ask(self, "__len__")

    def __contains__(self, key: object) -> bool:
        return ask(self, "__contains__", key)

    def __float__(self) -> float:
        return float(self.__array__().item())

    def __iter__(self) -> Iterator[object]:
        if hasattr(type(self), "columns"):
            return iter(read(self, "columns").tolist())
        if not hasattr(type(self), "tolist"):
            raise CompileError("iterating over this table is not supported", _AS_ARRAY)
        return map(lambda item: item.item(), self.__array__())  # noqa: C417 (`map` stays lazy over an array)


class Computed(_Labelled):
    """The result of arithmetic on tables."""

    def __init__(self, values: Array, model: Table) -> None:
        self._values_, self.typed_like = values, model

    def _model(self) -> Table:
        return self.typed_like

    def __array__(self) -> Array:
        return np.asarray(self._values_)

    def __len__(self) -> int:
        return len(self._values_)

    def __float__(self) -> float:
        return float(self._values_.item())

    def __getattr__(self, name: str) -> object:
        values = self.__array__()
        if name in ("sum", "prod", "mean", "min", "max", "any", "all"):
            return lambda: getattr(np, name)(self)
        if name in ("shape", "ndim", "size", "dtype"):
            return getattr(values, name)
        if name == "to_numpy":
            return lambda dtype=None: np.asarray(values, dtype)
        if name == "abs":
            return lambda: abs(self)
        if name == "values":
            return values
        if name.startswith("_") or not hasattr(type(self.typed_like), name):
            raise AttributeError(name)
        raise CompileError(f"`{name}` of a table that compiled code has computed is not supported", _AS_ARRAY)

    def __getitem__(self, key: object) -> object:
        raise CompileError("indexing a table that compiled code has computed is not supported", _AS_ARRAY)
