"""The order of the passes, from a staged function to loaded code, and the ways to look between them.

What an ordinary call on the CPU does not need is imported where it is used, which takes a tenth off the first wait.
"""

import gc
import os
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from wengert.compiler import disk_cache
from wengert.compiler.backends import llvm
from wengert.compiler.frontend import StagedFunction, stage
from wengert.compiler.frontend.core.placement import Placement
from wengert.compiler.function import Function
from wengert.compiler.replay import Runnable
from wengert.compiler.signature import Source
from wengert.dialects.batches import Vectorized
from wengert.dialects.functions import FuncOp, contains, module_of
from wengert.dialects.ir import types_of
from wengert.dialects.text import to_text
from wengert.dialects.types import Type
from wengert.errors import is_set
from wengert.passes.common.simplify import inline_calls
from wengert.passes.cpu.lower_math import lower_math
from wengert.passes.cpu.parallelize import parallelize
from wengert.passes.cpu.vectorize import vectorize
from wengert.passes.loops.bufferize import bufferize
from wengert.passes.loops.function_merging import share_nests, share_products
from wengert.passes.loops.fusion import fuse
from wengert.passes.loops.guards import guard_chains
from wengert.passes.loops.scalarize import scalarize
from wengert.passes.tensor.autodiff.expand import differentiate
from wengert.passes.tensor.batching import batch, batch_directions, batch_whole
from wengert.passes.tensor.linalg import expand_linalg
from wengert.passes.tensor.split_complex import split_complex
from wengert.passes.tensor.trap_nans import trap_nans
from wengert.runtime import blas
from wengert.runtime.calling import Executable, Program
from wengert.runtime.machine import host

if TYPE_CHECKING:
    from wengert.compiler.backends import cuda
    from wengert.compiler.debug.dump import Dump
    from wengert.compiler.debug.listings import Listing

T = TypeVar("T")
Pass = Callable[[FuncOp], FuncOp]

STAGES = ("parsed", "differentiated", "optimized", "loops", "llvm", "asm", "kernels", "cuda", "driver")


def compilation_of(function: Function, args: Sequence[Any], kwargs: Mapping[str, Any]) -> "Compilation":
    return Compilation(lambda: stage(function, args, kwargs), function.label)


def _dump_to(folder: str, name: str) -> "Dump":
    from wengert.compiler.debug.dump import Dump

    return Dump(folder, name)


def _chores(program: Program) -> None:
    """What can be done while LLVM works: importing BLAS, and freeing the old stages, which are full of cycles."""
    gc.collect(0)
    for symbol in program.imports:
        if symbol.startswith(blas.PREFIXES):
            blas.address(symbol)


