"""Other frameworks' arrays as NumPy's or CuPy's, in the same memory."""

from typing import Protocol

import numpy as np

from wengert.library.support.types import Array
from wengert.runtime.cuda import devices

_CUDA = 2
"""DLPack's number for that kind of device."""


class Exporter(Protocol):
    def __dlpack_device__(self) -> tuple[int, int]:
        """The kind of its device, and which one of that kind."""


def is_on_gpu(array: Exporter) -> bool:
    return array.__dlpack_device__()[0] == _CUDA


def shared(array: Exporter) -> Array:
    """On a GPU, DLPack makes CuPy's current stream wait for the work that computes it."""
    if not is_on_gpu(array):
        return np.asarray(array)
    cupy = devices.cupy()
    with cupy.cuda.Device(array.__dlpack_device__()[1]):
        return cupy.from_dlpack(array)
