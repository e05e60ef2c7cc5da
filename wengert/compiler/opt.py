"""`wengert-opt FILE -p PASS,...` runs passes over textual IR, like `mlir-opt`."""

import re
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from dataclasses import dataclass, make_dataclass
from functools import partial
from inspect import signature
from typing import IO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.transforms.common_subexpression_elimination import CommonSubexpressionElimination
from xdsl.transforms.dead_code_elimination import DeadCodeElimination
from xdsl.utils.exceptions import ArgSpecParseError, DiagnosticException, ParseError
from xdsl.utils.mlir_lexer import MLIRLexer
from xdsl.utils.target import Target
from xdsl.xdsl_opt_main import xDSLOptMain

from wengert.compiler.backends import upstream
from wengert.compiler.backends.cuda.driver import Driver
from wengert.compiler.pass_table import PASSES
from wengert.dialects.functions import FuncOp, reachable
from wengert.dialects.text import DIALECTS, functions_of
from wengert.errors import CompileError

# With the plain `+` of xDSL's pattern, a string that is never closed takes time exponential in its length.
MLIRLexer._unescaped_characters_regex = re.compile(MLIRLexer._unescaped_characters_regex.pattern.replace("]+", "]++"))

_DIAGNOSTICS = (ArgSpecParseError, CompileError, DiagnosticException, OSError, ParseError, ValueError)


def _roots(functions: Sequence[FuncOp]) -> list[FuncOp]:
    called = {callee for function in functions for callee in function.callees()}
    return [function for function in functions if function not in called]


@dataclass(frozen=True)
class _Pass(ModulePass):
    """Rewrites each function that no other calls, and with it those that it calls."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        functions = functions_of(op)
        roots = list(map(self._rewritten, _roots(functions)))
        for function in functions:
            op.body.block.detach_op(function)
        op.body.block.add_ops(reachable(roots))

    def _rewritten(self, function: FuncOp) -> FuncOp:
        try:
            return PASSES[self.name](function, **vars(self))
        except CompileError:
            raise
        except Exception as error:
            # A pass trusts the pipeline to give it IR of the right stage. Text can give it any.
            raise DiagnosticException(
                f"{self.name} failed on @{function.symbol} ({type(error).__name__}: {error})\n"
                "Either the IR needs an earlier pass first, or this is a bug. --traceback shows where it failed."
            ) from error


def _module_pass(name: str) -> type[ModulePass]:
    """A row of the table as xDSL's kind of pass. Its options are the parameters that are numbers, flags or names."""
    parameters = signature(PASSES[name]).parameters.values()
    options = [(p.name, type(p.default), p.default) for p in parameters if isinstance(p.default, int | str)]
    return make_dataclass(name, options, bases=(_Pass,), namespace={"name": name}, frozen=True)


@dataclass(frozen=True)
class _Cuda(Target):
    """After `outline-kernels`: each function's kernels, without their prelude, and then its driver."""

    name = "cuda"

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        for driver in map(Driver, _roots(functions_of(module))):
            print(*driver.module.parts, driver, sep="\n", file=output)


@dataclass(frozen=True)
class _Upstream(Target):
    """The loop stage in MLIR's own dialects."""

    name = "upstream"

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        print(upstream.generate(_roots(functions_of(module))), file=output)


class _Main(xDSLOptMain):
    def register_all_dialects(self) -> None:
        for dialect in DIALECTS:
            self.ctx.load_dialect(dialect)

    def register_all_passes(self) -> None:
        for name in PASSES:
            self.register_pass(name, partial(_module_pass, name))
        self.register_pass("cse", lambda: CommonSubexpressionElimination)
        self.register_pass("dce", lambda: DeadCodeElimination)

    def register_all_targets(self) -> None:
        super().register_all_targets()  # type: ignore[no-untyped-call]
        self.available_targets[_Cuda.name] = lambda: _Cuda
        self.available_targets[_Upstream.name] = lambda: _Upstream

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