class Compilation:
    """One specialisation on its way down. Each stage is computed when it is first asked for."""

    def __init__(self, stage: Callable[[], StagedFunction], name: str) -> None:
        self.machine = host()
        self._verifies = is_set("WENGERT_VERIFY")
        self._traps_nans = is_set("WENGERT_DEBUG_NANS")
        self._dump = _dump_to(folder, name) if (folder := os.environ.get("WENGERT_DUMP")) else None
        self._staged = self._timed("parse", stage)
        self.signature = self._staged.signature
        self.parsed = self._inspect(self._staged.function)

    @cached_property
    def _real(self) -> FuncOp:
        return self._run("split-complex", split_complex, self.parsed)

    @cached_property
    def differentiated(self) -> FuncOp:
        function = self._run("differentiate", differentiate, self._run("simplify", inline_calls, self._real))
        function = self._staged.export(function)
        return self._run("trap-nans", trap_nans, function) if self._traps_nans else function

    @cached_property
    def _settled(self) -> FuncOp:
        """The first form that has all the function's results, and all its checks and host calls."""
        gains_checks = self._traps_nans or contains(self._real.body, lambda op: isinstance(op, Vectorized))
        return self.differentiated if gains_checks or self._staged.results.maps else self._real

    @cached_property
    def _result_types(self) -> list[Type]:
        """As Python will see them, which for complex ones is as they were parsed."""
        results = types_of(self._settled.body.yielded)
        for position, value in enumerate(self.parsed.body.yielded):
            if value.dtype.kind == "c":
                results[position] = value.ty
        return results

    def _lowered(self, function: FuncOp, expand: Pass, fuse: Pass, bufferize: Pass) -> FuncOp:
        scalars = self._run("scalarize", scalarize, self._run("expand-linalg", expand, function))
        function = self._run("fuse", fuse, scalars)
        if function is not scalars:  # unroll the short loops that fusion has made
            function = self._run("scalarize", scalarize, function)
        return self._run("bufferize", bufferize, self._run("guard-chains", guard_chains, function))

    # For the CPU.

    @cached_property
    def optimized(self) -> FuncOp:
        return self._run("simplify", inline_calls, self._run("batch", batch, self.differentiated))

    @cached_property
    def loops(self) -> FuncOp:
        function = self._lowered(
            self._run("share-products", share_products, self.optimized), expand_linalg, fuse, bufferize
        )
        function = self._run("share-nests", share_nests, self._run("parallelize", parallelize, function))
        return self._run("vectorize", lambda f: vectorize(f, self.machine.vector_bytes), function)

    @cached_property
    def generated(self) -> llvm.Generated:
        function = self._run("lower-math", lambda f: lower_math(f, self.machine.has_fma), self.loops)
        signature, results = self.signature, self._result_types
        generated = self._timed("emit-llvm", lambda: llvm.generate(function, signature, results))
        self._show(lambda: generated.text, "llvm")
        return generated

    # For a GPU.

    @cached_property
    def kernels(self) -> FuncOp:
        from wengert.compiler.backends.cuda import device_scalars, library
        from wengert.passes import gpu

        library.refuse_host_solves(self.differentiated)
        function = self._run("simplify", inline_calls, self._run("batch", batch_whole, self.differentiated))
        function = self._run("stack-spectra", lambda f: gpu.stack_spectra(f, library.stacked_factors), function)
        on_device = device_scalars(self.signature, function)
        function = self._lowered(function, lambda f: expand_linalg(f, library), gpu.fuse_for_gpu, gpu.bufferize_for_gpu)
        return self._run("outline-kernels", lambda f: gpu.outline_kernels(f, on_device), function)

    @cached_property
    def for_cuda(self) -> "cuda.Generated":
        from wengert.compiler.backends import cuda

        function = self.kernels
        generated = self._timed("emit-cuda", lambda: cuda.generate(function))
        self._show(lambda: generated.program.source, "cuda")
        self._show(lambda: generated.driver, "python")
        return generated

    # What the user asks for.

    def text(self, stage: str) -> "Listing":
        from wengert.compiler.debug.listings import Listing

        match stage:
            case "llvm":
                listing = Listing(self.generated.text, "llvm")
            case "asm":
                listing = Listing(self.machine.assembly(self.generated.text), "asm")
            case "cuda":
                listing = Listing(self.for_cuda.program.source, "cuda")
            case "driver":
                listing = Listing(self.for_cuda.driver, "python")
            case _:
                listing = Listing(to_text(getattr(self, stage)))
        return self._finished(listing)

    def source(self, name: str, parameters: Sequence[str], found: Callable[[Source], Any]) -> "Listing":
        """`found` gives what a source leads to in the call that was staged."""
        from wengert.compiler.backends import python
        from wengert.compiler.debug.listings import Listing

        function = self._run("simplify", inline_calls, self._run("batch", batch_directions, self.differentiated))
        interface = python.Interface(self.signature, parameters, found)
        return self._finished(Listing(python.generate(function, name, interface, self._result_types), "python"))

    def executable(self) -> Runnable:
        signature, placement = self.signature, self._staged.placement
        if placement is not Placement.CPU:
            from wengert.compiler.backends.cuda import entry
            from wengert.runtime.cuda import devices

            devices.require_one()
            copies = placement is Placement.GPU_WITH_COPIES
            return self._finished(entry.Executable(signature, self._result_types, self.for_cuda.program, copies))
        if self._dump is not None:
            return self._finished(Executable(self._program()))
        return Executable(
            disk_cache.remembered(self._settled, signature, self._result_types, self.machine, self._program)
        )

    def _program(self) -> Program:
        text, program = self.generated
        code = self._timed("codegen", lambda: self.machine.object_code(text, lambda: _chores(program)))
        self._show(lambda: self.machine.assembly(text), "asm")
        return program._replace(code=code)

    # Looking between the passes.

    def _run(self, name: str, run: Pass, function: FuncOp) -> FuncOp:
        result = self._timed(name, lambda: run(function))
        return self._inspect(result, is_new=result is not function)

    def _inspect(self, function: FuncOp, is_new: bool = True) -> FuncOp:
        if self._dump is not None:
            self._dump.function(function)
        if self._verifies and is_new:
            module_of([function]).verify()
        return function

    def _timed(self, name: str, step: Callable[[], T]) -> T:
        start = time.perf_counter()
        result = step()
        if self._dump is not None:
            self._dump.timed(name, time.perf_counter() - start)
        return result

    def _show(self, text: Callable[[], str], language: str) -> None:
        if self._dump is not None:
            self._dump.text(text(), language)

    def _finished(self, result: T) -> T:
        if self._dump is not None:
            self._dump.write_page()
        return result
