"""Keep the chain rule's guard against `0 * inf` off the hot path.

A run of arithmetic that starts from `wg.chain` ops is first done with ordinary products. A product that needed the
guard is then a NaN, and a NaN reaches the end of the run. Only if one does is the run done again, guarded.
"""

from collections.abc import Iterable, Sequence
from functools import reduce

from wengert.dialects.control import branch
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.functions import Function
from wengert.dialects.ir import Op, Value
from wengert.dialects.primitives import bitwise_or, chain, is_nan, multiply
from wengert.dialects.rewriter import Rewriter
from wengert.passes.base import FunctionPass

_KEEPS_NAN = {
    "add",
    "accumulate",
    "subtract",
    "multiply",
    "chain",
    "divide",
    "negative",
    "square",
    "where",
    "convert",
}
"""Primitives whose result is NaN whenever an operand that matters is."""

GUARD_COST, BRANCH_COST = 4, 4


def guard_chains(source: Function) -> Function:
    return _Guard.run(source)


class _Unguarded(Rewriter):
    def rewrite(self, op: Op) -> Sequence[Value]:
        return [multiply(*self.each(op.inputs))] if isinstance(op, chain.op) else self.copy(op)


class _Guard(FunctionPass):
    @staticmethod
    def concerns(op: Op) -> bool:
        return isinstance(op, chain.op)

    def walk(self, ops: Iterable[Op]) -> None:
        run: list[Op] = []
        suspect: set[Value] = set()
        for op in ops:
            touched = bool(suspect) and not suspect.isdisjoint(op.needs())
            if (touched or isinstance(op, chain.op)) and _continues(op):
                run.append(op)
                suspect.add(op.result)
                continue
            if touched:
                self.flush(run)
                run, suspect = [], set()
            super().walk([op])
        self.flush(run)

    def flush(self, run: Sequence[Op]) -> None:
        members = set(run)
        ends = [op.result for op in run if not members.issuperset(op.result.users)]
        if GUARD_COST * sum(isinstance(op, chain.op) for op in run) <= BRANCH_COST + len(ends):
            super().walk(run)
            return

        def results(rewriter: Rewriter) -> list[Value]:
            rewriter.walk(run)
            return rewriter.each(ends)

        with self.at(run[0]):
            fast = results(_Unguarded(self.values))
            spoiled = reduce(bitwise_or, map(is_nan, fast))
            self.bind(ends, branch(spoiled, lambda: results(Rewriter(self.values)), lambda: fast, rare=True))


def _continues(op: Op) -> bool:
    if not isinstance(op, Elementwise) or op.primitive.name not in _KEEPS_NAN:
        return False
    return op.result.dtype.kind == "f" and not op.result.shape
