"""The switches of a function: the comparisons, signs and roundings at which it may jump as its arguments move.

Each element of a switch has a *label*, an integer that changes where it is crossed, and a *margin*, a smooth function
that is zero there. The label has a value of its own at that very point. Both come as vectors whose length is known at
compile time, with a fixed place for each element:

- the arms of a branch share their places;
- a loop with a fixed count has places for each iteration;
- any other loop, or a tensor with a run-time length, is *summarised* in two places. They hold a hash of all its
  labels, and the first and the last of its smallest margins.

A custom rule is taken at its word, so what is inside has no switches.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from wengert.dialects import primitives as p
from wengert.dialects.builder import Scope, emit
from wengert.dialects.contraction import Reduce, reduce
from wengert.dialects.control import For, If, Loop, While, loop, trip_count
from wengert.dialects.dataflow import Dataflow, content_dependents
from wengert.dialects.derivatives import Checkpoint, DerivativeOp, Frozen
from wengert.dialects.effects import Check
from wengert.dialects.elementwise import Elementwise, Primitive
from wengert.dialects.functions import Call
from wengert.dialects.indexing import element
from wengert.dialects.ir import Body, Op, Value, types_of
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import broadcast, concatenate, full, iota, product, reshape, sizes, stack
from wengert.dialects.types import F64, I64
from wengert.passes.tensor.autodiff.forward import is_differentiable

_HASH = 2**31 - 1


class Switches(NamedTuple):
    labels: Value
    margins: Value

    @property
    def length(self) -> int | None:
        return self.labels.shape[0]


def _at_zero(x: Value) -> Switches:
    return Switches(p.cast(x > 0, I64) - p.cast(x < 0, I64), x)


def _at_ties(a: Value, b: Value) -> Switches:
    return _at_zero(a - b)


def _at_integers(x: Value) -> Switches:
    bounded = p.where(abs(x) < 2.0**52, x, 0)
    return Switches(p.cast(p.floor(bounded) + p.ceil(bounded), I64), x - p.rint(x))


_JUMPS: dict[Primitive, Callable[..., Switches]] = {
    **dict.fromkeys((p.less, p.less_equal, p.equal, p.not_equal), _at_ties),
    **dict.fromkeys((p.floor, p.ceil, p.trunc), _at_integers),
    **dict.fromkeys((p.floor_divide, p.remainder, p.fmod), lambda a, b: _at_integers(a / b)),
    p.rint: lambda x: _at_integers(x + 0.5),
    p.sign: _at_zero,
    p.copysign: lambda a, b: _at_zero(b),
    p.arctan2: lambda a, b: _at_zero(a),
}
_KINKS: dict[Primitive, Callable[..., Switches]] = {p.absolute: _at_zero, p.maximum: _at_ties, p.minimum: _at_ties}
_BRANCH_CUTS: dict[Primitive, Primitive] = {
    **dict.fromkeys((p.sqrt, p.power, p.log, p.log2, p.log10, p.log1p), p.imag),
    **dict.fromkeys((p.arcsin, p.arccos, p.arccosh, p.arctanh), p.imag),
    **dict.fromkeys((p.arcsinh, p.arctan), p.real),
}
"""The part of a complex operand that changes its sign at the cut."""


def _is_only_checked(flag: Value) -> bool:
    """Whether all that it decides is an error, as for Python's division by zero."""
    return flag.dtype.kind == "b" and all(
        isinstance(user, Check) or (isinstance(user, Elementwise) and _is_only_checked(user.result))
        for user in flag.users
    )


def _moves(op: Op, source: Value, target: Value) -> bool:
    """Complex values have not been split yet."""
    is_complex = target.dtype.kind == "c" and not isinstance(op, Frozen | p.stop_gradient.op)
    return is_complex or is_differentiable(op, source, target)


def switches(body: Body, arguments: Sequence[Value], parameters: dict[Value, Value], kinks: bool) -> Switches:
    """Emit those of `body` at `arguments`, with new values for the `parameters` that it captures.

    With `kinks`, those at which only its derivative jumps count too.
    """
    finder = _Finder(parameters, body, body.arguments, [*body.arguments, *parameters], kinks)
    return finder.collected(lambda: finder.inline(body, arguments))[1]


def _joined(parts: Sequence[Switches]) -> Switches:
    return Switches(*map(concatenate, zip(*parts, strict=True))) if parts else _nothing(0)


def _nothing(length: int) -> Switches:
    return Switches(full([length], 0, I64), full([length], math.inf, F64))


def _flattened(labels: Value, margins: Value) -> Switches:
    length = [product(sizes(labels))]
    flat = Switches(reshape(labels, length), reshape(p.cast(margins, F64), length))
    return _summary(flat) if flat.length is None else flat


def _summary(whole: Switches) -> Switches:
    labels, margins = _joined([whole, _nothing(1)])
    places, distances = iota(sizes(labels)[0]), abs(p.stop_gradient(margins))
    distances = p.where(distances < math.inf, distances, math.inf)
    is_nearest = p.equal(distances, reduce(distances, combiner="minimum"))
    first = reduce(p.where(is_nearest, places, sizes(labels)[0]), combiner="minimum")
    last = reduce(p.where(is_nearest, places, 0), combiner="maximum")
    weights = ((places & _HASH) * 1_103_515_245 + 12_345) & _HASH | 1
    code = reduce(((labels & _HASH) * weights) & _HASH) & _HASH
    return Switches(stack([code, code]), stack([element(margins, [first]), element(margins, [last])]))


