"""The attributes and methods of arrays. Most methods are the NumPy function of the same name."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from wengert.compiler.frontend import scalars
from wengert.compiler.frontend.arrays import creation, shapes
from wengert.compiler.frontend.arrays.indexing import Flat, set_item
from wengert.compiler.frontend.arrays.operands import array_of
from wengert.compiler.frontend.session import call, session
from wengert.compiler.frontend.values import Array, is_weak
from wengert.errors import CompileError


def _one_tuple(items: tuple[Any, ...]) -> Any:
    """`a.reshape(2, 3)` is `a.reshape((2, 3))`."""
    return items[0] if len(items) == 1 else items


def _tolist(a: Any) -> Any:
    return session().journal.created([_tolist(row) for row in a]) if a.ndim else scalars.item(a)


_PROPERTIES: dict[str, Callable[[Any], Any]] = {
    "shape": lambda a: a.shape,
    "ndim": lambda a: a.ndim,
    "dtype": lambda a: a.dtype,
    "itemsize": lambda a: a.dtype.itemsize,
    "size": shapes.size,
    "T": lambda a: shapes.transpose(a) if isinstance(a, Array) else a,
    "mT": lambda a: call(np.swapaxes, a, -1, -2),
    "real": lambda a: a,
    "flat": Flat,
}
_METHODS: dict[str, Callable[..., Any]] = {
    "reshape": lambda a, *shape, order="C": shapes.reshape(a, _one_tuple(shape), order),
    "transpose": lambda a, *axes: shapes.transpose(a, _one_tuple(axes) if axes else None),
    "astype": creation.astype,
    "copy": lambda a, order="C": creation.array(a, order=order) if isinstance(a, Array) else a,
    "flatten": lambda a, order="C": creation.array(call(np.ravel, a, order)),
    "fill": lambda a, value: set_item(array_of(a), ..., scalars.single(value)),
    "item": scalars.item,
    "tolist": _tolist,
}
_FUNCTIONS = frozenset(
    [
        "all",
        "any",
        "argmax",
        "argmin",
        "argsort",
        "clip",
        "conj",
        "conjugate",
        "cumprod",
        "cumsum",
        "diagonal",
        "dot",
        "max",
        "mean",
        "min",
        "nonzero",
        "prod",
        "ravel",
        "repeat",
        "round",
        "searchsorted",
        "squeeze",
        "std",
        "sum",
        "swapaxes",
        "take",
        "trace",
        "var",
    ]
)
NAMES = frozenset({*_PROPERTIES, *_METHODS, *_FUNCTIONS})


def attribute(a: Any, name: str) -> Any:
    python_type = type(a.dtype.type(0).item())
    if not hasattr(python_type if is_weak(a) else np.ndarray, name):
        raise AttributeError(
            f"{python_type.__name__ if is_weak(a) else 'numpy.ndarray'!r} object has no attribute {name!r}"
        )
    if name in _PROPERTIES:
        return _PROPERTIES[name](a)
    if name not in NAMES:
        raise CompileError(f"the attribute `{name}` of an array is not supported", "use a supported NumPy function")
    return partial(Method(name) if name in _METHODS else getattr(np, name), a)


class Method:
    """One of the methods above, as something that the evaluator may call."""

    def __init__(self, name: str) -> None:
        self.__name__ = name
        self.stage = _METHODS[name]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.stage(*args, **kwargs)
