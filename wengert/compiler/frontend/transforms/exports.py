"""Staging `library.support.exports`.

A closure that Python is to call is staged as a region. The values that the region captures become operands of the host
call, and further arguments of a function that is compiled apart, when Python first calls it.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from wengert.compiler import trees
from wengert.compiler.api import jit
from wengert.compiler.frontend.core.deferred import Deferred, text
from wengert.compiler.frontend.core.registry import intrinsic
from wengert.compiler.frontend.core.session import Session, session
from wengert.compiler.frontend.core.values import Operand, like, value_of, wrap
from wengert.compiler.frontend.transforms.conversion import staged_region
from wengert.compiler.frontend.transforms.regions import (
    Pytree,
    closure_of,
    parameter_names,
)
from wengert.compiler.function import Spec
from wengert.dialects import builder
from wengert.dialects.effects import Check, HostCall, pure_host_call
from wengert.dialects.functions import FuncOp, contains, function
from wengert.dialects.ir import Extent, Op, Value, types_of
from wengert.dialects.parameters import CpuRoutine
from wengert.dialects.primitives import stop_gradient
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import assume_shape, full, resolve, sizes
from wengert.dialects.text import to_text
from wengert.library.support import exports


class _Region:
    """`f`, staged on arguments like `examples`. No derivative passes through it."""

    def __init__(self, f: object, examples: Sequence[object]) -> None:
        self.examples = Pytree(tuple(examples)).values()
        self.body, self.results = staged_region(f, examples, 0)
        self._depth = len(builder.current().scopes)

    def example_result(self) -> Any:
        """Zeros, unless only running the function reveals their lengths."""
        yielded = self.body.yielded
        extents = [extent for value in yielded for extent in value.extents]
        if any(isinstance(n, Extent) or (isinstance(n, Value) and n.depth >= self._depth) for n in extents):
            values = Rewriter().inline(self.body, self.examples)
        else:
            values = [full(list(map(resolve, value.extents)), 0, value.dtype) for value in yielded]
        return self.results.holding(map(like, self.results.leaves, values))

    def closed(self) -> tuple[FuncOp, list[Value]]:
        """A function that captures nothing, and the values that it takes before the region's arguments."""
        ops, captured = closure_of(self.body, set())
        lengths = {value: sizes(value) for value in captured}
        passed = list(
            dict.fromkeys([*(n for each in lengths.values() for n in each if isinstance(n, Value)), *captured])
        )

        def build(arguments: Sequence[Value]) -> list[Value]:
            rewriter = Rewriter(dict(zip(passed, arguments, strict=False)))
            rewriter.bind(captured, [assume_shape(rewriter[v], list(map(rewriter.size, lengths[v]))) for v in captured])
            rewriter.walk(ops)
            return rewriter.inline(self.body, arguments[len(passed) :])

        return function("callback", types_of([*passed, *self.examples]), build, builder.current().location), passed


class _Callback:
    """A closed function, for Python to call."""

    def __init__(self, closed: FuncOp, results: Pytree) -> None:
        self._closed = closed
        self._tree = results.tree
        self._leaves = [... if flag else leaf for leaf, flag in zip(results.all_leaves, results.flags, strict=True)]
        self.form = self._tree, repr(self._leaves)

    @cached_property
    def _compiled(self) -> Callable[..., Any]:
        body, tree, leaves = self._closed.body, self._tree, self._leaves

        def callback(*passed: Operand) -> object:
            results = map(wrap, Rewriter().inline(body, list(map(value_of, passed))))
            return tree.build(next(results) if leaf is ... else leaf for leaf in leaves)

        return jit(callback).compile(*(Spec(value.shape, value.dtype) for value in body.arguments))

    def bind(self, *captured: object) -> Callable[..., object]:
        """SciPy may pass an int for a float, and a vector of one element for a scalar."""
        run, first = self._compiled, list(map(np.asarray, captured))
        types = [
            (value.dtype, [-1 if n is None else n for n in value.shape])
            for value in self._closed.body.arguments[len(first) :]
        ]
        return lambda *given: run(
            *first, *[np.asarray(x, dtype).reshape(shape) for x, (dtype, shape) in zip(given, types, strict=True)]
        )


_known = WeakKeyDictionary[Session, dict[Hashable, _Callback]]()


def _has_python_values(op: Op) -> bool:
    """Which its text does not show."""
    return isinstance(op, HostCall) or (isinstance(op, Check) and op.error.arguments is not None)


@intrinsic(exports.exported)
def _exported(f: object, *examples: object) -> tuple[Deferred, Any]:
    region = _Region(f, examples)
    closed, passed = region.closed()
    callback = _Callback(closed, region.results)
    if not contains(closed.body, _has_python_values):  # an unrolled loop around a solver makes many that are alike
        callback = _known.setdefault(session(), {}).setdefault(
            (session().sites, to_text(closed), callback.form), callback
        )
    return Deferred(callback.bind, list(map(wrap, passed))), region.example_result()


def _numeric_leaves(run: Callable[..., object], flags: Sequence[bool], *values: object) -> list[object]:
    return [leaf for leaf, flag in zip(trees.flatten(run(iter(values)))[0], flags, strict=True) if flag]


@intrinsic(exports.call_on_host)
def _call_on_host(name: str, routine: Callable[..., object], model: object, /, *args: object, **kwargs: object) -> Any:
    work, results = Deferred(routine, (model, *args), kwargs), Pytree(model)
    host, models = CpuRoutine(name, partial(_numeric_leaves, work.run, results.flags)), results.values()
    values = map(assume_shape, pure_host_call(host, work.operands, types_of(models)), map(sizes, models))
    return results.holding(map(like, results.leaves, values))


def _as_results(run: Callable[..., object], *values: object) -> tuple[object]:
    return (run(iter(values)),)


@intrinsic(exports.linear_call_on_host)
def _linear_call_on_host(
    name: str, routine: Callable[..., object], adjoint: Callable[..., object], /, *args: object
) -> Operand:
    works = {"function": Deferred(routine, args), "transposed": Deferred(adjoint, args)}
    *others, side = works["function"].operands
    hosts = {role: CpuRoutine(name, partial(_as_results, work.run)) for role, work in works.items()}
    constants = [stop_gradient(value) if value.dtype.kind in "fc" else value for value in others]
    return wrap(builder.emit_one(HostCall, [*constants, side], side.ty, pure=True, **hosts))


@intrinsic(exports.shown)
def _shown(describe: Callable[..., object], *args: object) -> object:
    return text(describe, *args)


@intrinsic(exports.is_caught)
def _is_caught(error: type[Exception]) -> bool:
    return session().catches(error)


@intrinsic(exports.parameter_names)
def _parameter_names(f: object) -> tuple[str, ...]:
    return tuple(parameter_names(f))
