"""The attributes and methods of arrays. Most methods are the NumPy function of the same name."""

import copy
import inspect
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from wengert.compiler import signature as sig
from wengert.compiler.frontend.arrays import creation, promotion, scalars, shapes
from wengert.compiler.frontend.arrays.indexing import Flat, get_item, set_item
from wengert.compiler.frontend.arrays.operands import array_of, result_layout
from wengert.compiler.frontend.core.registry import intrinsic
from wengert.compiler.frontend.core.session import call, session
from wengert.compiler.frontend.core.values import (
    Array,
    ComplexPart,
    Layout,
    Numeric,
    Operand,
    Staged,
    is_weak,
    like,
    python_type,
    value_of,
    wrap,
)
from wengert.dialects.primitives import conjugate
from wengert.dialects.shapes import zeros_like
from wengert.errors import CompileError
from wengert.library.numpy import subclasses
from wengert.origins import is_compiled


def _one_tuple(items: tuple[object, ...]) -> object:
    """`a.reshape(2, 3)` is `a.reshape((2, 3))`."""
    return items[0] if len(items) == 1 else items


def _in_place(function: Callable[..., object], a: object, *args: object, **kwargs: object) -> None:
    set_item(array_of(a), ..., call(function, a, *args, **kwargs))


def _item(a: Any, *place: object) -> Operand:
    key = _one_tuple(place)
    return scalars.item(get_item(a if isinstance(key, tuple) else Flat(a).as_array(), key) if place else a)


def _tolist(a: Any) -> object:
    return session().journal.created([_tolist(row) for row in a]) if a.ndim else scalars.item(a)


def _part(is_imaginary: bool, a: Any) -> Operand:
    """A view of a complex array. The parts of a Python bool are ints."""
    if a.dtype.kind == "c":
        step = ComplexPart(is_imaginary)
        if isinstance(a, Array):
            return a.view(step, a.lengths, min(a.layout, Layout.ORDERED))
        return like(a, step.read(value_of(a)))
    a = call(int, a) if is_weak(a) and a.dtype.kind == "b" else a
    if not is_imaginary:
        return a
    zeros = like(a, zeros_like(value_of(a)))
    if isinstance(zeros, Array):
        zeros.writeable = False
    return zeros


def set_part(a: Array, name: str, new: object) -> None:
    """`a.real = new`, or `a.imag = new`."""
    if name == "imag" and a.dtype.kind != "c":
        raise TypeError("array does not have imaginary part to set")
    set_item(attribute(a, name), ..., new)


def _conjugate(a: Any) -> Operand:
    """A real array is its own conjugate, and not a copy."""
    if a.dtype.kind != "c":
        return _part(False, a)
    return wrap(conjugate(value_of(a)), is_weak(a), result_layout([a]))


def _view(a: Any, dtype: Any = None, type: object = None) -> object:
    cls = dtype if type is None else type if dtype is None else None
    if inspect.isclass(cls) and issubclass(cls, np.ndarray) and is_compiled(cls):
        return call(subclasses.viewed, copy.copy(a), cls, a)
    if type not in (None, np.ndarray) or not (dtype is None or dtype is np.ndarray or dtype == a.dtype):
        raise CompileError(
            "a view with another dtype, or of this class, is not supported", "use `astype`, or the array itself"
        )
    return copy.copy(a)


class Flags(Staged):
    """`a.flags`."""

    def __init__(self, source: Operand) -> None:
        self.source = source

    def get(self, name: str) -> bool:
        a, state = self.source, session()
        if name == "aligned":
            return True
        if name == "writeable":
            for argument in state.inputs.arrays:
                if isinstance(a, Array) and argument.array.cell in a.cell.candidates:
                    _require(argument.source, argument.original, name)
            return isinstance(a, Array) and a.writeable
        if name in ("c_contiguous", "contiguous") and isinstance(a, Array) and a.layout is Layout.CONTIGUOUS:
            for argument in state.inputs.arrays:
                if argument.array.layout is Layout.CONTIGUOUS:  # what is computed from an array is laid out like it
                    _require(argument.source, argument.original, name)
            return True
        raise CompileError(f"the flag `{name}` of this array is not known in compiled code", "do without the test")


def _require(source: sig.Source, original: object, flag: str) -> None:
    """Specialise on an array from outside having a flag set."""
    if isinstance(original, np.ndarray):
        if not getattr(original.flags, flag):
            raise CompileError(f"the flag `{flag}` is read, and an array from outside lacks it", "pass a copy of it")
        session().inputs.guard(sig.Same(sig.Attribute(sig.Attribute(source, "flags"), flag), sig.Object(True)))


