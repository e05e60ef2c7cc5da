"""`scipy.signal`'s linear filters. All but the longest convolutions are sums of shifted slices."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wengert.library.registry import implements
from wengert.library.support.arguments import as_inexact, as_vector, is_fixed
from wengert.library.support.stand_ins import require_among
from wengert.library.support.types import Array

MOST_WEIGHTS = 256
"""A convolution with more weights than this is faster by Fourier transforms."""


def _window(starts: Sequence[int], lengths: Sequence[int]) -> tuple[slice, ...]:
    return tuple([slice(start, start + n) for start, n in zip(starts, lengths, strict=True)])


def weighted_sums(a: Array, weights: Array, product: Callable[..., Any] = np.multiply) -> Array:
    """The correlation of `a` with `weights`, at each position where they fit inside it."""
    shape = tuple([n - k + 1 for n, k in zip(a.shape, weights.shape, strict=True)])
    total = np.zeros(shape, np.result_type(a, weights))
    for place in np.ndindex(weights.shape):
        total += product(weights[place], a[_window(place, shape)].reshape(shape))
    return total


def _suits_transforms(a: Array, b: Array, mode: str, method: str) -> bool:
    """Whether to convolve by FFT. That spreads a NaN and rounding errors everywhere, so only if SciPy would."""
    if method == "direct" or a.dtype.kind not in "fc" or b.dtype.kind not in "fc":
        return False
    if not is_fixed(a.size * b.size) or min(a.size, b.size) <= MOST_WEIGHTS:
        return False
    from scipy.signal import choose_conv_method

    return method == "fft" or choose_conv_method(np.zeros(a.shape), np.zeros(b.shape), mode) == "fft"


def _full(a: Array, b: Array, by_transforms: bool) -> Array:
    """The whole convolution, for a `b` that is no larger than `a`."""
    if by_transforms:
        shape, axes = [n + k - 1 for n, k in zip(a.shape, b.shape, strict=True)], tuple(range(a.ndim))
        sizes, dtype = [16 * math.ceil(n / 16) for n in shape], np.result_type(a, b)
        spectra = [np.fft.fftn(x.astype(dtype), sizes, axes) for x in (a, b)]
        whole = np.fft.ifftn(spectra[0] * spectra[1])[_window([0] * a.ndim, shape)]
        return whole if dtype.kind == "c" else whole.real
    if a.ndim == 1:  # as in SciPy, there is no padding, whose zeros an infinite weight would turn to NaN
        return np.convolve(a, b)
    return weighted_sums(np.pad(a, [(k - 1, k - 1) for k in b.shape]), np.flip(b))


@implements("scipy.signal.convolve")
def convolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto") -> Array:
    a, b = np.asarray(in1), np.asarray(in2)
    if a.ndim != b.ndim or a.ndim == 0 or a.size == 0 or b.size == 0:
        raise ValueError(f"expected non-empty arrays of the same dimensionality, not shapes {a.shape} and {b.shape}")
    if mode not in ("full", "same", "valid") or method not in ("auto", "direct", "fft"):
        raise ValueError(f"the mode {mode!r} or the method {method!r} is not known")
    pair = (b, a) if is_fixed(a.size * b.size) and a.size < b.size else (a, b)
    whole = _full(*pair, _suits_transforms(a, b, mode, method))
    if mode == "full":
        return whole.copy()
    excess = [n - k for n, k in zip(a.shape, b.shape, strict=True)]
    if mode == "valid" and min(excess) < 0 < max(excess):
        raise ValueError("For 'valid' mode, one must be at least as large as the other in every dimension")
    shape = a.shape if mode == "same" else [abs(n) + 1 for n in excess]
    return whole[_window([(n - k) // 2 for n, k in zip(whole.shape, shape, strict=True)], shape)].copy()


@implements("scipy.signal.fftconvolve")
def fftconvolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full") -> Array:
    return convolve(as_inexact(in1), as_inexact(in2), mode, "fft")


@implements("scipy.signal.correlate")
def correlate(in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto") -> Array:
    return convolve(in1, np.flip(in2).conj(), mode, method)


@implements("scipy.signal.convolve2d")
def convolve2d(in1: ArrayLike, in2: ArrayLike, mode: str = "full", boundary: str = "fill") -> Array:
    a, b = np.asarray(in1), np.asarray(in2)
    if a.ndim != 2 or b.ndim != 2:
        raise ValueError("convolve2d inputs must both be 2-D arrays")
    require_among("boundary", boundary, ("fill", "wrap", "symm"))
    if boundary == "fill" or mode not in ("full", "same"):
        return convolve(a, b, mode, "direct")
    widths = [(k - 1, k - 1) if mode == "full" else (k // 2, (k - 1) // 2) for k in b.shape]
    return weighted_sums(np.pad(a, widths, "wrap" if boundary == "wrap" else "symmetric"), np.flip(b))


@implements("scipy.signal.lfilter")
def lfilter(
    b: ArrayLike, a: ArrayLike, x: Array, axis: int = -1, zi: Array | None = None
) -> Array | tuple[Array, Array]:
    """Each input and each output adds its share to the later outputs. What falls past the end is the final state."""
    b, a, x = as_vector(b), as_vector(a), np.moveaxis(x, axis, 0)
    if len(a) == 0 or len(b) == 0 or a[0] == 0:
        raise ValueError("a filter needs a numerator, and a denominator whose first coefficient is not zero")
    dtype = np.result_type(b, a, x) if zi is None else np.result_type(b, a, x, np.asarray(zi))
    n, order = len(x), max(len(a), len(b)) - 1
    y = as_inexact(np.zeros((n + order, *x.shape[1:]), dtype))
    if zi is not None:
        if np.ndim(zi) != x.ndim or np.shape(zi)[axis] != order:
            raise ValueError(f"zi needs {order} delays along the axis, but has shape {np.shape(zi)}")
        y[:order] = np.moveaxis(zi, axis, 0)
    for k, weight in enumerate(b.astype(y.dtype) / a[0]):
        y[k : k + n] += weight * x
    feedback = a[1:].astype(y.dtype) / a[0]
    for i in range(n):
        for k, weight in enumerate(feedback):
            y[i + k + 1] -= weight * y[i]
    filtered = np.moveaxis(y[:n], 0, axis).copy()
    return filtered if zi is None else (filtered, np.moveaxis(y[n:], 0, axis).copy())


@implements("scipy.signal.filtfilt")
def filtfilt(b: ArrayLike, a: ArrayLike, x: Array, axis: int = -1) -> Array:
    """Each end is mirrored through its last sample, and each pass starts in the steady state of its first sample."""
    b, a, x = as_vector(b), as_vector(a), np.moveaxis(x, axis, -1)
    edge = 3 * max(len(a), len(b))
    if x.shape[-1] <= edge:
        raise ValueError(f"The length of the input vector x must be greater than padlen, which is {edge}.")
    y = np.concatenate([2 * x[..., :1] - x[..., edge:0:-1], x, 2 * x[..., -1:] - x[..., -2 : -edge - 2 : -1]], -1)
    y = y.astype(np.result_type(as_inexact(b), as_inexact(a), y))
    for _ in (0, 1):
        y = (lfilter(b, a, y - y[..., :1]) + np.sum(b) / np.sum(a) * y[..., :1])[..., ::-1]
    return np.moveaxis(y[..., edge:-edge], -1, axis).copy()


@implements("scipy.signal.hilbert")
def hilbert(x: Array, N: int | None = None, axis: int = -1) -> Array:
    if np.iscomplexobj(x):
        raise ValueError("x must be real.")
    spectrum = np.fft.fft(np.moveaxis(x, axis, -1), N)
    n = spectrum.shape[-1]
    spectrum[..., 1 : (n + 1) // 2] *= 2
    spectrum[..., n // 2 + 1 :] = 0
    return np.moveaxis(np.fft.ifft(spectrum), -1, axis)
