"""NVIDIA's own compiler, which needs no device. The `test` extra brings it on Linux."""

import functools
import re

import pytest

from emulator import signatures
from wengert.runtime.cuda.modules import OPTIONS

IS_INSTALLED = "cupy" in signatures.REAL


def load():
    """CuPy imports parts of itself to do that, which it cannot once the emulator has its name."""
    signatures.REAL["cupy"].cuda.nvrtc.getVersion()


@functools.cache
def compiled(code):
    """What ptxas says of the code, for an H100."""
    if not IS_INSTALLED:
        pytest.skip("NVRTC is called through CuPy, which is not installed")
    nvrtc = signatures.REAL["cupy"].cuda.nvrtc
    program = nvrtc.createProgram(str(code), "kernels.cu", [], [])
    try:
        nvrtc.compileProgram(program, [*OPTIONS, "-arch=sm_90", "--ptxas-options=-v"])
        assert nvrtc.getCUBIN(program)
        return nvrtc.getProgramLog(program)
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program), pytrace=False)
    finally:
        nvrtc.destroyProgram(program)


def largest_frame(code):
    """In bytes, with the registers that spill."""
    return max(map(int, re.findall(r"(\d+) bytes stack frame", compiled(code))))
