"""The discrete cosine and sine transforms. `library.numpy.fft` has the Fourier transforms of `scipy.fft`.

Each is `2 * sum(x[j] * cos(pi * (j + a) * (k + b) / m))`, or that with a sine, and its type decides only `a`, `b` and
`m`. A term that falls on a point of symmetry, where `j + a` is a multiple of `m`, counts half.
"""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wengert.library.numpy.fft import LONGEST_DIRECT
from wengert.library.registry import implements
from wengert.library.support.arguments import as_inexact, as_tuple
from wengert.library.support.stand_ins import require_among
from wengert.library.support.types import Array

_GRIDS = {
    False: {1: (0, 0, -1), 2: (1, 0, 0), 3: (0, 1, 0), 4: (1, 1, 0)},
    True: {1: (2, 2, 1), 2: (1, 2, 0), 3: (2, 1, 0), 4: (1, 1, 0)},
}
"""For the cosine and the sine, and each type: twice `a`, twice `b`, and how far `m` exceeds the length."""


def _sums(x: Array, is_sine: bool, a: int, b: int, m: int) -> Array:
    """Along the last axis, of real numbers."""
    places, unit = np.arange(x.shape[-1]), math.pi / (4 * m)
    if len(places) <= LONGEST_DIRECT:
        angles = unit * ((2 * places[:, None] + a) * (2 * places + b) % (8 * m))
        return x @ (np.sin(angles) if is_sine else np.cos(angles)).astype(x.dtype)
    before, after = [
        np.exp(-1j * unit * k).astype(np.result_type(x, 1j)) for k in (2 * places * b, (2 * places + b) * a)
    ]
    sums = np.fft.fft(x * before if b else x, 2 * m)[..., : len(places)] * after
    return -sums.imag if is_sine else sums.real


def _transform(
    is_sine: bool, is_inverse: bool, x: ArrayLike, type: int, n: int | None, axis: int, norm: str | None, even: Any
) -> Array:
    """With `even`, the terms at points of symmetry are weighted so that the matrix is orthogonal."""
    if (type := operator.index(type)) not in (1, 2, 3, 4):
        raise ValueError(f"invalid {'DST' if is_sine else 'DCT'} type")
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(f'Invalid norm value {norm!r}, should be "backward", "ortho" or "forward"')
    given = np.moveaxis(as_inexact(x), axis, -1)
    n = given.shape[-1] if n is None else operator.index(n)
    a, b, excess = _GRIDS[is_sine][type]
    a, b, m = (b, a, n + excess) if is_inverse else (a, b, n + excess)
    if min(n, m) < 1:
        raise ValueError(f"invalid number of data points ({n}) specified")
    if np.iscomplexobj(given):  # some versions of SciPy then ignore it
        require_among("for complex numbers, orthogonalize", even, (None,))
    lines = np.zeros((*given.shape[:-1], n), given.dtype)
    lines[..., : min(n, given.shape[-1])] = given[..., :n]
    even, places = norm == "ortho" if even is None else even, 2 * np.arange(n)
    scale = math.sqrt(2 / m) if norm == "ortho" else 1 / m if is_inverse != (norm == "forward") else 2.0
    before = np.where((places + a) % (2 * m) == 0, math.sqrt(0.5) if even else 0.5, 1).astype(lines.real.dtype)
    after = np.where((places + b) % (2 * m) == 0, math.sqrt(0.5) if even else 1, 1) * scale
    sums = _sums(lines.real * before, is_sine, a, b, m)
    if np.iscomplexobj(lines):
        sums = sums + 1j * _sums(lines.imag * before, is_sine, a, b, m)
    return np.moveaxis(sums * after.astype(before.dtype), -1, axis)


def _register(name: str) -> None:
    is_sine, is_inverse = "dst" in name, name.startswith("i")

    @implements(f"scipy.fft.{name}")
    def of_one_axis(
        x: ArrayLike,
        type: int = 2,
        n: int | None = None,
        axis: int = -1,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        orthogonalize: bool | None = None,
    ) -> Array:
        return _transform(is_sine, is_inverse, x, type, n, axis, norm, orthogonalize)

    @implements(f"scipy.fft.{name}n")
    def of_several(
        x: ArrayLike,
        type: int = 2,
        s: Sequence[int] | None = None,
        axes: Any = None,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        orthogonalize: bool | None = None,
    ) -> Array:
        x, s = np.asarray(x), s if s is None else as_tuple(s)
        axes = tuple(range(-(x.ndim if s is None else len(s)), 0)) if axes is None else as_tuple(axes)
        if len({axis % x.ndim for axis in axes}) < len(axes):
            raise ValueError("all axes must be unique")
        for n, axis in zip([-1] * len(axes) if s is None else s, axes, strict=True):
            x = _transform(is_sine, is_inverse, x, type, None if n == -1 else n, axis, norm, orthogonalize)
        return x

    @implements(f"scipy.fftpack.{name}")
    def legacy(
        x: ArrayLike,
        type: int = 2,
        n: int | None = None,
        axis: int = -1,
        norm: str | None = None,
        overwrite_x: bool = False,
    ) -> Array:
        """Its inverse is not scaled."""
        return _transform(is_sine, is_inverse, x, type, n, axis, norm or ("forward" if is_inverse else None), None)


for _name in ("dct", "idct", "dst", "idst"):
    _register(_name)
