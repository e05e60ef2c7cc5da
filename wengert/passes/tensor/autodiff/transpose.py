"""Transposition: run linear code backwards, from the cotangents of its results to those of its arguments.

Each linear value has one running cotangent. The transpose of a read adds into it in place, and branches and
loops take it in and hand it back, so reading one element costs one addition however large the array is.
"""

from collections.abc import Iterable, Sequence

from wengert.dialects.contraction import reduce
from wengert.dialects.control import For, If, Loop, Map, branch, loop, trip_count
from wengert.dialects.derivatives import Adjoint, Checkpoint, SelfAdjoint
from wengert.dialects.functions import Call, FuncOp, call, function
from wengert.dialects.indexing import Scatter
from wengert.dialects.ir import Body, Op, Value, types_of
from wengert.dialects.primitives import accumulate
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import (
    AssumeShape,
    Reshape,
    Transpose,
    assume_shape,
    barrier,
    conform,
    inverse_order,
    is_zero,
    reshape,
    sizes,
    transpose,
    zeros_like,
)
from wengert.passes.tensor.autodiff.forward import applied
from wengert.passes.tensor.autodiff.split import not_linear
from wengert.passes.tensor.autodiff.transpose_rules import TRANSPOSE_RULES, Edit, LinearRegion


def transposed(body: Body, cotangents: Sequence[Value]) -> list[Value]:
    """Emit the transpose of a region that is linear in its arguments."""
    sweep = _Sweep(Rewriter(), set(body.arguments))
    sweep.run(body, cotangents)
    return sweep.totals(body.arguments)