def set_writeable(a: Array, flag: object) -> None:
    if not isinstance(flag, bool | int) or (flag and not a.writeable):
        raise CompileError("an array cannot be made writeable again", "make a copy of it")
    if not flag and a.writeable:
        _require_local(a, "its flags")
        a.writeable = False


def _require_local(a: Array, what: str) -> None:
    """The journal cannot take back a change to an array's description, so the array must be as new as the region."""
    journal = session().journal
    is_shared = any(cell.born >= journal.region_start for cell in a.cell.aliases)
    if session().inputs.origin(a) or a.cell.born < journal.region_start or is_shared:
        raise CompileError(
            f"an array can have {what} set only in the function, branch or loop that made it",
            "use `reshape`, or set it on a copy",
        )


_PROPERTIES: dict[str, Callable[[Any], object]] = {
    "shape": lambda a: a.shape,
    "ndim": lambda a: a.ndim,
    "dtype": lambda a: a.dtype,
    "itemsize": lambda a: a.dtype.itemsize,
    "nbytes": lambda a: call(operator.mul, shapes.size(a), a.dtype.itemsize),
    "size": shapes.size,
    "T": lambda a: shapes.transpose(a) if isinstance(a, Array) else a,
    "mT": lambda a: call(np.swapaxes, a, -1, -2),
    "real": partial(_part, False),
    "imag": partial(_part, True),
    "flat": Flat,
    "flags": Flags,
    "device": lambda a: "cpu",
}
_METHODS: dict[str, Callable[..., object]] = {
    "reshape": lambda a, *shape, order="C": shapes.reshape(a, _one_tuple(shape), order),
    "transpose": lambda a, *axes: shapes.transpose(a, _one_tuple(axes) if axes else None),
    "astype": creation.astype,
    "conj": _conjugate,
    "conjugate": _conjugate,
    "copy": lambda a, order="C": creation.array(a, order=order) if isinstance(a, Array) else a,
    "flatten": lambda a, order="C": creation.array(call(np.ravel, a, order)),
    "fill": lambda a, value: set_item(array_of(a), ..., scalars.single(value)),
    "item": _item,
    "setflags": lambda a, write=None: None if write is None else set_writeable(a, write),
    "view": _view,
    "tolist": _tolist,
    "sort": partial(_in_place, np.sort),
    "partition": partial(_in_place, np.partition),
    "compress": lambda a, condition, axis=None, out=None: call(np.compress, condition, a, axis, out),
}
for _name, _stage in _METHODS.items():
    intrinsic(getattr(np.ndarray, _name))(_stage)

_FUNCTIONS = {
    *("all", "any", "argmax", "argmin", "cumprod", "cumsum", "max", "mean", "min", "prod", "std", "sum", "var"),
    *("diagonal", "ravel", "repeat", "squeeze", "swapaxes", "take"),
    *("clip", "dot", "nonzero", "round", "searchsorted", "trace"),
    *("argpartition", "argsort", "choose", "put"),
}
"""The methods that take the arguments of NumPy's function of the same name."""

NAMES = frozenset({*_PROPERTIES, *_METHODS, *_FUNCTIONS})


def attribute(a: Numeric | np.generic, name: str) -> Any:
    cls = np.ndarray if isinstance(a, Array) else python_type(a.dtype) if is_weak(a) else a.dtype.type
    # The library treats NumPy's scalars as arrays.
    if name not in dir(cls) and not (session().in_library and not is_weak(a) and name in NAMES):
        raise AttributeError(f"{cls.__name__!r} object has no attribute {name!r}")
    if name == "dtype":
        promotion.require_known_dtype(a)
    if name == "__class__":
        return call(type, a)
    if name == "__getitem__":
        return partial(operator.getitem, a)
    if name not in NAMES:
        raise CompileError(f"`{cls.__name__}.{name}` is not supported", "use a supported NumPy function")
    if name in _PROPERTIES:
        return _PROPERTIES[name](a)
    return partial(getattr(np.ndarray if name in _METHODS else np, name), a)


def set_shape(a: Array, shape: object) -> None:
    """`a.shape = shape`."""
    if (reshaped := array_of(shapes.reshape(a, shape))).lengths != a.lengths:
        _require_local(a, "its `shape`")
        if reshaped.cell is not a.cell:
            raise CompileError("the `shape` of this array cannot be set: it may have gaps", "use `a = a.reshape(...)`")
        vars(a).update(vars(reshaped))
