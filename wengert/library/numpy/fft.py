"""Discrete Fourier transforms, in O(n log n) for every length, which must be known at compile time.

A length is split into a few factors of at most `LONGEST_DIRECT`, as Cooley and Tukey did. Each stage is then a product
with a small matrix, for which there are fast kernels and derivatives already. A length with no such factor is turned
into a convolution, as Bluestein did. On a GPU, large arrays are left to CuPy.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from wengert.errors import CompileError
from wengert.library.registry import implements
from wengert.library.support.arguments import as_inexact, as_real, as_tuple, is_fixed
from wengert.library.support.device import backward_fft, by_cupy, forward_fft, suits_cupy
from wengert.library.support.types import Array, Axes, Real

LONGEST_DIRECT, BEST_DIRECT = 64, 24
"""The longest transform that is done as one product, and the length that factors should not be far above."""

FORWARD, BACKWARD = -1, 1
"""The sign in the exponent."""


def _twiddles(steps: Array, n: int, sign: int, like: Array) -> Array:
    """`exp(sign * 2j * pi * steps / n)`, in the precision of `like`. Whole periods are removed in integers."""
    nearest = (steps + n // 2) % n - n // 2
    twiddles = np.exp(1j * (nearest * (sign * 2 * np.pi / n)))
    return np.where(4 * nearest % n == 0, np.round(twiddles), twiddles).astype(np.result_type(like, 1j))


def _radix(n: int) -> int:
    """The factor that best leads to stages of one size, or 1 if `n` has no small one."""
    candidates = np.arange(2, LONGEST_DIRECT + 1)
    ideal = n ** (1 / math.ceil(math.log(n, BEST_DIRECT)))
    misfits = np.where(n % candidates == 0, np.abs(np.log(candidates / ideal)), np.inf)
    return 1 if np.all(np.isinf(misfits)) else int(candidates[np.argmin(misfits)])


def _transform(x: Array, sign: int) -> Array:
    """Along the last axis, unscaled."""
    n = x.shape[-1]
    if n <= LONGEST_DIRECT:
        return x @ _twiddles(np.arange(n)[:, None] * np.arange(n), n, sign, x)
    if suits_cupy(x):
        return _by_cupy(x, sign)
    radix = _radix(n)
    if radix == 1:
        return _by_convolution(x, sign)
    rows = _transform(x.reshape((*x.shape[:-1], radix, n // radix)).mT, sign).mT
    rows = rows * _twiddles(np.arange(radix)[:, None] * np.arange(n // radix), n, sign, x)
    return _transform(rows, sign).mT.reshape(x.shape)


def _by_cupy(x: Array, sign: int) -> Array:
    routine, transposed = (forward_fft, backward_fft) if sign == FORWARD else (backward_fft, forward_fft)
    pairs = np.stack([x.real, x.imag], -1)
    pairs = by_cupy(routine, pairs, pairs.dtype, transposed)
    return pairs[..., 0] + 1j * pairs[..., 1]


def _by_convolution(x: Array, sign: int) -> Array:
    """`2jk = j**2 + k**2 - (k - j)**2`, so the transform is a convolution with a chirp, padded to any size."""
    n = x.shape[-1]
    size = 1 << (2 * n - 2).bit_length()
    lags = np.minimum(np.arange(size), size - np.arange(size))
    chirp = _twiddles(lags * lags, 2 * n, sign, x)
    spectrum = _transform(_resized(x * chirp[:n], size), FORWARD) * _transform(chirp.conj(), FORWARD)
    return _transform(spectrum, BACKWARD)[..., :n] * (chirp[:n] / size)


def _resized(x: Array, n: int) -> Array:
    """With the last axis cut short, or filled up with zeros."""
    result = np.zeros((*x.shape[:-1], n), x.dtype)
    result[..., : min(n, x.shape[-1])] = x[..., :n]
    return result


def _lines(a: ArrayLike, axis: int) -> Array:
    a = as_inexact(a)
    return np.moveaxis(a, normalize_axis_index(axis, a.ndim), -1)


def _scaled(lines: Array, n: int | None, norm: str | None, sign: int) -> Array:
    """The transform of `n` points of the last axis, by default all of them."""
    n = operator.index(lines.shape[-1] if n is None else n)
    if n < 1:
        raise ValueError(f"Invalid number of FFT data points ({n}) specified.")
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(f'Invalid norm value {norm}; should be "backward", "ortho" or "forward".')
    lines = _resized(lines, n)
    if not is_fixed(lines.shape[-1]):
        raise CompileError("the length of this transform is known only when the program runs", "give it a fixed `n`")
    result, n = _transform(lines, sign), lines.shape[-1]
    if not np.iscomplexobj(lines):
        # A term that is its own conjugate is exactly real, so that its angle does not depend on rounding.
        result = np.where(2 * np.arange(n) % n == 0, result.real, result)
    if norm == "ortho":
        return result * (1 / math.sqrt(n))
    return result * (1 / n) if (sign == BACKWARD) != (norm == "forward") else result


@implements(np.fft.fft)
def fft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    return np.moveaxis(_scaled(_lines(a, axis), n, norm, FORWARD), -1, axis)


@implements(np.fft.ifft)
def ifft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    return np.moveaxis(_scaled(_lines(a, axis), n, norm, BACKWARD), -1, axis)


@implements(np.fft.rfft)
def rfft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    whole = _scaled(_lines(as_real(a), axis), n, norm, FORWARD)
    return np.moveaxis(whole[..., : whole.shape[-1] // 2 + 1], -1, axis).copy()


@implements(np.fft.irfft)
def irfft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """A term and its missing mirror image add up to twice its real part."""
    lines = _lines(a, axis)
    n = 2 * (lines.shape[-1] - 1) if n is None else operator.index(n)
    lines = lines[..., : n // 2 + 1]
    frequencies = np.arange(lines.shape[-1])
    terms = np.where((frequencies == 0) | (2 * frequencies == n), lines.real, 2 * lines)
    return np.moveaxis(_scaled(terms, n, norm, BACKWARD).real, -1, axis).copy()


def _plan(a: ArrayLike, s: Any, axes: Any) -> Any:
    """Each axis with its number of points, which is `None` where it is not given."""
    if axes is None:
        axes = tuple(range(-(np.ndim(a) if s is None else len(s)), 0))
    if s is None:
        return [(None, axis) for axis in axes]
    if len(s) != len(axes):
        raise ValueError("Shape and axes have different lengths.")
    return [(np.shape(a)[axis] if n == -1 else n, axis) for n, axis in zip(s, axes, strict=True)]


def _along_each(transform: Callable[..., Any], a: ArrayLike, plan: Any, norm: str | None) -> Array:
    return _along_each(transform, transform(a, *plan[-1], norm), plan[:-1], norm) if plan else np.asarray(a)


@implements(np.fft.fftn)
def fftn(a: Array, s: Sequence[int] | None = None, axes: Sequence[int] | None = None, norm: str | None = None) -> Array:
    return _along_each(fft, a, _plan(a, s, axes), norm)


@implements(np.fft.ifftn)
def ifftn(
    a: Array, s: Sequence[int] | None = None, axes: Sequence[int] | None = None, norm: str | None = None
) -> Array:
    return _along_each(ifft, a, _plan(a, s, axes), norm)


@implements(np.fft.rfftn)
def rfftn(
    a: Array, s: Sequence[int] | None = None, axes: Sequence[int] | None = None, norm: str | None = None
) -> Array:
    *others, (n, axis) = _plan(a, s, axes)
    return _along_each(fft, rfft(a, n, axis, norm), others, norm)


@implements(np.fft.irfftn)
def irfftn(
    a: Array, s: Sequence[int] | None = None, axes: Sequence[int] | None = None, norm: str | None = None
) -> Array:
    *others, (n, axis) = _plan(a, s, axes)
    return irfft(_along_each(ifft, a, others[::-1], norm), n, axis, norm)


@implements(np.fft.fft2)
def fft2(
    a: Array, s: Sequence[int] | None = None, axes: Sequence[int] | None = (-2, -1), norm: str | None = None
) -> Array:
    return fftn(a, s, axes, norm)


@implements(np.fft.ifft2)
def ifft2(
    a: Array, s: Sequence[int] | None = None, axes: Sequence[int] | None = (-2, -1), norm: str | None = None
) -> Array:
    return ifftn(a, s, axes, norm)


@implements(np.fft.rfft2)
def rfft2(
    a: Array, s: Sequence[int] | None = None, axes: Sequence[int] | None = (-2, -1), norm: str | None = None
) -> Array:
    return rfftn(a, s, axes, norm)


@implements(np.fft.irfft2)
def irfft2(
    a: Array, s: Sequence[int] | None = None, axes: Sequence[int] | None = (-2, -1), norm: str | None = None
) -> Array:
    return irfftn(a, s, axes, norm)


def _spacing(n: int, d: float) -> Real:
    if not isinstance(n, int | np.integer):
        raise ValueError("n should be an integer")
    if n < 0:
        raise ValueError("negative dimensions are not allowed")
    return 1.0 / (n * d)


@implements(np.fft.fftfreq, "scipy.fft.fftfreq")
def fftfreq(n: int, d: float = 1.0) -> Array:
    return _spacing(n, d) * ((np.arange(n) + n // 2) % n - n // 2)


@implements(np.fft.rfftfreq, "scipy.fft.rfftfreq")
def rfftfreq(n: int, d: float = 1.0) -> Array:
    return _spacing(n, d) * np.arange(n // 2 + 1)


def _shifted(x: ArrayLike, axes: Axes, direction: int) -> Array:
    x = np.asarray(x)
    axes = tuple(range(x.ndim)) if axes is None else as_tuple(axes)
    return np.roll(x, tuple([direction * (x.shape[axis] // 2) for axis in axes]), axes)


@implements(np.fft.fftshift, "scipy.fft.fftshift")
def fftshift(x: ArrayLike, axes: Sequence[int] | None = None) -> Array:
    return _shifted(x, axes, 1)


@implements(np.fft.ifftshift, "scipy.fft.ifftshift")
def ifftshift(x: ArrayLike, axes: Sequence[int] | None = None) -> Array:
    return _shifted(x, axes, -1)


def _as_in_scipy(name: str, transform: Callable[..., Any]) -> None:
    """SciPy's transforms call their operand `x`, and take hints that change no result."""
    usual = (-2, -1) if name.endswith("2") else None

    def of_one_axis(
        x: Array,
        n: int | None = None,
        axis: int = -1,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
    ) -> Array:
        return transform(x, n, axis, norm)

    def of_several(
        x: Array,
        s: Sequence[int] | None = None,
        axes: Any = usual,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
    ) -> Array:
        return transform(x, s if s is None else as_tuple(s), axes if axes is None else as_tuple(axes), norm)

    implements(f"scipy.fft.{name}")(of_one_axis if name.endswith("t") else of_several)


for _function in (fft, ifft, rfft, irfft, fft2, ifft2, rfft2, irfft2, fftn, ifftn, rfftn, irfftn):
    _as_in_scipy(_function.__name__, _function)
