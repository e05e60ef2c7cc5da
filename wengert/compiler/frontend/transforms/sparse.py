"""`sparsity`, `sparse_jacobian`, `sparse_hessian`, and the library's `coloured_pattern`.

A pattern is the result of a pure host call. For a detected one, the Python side holds the function's derivative as IR,
and the call's operands are the integers and booleans that the function captures.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from wengert.compiler import api
from wengert.compiler import signature as sig
from wengert.compiler import transforms as kinds
from wengert.compiler.frontend.arrays.operands import ensure_shapes, same
from wengert.compiler.frontend.core.deferred import SparseMatrix
from wengert.compiler.frontend.core.folding import UNKNOWN, adopt, known_value
from wengert.compiler.frontend.core.registry import intrinsic
from wengert.compiler.frontend.core.session import call, session
from wengert.compiler.frontend.core.values import Arguments, Array, Keywords, python_int, wrap
from wengert.compiler.frontend.transforms import patterns
from wengert.compiler.frontend.transforms.derivatives import grad, linearized
from wengert.compiler.frontend.transforms.regions import (
    Callee,
    Pytree,
    Traced,
    closure_of,
    differentiable,
    positions_of,
    results_of,
    standing_for,
)
from wengert.compiler.sparse.matrices import GivenPattern, csr
from wengert.dialects import builder
from wengert.dialects.builder import index, region
from wengert.dialects.derivatives import jvp
from wengert.dialects.effects import pure_host_call
from wengert.dialects.functions import function
from wengert.dialects.ir import Value, types_of
from wengert.dialects.parameters import Host
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import assume_shape, sizes
from wengert.dialects.types import I64, INDEX, tensor
from wengert.errors import CompileError
from wengert.library.derivatives.sparse import Colours, check_pattern, coloured_pattern, entries_by_sweeps
from wengert.library.scipy.sparse.construct import of_pattern
from wengert.library.support.pytrees import from_vector, to_vector


class _VectorFunction(Traced):
    """`run(x)`, which gives a vector and an auxiliary result."""

    def __init__(self, run: Callable[[Any], Any], x: object) -> None:
        bodies = [scope.body for scope in builder.current().scopes]
        earlier = {op for body in bodies for op in body}
        super().__init__(Callee(run, ["x"]), [x], {}, [0], has_aux=True)
        self.hoisted = {op for body in bodies for op in body} - earlier
        """The function's own ops that the builder has moved out of its region."""
        self.x, self.y = self.primals[0], self.body.yielded[0]

    def detected(self, symmetric: bool | None) -> list[Any]:
        """The arrays of the pattern. See `patterns.arrays` for `symmetric`."""
        ops, captured = closure_of(self.body, self.hoisted)
        lengths = {value: sizes(value) for value in (self.x, *captured)}
        inputs = dict.fromkeys([*(n for each in lengths.values() for n in each if isinstance(n, Value)), *captured])
        given = [value for value in inputs if value.dtype.kind in "biu"]
        passed = [*given, *(value for value in inputs if value.dtype.kind in "fc")]

        def tangent(arguments: Sequence[Value]) -> Sequence[Value]:
            rewriter = Rewriter(dict(zip(passed, arguments[1:-1], strict=True)))

            def named(new: Value, old: Value) -> Value:
                return assume_shape(new, list(map(rewriter.size, lengths[old])))

            rewriter.bind(captured, [named(rewriter[value], value) for value in captured])
            rewriter.walk(ops)
            body = region([self.x.ty], lambda point: rewriter.inline(self.body, point)[:1])
            return jvp(body, [named(arguments[-1], self.x)], [named(arguments[0], self.x)])[1:]

        closed = function("sparsity", types_of([self.x, *passed, self.x]), tangent, builder.current().location)
        source = patterns.Detected(closed, len(given), symmetric)
        return self._ask(source, [index(*sizes(self.x)), *given], symmetric)

    def given(self, pattern: GivenPattern, y: Value, symmetric: bool) -> list[Any]:
        shape = [*sizes(y), *sizes(self.x)]
        for own, wanted in zip(pattern.shape, shape, strict=True):
            message = "pattern has shape {}, but the matrix has shape {}"
            ensure_shapes(same(own, wanted), message, pattern.shape, shape)
        source, has_reverse_sweeps = patterns.given(pattern, symmetric)
        indptr, indices, colours = self._ask(source, [], symmetric)
        return [indptr, indices, colours if has_reverse_sweeps else colours._replace(rows=None)]

    def _ask(self, source: Callable[..., Any], operands: Sequence[Value], symmetric: bool | None) -> list[Any]:
        (rows,), vector = self.y.shape, tensor(I64, (None,))
        types = [tensor(I64, (None if rows is None else rows + 1,)), vector]
        if symmetric is not None:
            types += [self.x.ty.of(I64), *([] if symmetric else [self.y.ty.of(I64)]), INDEX, vector, vector, vector]
        results: list[Any] = list(map(wrap, pure_host_call(Host("sparsity", source), operands, types)))
        indptr, indices, *colours = results
        if symmetric:
            colours.insert(1, None)
        return [indptr, indices, Colours(*colours)] if colours else [indptr, indices]