class _Finder(Rewriter):
    """Copies a function, and notes the switches that vary with its arguments and have a derivative by what moves."""

    def __init__(
        self, values: dict[Value, Value], body: Body, varying: Sequence[Value], moving: Sequence[Value], kinks: bool
    ) -> None:
        super().__init__(dict(values))
        self.varying = content_dependents(body, varying)
        self.moving = Dataflow(body, _moves).dependents(moving)
        self.kinks = kinks
        self.found: list[Switches] = []

    def collected(self, build: Callable[[], Sequence[Value]]) -> tuple[Sequence[Value], Switches]:
        outer, self.found = self.found, []
        results, found, self.found = build(), _joined(self.found), outer
        return results, found

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not self.varying.isdisjoint(op.needs()):
            match op:
                case If():
                    return self.branch(op)
                case Loop():
                    return self.loop(op)
                case Checkpoint():
                    return self.inline(op.body, ())
                case Call():
                    return self.callee(op)
                case DerivativeOp():  # a kink of its function is a jump of its result
                    outer, self.kinks = self.kinks, True
                    self.inline(op.body, self.each(op.inputs[: len(op.body.arguments)]))
                    self.kinks = outer
                case _ if not self.moving.isdisjoint(op.inputs) and (found := self.of_op(op)):
                    self.found.append(_flattened(*found))
        return Rewriter(self.values).copy(op)

    def of_op(self, op: Op) -> Switches | None:
        operands = self.each(op.inputs)
        if isinstance(op, Reduce) and self.kinks and op.combiner in ("maximum", "minimum"):
            (source,), (extremum,) = operands, Rewriter(self.values).copy(op)
            kept = [axis for axis in range(source.ndim) if axis not in op.axes]
            return _at_ties(source, broadcast(extremum, sizes(source), kept))
        if isinstance(op, Elementwise) and op.inputs[0].dtype.kind == "c" and op.primitive in _BRANCH_CUTS:
            is_whole_power = (
                op.primitive is p.power and not op.inputs[1].shape and op.inputs[1].constant in range(-64, 65)
            )
            return None if is_whole_power else _at_zero(_BRANCH_CUTS[op.primitive](operands[0]))
        if not isinstance(op, Elementwise) or op.inputs[0].dtype.kind != "f":
            return None
        if op.primitive is p.convert:
            return {"b": _at_zero, "i": _at_integers, "u": _at_integers}.get(op.result.dtype.kind, lambda _: None)(
                *operands
            )
        is_test_of_finiteness = op.primitive.compares and (
            op.inputs[0] is op.inputs[1]
            or any(x.constant is not None and (abs(x.constant) == math.inf).all() for x in op.inputs)
        )
        rule = _JUMPS.get(op.primitive) or (self.kinks and _KINKS.get(op.primitive))
        return rule(*operands) if rule and not (is_test_of_finiteness or _is_only_checked(op.result)) else None

    def callee(self, op: Call) -> list[Value]:
        body = op.callee.body
        varying, moving = (
            [argument for argument, x in zip(body.arguments, op.inputs, strict=True) if x in known]
            for known in (self.varying, self.moving)
        )
        inner = _Finder({}, body, varying, moving, self.kinks)
        inner.found = self.found
        return inner.inline(body, self.each(op.inputs))

    def branch(self, op: If) -> Sequence[Value]:
        scopes, arms = [Scope(()), Scope(())], []
        for scope, body in zip(scopes, op.bodies, strict=True):
            with scope:
                arms.append(self.collected(lambda body=body: self.inline(body, ())))  # type: ignore[misc]
        length, bodies = max(found.length or 0 for _, found in arms), []
        for scope, (results, found) in zip(scopes, arms, strict=True):
            with scope:
                padded = _joined([found, _nothing(length - (found.length or 0))]) if length else ()
                bodies.append(scope.close([*results, *padded]))
        results = emit(If, self.each(op.inputs), types_of(bodies[0].yielded), op.parameters, bodies)
        self.found += [Switches(*results[-2:])] if length else []
        return results[: len(op.outputs)]

    def loop(self, op: Loop) -> Sequence[Value]:
        count, carried = trip_count(op, self), op.carried
        is_stacked, has_any = isinstance(count, int) and not isinstance(op, While), False
        own = [] if is_stacked else list(_nothing(2))

        def iteration(position: Value, carries: list[Value], rows: list[Value]) -> list[Value]:
            nonlocal has_any
            results, found = self.collected(lambda: self.inline(op.body, [position, *carries[:carried], *rows]))
            has_any = bool(found.length)
            if is_stacked:
                return [*results, *(found if has_any else ())]
            summary = _summary(_joined([Switches(*carries[carried:]), found])) if has_any else carries[carried:]
            return [*results[:carried], *summary, *results[carried:]]

        starts, tensors = self.each(carry.start for carry in op.carries), self.each(row.tensor for row in op.rows)
        is_ordered = is_stacked or isinstance(op, For | While)
        kind, parameters = (type(op), op.parameters) if is_ordered else (For, {})
        results = loop(kind, count, [*starts, *own], tensors, iteration, resizes=True, **parameters)
        if is_stacked:
            self.found += [_flattened(*results[-2:])] if has_any else []
            return results[: len(op.outputs)]
        self.found += [Switches(*results[carried : carried + 2])] if has_any else []
        return results[:carried] + results[carried + 2 :]
