"""Staging a `callback`: a pure host call, inside a custom rule if it has derivatives by differences."""

import gc
from collections.abc import Sequence
from functools import partial
from operator import methodcaller
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from wengert.compiler import interop, trees
from wengert.compiler import signature as sig
from wengert.compiler.callbacks import Derivative, Invocation, Parameter, Result
from wengert.compiler.frontend.core.folding import UNKNOWN, created, known_value
from wengert.compiler.frontend.core.refusals import public_name
from wengert.compiler.frontend.core.registry import intrinsic
from wengert.compiler.frontend.core.scopes import Closure
from wengert.compiler.frontend.core.session import call, session
from wengert.compiler.frontend.core.values import (
    Arguments,
    Array,
    Keywords,
    Staged,
    checked_dtype,
    is_numeric,
    is_weak,
    value_of,
    wrap,
)
from wengert.dialects.builder import emit, region
from wengert.dialects.contraction import dot
from wengert.dialects.derivatives import Custom
from wengert.dialects.effects import HostCall
from wengert.dialects.ir import Size, Value, types_of
from wengert.dialects.parameters import Host
from wengert.dialects.primitives import accumulate, cast, from_parts, imag, real
from wengert.dialects.shapes import assume_shape, product, reshape, shape_of, sizes, zeros_like
from wengert.dialects.types import DType, tensor
from wengert.errors import CompileError
from wengert.origins import is_compiled

HIGHEST_ORDER = 2
"""Differences of differences of differences have no digits left."""
MOST_SEARCHED = 100_000
"""Of the objects that a callback can reach, to find one that compiled code has changed."""


class _Form(NamedTuple):
    dtype: DType
    lengths: Sequence[Size]


def original(thing: object) -> Any:
    """The object that Python would have where compiled code has `thing`. The code is specialised on which it is."""
    state = session()
    if (origin := state.inputs.origin(thing)) is not None and not isinstance(thing, MethodType):
        state.inputs.guard(sig.Same(origin[0], sig.Object(origin[1])))
        return origin[1]
    if isinstance(thing, MethodType):
        return MethodType(original(thing.__func__), original(thing.__self__))
    if isinstance(thing, partial) and (bound := known_value((thing.args, thing.keywords))) is not UNKNOWN:
        return partial(original(thing.func), *bound[0], **bound[1])
    if isinstance(thing, Closure | Staged | partial) or id(thing) in state.instances:
        raise CompileError(
            f"a callback runs in Python, so it cannot use a {call(type, thing).__name__} that compiled code made",
            "make it outside the compiled function, and pass numbers and arrays as arguments",
        )
    return thing


@intrinsic(interop.callback)
def _callback(f: object, result: object = None, *, vectorized: bool = False, differences: bool = False) -> object:
    return interop.Callback(original(f), trees.map_leaves(original, result), bool(vectorized), bool(differences))


def call_back(callback: interop.Callback, args: Arguments, kwargs: Keywords) -> object:
    leaves, tree = trees.flatten((tuple(args), dict(kwargs)))
    numbers = {k: leaf for k, leaf in enumerate(leaves) if is_numeric(leaf)}
    operands = list(map(value_of, numbers.values()))
    result_tree, results = _results(callback, args, operands)
    invocation = Invocation(
        callback.function,
        public_name(callback.function).removeprefix("__main__."),
        tree.build(None if k in numbers else original(leaf) for k, leaf in enumerate(leaves)),
        [
            Parameter(k, value.ndim, _conversion(leaf))
            for (k, leaf), value in zip(numbers.items(), operands, strict=True)
        ],
        result_tree,
        results,
        callback.vectorized,
        session().sites,
    )
    if _reaches_a_change(callback.function, invocation.arguments):
        raise CompileError(
            f"the callback `{invocation.name}` can reach an object or an array that the compiled function has changed, "
            "and Python sees such changes only when the call ends",
            "pass it the numbers and arrays that it needs as arguments",
        )
    forms = [_Form(dtype, sizes(operands[shape]) if isinstance(shape, int) else shape) for dtype, shape in results]
    orders = min(session().derivatives, HIGHEST_ORDER) if callback.differences else 0
    return created(result_tree, map(wrap, _with_rule(invocation, invocation, operands, forms, orders)))


