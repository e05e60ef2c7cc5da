"""Work that a composite leaves to CuPy's routines when it is compiled for a GPU.

Those that only raise `NotImplementedError` are intrinsics. The rest are such routines, which NumPy passes on to CuPy.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from wengert.library.support.types import Array

Routine = Callable[[Array], tuple[Array]]


def suits_cupy(x: Array) -> bool:
    """Whether the program is for a GPU, and `x` may be large enough to repay a call. That is known at compile time."""
    raise NotImplementedError


def by_cupy(routine: Routine, x: Array, dtype: DTypeLike, transposed: Routine | None = None) -> Array:
    """What `routine` gives for the real array `x`, in its shape. It must treat any further first axes as a batch.

    A linear routine has a derivative if it comes with its transpose.
    """
    raise NotImplementedError


def stable_order(lines: Array) -> tuple[Array]:
    return (np.argsort(lines, -1, kind="stable") if lines.size else lines.astype(np.int64),)


def forward_fft(pairs: Array) -> tuple[Array]:
    """Of complex numbers whose parts are along the last axis, unscaled."""
    lines = pairs.copy().view(np.result_type(pairs.dtype, np.complex64))[..., 0]
    return (np.fft.fft(lines).copy().view(pairs.dtype).reshape(pairs.shape) if pairs.size else pairs.copy(),)


def backward_fft(pairs: Array) -> tuple[Array]:
    """Its transpose. Exchanging the parts before and after changes the sign in the exponent."""
    return (forward_fft(pairs[..., ::-1])[0][..., ::-1],)
