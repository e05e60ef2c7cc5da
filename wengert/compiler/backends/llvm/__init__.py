"""The CPU backend. It writes LLVM IR as text, which is many times faster than building it as objects."""

from collections.abc import Sequence
from typing import NamedTuple

from wengert.compiler.backends.hooks import callback_hook, check_hook
from wengert.compiler.backends.llvm.entry import ENTRY, write_entry
from wengert.compiler.backends.llvm.kernel import write_kernel
from wengert.compiler.backends.llvm.module import Module
from wengert.compiler.signature import Signature
from wengert.dialects.functions import FuncOp
from wengert.dialects.ir import Body
from wengert.dialects.types import Type, packed
from wengert.passes.loops.bufferize.lowering import lowered
from wengert.runtime.calling import Program


class Generated(NamedTuple):
    module: Module
    program: Program
    """All but its object code."""


def entry_alone(signature: Signature, results: Sequence[Type]) -> tuple[str, list[object]]:
    """The text and the objects of the entry that `generate` would write, with no need for the kernel."""
    module, values = Module(), Body([part for ty in results for part in lowered(packed(ty))]).arguments
    objects = write_entry(module, signature, "kernel", results, values)
    return str(module), objects


def generate(function: FuncOp, signature: Signature, results: Sequence[Type]) -> Generated:
    """`results` are the types of the function's results before bufferization."""
    module = Module()
    kernel = write_kernel(module, function)
    objects = write_entry(module, signature, kernel.symbol, results, function.body.yielded)
    checks, callbacks = list(map(check_hook, kernel.checks)), list(map(callback_hook, kernel.callbacks))
    return Generated(module, Program((), ENTRY, list(module.declarations), objects, checks, callbacks))
