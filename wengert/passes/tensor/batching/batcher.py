"""Run a map's body on the whole batch at once. This follows its control flow, and `rules.py` has the other ops.

All samples must take the same path and have the same lengths, which `can_batch` checks first. A value that depends on
no sample is computed once.
"""

from collections.abc import Sequence

from wengert.dialects.builder import emit
from wengert.dialects.contraction import Dot, dot, reduce
from wengert.dialects.control import If, Loop, Map, branch, deciders, loop, trip_count
from wengert.dialects.dataflow import content_dependents
from wengert.dialects.device import Library
from wengert.dialects.effects import HostCall
from wengert.dialects.functions import Call, call, function
from wengert.dialects.indexing import Slice, Update
from wengert.dialects.ir import Body, Op, Size, Value, types_of
from wengert.dialects.linalg import Factorization
from wengert.dialects.primitives import accumulate, negative
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import (
    Sized,
    Transpose,
    assume_shape,
    conform,
    full,
    iota,
    is_zero,
    move_axis,
    shape_of,
    sizes,
    transpose,
)
from wengert.dialects.types import tensor
from wengert.passes.tensor.batching.rules import BATCH_RULES, Batches, swapped


def _callee_varying(op: Call, varying: set[Value]) -> set[Value]:
    pairs = zip(op.callee.body.arguments, op.inputs, strict=True)
    return content_dependents(op.callee.body, [argument for argument, operand in pairs if operand in varying])


def _must_be_shared(op: Op) -> Sequence[Value]:
    """The operands that decide a path, a length or a window, or that an effect sees."""
    match op:
        case Loop() | If():
            return deciders(op)
        case Slice() | Factorization():
            return op.inputs[1:]
        case Update():
            return op.starts
        case Sized():
            return op.inputs[len(op.arguments) :]
    return op.inputs if op.own_effect or (isinstance(op, HostCall) and not op.vectorized) else ()


def can_batch(body: Body, varying: set[Value]) -> bool:
    return all(
        can_batch(op.callee.body, _callee_varying(op, varying))
        if isinstance(op, Call)
        else varying.isdisjoint(_must_be_shared(op))
        for op in body.nested()
    )


def _total(value: Value, axis: int = 0) -> Value:
    """The sum over the batch. A batch of outer products, the usual term of a gradient, becomes one product."""
    op = value.producer
    if is_zero(value):
        return full([length for k, length in enumerate(sizes(value)) if k != axis], 0, value.dtype)
    if isinstance(op, accumulate.op | negative.op) and all(term.shape for term in op.inputs):
        return op.primitive(*(_total(term, axis) for term in op.inputs))
    if isinstance(op, Transpose):
        own = op.order[axis]
        return transpose(_total(op.source, own), [k - (k > own) for k in op.order if k != own])
    if isinstance(op, Dot):
        label = op.labels[2][axis]
        if all(label in term for term in op.labels):
            return dot(op.left, op.right, [*op.labels[:2], op.labels[2].replace(label, "")], op.chain)
        if op.chain and min(map(len, op.labels[:2])) > 1:  # a shared factor multiplies the sum, and not each term
            pairs = zip(op.inputs, op.labels, strict=False)
            left, right = (_total(operand, term.index(label)) if label in term else operand for operand, term in pairs)
            return dot(left, right, [term.replace(label, "") for term in op.labels], chain=True)
    return reduce(value, [axis])


