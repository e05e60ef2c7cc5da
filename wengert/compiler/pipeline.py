"""The order of the passes, from a staged function to loaded code, and the ways to look between them."""

import itertools
import os
import re
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from wengert.compiler.backends import cuda, llvm
from wengert.compiler.backends.cuda import entry, library
from wengert.compiler.frontend import StagedFunction
from wengert.compiler.frontend.placement import Placement
from wengert.compiler.frontend.results import Results
from wengert.compiler.function import Runnable
from wengert.compiler.signature import Signature
from wengert.dialects.functions import Function, module_of
from wengert.dialects.ir import types_of
from wengert.dialects.text import to_text
from wengert.dialects.types import Type
from wengert.passes import gpu
from wengert.passes.autodiff.expand import differentiate
from wengert.passes.batching import batch, batch_whole
from wengert.passes.bufferize import bufferize
from wengert.passes.fusion import fuse
from wengert.passes.guards import guard_chains
from wengert.passes.linalg import expand_linalg
from wengert.passes.lower_math import lower_math
from wengert.passes.scalarize import scalarize
from wengert.passes.sharing import share_products
from wengert.passes.simplify import inline_calls
from wengert.passes.split_complex import split_complex
from wengert.passes.vectorize import vectorize
from wengert.runtime.calling import Executable
from wengert.runtime.cuda import devices
from wengert.runtime.machine import host

T = TypeVar("T")
Pass = Callable[[Function], Function]

STAGES = ("parsed", "differentiated", "optimized", "loops", "llvm", "asm", "kernels", "cuda", "driver")

_serial = itertools.count(1)


def differentiated(function: Function) -> Function:
    """That stage of a function which is never called from Python."""
    return Compilation(lambda: StagedFunction(function, Signature(0, ()), Results()), function.symbol).differentiated


class Compilation:
    """One specialisation on its way down. Each stage is computed when it is first asked for."""

    def __init__(self, stage: Callable[[], StagedFunction], name: str) -> None:
        self.machine = host()
        self._verifies = os.environ.get("WENGERT_VERIFY", "") not in ("", "0")
        self._folder: Path | None = None
        self._times: list[str] = []
        if dump := os.environ.get("WENGERT_DUMP"):
            label = re.sub(r"\W+", "_", name).strip("_")
            self._folder = Path(dump) / f"{label}-{os.getpid()}-{next(_serial)}"
            self._folder.mkdir(parents=True, exist_ok=True)
        self._staged = self._timed("parse", stage)
        self.parsed = self._inspect("parse", self._staged.function)

    @cached_property
    def differentiated(self) -> Function:
        real = self._run("split-complex", split_complex, self.parsed)
        function = self._run("differentiate", differentiate, self._run("simplify", inline_calls, real))
        return self._staged.export(function)

    @cached_property
    def _result_types(self) -> list[Type]:
        """As Python will see them, which for complex ones is as they were parsed."""
        results = types_of(self.differentiated.body.yielded)
        for position, value in enumerate(self.parsed.body.yielded):
            if value.dtype.kind == "c":
                results[position] = value.ty
        return results

    def _lowered(self, function: Function, expand: Pass, fuse: Pass, bufferize: Pass) -> Function:
        scalars = self._run("scalarize", scalarize, self._run("expand-linalg", expand, function))
        function = self._run("fuse", fuse, scalars)
        if function is not scalars:  # unroll the short loops that fusion has made
            function = self._run("scalarize", scalarize, function)
        return self._run("bufferize", bufferize, self._run("guard-chains", guard_chains, function))

    # For the CPU.

    @cached_property
    def optimized(self) -> Function:
        return self._run("simplify", inline_calls, self._run("batch", batch, self.differentiated))

    @cached_property
    def loops(self) -> Function:
        function = self._lowered(
            self._run("share-products", share_products, self.optimized), expand_linalg, fuse, bufferize
        )
        return self._run("vectorize", lambda f: vectorize(f, self.machine.vector_bytes), function)

    @cached_property
    def generated(self) -> llvm.Generated:
        function = self._run("lower-math", lambda f: lower_math(f, self.machine.has_fma), self.loops)
        signature, results = self._staged.signature, self._result_types
        generated = self._timed("emit-llvm", lambda: llvm.generate(function, signature, results))
        self._dump("emit-llvm.ll", lambda: generated.text)
        return generated

    # For a GPU.

    @cached_property
    def kernels(self) -> Function:
        library.refuse_host_solves(self.differentiated)
        function = self._run("simplify", inline_calls, self._run("batch", batch_whole, self.differentiated))
        function = self._run("stack-spectra", lambda f: gpu.stack_spectra(f, library.stacked_factors), function)
        on_device = cuda.device_scalars(self._staged.signature, function)
        function = self._lowered(function, lambda f: expand_linalg(f, library), gpu.fuse_for_gpu, gpu.bufferize_for_gpu)
        return self._run("outline-kernels", lambda f: gpu.outline_kernels(f, on_device), function)

    @cached_property
    def for_cuda(self) -> cuda.Generated:
        function = self.kernels
        generated = self._timed("emit-cuda", lambda: cuda.generate(function))
        self._dump("emit-cuda.cu", lambda: generated.program.source)
        self._dump("emit-cuda.py", lambda: generated.driver)
        return generated

    def text(self, stage: str) -> str:
        match stage:
            case "llvm":
                return self.generated.text
            case "asm":
                return self.machine.assembly(self.generated.text)
            case "cuda":
                return self.for_cuda.program.source
            case "driver":
                return self.for_cuda.driver
        return to_text(getattr(self, stage))

    def executable(self) -> Runnable:
        if (placement := self._staged.placement) is not Placement.CPU:
            devices.require_one()
            copies = placement is Placement.GPU_WITH_COPIES
            return entry.Executable(self._staged.signature, self._result_types, self.for_cuda.program, copies)
        text, program = self.generated
        code = self._timed("codegen", lambda: self.machine.object_code(text))
        self._dump("codegen.s", lambda: self.machine.assembly(text))
        return Executable(program._replace(code=code))

    def _run(self, name: str, run: Callable[[Function], Function], function: Function) -> Function:
        result = self._timed(name, lambda: run(function))
        return self._inspect(name, result, is_new=result is not function)

    def _inspect(self, name: str, function: Function, is_new: bool = True) -> Function:
        self._dump(f"{name}.mlir", lambda: to_text(function))
        if self._verifies and is_new:
            module_of([function]).verify()
        return function

    def _timed(self, name: str, step: Callable[[], T]) -> T:
        start = time.perf_counter()
        result = step()
        self._times.append(f"{name:<14}{1e3 * (time.perf_counter() - start):9.2f} ms\n")
        if self._folder is not None:
            (self._folder / "times.txt").write_text("".join(self._times))
        return result

    def _dump(self, name: str, text: Callable[[], str]) -> None:
        if self._folder is not None:
            (self._folder / f"{len(self._times):02}-{name}").write_text(text())
