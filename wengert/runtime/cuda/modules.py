"""CUDA C++ as loaded code, by NVRTC and the disk cache. `cupy.RawKernel` would flush float32 subnormals to zero."""

from typing import Any

from wengert.runtime import store
from wengert.runtime.cuda.devices import cupy

OPTIONS = ("--std=c++17", "--fmad=false")
"""The passes have fused what may be fused. More would spoil the exact arithmetic of the elementary functions."""


def load(source: str) -> Any:
    """A `cupy.cuda.Module` for the current device."""
    cuda = cupy().cuda
    key = repr((cuda.Device().compute_capability, cuda.nvrtc.getVersion(), OPTIONS, source))
    module = cuda.Module()
    module.load(store.remembered(key, lambda: cuda.compiler.compile_using_nvrtc(source, OPTIONS)[0]))
    return module
