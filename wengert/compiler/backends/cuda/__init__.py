"""The GPU backend. It writes CUDA C++ for the kernels, and Python for the host around them. It needs no CuPy."""

from importlib.resources import files
from itertools import accumulate
from typing import NamedTuple

from wengert.compiler.backends.cuda import library
from wengert.compiler.backends.cuda.driver import Driver
from wengert.compiler.backends.hooks import check_hook
from wengert.compiler.signature import ArrayInput, Signature
from wengert.dialects.functions import FuncOp
from wengert.passes import gpu
from wengert.passes.loops.bufferize.lowering import lowered
from wengert.passes.tensor import linalg
from wengert.runtime.cuda.calling import Program

PRELUDE = (files(__name__) / "prelude.cuh").read_text("utf-8")


class Generated(NamedTuple):
    driver: str
    program: Program


def generate(host: FuncOp) -> Generated:
    """`host` is a function whose kernels have been outlined."""
    driver = Driver(host)
    source, checks = "\n".join([PRELUDE, *driver.module.parts]), list(map(check_hook, driver.module.checks))
    return Generated(str(driver), Program(source, driver.loaded(), checks))


def stack_spectra(function: FuncOp) -> FuncOp:
    return gpu.stack_spectra(function, library.stacked_factors)


def expand_linalg(function: FuncOp) -> FuncOp:
    """With CuPy's routines where the CPU has LAPACK's."""
    return linalg.expand_linalg(function, library)


def device_scalars(signature: Signature, function: FuncOp) -> list[int]:
    """Where the arrays of rank 0 that are on the device will be among the function's arguments, once it has buffers."""
    arguments = function.body.arguments
    positions = accumulate((len(lowered(value.ty)) for value in arguments), initial=0)
    return [
        position
        for guard, value, position in zip(signature.inputs, arguments, positions, strict=False)
        if isinstance(guard, ArrayInput) and guard.is_on_device and not value.shape
    ]
