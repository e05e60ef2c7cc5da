"""Vectorization: a parallel loop runs one iteration in each SIMD lane, whatever its body does.

`variance` and `retry` say which loops can be vectorized, `choice` picks one in each loop nest, and `lanes` widens its
body. The same mechanism serves the innermost loop of `sin(x) * x` and a loop over samples whose body has branches,
loops and arrays of its own.
"""

from collections.abc import Sequence

from wengert.dialects.builder import index, known
from wengert.dialects.contraction import identity
from wengert.dialects.control import For, loop
from wengert.dialects.effects import can_fail
from wengert.dialects.elementwise import PRIMITIVES
from wengert.dialects.functions import FuncOp
from wengert.dialects.ir import Op, Size, Value
from wengert.dialects.loop import Lanes, Parallel, across_lanes, splat
from wengert.dialects.primitives import maximum, minimum, multiply, where
from wengert.passes.base import FunctionPass
from wengert.passes.cpu.vectorize.choice import Choice, Choices
from wengert.passes.cpu.vectorize.lanes import Widener, lane_index


def vectorize(source: FuncOp, vector_bytes: int = 32) -> FuncOp:
    return _VectorizeLoops.run(source, vector_bytes)


def _is_multiple(count: Size, width: int) -> bool:
    if isinstance(count := known(count), int):
        return count % width == 0
    if isinstance(op := count.producer, multiply.op):
        return any(_is_multiple(factor, width) for factor in op.inputs)
    return isinstance(op, minimum.op | maximum.op) and all(_is_multiple(each, width) for each in op.inputs)


class _VectorizeLoops(FunctionPass):
    def __init__(self, source: FuncOp, vector_bytes: int) -> None:
        super().__init__(source, vector_bytes)
        self.choices = Choices(source.body, vector_bytes)

    @staticmethod
    def concerns(op: Op) -> bool:
        return isinstance(op, Parallel)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not isinstance(op, Parallel) or (choice := self.choices.of(op)) is None:
            return self.copy(op)
        count, width = known(self[op.count]), choice.width
        totals = [splat(identity(op.combiner(k), c.start.dtype), width) for k, c in enumerate(op.carries)]
        done: Size = 0
        left = count
        is_whole = _is_multiple(count, width)
        if (choice.peels or is_whole) and not can_fail(op):  # only `Lanes` can find the first failure
            whole = count // width
            totals = loop(For, whole, totals, (), lambda i, t, _: self.iteration(op, choice, i * width, width - 1, t))
            done, left = whole * width, 0 if is_whole else known(count % width)

        def partial(i: Value, carried: list[Value], _: list[Value]) -> list[Value]:
            last, *before = carried
            after = self.iteration(op, choice, i + done, last, before)
            pairs = zip(after, before, strict=True)
            return [last, *(where(lane_index(width) <= last, new, old) for new, old in pairs)]

        if left != 0:
            totals = loop(Lanes, left, [index(0), *totals], (), partial, width=width)[1:]
        return [
            PRIMITIVES[op.combiner(k)](self[carry.start], across_lanes(total, op.combiner(k)))
            for k, (carry, total) in enumerate(zip(op.carries, totals, strict=True))
        ]

    def iteration(self, op: Parallel, choice: Choice, first: Value, last: Size, totals: Sequence[Value]) -> list[Value]:
        widener = Widener(self.values, choice.width, choice.varying, last)
        widener.count_from(op.index, first)
        widener.bind(op.body.arguments[1:], totals)
        widener.walk(op.body)
        return [widener.wide(value) for value in op.body.yielded]
