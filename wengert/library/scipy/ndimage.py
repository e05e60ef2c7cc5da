"""`scipy.ndimage`'s linear filters and resampling, for images of floats."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from wengert.errors import CompileError
from wengert.library.registry import implements
from wengert.library.scipy.interpolate.regular_grid import blended
from wengert.library.scipy.signal import weighted_sums
from wengert.library.support.arguments import as_double, as_vector
from wengert.library.support.formulas import primitive
from wengert.library.support.stand_ins import require_among
from wengert.library.support.types import Array

_PADDING: Any = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge", "wrap": "wrap", "constant": "constant"}
"""What `np.pad` calls the modes of `ndimage`."""


def _image(image: ArrayLike) -> Array:
    image = np.asarray(image)
    if image.dtype.kind != "f":
        raise CompileError(f"an image of {image.dtype} is not supported", "convert it with .astype(float)")
    return image


def _filtered(
    image: ArrayLike,
    weights: ArrayLike,
    mode: str,
    cval: float,
    flips: bool = False,
    product: Callable[..., Any] = np.multiply,
) -> Array:
    if np.iscomplexobj(weights):
        raise CompileError("complex weights for an image are not supported", "filter with each of their parts")
    image, weights = _image(image), np.asarray(weights, float)
    require_among("mode", mode, tuple(_PADDING))
    if weights.ndim != image.ndim or weights.size == 0:
        raise RuntimeError(f"weights of shape {weights.shape} do not go with an image of shape {image.shape}")
    widths = [((k - flips) // 2, (k - 1 + flips) // 2) for k in weights.shape]
    padded = (
        np.pad(image, widths, constant_values=cval) if mode == "constant" else np.pad(image, widths, _PADDING[mode])
    )
    return weighted_sums(padded, np.flip(weights) if flips else weights, product).astype(image.dtype)


def _skipping_zeros(weight: Array, part: Array) -> Array:
    """A kernel of any rank does not read what lies under its zeros, so a NaN there is not spread. A 1-d filter does."""
    return primitive("chain", weight, part.astype(float))


def _along(weights: ArrayLike, axis: int, image: ArrayLike) -> Array:
    axis = normalize_axis_index(axis, np.ndim(image))
    return as_vector(weights)[(None,) * axis + (slice(None),) + (None,) * (np.ndim(image) - 1 - axis)]


@implements("scipy.ndimage.correlate")
def correlate_image(input: ArrayLike, weights: ArrayLike, *, mode: str = "reflect", cval: float = 0.0) -> Array:
    return _filtered(input, weights, mode, cval, product=_skipping_zeros)


@implements("scipy.ndimage.convolve")
def convolve_image(input: ArrayLike, weights: ArrayLike, *, mode: str = "reflect", cval: float = 0.0) -> Array:
    return _filtered(input, weights, mode, cval, flips=True, product=_skipping_zeros)


@implements("scipy.ndimage.convolve1d")
def convolve1d(
    input: ArrayLike, weights: ArrayLike, axis: int = -1, *, mode: str = "reflect", cval: float = 0.0
) -> Array:
    return _filtered(input, _along(weights, axis, input), mode, cval, flips=True)


@implements("scipy.ndimage.gaussian_filter1d")
def gaussian_filter1d(
    input: ArrayLike, sigma: Any, axis: int = -1, *, mode: str = "reflect", cval: float = 0.0, truncate: float = 4.0
) -> Array:
    radius = int(truncate * sigma + 0.5)
    if radius < 0:
        raise ValueError("Radius must be a nonnegative integer.")
    bell = np.exp(-0.5 / float(sigma) ** 2 * np.arange(-radius, radius + 1) ** 2)
    return _filtered(input, _along(bell / bell.sum(), axis, input), mode, cval)


@implements("scipy.ndimage.gaussian_filter")
def gaussian_filter(
    input: ArrayLike, sigma: Array, *, mode: str = "reflect", cval: float = 0.0, truncate: float = 4.0
) -> Array:
    image = _image(input).copy()
    if np.ndim(sigma) and len(sigma) != image.ndim:
        raise RuntimeError("sequence argument must have length equal to input rank")
    for axis in tuple(range(image.ndim)):
        width = sigma[axis] if np.ndim(sigma) else sigma
        if width > 1e-15:
            image[...] = gaussian_filter1d(image, width, axis, mode=mode, cval=cval, truncate=truncate)
    return image


@implements("scipy.ndimage.laplace")
def laplace(input: ArrayLike, *, mode: str = "reflect", cval: float = 0.0) -> Any:
    axes = tuple(range(np.ndim(input)))
    return sum([convolve1d(input, [1, -2, 1], axis, mode=mode, cval=cval) for axis in axes])


@implements("scipy.ndimage.uniform_filter1d")
def uniform_filter1d(input: ArrayLike, size: int, axis: int = -1, *, mode: str = "reflect", cval: float = 0.0) -> Array:
    image = _image(input)
    return (
        _filtered(image.astype(np.result_type(image, float)), _along(np.ones(size), axis, image), mode, cval) / size
    ).astype(image.dtype)


@implements("scipy.ndimage.sobel")
def sobel(input: ArrayLike, axis: int = -1, *, mode: str = "reflect", cval: float = 0.0) -> Array:
    image = convolve1d(input, [1, 0, -1], axis, mode=mode, cval=cval)
    for other in tuple(range(image.ndim)):
        if other != normalize_axis_index(axis, image.ndim):
            image = convolve1d(image, [1, 2, 1], other, mode=mode, cval=cval)
    return image


@implements("scipy.ndimage.map_coordinates")
def map_coordinates(
    input: ArrayLike, coordinates: ArrayLike, *, order: int = 3, mode: str = "constant", cval: float = 0.0
) -> Array:
    require_among("order", int(order), (1,))
    require_among("mode", mode, ("constant", "nearest"))
    image, points = _image(input), as_double(coordinates)
    if points.ndim < 2 or len(points) != image.ndim:
        raise RuntimeError("invalid shape for coordinate array")
    cells, parts, outside = [], [], np.zeros(points.shape[1:], bool)
    for x, n in zip(tuple(points), image.shape, strict=True):
        outside |= ~((x >= 0) & (x <= n - 1))
        cells.append(np.where(x > 0, np.minimum(x, max(n - 2, 0)), 0).astype(int))
        parts.append(np.where(x < 0, 0, np.where(x > n - 1, n - 1, x)) - cells[-1])
    found = blended(image, cells, parts)
    return (np.where(outside, cval, found) if mode == "constant" else found).astype(image.dtype)
