"""`wengert-opt FILE -p PASS,...` runs passes over textual IR, like `mlir-opt`."""

import re
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import IO, ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.transforms.common_subexpression_elimination import CommonSubexpressionElimination
from xdsl.transforms.dead_code_elimination import DeadCodeElimination
from xdsl.utils.exceptions import ArgSpecParseError, DiagnosticException, ParseError
from xdsl.utils.mlir_lexer import MLIRLexer
from xdsl.utils.target import Target
from xdsl.xdsl_opt_main import xDSLOptMain

from wengert.compiler.backends.cuda.driver import Driver
from wengert.compiler.backends.cuda.library import stacked_factors
from wengert.dialects.functions import FuncOp, reachable
from wengert.dialects.text import DIALECTS, functions_of
from wengert.errors import CompileError
from wengert.passes.common.simplify import simplify
from wengert.passes.cpu.lower_math import lower_math
from wengert.passes.cpu.parallelize import parallelize
from wengert.passes.cpu.vectorize import vectorize
from wengert.passes.gpu import bufferize_for_gpu, fuse_for_gpu, outline_kernels, stack_spectra
from wengert.passes.loops.bufferize import bufferize
from wengert.passes.loops.function_merging import share_products, share_twin_nests
from wengert.passes.loops.fusion import fuse
from wengert.passes.loops.guards import guard_chains
from wengert.passes.loops.scalarize import scalarize
from wengert.passes.tensor.autodiff.expand import differentiate, forward_mode, linearization, transposition
from wengert.passes.tensor.batching import batch
from wengert.passes.tensor.linalg import expand_linalg
from wengert.passes.tensor.sparsity import dependence
from wengert.passes.tensor.split_complex import split_complex
from wengert.passes.tensor.trap_nans import trap_nans
from wengert.passes.tensor.unbatching import unbatch

# With the plain `+` of xDSL's pattern, a string that is never closed takes time exponential in its length.
MLIRLexer._unescaped_characters_regex = re.compile(MLIRLexer._unescaped_characters_regex.pattern.replace("]+", "]++"))

_DIAGNOSTICS = (ArgSpecParseError, CompileError, DiagnosticException, OSError, ParseError, ValueError)


def _roots(functions: Sequence[FuncOp]) -> list[FuncOp]:
    called = {callee for function in functions for callee in function.callees()}
    return [function for function in functions if function not in called]


@dataclass(frozen=True)
class _Pass(ModulePass):
    """Rewrites each function that no other calls, and with it those that it calls."""

    rewrite: ClassVar[Callable[..., FuncOp]]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        functions = functions_of(op)
        roots = list(map(self._rewritten, _roots(functions)))
        for function in functions:
            op.body.block.detach_op(function)
        op.body.block.add_ops(reachable(roots))

    def _rewritten(self, function: FuncOp) -> FuncOp:
        try:
            return type(self).rewrite(function, **vars(self))
        except CompileError:
            raise
        except Exception as error:
            # A pass trusts the pipeline to give it IR of the right stage. Text can give it any.
            raise DiagnosticException(
                f"{self.name} failed on @{function.symbol} ({type(error).__name__}: {error})\n"
                "Either the IR needs an earlier pass first, or this is a bug. --traceback shows where it failed."
            ) from error


@dataclass(frozen=True)
class _Vectorize(_Pass):
    name = "vectorize"
    rewrite = vectorize
    vector_bytes: int = 32


_PLAIN = {
    "split-complex": split_complex,
    "simplify": simplify,
    "unbatch": unbatch,
    "forward-mode": forward_mode,
    "linearize": linearization,
    "transpose": transposition,
    "differentiate": differentiate,
    "dependence": dependence,
    "trap-nans": trap_nans,
    "batch": batch,
    "share-nests": share_twin_nests,
    "share-products": share_products,
    "expand-linalg": expand_linalg,
    "scalarize": scalarize,
    "fuse": fuse,
    "guard-chains": guard_chains,
    "bufferize": bufferize,
    "parallelize": parallelize,
    "lower-math": lower_math,
    "stack-spectra": lambda function: stack_spectra(function, stacked_factors),
    "gpu-fuse": fuse_for_gpu,
    "gpu-bufferize": bufferize_for_gpu,
    "outline-kernels": outline_kernels,
}
PASSES: list[type[ModulePass]] = [
    CommonSubexpressionElimination,
    DeadCodeElimination,
    _Vectorize,
    *(type(name, (_Pass,), {"name": name, "rewrite": run}) for name, run in _PLAIN.items()),
]


@dataclass(frozen=True)
class _Cuda(Target):
    """After `outline-kernels`: each function's kernels, without their prelude, and then its driver."""

    name = "cuda"

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        for driver in map(Driver, _roots(functions_of(module))):
            print(*driver.module.parts, driver, sep="\n", file=output)


class _Main(xDSLOptMain):
    def register_all_dialects(self) -> None:
        for dialect in DIALECTS:
            self.ctx.load_dialect(dialect)

    def register_all_passes(self) -> None:
        for kind in PASSES:
            self.register_pass(kind.name, partial(lambda found: found, kind))

    def register_all_targets(self) -> None:
        super().register_all_targets()  # type: ignore[no-untyped-call]
        self.available_targets[_Cuda.name] = lambda: _Cuda

    def register_all_arguments(self, arg_parser: ArgumentParser) -> None:
        super().register_all_arguments(arg_parser)
        arg_parser.add_argument("--traceback", action="store_true", help="Show Python's traceback with an error")

    def apply_passes(self, prog: ModuleOp) -> None:
        functions_of(prog)  # checks the module even when there is no pass
        super().apply_passes(prog)


def main() -> None:
    tool = None
    try:
        tool = _Main("Runs Wengert's passes over textual IR.")
        tool.run()  # type: ignore[no-untyped-call]
    except (ArgSpecParseError, Exception) as error:
        if tool is not None and tool.args.traceback:
            raise
        # Such as text that nests too deeply, or a target that is given IR of another stage.
        cause = error if isinstance(error, _DIAGNOSTICS) else f"cannot handle this IR ({type(error).__name__}: {error})"
        sys.exit("\n".join([f"wengert-opt: {cause}", *getattr(error, "__notes__", ())]))
