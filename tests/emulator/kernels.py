"""`cupy.RawKernel` on the host. It holds each launch to CUDA's limits, and each argument to its parameter's type."""

import ctypes
import functools
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from emulator import arrays

HEADER = Path(__file__).with_name("device.h")
launches = []
"""The name, blocks and threads of each."""


@functools.cache
def _library(code):
    names = re.findall(r"__global__ void __launch_bounds__\(\d+\) (\w+)\(", code)
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(folder, "kernels.cpp"), Path(folder, "kernels.so")
        source.write_text("\n".join([code, *(f"EXPORT({name})" for name in names)]))
        flags = ["-std=c++17", "-O0", "-w", "-ffp-contract=off", "-shared", "-fPIC", "-pipe", "-include", HEADER]
        done = subprocess.run(["g++", *flags, source, "-o", library], capture_output=True, text=True)
        assert not done.returncode, done.stderr[:4000]
        return ctypes.CDLL(str(library))


class RawKernel:
    def __init__(self, code, name, options=()):
        assert isinstance(options, tuple)
        self.code, self.name = code, name

    def __call__(self, grid, block, args):
        library, (blocks,), (threads,) = _library(self.code), grid, block
        assert type(blocks) is type(threads) is int
        assert 1 <= blocks < 2**31
        assert f"__launch_bounds__({threads}) {self.name}(" in self.code
        assert threads <= 1024
        expected = ctypes.create_string_buffer(4096)
        library[f"describe_{self.name}"](expected)
        assert "".join(map(_described, args)) == expected.value.decode(), f"the arguments of {self.name}"
        values = [np.array(x.data.ptr, np.uint64) if isinstance(x, arrays.ndarray) else np.array(x) for x in args]
        pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        launch = library[f"launch_{self.name}"]
        launch.restype = ctypes.c_bool
        assert launch(blocks, threads, pointers), f"threads of {self.name} wait for ever at a barrier"
        launches.append((self.name, blocks, threads))
        for array in args:
            if isinstance(array, arrays.ndarray):
                array.data.mem.check_margins()


def _described(argument):
    """CuPy passes the bytes of a NumPy scalar as they are, and the bare address of an array."""
    assert isinstance(argument, np.generic) or argument.flags.c_contiguous
    return f"{' ' if isinstance(argument, np.generic) else '*'}{argument.dtype.kind}{argument.dtype.itemsize}"
