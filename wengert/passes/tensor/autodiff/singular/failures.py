"""Running a function at a point that its caller never asked for. There it must not raise, hang or have any effect."""

import math
from collections.abc import Sequence

from wengert.dialects import primitives as p
from wengert.dialects.builder import index, region
from wengert.dialects.control import Loop, Unordered, While, branch, deciders
from wengert.dialects.dataflow import content_dependents
from wengert.dialects.effects import Check, HostCall
from wengert.dialects.functions import Call, FuncOp, call, contains
from wengert.dialects.ir import Body, Op, Size, Value, types_of
from wengert.dialects.shapes import AssumeShape, assume_shape, conform, full
from wengert.dialects.types import INDEX
from wengert.passes.base import FunctionPass, rebuilt
from wengert.passes.tensor.autodiff.annotations import DropAnnotations
from wengert.passes.tensor.autodiff.singular.tally import Tally, number_set

SPARE_ITERATIONS = 2**16
"""A `while` may run this often there. In a probe, that is besides 16 times as often as all did at the point itself."""
LARGEST_INTEGER = 2.0**24
"""That may be made from a float there. It may be a length or a number of trips, as in `range(int(1 / x))`."""


class WithoutEffects(FunctionPass):
    """Leaves out what a function prints, logs or warns of."""

    @staticmethod
    def concerns(op: Op) -> bool:
        return isinstance(op, HostCall) and op.is_effect

    def rewrite(self, op: Op) -> Sequence[Value]:
        return [] if self.concerns(op) else self.copy(op)


def attempt(
    body: Body, arguments: Sequence[Value], shifted: Sequence[Value], most_iterations: Value
) -> tuple[list[Value], Value]:
    """Emit `body`, which has run without failing for other arguments and `shifted` captures. It has no annotations.

    Gives its results, and whether they are void, since a check failed or a `while` went on for too long.
    """
    attempting = _Attempting(content_dependents(body, [*body.arguments, *shifted]), most_iterations)
    results = attempting.inline(body, arguments)
    return results, attempting.counts[0] > 0


def nan_on_failure(source: FuncOp, body: Body) -> list[Value]:
    """Emit `body` without its effects. It takes no arguments, and gives floats that keep their lengths."""
    quiet = region((), lambda _: WithoutEffects(source).inline(body, ()))
    plain = region((), lambda _: DropAnnotations(source).inline(quiet, ()))
    attempting = _Attempting(None, index(SPARE_ITERATIONS))
    results = attempting.inline(plain, ())
    is_void = attempting.counts[0] > 0
    return [p.where(is_void, math.nan, result) for result in results]


class _Attempting(Tally):
    """It counts failures. A failure skips its region from the first op that could be unsafe."""

    def __init__(self, moved: set[Value] | None, most_iterations: Value) -> None:
        super().__init__()
        self.moved = moved
        """The values that may differ from those of the run that passed. `None` is all."""
        self.most_iterations = most_iterations

    def _have_moved(self, values: Sequence[Value]) -> bool:
        return self.moved is None or not self.moved.isdisjoint(values)

    def inline(self, body: Body, arguments: Sequence[Value]) -> list[Value]:
        self.bind(body.arguments, arguments)
        return self._run(body, list(body))

    def _run(self, body: Body, ops: list[Op]) -> list[Value]:
        for position, op in enumerate(ops):
            if self.counts[0].constant != 0 and not (op.speculatable or isinstance(op, Check)):
                return self._unless(self.counts[0] > 0, body, ops[position:])
            self.walk([op])
        return self.each(body.yielded)

    def _unless(self, has_failed: Value, body: Body, ops: list[Op]) -> list[Value]:
        def skipped() -> list[Value]:
            return [*map(self._placeholder, body.yielded, carries), index(0)]

        def rest() -> list[Value]:
            return self.counted(lambda: list(map(conform, self._run(body, ops), (y.shape for y in body.yielded))))

        loop = body.parent_op()
        carries: list[Value | None] = [None] * len(body.yielded)
        if isinstance(loop, Loop):
            carries[: loop.carried] = self.each(carry.argument for carry in loop.carries)
        results = self.uncounted(branch(has_failed, skipped, rest))
        first = loop.carried if isinstance(loop, Loop) else len(results)
        rows = zip(results[first:], body.yielded[first:], strict=True)
        return results[:first] + [assume_shape(row, self.resolved(old.extents)) for row, old in rows]

    def _placeholder(self, old: Value, carry: Value | None) -> Value:
        """A loop's carries stay as they are, and its rows keep their lengths."""
        if carry is not None:
            return conform(carry, old.shape)
        lengths: Sequence[Size] = [index(0) if n is None else n for n in old.shape]
        owner = old.producer and old.producer.parent_op()
        if (
            isinstance(old.producer, AssumeShape)
            and isinstance(owner, Loop)
            and old in owner.body.yielded[owner.carried :]
        ):
            lengths = self.resolved(old.extents)
        return conform(full(lengths, 0, old.dtype), old.shape)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if isinstance(op, Check) and self._have_moved([op.condition]):
            self.add([number_set(~self[op.condition])])
            return []
        if isinstance(op, Call):
            return self.uncounted(call(self.callee(op), [self.most_iterations, *self.each(op.inputs)]))
        if not op.regions:
            results = self.copy(op)
            is_truncation = isinstance(op, p.convert.op) and op.result.dtype.kind in "iu"
            if is_truncation and op.inputs[0].dtype.kind == "f" and self._have_moved(op.inputs):
                self.add([number_set(abs(self[op.inputs[0]]) > LARGEST_INTEGER)])
            return results
        outer, self.moved = self.moved, None if self._have_moved(deciders(op)) else self.moved
        results = self._bounded(op) if isinstance(op, While) and self.moved is None else self.through(op)
        self.moved = outer
        return results

    def _bounded(self, op: While) -> list[Value]:
        count = self[op.count]
        results = self.loop(op, p.minimum(count, self.most_iterations))
        self.add([number_set(results[0] & (self.most_iterations < count))])
        return results

    def iteration(self, op: Loop, arguments: Sequence[Value], so_far: Sequence[Value]) -> list[Value]:
        if isinstance(op, Unordered):
            return self.inline(op.body, arguments)
        if isinstance(op, While):
            goes_on, *others = self.inline(op.body, arguments)
            return [goes_on & p.equal(self.counts[0], 0), *others]
        if not contains(op.body, lambda inner: isinstance(inner, Check | While)):
            return self.inline(op.body, arguments)
        self.bind(op.body.arguments, arguments)
        return self._unless(so_far[0] > 0, op.body, list(op.body))

    def callee(self, op: Call) -> FuncOp:
        callee = op.callee

        def build(arguments: Sequence[Value]) -> list[Value]:
            attempting = _Attempting(None, arguments[0])
            return attempting.counted(lambda: attempting.inline(callee.body, arguments[1:]))

        return callee.variant(_Attempting, lambda: rebuilt(callee, build, [INDEX, *types_of(callee.body.arguments)]))
