"""The CPU backend. It writes LLVM IR as text, which is many times faster than building it as objects."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from wengert.compiler.backends.llvm.entry import ENTRY, write_entry
from wengert.compiler.backends.llvm.kernel import write_kernel
from wengert.compiler.backends.llvm.writer import Module
from wengert.compiler.signature import Signature
from wengert.dialects.functions import Function
from wengert.dialects.ir import Op, Value
from wengert.dialects.locations import sites_of
from wengert.dialects.loop import Callback
from wengert.dialects.types import Type
from wengert.runtime.calling import Hook, Program


class Generated(NamedTuple):
    text: str
    program: Program
    """All but its object code."""


def generate(function: Function, signature: Signature, results: Sequence[Type]) -> Generated:
    """`results` are the types of the function's results before bufferization."""
    module = Module()
    kernel = write_kernel(module, function)
    objects = write_entry(module, signature, kernel.symbol, results, function.body.yielded)
    checks = [_hook(op, op.error.function, [(value, 0) for value in op.details]) for op in kernel.checks]
    callbacks = [_hook(op, op.function.function, _operands(op)) for op in kernel.callbacks]
    return Generated(str(module), Program(b"", ENTRY, list(module.declarations), objects, checks, callbacks))


def _hook(op: Op, function: Callable[..., object], operands: Sequence[tuple[Value, int]]) -> Hook:
    return Hook(function, [(value.dtype, rank) for value, rank in operands], sites_of(op.location))


def _operands(op: Callback) -> list[tuple[Value, int]]:
    starts = [position + sum(op.ranks[:position]) for position in range(len(op.ranks))]
    return [(op.inputs[start], rank) for start, rank in zip(starts, op.ranks, strict=True)]
