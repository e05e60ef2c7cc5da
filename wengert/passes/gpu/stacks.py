"""Take `svd` and `eigh` out of a map, so that a library does the whole stack in one call and the rest stays one kernel.

A map of its own makes the stack. It has no checks, so errors still come from the original map, in their order.
"""

from collections.abc import Callable, Mapping, Sequence

from wengert.dialects.builder import Nesting, emit, region
from wengert.dialects.control import Map, loop, trip_count
from wengert.dialects.functions import FuncOp
from wengert.dialects.indexing import row
from wengert.dialects.ir import Effect, Op, Value, types_of
from wengert.dialects.linalg import SVD, Eigh, Factorization
from wengert.dialects.rewriter import Rewriter
from wengert.passes.base import FunctionPass

Factorize = Callable[[Factorization, Value], Sequence[Value]]
"""Gives the stacked results of an op, for a stack of matrices."""


def stack_spectra(source: FuncOp, factorize: Factorize) -> FuncOp:
    return _StackSpectra.run(source, factorize)


def _is_stackable(op: Op) -> bool:
    return isinstance(op, SVD | Eigh) and not op.is_complex and all(op.matrix.shape)


class _WithStackedResults(Rewriter):
    """Copies a sample's ops, but takes the results of those in `stacked` from there."""

    def __init__(self, outer: Rewriter, stacked: Mapping[Op, Sequence[Value]], position: Value) -> None:
        super().__init__(dict(outer.values))
        self.stacked, self.position = stacked, position

    def rewrite(self, op: Op) -> Sequence[Value]:
        return [row(stack, self.position) for stack in self.stacked[op]] if op in self.stacked else self.copy(op)


class _StackSpectra(FunctionPass):
    def __init__(self, source: FuncOp, factorize: Factorize) -> None:
        super().__init__(source, factorize)
        self.factorize = factorize

    @staticmethod
    def concerns(op: Op) -> bool:
        return isinstance(op, Map) and any(map(_is_stackable, op.body))

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not (isinstance(op, Map) and self.concerns(op)):
            return self.copy(op)
        stacked: dict[Op, Sequence[Value]] = {}
        for inner in filter(_is_stackable, op.body):
            if isinstance(inner, Factorization) and (steps := _steps_to(inner, op)) is not None:
                with self.at(inner):
                    stacked[inner] = self.factorize(inner, self.stack(op, steps, inner.matrix, stacked))
        inputs = self.each(op.inputs)

        def build(arguments: Sequence[Value]) -> Sequence[Value]:
            op.describe_arguments(inputs, arguments)
            return _WithStackedResults(self, stacked, arguments[0]).inline(op.body, arguments)

        body = region(types_of(op.body.arguments), build, Nesting.LOOP)
        return emit(Map, inputs, types_of(op.outputs), op.parameters, [body])

    def stack(self, op: Map, steps: Sequence[Op], matrix: Value, stacked: Mapping[Op, Sequence[Value]]) -> Value:
        def iteration(i: Value, _: list[Value], rows: list[Value]) -> list[Value]:
            sample = _WithStackedResults(self, stacked, i)
            sample.bind([op.index, *(each.argument for each in op.rows)], [i, *rows])
            sample.walk(steps)
            return [sample[matrix]]

        return loop(Map, trip_count(op, self), (), self.each(each.tensor for each in op.rows), iteration)[0]


def _steps_to(target: Factorization, op: Map) -> list[Op] | None:
    """The ops of a sample that make its matrix, or `None` if they are safe only after an effect before them."""
    ops = list(op.body)
    needed, steps, is_safe = {target.matrix}, [], True
    for inner in reversed(ops[: ops.index(target)]):
        is_needed = not needed.isdisjoint(inner.outputs)
        if inner.effect is not Effect.NONE and (is_needed or not is_safe):
            return None
        if is_needed:
            needed.update(inner.needs())
            steps.append(inner)
            is_safe &= inner.speculatable
    return steps[::-1] if needed.isdisjoint(carry.argument for carry in op.carries) else None
