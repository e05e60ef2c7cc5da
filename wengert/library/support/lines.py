"""The IR's ops on the lines along a last axis. Compiled code takes each function for its op.

Their bodies say what the ops do, in a form that CuPy runs and that generated NumPy source copies.
"""

import numpy as np

from wengert.library.support.types import Array


def sort(lines: Array, order: bool = False) -> Array:
    """`wg.sort`."""
    if not lines.size:
        return lines.astype(np.int64 if order else lines.dtype)
    return (np.argsort if order else np.sort)(lines, -1, kind="stable")


def fourier(lines: Array, points: int, backward: bool = False, real: bool = False, columns: bool = False) -> Array:
    """`wg.fourier`. Compiled code passes complex numbers, and the body is given them split."""
    dtype, pairs = lines.dtype, np.result_type(lines.dtype, np.complex64)
    lines = lines.copy().view(pairs)[..., 0] if backward or not real else lines
    lines = lines.swapaxes(-1, -2) if columns else lines
    transform = getattr(np.fft, "i" * backward + "r" * real + "fft")
    if not lines.size:
        lines = np.zeros_like(lines, pairs, shape=(*lines.shape[:-1], points // 2 + 1 if real > backward else points))
    else:
        lines = transform(lines, points, norm="forward" if backward else "backward")
    lines = lines.swapaxes(-1, -2) if columns else lines
    return lines.real.astype(dtype) if real and backward else lines.astype(pairs, "C")[..., None].view(dtype)


def has_fast_sort(lines: Array) -> bool:
    """Whether `sort` suits them, which is known at compile time. On a GPU a small array does not repay the call."""
    return True
