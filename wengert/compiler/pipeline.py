"""From a staged function to loaded code, by the pipelines of `pass_table`, and the ways to look between the passes.

What an ordinary call on the CPU does not need is imported where it is used, which takes a tenth off the first wait.
"""

import gc
import os
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar

from wengert.compiler import disk_cache, pass_table
from wengert.compiler.backends import llvm
from wengert.compiler.frontend import StagedFunction, stage
from wengert.compiler.frontend.core.placement import Placement
from wengert.compiler.function import Function
from wengert.compiler.lengths import History
from wengert.compiler.progress import activity
from wengert.compiler.replay import Runnable
from wengert.compiler.signature import Source
from wengert.compiler.transforms import NextTier, Transform
from wengert.dialects.batches import Vectorized
from wengert.dialects.control import If
from wengert.dialects.effects import HostCall
from wengert.dialects.functions import Call, FuncOp, contains, module_of
from wengert.dialects.ir import Body, Op, types_of
from wengert.dialects.primitives import deferred
from wengert.dialects.text import to_text
from wengert.dialects.types import Type
from wengert.errors import is_set
from wengert.passes.analysis.rehearsal import arms_taken
from wengert.passes.tensor.autodiff.expand import SingularPoints
from wengert.passes.tensor.autodiff.singular.watching import is_watch
from wengert.passes.tensor.cold_paths import WithoutColdPaths, may_have_cold_paths
from wengert.runtime import blas
from wengert.runtime.calling import Executable, Program
from wengert.runtime.linker import thread_count
from wengert.runtime.machine import host

if TYPE_CHECKING:
    from wengert.compiler.backends import cuda
    from wengert.compiler.debug.dump import Dump
    from wengert.compiler.debug.listings import Listing

T = TypeVar("T")

GPU_STAGES = ("kernels", "cuda", "driver")
STAGES = ("parsed", "differentiated", "optimized", "loops", "llvm", "asm", *GPU_STAGES)
_ACTIVITIES = {"differentiate": "differentiating", "emit-llvm": "writing LLVM IR", "codegen": "generating machine code"}


def compilation_of(
    function: Function,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    history: History | None = None,
    has_columns: bool = True,
) -> "Compilation":
    return Compilation(lambda: stage(function, args, kwargs, history, has_columns), function.label, function.transforms)


def cache_setting() -> str | None:
    return disk_cache.setting(host())


def next_tier(transforms: Sequence[Transform], root: Callable[..., Any]) -> Function:
    return Function(root, *transforms, NextTier())