class Batcher(Batches):
    rules = BATCH_RULES

    def run(self, body: Body, first: Size, starts: Sequence[Value], tensors: Sequence[Value]) -> list[Value]:
        """The results of a map with this body, whose indices start at `first`."""
        zeros = [full([self.count, *sizes(start)], 0, start.dtype) for start in starts]
        rows = [self.taken(conform(rows, shape_of([self.count]) + rows.shape[1:])) for rows in tensors]
        self.inline(body, [iota(self.count) + first, *zeros, *rows])
        results = [self.full(value) for value in body.yielded]
        totals = [accumulate(start, _total(value)) for start, value in zip(starts, results, strict=False)]
        return totals + results[len(starts) :]

    def taken(self, rows: Value) -> Value:
        """An operand of the map, in the layout that the rules should see."""
        return rows

    def rewrite(self, op: Op) -> Sequence[Value]:
        if self.varying.isdisjoint(op.needs()):
            return self.copy(op)
        match op:
            case If():
                return self.branch(op)
            case Loop():
                return self.loop(op)
            case Call():
                return self.call(op)
            case HostCall():
                return self.host_call(op)
        rule = self.rules.rule_for(op)
        batched = rule and rule(self, op)
        return self.by_samples(op) if batched is None else [batched]

    def by_samples(self, op: Op) -> Sequence[Value]:
        """A map that runs `op` for each sample."""
        batches = [operand for operand in dict.fromkeys(op.inputs) if operand in self.varying]

        def sample(_: Value, __: list[Value], rows: list[Value]) -> Sequence[Value]:
            operands = zip([*op.inputs, *batches], [*self.each(op.inputs), *rows], strict=True)
            return Rewriter(dict(operands)).copy(op)

        return loop(Map, self.count, (), self.each(batches), sample)

    def call(self, op: Call) -> Sequence[Value]:
        """For a static count the callee is batched once for all its callers, and otherwise in line."""
        body, operands = op.callee.body, self.each(op.inputs)

        def build(arguments: Sequence[Value]) -> list[Value]:
            inner = Batcher(self.count, _callee_varying(op, self.varying))
            inner.inline(body, arguments)
            # A result that depends only on an argument's length varies for the caller, but not inside.
            pairs = zip(body.yielded, op.outputs, strict=True)
            return [inner.full(value) if result in self.varying else inner[value] for value, result in pairs]

        if isinstance(self.count, Value):
            return build(operands)
        types, symbol = types_of(operands), f"{op.callee.symbol}_batched"
        callee = op.callee.variant((Batcher, self.count, *types), lambda: function(symbol, types, build, op.location))
        return call(callee, operands)

    def host_call(self, op: HostCall) -> Sequence[Value]:
        """A second batch axis could not be told from the first, so any map further out goes by samples.

        CuPy's routines take any number of them.
        """
        types = [tensor(result.dtype, shape_of([self.count]) + result.shape) for result in op.outputs]
        results = emit(
            HostCall, self.each(op.inputs), types, {**op.parameters, "vectorized": isinstance(op.function, Library)}
        )
        return [assume_shape(result, [self.count, *sizes(result)[1:]]) for result in results]

    def stored_axis(self, old: Value) -> int:
        """Where a value that varies has the batch while it crosses a region's boundary."""
        return int(self.is_batch_second(old))

    def leaving(self, old: Value, model: Value) -> Value:
        """`old` in the form that it needs to cross a region's boundary, and become `model`."""
        return move_axis(self.full(old), 0, self.stored_axis(model)) if model in self.varying else self[old]

    def arrived(self, old: Value, new: Value) -> Value:
        """Restate the batch's length and its place, on a value that has crossed a region's boundary."""
        if old not in self.varying:
            return new
        lengths, axis = sizes(new), self.stored_axis(old)
        lengths[axis] = self.count
        return move_axis(assume_shape(new, lengths), axis, 0)

    def branch(self, op: If) -> Sequence[Value]:
        def arm(body: Body) -> list[Value]:
            self.walk(body)
            return list(map(self.leaving, body.yielded, op.outputs))

        results = branch(self[op.condition], lambda: arm(op.bodies[0]), lambda: arm(op.bodies[1]), op.rare)
        return list(map(self.arrived, op.outputs, results))

    def loop(self, op: Loop) -> Sequence[Value]:
        def by_iteration(old: Value, new: Value) -> Value:
            return swapped(new) if old in self.varying else new

        def iteration(position: Value, carried: list[Value], rows: list[Value]) -> list[Value]:
            arguments = map(self.arrived, op.body.arguments[1:], carried)
            self.inline(op.body, [position, *arguments, *rows])
            following = [self.leaving(carry.yielded, carry.argument) for carry in op.carries]
            return following + [self.full(y) if stack in self.varying else self[y] for y, stack in op.stacks]

        starts = [self.leaving(carry.start, carry.argument) for carry in op.carries]
        tensors = [by_iteration(rows.tensor, self[rows.tensor]) for rows in op.rows]
        results = loop(type(op), trip_count(op, self), starts, tensors, iteration, resizes=True, **op.parameters)
        stacks = map(by_iteration, op.outputs[op.carried :], results[op.carried :])
        return [*map(self.arrived, op.outputs[: op.carried], results), *stacks]
