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
    callbacks = list(map(_callback, kernel.callbacks))
    return Generated(str(module), Program(b"", ENTRY, list(module.declarations), objects, checks, callbacks))


def _hook(op: Op, function: Callable[..., object], operands: Sequence[tuple[Value, int]]) -> Hook:
    return Hook(function, [(value.dtype, rank) for value, rank in operands], sites_of(op.location))


def _callback(op: Callback) -> Hook:
    hook = _hook(op, op.function.function, list(zip(_leaders(op.inputs, op.ranks), op.ranks, strict=True)))
    results = zip(_leaders(op.outputs, [len(shape) for shape in op.shapes]), op.shapes, strict=True)
    return hook._replace(results=[(value.dtype, shape) for value, shape in results])


def _leaders(values: Sequence[Value], ranks: Sequence[int]) -> list[Value]:
    """The scalars and buffers among values where each is followed by its lengths."""
    return [values[position + sum(ranks[:position])] for position in range(len(ranks))]
