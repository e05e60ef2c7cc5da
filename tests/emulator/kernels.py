"""`cupy.cuda.Module` on the host. It holds each launch to CUDA's limits, and each argument to its parameter's type."""

import ctypes
import functools
import re
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from emulator import arrays, nvrtc

HERE = Path(__file__).parent
FRAME_BYTES = 16 << 10
"""The driver reserves a frame for each of an H100's 270,336 threads, so this takes 4.4 GB."""
WATCHED = [
    "-fsanitize=thread,signed-integer-overflow,integer-divide-by-zero,shift,bounds,float-cast-overflow",
    "--param=tsan-instrument-func-entry-exit=0",
    "--param=tsan-distinguish-volatile=1",
    "-nostdlib",  # so that the sanitizers' calls go to `device.cpp`
]


class Launch(NamedTuple):
    code: str
    blocks: int
    threads: int


launches: list[Launch] = []


class KernelFaultError(BaseException):
    """No handler of the code under test may take it for a program's own error."""


def _build(code, *flags, mode=ctypes.RTLD_LOCAL):
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "library.so")
        command = ["g++", "-std=c++17", "-w", "-shared", "-fPIC", "-pipe", *flags, "-xc++", "-", "-o", library]
        done = subprocess.run(command, input=code, capture_output=True, text=True)
        if done.returncode:
            raise KernelFaultError(done.stderr[:4000])
        return ctypes.PyDLL(str(library), mode)  # it keeps the GIL, since there is one set of coroutines


@functools.cache
def _device():
    device = _build((HERE / "device.cpp").read_text(), "-O1", "-Wl,--no-as-needed", "-lm", mode=ctypes.RTLD_GLOBAL)
    device.run.restype = ctypes.c_char_p
    return device


@functools.cache
def _library(code):
    exports = (f"EXPORT({name})" for name in re.findall(r"__global__ void __launch_bounds__\(\d+\) (\w+)\(", code))
    flags = "-ffp-contract=off", "-Wl,-Bsymbolic", "-include", HERE / "device.h"
    return _build("\n".join([code, *exports]), *flags, *WATCHED)


def compile_using_nvrtc(source, options):
    """The source stands for its own machine code."""
    assert isinstance(options, tuple)
    return source.encode(), None


class Module:
    def load(self, code):
        self.code, self.device = code.decode(), arrays.state.device

    def get_function(self, name):
        return Function(self.code, name, self.device)


class Function:
    def __init__(self, code, name, device=0):
        self.code, self.name, self.device = code, name, device

    def __call__(self, grid, block, args):
        device, library, (blocks,), (threads,) = _device(), _library(self.code), grid, block
        assert type(grid) is type(block) is type(args) is tuple
        assert self.device == arrays.state.device, "code of another device"
        assert type(blocks) is type(threads) is int
        assert 1 <= blocks < 2**31
        assert 1 <= threads <= 1024
        assert f"__launch_bounds__({threads}) {self.name}(" in self.code
        assert 8 * len(args) <= 32764
        # NVRTC itself refuses too much shared memory.
        if nvrtc.IS_INSTALLED and (frame := nvrtc.largest_frame(self.code)) > FRAME_BYTES:
            raise KernelFaultError(f"a frame of {frame} bytes")
        expected = ctypes.create_string_buffer(1 << 14)
        library[f"describe_{self.name}"](expected)
        assert "".join(map(_described, args)) == expected.value.decode(), f"the arguments of {self.name}"

        values = [np.array(x.data.ptr, np.uint64) if isinstance(x, arrays.ndarray) else np.array(x) for x in args]
        pointers = np.array([value.ctypes.data for value in values], np.uint64)
        given = [x for x in args if isinstance(x, arrays.ndarray)]
        assert all(x.device.id == arrays.state.device for x in given if x.size), "an array of another device"
        memory = np.array([*((x.data.ptr, x.data.ptr + x.nbytes) for x in given), (0, 0)], np.uint64)
        library.find_statics(memory[-1].ctypes)
        launches.append(Launch(self.code, blocks, threads))
        kernel = library[f"call_{self.name}"]
        if fault := device.run(kernel, pointers.ctypes, blocks, threads, len(given), memory.ctypes):
            raise KernelFaultError(f"{self.name}: {fault.decode()}")


def _described(argument):
    """CuPy passes the bytes of a NumPy scalar as they are, and the bare address of an array."""
    assert isinstance(argument, np.generic) or argument.flags.c_contiguous
    return f"{' ' if isinstance(argument, np.generic) else '*'}{argument.dtype.kind}{argument.dtype.itemsize}"
