"""Copying a function while counting what happens as it runs, through its branches, loops and calls."""

from collections.abc import Callable, Sequence

from wengert.dialects.builder import emit, index, region
from wengert.dialects.contraction import reduce
from wengert.dialects.control import If, Loop, branch, loop, trip_count
from wengert.dialects.derivatives import Checkpoint
from wengert.dialects.functions import Call, FuncOp, call
from wengert.dialects.ir import Body, Op, Size, Value, types_of
from wengert.dialects.primitives import accumulate, cast
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.types import I64


def number_set(flags: Value) -> Value:
    return reduce(cast(flags, I64))


class Tally(Rewriter):
    """Each region counts from zero, and yields its counts after its results. The op around it adds them to its own."""

    def __init__(self) -> None:
        super().__init__()
        self.counts = self.zeros()

    def zeros(self) -> list[Value]:
        return [index(0)]

    def add(self, counts: Sequence[Size]) -> None:
        pairs = zip(self.counts, counts, strict=True)
        self.counts = [total + count if isinstance(count, Value) or count else total for total, count in pairs]

    def counted(self, build: Callable[[], Sequence[Value]]) -> list[Value]:
        """What `build` gives, and then what was counted meanwhile."""
        outer, self.counts = self.counts, self.zeros()
        results = [*build(), *self.counts]
        self.counts = outer
        return results

    def uncounted(self, results: Sequence[Value]) -> list[Value]:
        """The inverse of `counted`, on the other side of a region's boundary."""
        self.add(results[-len(self.counts) :])
        return list(results[: -len(self.counts)])

    def through(self, op: Op) -> list[Value]:
        """Copy a branch, a checkpoint, a loop or a call."""

        def run(body: Body) -> list[Value]:
            return self.counted(lambda: self.inline(body, ()))

        if isinstance(op, Loop):
            return self.loop(op, trip_count(op, self))
        if isinstance(op, Call):
            return self.uncounted(call(self.callee(op), self.each(op.inputs)))
        if isinstance(op, If):
            then, otherwise = op.bodies
            return self.uncounted(branch(self[op.condition], lambda: run(then), lambda: run(otherwise), op.rare))
        body = region((), lambda _: run(op.body))
        return self.uncounted(emit(Checkpoint, (), types_of(body.yielded), bodies=[body]))

    def callee(self, op: Call) -> FuncOp:
        """A function that gives its counts after the results."""
        raise NotImplementedError

    def iteration(self, op: Loop, arguments: Sequence[Value], so_far: Sequence[Value]) -> list[Value]:
        return self.inline(op.body, arguments)

    def loop(self, op: Loop, count: Size) -> list[Value]:
        first, counters = op.carried, len(self.counts)

        def iteration(position: Value, carried: list[Value], rows: list[Value]) -> list[Value]:
            arguments, so_far = [position, *carried[:first], *rows], carried[first:]
            results = self.counted(lambda: self.iteration(op, arguments, so_far))
            totals = map(accumulate, so_far, results[-counters:])
            return [*results[:first], *totals, *results[first:-counters]]

        starts = self.each(carry.start for carry in op.carries) + self.zeros()
        parameters = op.parameters_for([*range(first), *[None] * counters])
        tensors = self.each(row.tensor for row in op.rows)
        results = loop(type(op), count, starts, tensors, iteration, resizes=True, **parameters)
        self.add(results[first : first + counters])
        return results[:first] + results[first + counters :]
