"""Discrete Fourier transforms, in O(n log n) for every length, which must be known at compile time.

A short one is a product with a small matrix, which fuses with its neighbours. Any other is left to NumPy's or CuPy's
routine.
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
from wengert.library.support.lines import fourier
from wengert.library.support.types import Array, Axes, Real

LONGEST_DIRECT = 32
"""The longest transform that is done as a product."""

FORWARD, BACKWARD = -1, 1
"""The sign in the exponent."""


def _twiddles(steps: Array, n: int, sign: int, like: Array) -> Array:
    """`exp(sign * 2j * pi * steps / n)`, in the precision of `like`. Whole periods are removed in integers."""
    nearest = (steps + n // 2) % n - n // 2
    twiddles = np.exp(1j * (nearest * (sign * 2 * np.pi / n)))
    return np.where(4 * nearest % n == 0, np.round(twiddles), twiddles).astype(np.result_type(like, 1j))


def _by_product(x: Array, n: int, sign: int, is_real: bool) -> Array:
    """As `fourier` does it."""
    terms = np.arange(n // 2 + 1 if is_real else n)
    twiddles, is_own_conjugate = _twiddles(np.arange(n)[:, None] * terms, n, sign, x), 2 * terms % n == 0
    if is_real and sign == BACKWARD:  # a term and its missing mirror image add up to twice its real part
        return (np.where(is_own_conjugate, x.real, 2 * x) @ twiddles.T).real
    result = x @ twiddles
    # Such a term is exactly real, so that its angle does not depend on rounding.
    return result if np.iscomplexobj(x) else np.where(is_own_conjugate, result.real, result)


def _transform(x: Array, n: int, sign: int, is_real: bool) -> Array:
    """Along the last axis, unscaled."""
    if n <= LONGEST_DIRECT:
        return _by_product(x, n, sign, is_real)
    if np.iscomplexobj(x) or (is_real and sign == FORWARD):
        return fourier(x, n, sign == BACKWARD, is_real)
    if is_real:
        return fourier(x.astype(np.result_type(x, 1j)), n, True, True)
    half = fourier(x, n, False, True)
    whole = np.concatenate([half, half[..., (n - 1) // 2 : 0 : -1].conj()], -1)
    return whole if sign == FORWARD else whole.conj()


def _resized(x: Array, n: int) -> Array:
    """With the last axis cut short, or filled up with zeros."""
    if is_fixed(x.shape[-1]) and is_fixed(n) and x.shape[-1] >= n:
        return x[..., :n]
    result = np.zeros((*x.shape[:-1], n), x.dtype)
    result[..., : min(n, x.shape[-1])] = x[..., :n]
    return result


def _lines(a: ArrayLike, axis: int) -> Array:
    a = as_inexact(a)
    return np.moveaxis(a, normalize_axis_index(axis, a.ndim), -1)


def _scaled(lines: Array, n: int | None, norm: str | None, sign: int, is_real: bool = False) -> Array:
    """The transform of `n` points of the last axis, by default all of them."""
    n = operator.index(lines.shape[-1] if n is None else n)
    if n < 1:
        raise ValueError(f"Invalid number of FFT data points ({n}) specified.")
    points = np.empty(n, bool)
    if not is_fixed(len(points)):
        raise CompileError("the length of this transform is known only when the program runs", "give it a fixed `n`")
    n = len(points)
    result = _transform(_resized(lines, n // 2 + 1 if is_real and sign == BACKWARD else n), n, sign, is_real)
    return _normalised(result, n, norm, sign)


def _normalised(result: Array, n: int, norm: str | None, sign: int) -> Array:
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(f'Invalid norm value {norm}; should be "backward", "ortho" or "forward".')
    if norm == "ortho":
        return result * (1 / math.sqrt(n))
    return result * (1 / n) if (sign == BACKWARD) != (norm == "forward") else result


def _complex(a: ArrayLike, n: int | None, axis: int, norm: str | None, sign: int) -> Array:
    """Whole columns of complex numbers, as every transform over several axes has, are not transposed."""
    a = as_inexact(a)
    axis = normalize_axis_index(axis, a.ndim)
    points, *after = a.shape[axis:]
    is_plain = np.iscomplexobj(a) and all(map(is_fixed, a.shape[axis:]))
    is_plain = is_plain and (n is None or (is_fixed(n) and n == points))
    if not (is_plain and points > LONGEST_DIRECT and math.prod(after) > 1):
        return np.moveaxis(_scaled(_lines(a, axis), n, norm, sign), -1, axis)
    columns = a.reshape((*a.shape[:axis], points, math.prod(after)))
    return _normalised(fourier(columns, points, sign == BACKWARD, False, True), points, norm, sign).reshape(a.shape)


@implements(np.fft.fft)
def fft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    return _complex(a, n, axis, norm, FORWARD)


@implements(np.fft.ifft)
def ifft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    return _complex(a, n, axis, norm, BACKWARD)


@implements(np.fft.rfft)
def rfft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    return np.moveaxis(_scaled(_lines(as_real(a), axis), n, norm, FORWARD, True), -1, axis).copy()


@implements(np.fft.irfft)
def irfft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    lines = _lines(a, axis)
    n = 2 * (lines.shape[-1] - 1) if n is None else operator.index(n)
    return np.moveaxis(_scaled(lines, n, norm, BACKWARD, True), -1, axis).copy()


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