@intrinsic(coloured_pattern)
def _coloured_pattern(f: Any, x: object, symmetric: bool = False) -> tuple[Any, ...]:
    def run(point: Any) -> Any:
        y = call(f, point)
        if not all(isinstance(v, Array) and v.ndim == 1 and v.dtype.kind == "f" for v in (point, y)):
            raise TypeError("coloured_pattern needs a function from one vector of floats to another")
        return y, None

    return tuple(_VectorFunction(run, x).detected(symmetric))


def _with_real_pattern(transform: Callable[..., object], *args: object, **options: object) -> object:
    """The code is specialised on a pattern that the program passes, which must be a constant or from outside."""
    pattern, inputs = options.get("pattern"), session().inputs
    if (origin := inputs.origin(pattern)) is not None and not (isinstance(pattern, Array) and pattern.cell.was_written):
        given = GivenPattern.of(origin[1])
        inputs.guard(sig.Holds(lambda real: GivenPattern.of(real) == given, (origin[0],)))
        options["pattern"] = origin[1]
    elif (constant := known_value(pattern)) is UNKNOWN:
        raise CompileError("a pattern cannot be made in compiled code", "make it outside, or let it be detected")
    else:
        options["pattern"] = constant
    return adopt(transform(*args, **options))


for _transform in (api.sparse_jacobian, api.sparse_hessian):
    intrinsic(_transform)(partial(_with_real_pattern, _transform))


def _ravelled(pytree: Pytree, what: str) -> Array:
    values = pytree.values()
    if not values or any(value.dtype.kind != "f" for value in values):
        found = ", ".join(str(value.dtype) for value in values) or "no numbers"
        raise TypeError(f"a sparse matrix of derivatives needs {what} of real floats, but got {found}")
    return call(to_vector, pytree.leaves)


def _flattened(options: kinds.Sparse, callee: Callee, args: Arguments, kwargs: Keywords) -> _VectorFunction:
    """The function whose Jacobian is wanted. Its auxiliary result is that of the user's."""
    (position,) = positions_of(options.argnums, len(args))
    point = differentiable(callee, args, [position])

    def run(x: Array) -> Any:
        parts = Pytree(call(from_vector, x, point.leaves)).values()
        given = [*args[:position], *point.holding(map(standing_for, point.leaves, parts)), *args[position + 1 :]]
        if isinstance(options, kinds.SparseHessian):
            value, result = grad(kinds.Grad(position, primal=True), callee, given, kwargs)
        else:
            value = result = callee.run(*given, **kwargs)
        return _ravelled(results_of(result), "results"), value if options.primal else None

    return _VectorFunction(run, _ravelled(point, "an argument"))


def _matrix(values: Array | None, indices: Array, indptr: Array, flat: _VectorFunction) -> object:
    """One that goes straight to Python takes over the arrays, and may be CuPy's."""
    parts = [values, indices, indptr, python_int(*sizes(flat.x))]
    is_inside = session().depth or len(builder.current().scopes) > 1
    return call(of_pattern, *parts) if is_inside else SparseMatrix(csr, parts)


def sparsity(options: kinds.Sparsity, callee: Callee, args: Arguments, kwargs: Keywords) -> Any:
    flat = _flattened(options, callee, args, kwargs)
    indptr, indices = flat.detected(None)
    return _matrix(None, indices, indptr, flat)


def sparse_jacobian(options: kinds.Sparse, callee: Callee, args: Arguments, kwargs: Keywords) -> Any:
    flat, symmetric = _flattened(options, callee, args, kwargs), isinstance(options, kinds.SparseHessian)
    results, push = linearized(flat, transposed=False)
    y, value = flat.unpack(results)
    pattern = options.pattern
    indptr, indices, colours = flat.detected(symmetric) if pattern is None else flat.given(pattern, y.value, symmetric)
    values = call(entries_by_sweeps, push, Array.of(flat.x), y, colours)
    if pattern is not None:
        call(check_pattern, push, Array.of(flat.x), indptr, indices, colours, values)
    matrix = _matrix(values, indices, indptr, flat)
    return (value, matrix) if options.primal else matrix