class _Sweep(LinearRegion):
    """One region, transposed. Its known ops are copied first, in order. Its linear ops then run in reverse."""

    def __init__(self, known: Rewriter, linear: set[Value], running: dict[Value, Value] | None = None) -> None:
        super().__init__(known, linear)
        self.running = running or {}
        """The sum so far of each linear value's cotangents. One that is absent is zero."""
        self.local: set[Op] = set()
        """The linear ops of this region."""

    def run(self, body: Body, cotangents: Iterable[Value | None]) -> None:
        ops = []
        for op in body:
            if self.linear.isdisjoint(op.needs()):
                self.known.walk([op])
            else:
                self.linear.update(op.outputs)
                ops.append(op)
        self.local.update(ops)
        for value, cotangent in zip(body.yielded, cotangents, strict=True):
            if cotangent is not None and value in self.linear:
                self.add(value, self.shaped_like(cotangent, value))
        for op in reversed(ops):
            arriving = [self.running.pop(value, None) for value in op.outputs]
            if any(arriving):
                with self.known.at(op):
                    self.transpose(op, arriving)

    def dense(self, values: Iterable[Value], cotangents: Iterable[Value | None]) -> list[Value]:
        return [cotangent or self.zeros(value) for value, cotangent in zip(values, cotangents, strict=True)]

    def totals(self, values: Sequence[Value]) -> list[Value]:
        return self.dense(values, map(self.running.get, values))

    def change(self, value: Value, edit: Edit) -> None:
        """Replace the running cotangent of `value` by `edit` of it. A view edits that of its source."""
        op = value.producer if value.producer in self.local else None
        match op:
            case AssumeShape():
                self.change(op.source, edit)
            case Reshape():
                self.change(op.source, lambda ct: reshape(edit(reshape(ct, self.lengths(value))), sizes(ct)))
            case Transpose():
                self.change(op.source, lambda ct: _edited_as(op.order, ct, edit))
            case _:
                total = self.running[value] = edit(self.totals([value])[0])
                if value.name_hint and not total.name_hint and total.producer and total.producer.cost:
                    total.name_hint = value.name_hint

    def add(self, value: Value, cotangent: Value | None) -> None:
        if cotangent is not None and value in self.linear and not is_zero(cotangent):
            term = reduce(cotangent) if not value.shape else cotangent  # undoes an implicit broadcast
            self.change(value, lambda total: term if is_zero(total) else accumulate(total, term))

    def transpose(self, op: Op, arriving: Sequence[Value | None]) -> None:
        match op:
            case If():
                self.branch(op, arriving)
            case Loop():
                self.loop(op, arriving)
            case Call():
                self.call(op, self.dense(op.outputs, arriving))
            case Checkpoint():
                self.checkpoint(op, arriving)
            case SelfAdjoint():
                self.add(op.inputs[0], applied(op, self.known, *self.dense(op.outputs, arriving)))
            case Adjoint():
                cotangents = self.known.inline(op.body, self.dense(op.outputs, arriving))
                for operand, cotangent in zip(op.inputs, cotangents, strict=True):
                    self.add(operand, cotangent)
            case _:
                self.apply_rule(op, arriving)

    def apply_rule(self, op: Op, arriving: Sequence[Value | None]) -> None:
        if (rule := TRANSPOSE_RULES.rule_for(op)) is None:
            raise not_linear(op)
        (cotangent,) = self.dense(op.outputs, arriving)
        for position, operand in reversed(list(enumerate(op.inputs))):
            if operand in self.linear:
                term = rule(op, position, cotangent, self)
                if isinstance(term, Value):
                    self.add(operand, term)
                else:
                    self.change(operand, term)

    def captured(self, op: Op) -> list[Value]:
        """The linear values that `op`'s regions use from outside."""
        return [v for v in dict.fromkeys(v for body in op.bodies for v in body.captures()) if v in self.linear]

    def take_running(self, values: Sequence[Value]) -> list[Value]:
        """Take the running cotangents of `values`, for a region to go on with. `add` brings them back."""
        taken: list[Value] = []

        def take(total: Value) -> Value:
            taken.append(total)
            return zeros_like(total)

        for value in values:
            self.change(value, take)
        return taken

    def branch(self, op: If, arriving: Sequence[Value | None]) -> None:
        captured = self.captured(op)
        totals = self.take_running(captured)

        def arm(body: Body) -> list[Value]:
            inner = _Sweep(self.known, self.linear, dict(zip(captured, totals, strict=True)))
            inner.run(body, arriving)
            return inner.totals(captured)

        results = branch(self.known[op.condition], lambda: arm(op.bodies[0]), lambda: arm(op.bodies[1]), op.rare)
        for value, total in zip(captured, results, strict=True):
            self.add(value, self.shaped_like(total, value))

    def checkpoint(self, op: Checkpoint, arriving: Sequence[Value | None]) -> None:
        """Its known ops run again here, and not at the start of the sweep, so their results are short-lived."""
        captured = self.captured(op)
        inner = _Sweep(self.known, self.linear, dict(zip(captured, self.take_running(captured), strict=True)))
        inner.run(op.body, arriving)
        for value, total in zip(captured, inner.totals(captured), strict=True):
            self.add(value, total)

    def loop(self, op: Loop, arriving: Sequence[Value | None]) -> None:
        if not isinstance(op, For | Map):
            raise not_linear(op)
        carries, captured = op.carries, self.captured(op)
        finals = self.dense(op.outputs[: op.carried], arriving[: op.carried])
        # Every sample of a map sees the same cotangent of an accumulator. In a `for` it changes on each iteration.
        threaded = 0 if isinstance(op, Map) else op.carried
        known_rows = [rows for rows in op.rows if rows.tensor not in self.linear]
        linear_rows = [rows for rows in op.rows if rows.tensor in self.linear]
        stacks = arriving[op.carried :]
        self.linear.update([carry.argument for carry in carries] + [rows.argument for rows in linear_rows])

        def iteration(position: Value, carried: list[Value], taken: list[Value]) -> list[Value]:
            self.known.bind([op.index, *(rows.argument for rows in known_rows)], [position, *taken[: len(known_rows)]])
            totals = [self.shaped_like(total, value) for total, value in zip(carried[threaded:], captured, strict=True)]
            inner = _Sweep(self.known, self.linear, dict(zip(captured, totals, strict=True)))
            rest = iter(taken[len(known_rows) :])
            inner.run(op.body, [*carried[:threaded], *finals[threaded:], *(ct and next(rest) for ct in stacks)])
            arguments = [carry.argument for carry in carries[:threaded]]
            pieces = inner.totals([rows.argument for rows in linear_rows])
            return inner.totals([*arguments, *captured]) + list(map(assume_shape, pieces, row_lengths))

        row_lengths = [self.lengths(rows.tensor)[1:] for rows in linear_rows]
        starts = finals[:threaded] + self.take_running(captured)
        tensors = self.known.each(rows.tensor for rows in known_rows) + [ct for ct in stacks if ct is not None]
        parameters = {"reverse": not op.reverse} if isinstance(op, For) else {"directions": op.directions}
        results = loop(type(op), trip_count(op, self.known), starts, tensors, iteration, resizes=True, **parameters)
        targets = [carry.start for carry in carries] + captured + [rows.tensor for rows in linear_rows]
        for value, cotangent in zip(targets, finals[threaded:] + results, strict=True):
            if value in self.linear:
                self.add(value, self.shaped_like(conform(cotangent, value.shape), value))

    def shaped_like(self, cotangent: Value, value: Value) -> Value:
        """A cotangent that has crossed a region's boundary, with its shape stated again."""
        return assume_shape(cotangent, self.lengths(value))

    def call(self, op: Call, cotangents: Sequence[Value]) -> None:
        flags = tuple(operand in self.linear for operand in op.inputs)
        callee = op.callee.variant((transposed, flags), lambda: _function(op.callee, flags))
        known = self.known.each(operand for operand in op.inputs if operand not in self.linear)
        linear = [operand for operand in op.inputs if operand in self.linear]
        for operand, cotangent in zip(linear, call(callee, [*known, *cotangents]), strict=True):
            self.add(operand, cotangent)


def _function(callee: FuncOp, flags: Sequence[bool]) -> FuncOp:
    body = callee.body
    known = [argument for argument, flag in zip(body.arguments, flags, strict=True) if not flag]
    linear = [argument for argument, flag in zip(body.arguments, flags, strict=True) if flag]

    def build(arguments: Sequence[Value]) -> list[Value]:
        sweep = _Sweep(Rewriter(dict(zip(known, arguments, strict=False))), set(linear))
        sweep.run(body, arguments[len(known) :])
        return sweep.totals(linear)

    return function(f"{callee.symbol}_transposed", types_of([*known, *body.yielded]), build, callee.location)


def _edited_as(order: Sequence[int], total: Value, edit: Edit) -> Value:
    """Edit a transposed view of `total`.

    The barrier keeps the builder from folding the transpose into later updates, which would all inherit the layout of
    a first scatter into zeros.
    """
    edited = edit(transpose(total, order))
    result = transpose(edited, inverse_order(order))
    return barrier(result) if is_zero(total) and isinstance(edited.producer, Scatter) else result