def _reaches_a_change(*roots: object) -> bool:
    inputs, world = session().inputs, session().world
    if not (world or session().has_writes):
        return False
    sources = {change.target for change in world.changes()} | {source for source, _ in inputs.written()}
    changed = {id(thing) for source, thing in inputs.origins() if source in sources}
    seen: dict[int, object] = {}
    pending = list(roots)
    while pending and len(seen) < MOST_SEARCHED:
        if id(thing := pending.pop()) in changed:
            return True
        if id(thing) not in seen:
            seen[id(thing)] = thing
            if isinstance(thing, FunctionType) and is_compiled(thing):
                names, cells = thing.__code__.co_names, thing.__closure__ or ()
                places = [
                    *(world.place(thing.__globals__, name) for name in names),
                    *(world.place(c, "") for c in cells),
                ]
                if any(place is not None and place.is_changed for place in places):
                    return True
                pending += [*map(thing.__globals__.get, names), *cells]
            elif not isinstance(thing, FunctionType | ModuleType | type):
                pending += gc.get_referents(thing)
    return False


def _conversion(leaf: object) -> Any:
    return methodcaller("item") if is_weak(leaf) else np.asarray if isinstance(leaf, Array) else methodcaller("copy")


def _results(callback: interop.Callback, args: Arguments, operands: Sequence[Value]) -> tuple[trees.Tree, list[Result]]:
    if callback.result is not None:
        specs, tree = trees.flatten(callback.result)
        return tree, [Result(checked_dtype(spec.dtype), spec.shape) for spec in specs]
    leaves, tree = trees.flatten(args[0] if args else None)
    if not all(map(is_numeric, leaves)):
        raise CompileError(
            "the result of a callback is by default like its first argument, which here is not numbers and arrays",
            "describe the result with a wg.Spec, as in wg.callback(f, wg.Spec(3))",
        )
    return tree, [Result(operands[k].dtype, k) for k in range(len(leaves))]


def _with_rule(
    function: Invocation | Derivative,
    invocation: Invocation,
    operands: Sequence[Value],
    forms: Sequence[_Form],
    orders: int,
) -> list[Value]:
    """The results of `function`, with this many orders of derivatives."""
    types = [tensor(dtype, shape_of(lengths)) for dtype, lengths in forms]
    moving = [k for k, value in enumerate(operands) if value.dtype.kind in "fc"]
    floats = [k for k, form in enumerate(forms) if form.dtype.kind in "fc"]

    def named(values: Sequence[Value]) -> list[Value]:
        return [assume_shape(value, form.lengths) for value, form in zip(values, forms, strict=True)]

    def given(primals: Sequence[Value]) -> list[Value]:
        new = dict(zip(moving, primals, strict=True))
        return [assume_shape(new.get(k, value), sizes(value)) for k, value in enumerate(operands)]

    def plain(values: Sequence[Value]) -> list[Value]:
        is_first = function is invocation
        name = f"the callback `{invocation.name}`" if is_first else f"a difference quotient of `{invocation.name}`"
        parameters = {"function": Host(name, function), "pure": True, "vectorized": is_first and invocation.vectorized}
        return named(emit(HostCall, values, types, parameters))

    def rule(both: Sequence[Value]) -> list[Value]:
        at = given(both[: len(moving)])
        results = _with_rule(function, invocation, at, forms, orders - 1)
        totals = list(map(zeros_like, results))
        # A Jacobian is computed only if it is used, which it is not for an operand whose tangent is known to be zero.
        for k, tangent in zip(moving, both[len(moving) :], strict=True):
            count = product(sizes(operands[k]))
            blocks = [_Form(forms[j].dtype, [*forms[j].lengths, count]) for j in floats]
            jacobians = _with_rule(Derivative(function, k, invocation), invocation, at, blocks, orders - 1)
            for j, jacobian in zip(floats, jacobians, strict=True):
                totals[j] = accumulate(totals[j], _applied(jacobian, reshape(tangent, [count])))
        return results + totals

    if not (orders and moving and floats):
        return plain(operands)
    primals = [operands[k] for k in moving]
    if any(value.dtype.kind == "c" for value in primals):
        raise CompileError("differences=True needs real arguments", "pass the real and the imaginary parts apart")
    bodies = [region(types_of(primals), lambda values: plain(given(values))), region(types_of(primals * 2), rule)]
    return named(emit(Custom, primals, types, bodies=bodies))


def _applied(jacobian: Value, tangent: Value) -> Value:
    if jacobian.dtype.kind == "c":
        return from_parts(_applied(real(jacobian), tangent), _applied(imag(jacobian), tangent))
    *lengths, count = sizes(jacobian)
    matrix = reshape(jacobian, [product(lengths), count])
    return reshape(dot(matrix, cast(tangent, matrix.dtype), ["ij", "j", "i"], chain=True), lengths)
