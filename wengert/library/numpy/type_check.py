"""The parts of complex numbers, and `np.emath`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wengert.errors import CompileError
from wengert.library.registry import implements
from wengert.library.support.arguments import as_operand
from wengert.library.support.types import Array, ArrayFunction


def from_parts(real: ArrayLike, imag: ArrayLike) -> Array:
    """`real + 1j * imag`, exactly: that product would change the signs of zeros, and make NaN of an infinity."""
    real, imag = as_operand(real), as_operand(imag)
    z = np.zeros(np.broadcast_shapes(np.shape(real), np.shape(imag)), np.result_type(real, imag, 1j))
    z.real = real
    z.imag = imag
    return z[()]


def squared_size(a: Array) -> Array:
    """`abs(a) ** 2`, with its second derivative at 0."""
    return np.square(a.real) + np.square(a.imag) if a.dtype.kind == "c" else np.square(a)


@implements(np.real)
def real(val: ArrayLike) -> Array:
    return as_operand(val).real


@implements(np.imag)
def imag(val: ArrayLike) -> Array:
    return as_operand(val).imag


@implements(np.angle)
def angle(z: ArrayLike, deg: bool = False) -> Array:
    z = np.asarray(z)
    radians = np.arctan2(z.imag if z.dtype.kind == "c" else 0, z.real)
    return radians * (180 / np.pi) if deg else radians


@implements(np.iscomplex)
def iscomplex(x: ArrayLike) -> Array:
    return np.asarray(x).imag != 0


@implements(np.isreal)
def isreal(x: ArrayLike) -> Array:
    return np.imag(x) == 0


def _of_complex(function: Callable[..., Any]) -> ArrayFunction:
    """Of a real operand, the dtype of an `np.emath` function depends on the values."""

    def apply(x: Array) -> Array:
        if not np.iscomplexobj(x):
            raise CompileError("np.emath needs a complex operand in compiled code", "add `0j` to it")
        return function(x)

    return apply


implements(np.emath.sqrt)(_of_complex(np.sqrt))
implements(np.emath.log)(_of_complex(np.log))
implements(np.emath.arcsin)(_of_complex(np.arcsin))
implements(np.emath.arccos)(_of_complex(np.arccos))
