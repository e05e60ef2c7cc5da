"""Large and spectral linear algebra, sorts and Fourier transforms as calls of CuPy."""

from collections.abc import Callable, Sequence
from functools import partial

from wengert.dialects.builder import emit_one, index
from wengert.dialects.device import Library
from wengert.dialects.effects import HostCall, pure_host_call
from wengert.dialects.functions import FuncOp, reachable
from wengert.dialects.ir import Op, Size, Value, types_of
from wengert.dialects.linalg import Factorization, SolveTriangular, Spectral
from wengert.dialects.lines import LineOperation
from wengert.dialects.locations import sites_of
from wengert.dialects.parameters import CpuRoutine
from wengert.dialects.primitives import cast
from wengert.dialects.shapes import assume_shape, sizes
from wengert.dialects.types import F64, Type, tensor
from wengert.errors import CompileError
from wengert.library.support import lines
from wengert.library.support.types import Array
from wengert.passes.base import FunctionPass
from wengert.runtime.cuda import linalg


def factors(op: Factorization, matrix: Value, inner: Size) -> Sequence[Value]:
    name = op.name.removeprefix("wg.")
    function = Library(f"cusolver.{name}", partial(getattr(linalg, name), **op.parameters))
    return _factorised(op, function, [matrix, index(inner)], types_of(op.outputs))


def stacked_factors(op: Factorization, matrices: Value) -> Sequence[Value]:
    name = op.name.removeprefix("wg.")
    function = Library(f"cusolver.{name}_batched", partial(getattr(linalg, f"{name}_of_stack"), **op.parameters))
    types = [tensor(result.dtype, (matrices.shape[0], *result.shape)) for result in op.outputs]
    stacks = _factorised(op, function, [matrices], types)
    return [assume_shape(stack, [sizes(matrices)[0], *sizes(stack)[1:]]) for stack in stacks]


def _factorised(op: Factorization, function: Library, operands: Sequence[Value], types: Sequence[Type]) -> list[Value]:
    """Spectra are found in double precision and rounded, as on the CPU. CuPy would find float32 ones in float32."""
    matrix, *others = operands
    dtype = F64 if isinstance(op, Spectral) else matrix.dtype
    found = [tensor(dtype, ty.shape) if ty.dtype.kind == "f" else ty for ty in types]
    results = pure_host_call(function, [cast(matrix, dtype), *others], found)
    return [cast(result, ty.dtype) for result, ty in zip(results, types, strict=True)]


def solve_triangular(op: SolveTriangular, matrix: Value, sides: Value) -> Value:
    function = Library("cublas.trsm", partial(linalg.solve_triangular, lower=op.lower, unit=op.unit))
    return assume_shape(pure_host_call(function, [matrix, sides], [sides.ty])[0], sizes(sides))


def expand_lines(source: FuncOp) -> FuncOp:
    return _ExpandLines.run(source)


def _alone(routine: Callable[[Array], Array], lines: Array) -> tuple[Array]:
    return (routine(lines),)


class _ExpandLines(FunctionPass):
    @staticmethod
    def concerns(op: Op) -> bool:
        return isinstance(op, LineOperation)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not isinstance(op, LineOperation):
            return self.copy(op)
        name = op.name.removeprefix("wg.")
        function = Library(f"cupy.{name}", partial(_alone, partial(getattr(lines, name), **op.parameters)))
        result = emit_one(HostCall, [self[op.source]], op.result.ty, function=function, pure=True, vectorized=True)
        return [assume_shape(result, self.resolved(op.result.extents))]


def refuse_host_solves(source: FuncOp) -> None:
    for function in reachable([source]):
        for op in function.body.nested():
            if function.is_subroutine or (isinstance(op, HostCall) and op.transposed is not None):
                cause = "a sparse factorisation, as with sparse=True or a large stiff equation, cannot run on the GPU"
                raise CompileError(cause, "use a dense solver, or solve with NumPy arrays", sites_of(op.location))
            if isinstance(op, HostCall) and isinstance(op.function, CpuRoutine):
                cause = f"{op.function} cannot run on the GPU, because SciPy's own routine runs on the CPU"
                remedy = "use wg.root, wg.least_squares or wg.minimize, or solve with NumPy arrays"
                raise CompileError(cause, remedy, sites_of(op.location))