def _has_effects(body: Body) -> bool:
    """Whether any must happen just once. Those of deferred code are warnings, which at worst are given twice."""

    def has_any(op: Op) -> bool:
        if isinstance(op, If) and isinstance(op.condition.producer, deferred.op):
            return _has_effects(op.bodies[1])
        bodies = [op.callee.body] if isinstance(op, Call) else op.bodies
        return (isinstance(op, HostCall) and op.is_effect and not op.function.may_repeat) or any(
            map(_has_effects, bodies)
        )

    return any(map(has_any, body))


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

    def __init__(self, stage: Callable[[], StagedFunction], name: str, transforms: Sequence[Transform]) -> None:
        self.machine = host()
        self._transforms = transforms
        self._verifies = is_set("WENGERT_VERIFY")
        self._traps_nans = is_set("WENGERT_DEBUG_NANS")
        self._dump = _dump_to(folder, name) if (folder := os.environ.get("WENGERT_DUMP")) else None
        self._may_leave_out = False
        """Whether there is a next tier to take the calls that need what this one lacks."""
        self.stored: Program | None = None
        """The code for the CPU, once it has been through the disk cache."""
        self._staged = self._timed("parse", stage)
        self.signature = self._staged.signature
        self.parsed = self._inspect(self._staged.function)

    @cached_property
    def _in_blocks(self) -> FuncOp:
        return self._run(["checkpoint-loops"], self.parsed)

    @cached_property
    def _real(self) -> FuncOp:
        function = self._in_blocks
        if self._may_leave_out and self._singular_points is SingularPoints.DEFER and may_have_cold_paths(function):
            entered = self._timed("rehearse", partial(arms_taken, function, self._staged.examples))
            function = self._inspect(WithoutColdPaths.run(function, frozenset(entered)))
        return self._run(["split-complex"], function)

    @cached_property
    def _singular_points(self) -> SingularPoints:
        """Only on the CPU can a call be made again without its effects. Elsewhere they need limits from the start."""
        tiers = [SingularPoints.DEFER, SingularPoints.WATCH, SingularPoints.TRIAGE, SingularPoints.RESOLVE]
        if self._staged.placement is not Placement.CPU and _has_effects(self.parsed.body):
            return tiers[-1]
        defers = contains(self._in_blocks.body, lambda op: isinstance(op, deferred.op))
        defers = defers or may_have_cold_paths(self.parsed)
        return tiers[min((not defers) + self._transforms.count(NextTier()), len(tiers) - 1)]

    @cached_property
    def differentiated(self) -> FuncOp:
        return self._differentiate(self._singular_points)

    def _differentiate(self, singular_points: SingularPoints) -> FuncOp:
        options = {"differentiate": {"singular_points": singular_points}}
        function = self._staged.export(self._run(pass_table.DIFFERENTIATED, self._real, options))
        return self._run(["trap-nans"], function) if self._traps_nans else function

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

    # For the CPU.

    @cached_property
    def optimized(self) -> FuncOp:
        return self._run(pass_table.OPTIMIZED, self.differentiated)

    @cached_property
    def loops(self) -> FuncOp:
        return self._run(pass_table.LOOPS, self.optimized, {"vectorize": {"vector_bytes": self.machine.vector_bytes}})

    @cached_property
    def generated(self) -> llvm.Generated:
        options = {"fuses": self.machine.has_fma, "converts": self.machine.converts_vectors}
        function = self._run(["lower-math"], self.loops, {"lower-math": options})
        signature, results = self.signature, self._result_types
        generated = self._timed("emit-llvm", lambda: llvm.generate(function, signature, results))
        self._show(lambda: str(generated.module), "llvm")
        return generated

    # For a GPU.

    @cached_property
    def kernels(self) -> FuncOp:
        from wengert.compiler.backends.cuda import device_scalars, library

        library.refuse_host_solves(self.differentiated)
        on_device = device_scalars(self.signature, self.differentiated)
        return self._run(pass_table.KERNELS, self.differentiated, {"outline-kernels": {"on_device": on_device}})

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
                listing = Listing(str(self.generated.module), "llvm")
            case "asm":
                listing = Listing(self.machine.assembly(str(self.generated.module)), "asm")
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

        function, with_limits = self._run(pass_table.NUMPY_SOURCE, self.differentiated), None
        if contains(function.body, is_watch):
            with_limits = self._run(pass_table.NUMPY_SOURCE, self._differentiate(SingularPoints.RESOLVE))
            if _has_effects(self.parsed.body):
                function, with_limits = with_limits, None
        interface = python.Interface(self.signature, parameters, found)
        text = python.generate(function, with_limits, name, interface, self._result_types)
        return self._finished(Listing(text, "python"))

    def executable(self) -> Runnable:
        signature, placement, self._may_leave_out = self.signature, self._staged.placement, True
        with_limits = partial(next_tier, self._transforms)
        if placement is not Placement.CPU:
            from wengert.compiler.backends.cuda import entry
            from wengert.runtime.cuda import devices

            devices.require_one()
            copies = placement is Placement.GPU_WITH_COPIES
            return self._finished(
                entry.Executable(signature, self._result_types, self.for_cuda.program, copies, with_limits)
            )
        if self._dump is not None:
            return self._finished(Executable(self._program(), with_limits))
        settings = self.machine, self._singular_points
        self.stored = disk_cache.remembered(self._settled, signature, self._result_types, *settings, self._program)
        return Executable(self.stored, with_limits)

    def _program(self) -> Program:
        module, program = self.generated
        parts = module.parts(thread_count())
        code = self._timed("codegen", lambda: self.machine.object_codes(parts, lambda: _chores(program)))
        self._show(lambda: self.machine.assembly(str(module)), "asm")
        return program._replace(code=code)

    # Looking between the passes.

    def _run(self, names: Sequence[str], function: FuncOp, options: Mapping[str, Mapping[str, object]] = {}) -> FuncOp:
        """`options` are those of each pass. A pass is not run again if nothing has changed since its last run."""
        unchanged_since: set[str] = set()
        for name in names:
            if name not in unchanged_since:
                result = self._timed(name, partial(pass_table.PASSES[name], function, **options.get(name, {})))
                if result is not function:
                    unchanged_since.clear()
                unchanged_since.add(name)
                function = self._inspect(result, is_new=result is not function)
        return function

    def _inspect(self, function: FuncOp, is_new: bool = True) -> FuncOp:
        if self._dump is not None:
            self._dump.function(function)
        if self._verifies and is_new:
            module_of([function]).verify()
        return function

    def _timed(self, name: str, step: Callable[[], T]) -> T:
        start, activity.describe = time.perf_counter(), lambda: _ACTIVITIES.get(name, f"the pass {name}")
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
