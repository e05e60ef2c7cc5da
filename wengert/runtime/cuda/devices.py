"""Finding CuPy and a device, or saying what is missing."""

from contextlib import AbstractContextManager
from typing import Any


def cupy() -> Any:
    try:
        import cupy
    except ImportError as error:
        raise ImportError(
            "device='cuda' needs CuPy. Install the build for your CUDA, as in `pip install 'cupy-cuda13x[ctk]'`, "
            "or leave `device` out to run on the CPU"
        ) from error
    return cupy


def require_one() -> None:
    runtime = cupy().cuda.runtime
    try:
        count, why = runtime.getDeviceCount(), "it counts none"
    except runtime.CUDARuntimeError as error:
        count, why = 0, str(error)
    if not count:
        raise RuntimeError(
            f"CuPy finds no CUDA device ({why}). Check the driver with `nvidia-smi` and CUDA_VISIBLE_DEVICES, "
            "or leave `device` out to run on the CPU"
        )


def holding(*arrays: Any) -> AbstractContextManager[Any]:
    """The device of these arrays, or with none, the current one."""
    numbers = sorted({array.device.id for array in arrays})
    if len(numbers) > 1:
        raise ValueError(
            f"the arrays are on different devices, {numbers}: copy them to one, as in "
            f"`with cupy.cuda.Device({numbers[0]}): x = cupy.asarray(x)`"
        )
    return cupy().cuda.Device(*numbers)
