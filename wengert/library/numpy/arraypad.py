"""`np.pad`. The axes are padded in turn, so a corner is made from the borders before it."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wengert.errors import CompileError
from wengert.library.registry import implements
from wengert.library.support.types import Array

_STATISTICS: dict[str, Any] = {"maximum": np.max, "minimum": np.min, "mean": np.mean, "median": np.median}
_KEYWORDS: dict[str, Any] = {
    "constant": "constant_values",
    "linear_ramp": "end_values",
    **dict.fromkeys(("reflect", "symmetric"), "reflect_type"),
    **dict.fromkeys(_STATISTICS, "stat_length"),
    **dict.fromkeys(("edge", "wrap", "empty")),
}
"""The modes, and the option that each takes."""


def _pairs(given: Any, rank: int) -> Any:
    """An option as a pair `(before, after)` for each axis."""
    return [(None, None)] * rank if given is None else np.broadcast_to(given, (rank, 2))


def _copied(a: Array, places: Array, mode: str, reflect_type: str) -> Array:
    """The elements at these indices beyond the ends of the first axis, for the modes that copy."""
    count = len(a)
    if mode == "edge":
        return a[np.clip(places, 0, count - 1)]
    if mode == "wrap":
        return a[places % count]
    span = count if mode == "symmetric" else max(count - 1, 1)
    mirrors, rest = np.divmod(places, span)
    images = a[np.clip(np.where(mirrors % 2, count - 1 - rest, rest), 0, count - 1)]
    if reflect_type != "odd":
        return images
    # Two point reflections, one in each end, make a translation.
    mirrors = mirrors.reshape((-1,) + (1,) * (a.ndim - 1))
    turned = np.where(mirrors % 2, 2 * np.where(mirrors < 0, a[0], a[-1]) - images, images)
    shifts = np.where(mirrors < 0, mirrors + 1, mirrors) // 2
    return np.where(shifts != 0, turned + 2 * shifts * (a[-1] - a[0]), turned).astype(a.dtype)


def _border(a: Array, width: int, mode: str, option: Any) -> Array:
    """What goes before the first axis of `a`. What goes after it is the border of the reversed array."""
    shape = (width, *a.shape[1:])
    if mode in ("constant", "empty"):
        return np.full(shape, 0 if option is None else option, a.dtype)
    if len(a) == 0 and width > 0:
        raise ValueError("can't extend an empty axis using modes other than 'constant' or 'empty'")
    if mode == "linear_ramp":
        return np.linspace(0 if option is None else option, a[0], width, False, dtype=a.dtype)
    if mode in _STATISTICS:
        if option is not None and option < 0:
            raise ValueError("index can't contain negative values")
        value = _STATISTICS[mode](a[:option], 0)
        return np.full(shape, np.rint(value) if value.dtype != a.dtype and a.dtype != bool else value, a.dtype)
    return _copied(a, np.arange(-width, 0), mode, option)


@implements(np.pad)
def pad(array: ArrayLike, pad_width: ArrayLike, mode: str = "constant", **kwargs: Any) -> Array:
    if callable(mode) or isinstance(pad_width, dict):
        raise CompileError("np.pad with a function or a dict is not supported", "name a mode, and list the widths")
    if mode not in _KEYWORDS:
        raise ValueError(f"mode '{mode}' is not supported")
    for keyword in kwargs:
        if keyword != _KEYWORDS[mode]:
            raise ValueError(f"unsupported keyword argument for mode '{mode}': {keyword}")
    if np.asarray(pad_width).dtype.kind != "i":
        raise TypeError("`pad_width` must be of integral type.")
    a, option = np.array(array), kwargs.get(_KEYWORDS[mode])
    widths = _pairs(pad_width, a.ndim)
    options = [(option, option)] * a.ndim if isinstance(option, str) else _pairs(option, a.ndim)
    for axis in tuple(range(a.ndim)):
        if widths[axis][0] < 0 or widths[axis][1] < 0:
            raise ValueError("index can't contain negative values")
        lines = np.moveaxis(a, axis, 0)
        before = _border(lines, int(widths[axis][0]), mode, options[axis][0])
        after = _border(lines[::-1], int(widths[axis][1]), mode, options[axis][1])[::-1]
        a = np.concatenate((np.moveaxis(before, 0, axis), a, np.moveaxis(after, 0, axis)), axis)
    return a
