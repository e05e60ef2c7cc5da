"""The parts of complex numbers, and `np.emath`."""

import numpy as np
from numpy.typing import ArrayLike

from wengert.compiler.api import stop_gradient
from wengert.library.registry import implements
from wengert.library.support.arguments import as_operand
from wengert.library.support.hints import guess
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


def _in_domain(function: ArrayFunction, is_outside: ArrayFunction) -> ArrayFunction:
    """Of a real operand, an `np.emath` function is real unless an element is outside the real domain."""

    def apply(x: ArrayLike) -> Array:
        x = np.asarray(x)
        if x.dtype.kind == "c" or guess(not np.any(is_outside(stop_gradient(x)))):
            return function(x)
        return function(x.astype(np.complex64 if x.dtype == np.float32 or x.dtype.itemsize < 4 else complex))

    return apply


for _name in ("sqrt", "log", "log2", "log10"):
    implements(getattr(np.emath, _name))(_in_domain(getattr(np, _name), lambda x: x < 0))
for _name in ("arcsin", "arccos", "arctanh"):
    implements(getattr(np.emath, _name))(_in_domain(getattr(np, _name), lambda x: np.abs(x) > 1))
