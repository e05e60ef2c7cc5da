"""Keep the chain rule's guard against `0 * inf` off the hot path.

A run is the scalar arithmetic that depends on some `wg.chain` ops. It is first done with ordinary products. A
product that needed the guard is then a NaN, and every op of a run passes a NaN on. Only if one reaches the end is
the run done again, guarded. So the usual cost is one comparison for each value that leaves the run, and one branch.
"""

from collections.abc import Hashable, Iterable, Sequence
from functools import cache, reduce
from typing import cast

from wengert.dialects.control import branch
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.functions import FuncOp, call
from wengert.dialects.ir import Body, Op, Value
from wengert.dialects.primitives import bitwise_or, chain, fusible_multiply, is_nan
from wengert.dialects.rewriter import Rewriter
from wengert.passes.analysis.min_cut import choose
from wengert.passes.base import FunctionPass
from wengert.passes.common.outline import OutlinedOps

_KEEPS_NAN = {
    "add",
    "accumulate",
    "subtract",
    "multiply",
    "fusible_multiply",
    "chain",
    "divide",
    "negative",
    "square",
    "where",
    "convert",
}
"""Primitives whose result is NaN whenever an operand that matters is."""

GUARD_COST, BRANCH_COST = 4, 4
"""In additions: of guarding one product, and of the branch that stands in for the guards of a run."""
LONG_RUN = 128
"""A run of this many ops ends where nothing later goes on from it. LLVM is slow on a branch with many results."""


def guard_chains(source: FuncOp) -> FuncOp:
    return _Guard.run(source)


class _Unguarded(Rewriter):
    def rewrite(self, op: Op) -> Sequence[Value]:
        return [fusible_multiply(*self.each(op.inputs))] if isinstance(op, chain.op) else self.copy(op)


class _Guard(FunctionPass):
    def __init__(self, source: FuncOp) -> None:
        super().__init__(source)
        self.in_runs: set[Op] = set()
        self.functions: dict[Hashable, FuncOp] = {}
        self.positions_in = cache(_positions_in)

    @staticmethod
    def concerns(op: Op) -> bool:
        return isinstance(op, chain.op)

    def walk(self, ops: Iterable[Op]) -> None:
        run: list[Op] = []
        suspect: set[Value] = set()
        awaited: set[Op] = set()
        for op in ops:
            if len(run) >= LONG_RUN and not awaited:
                self.flush(run)
                run, suspect = [], set()
            touched = bool(suspect) and not suspect.isdisjoint(op.needs())
            if (touched or isinstance(op, chain.op)) and _continues(op):
                run.append(op)
                suspect.add(op.result)
                awaited.discard(op)
                awaited.update(filter(_continues, op.result.users))
                continue
            if touched:
                self.flush(run)
                run, suspect, awaited = [], set(), set()
            super().walk([op])
        self.flush(run)

    def flush(self, run: Sequence[Op]) -> None:
        members = set(run)
        self.in_runs |= members
        ends = [op.result for op in run if not members.issuperset(op.result.users)]
        if GUARD_COST * sum(isinstance(op, chain.op) for op in run) <= BRANCH_COST + len(ends):
            super().walk(run)
            return

        with self.at(run[0]):
            unguarded = _Unguarded(self.values)
            unguarded.walk(run)
            fast = unguarded.each(ends)
            has_nan = reduce(bitwise_or, map(is_nan, fast))
            self.bind(ends, branch(has_nan, lambda: self.redo(run, ends), lambda: fast, rare=True))

    def is_cheap(self, op: Op) -> bool:
        return isinstance(op, Elementwise) and op.cost == 1 and op not in self.in_runs

    def redo(self, run: Sequence[Op], ends: Sequence[Value]) -> Sequence[Value]:
        """The guarded run, as a call. It recomputes its cheap factors, so the hot path need not hold on to them."""
        produced = {op.result for op in run}
        needed = [value for op in run for value in op.inputs if value not in produced]
        positions = self.positions_in(cast(Body, run[0].parent))
        _, again = choose(needed, positions, self.is_cheap)
        outlined = OutlinedOps([*sorted(again, key=lambda op: positions[op.result]), *run], ends)
        return call(outlined.as_function("guarded", self.functions), self.each(outlined.passed))


def _positions_in(body: Body) -> dict[Value, int]:
    return {value: position for position, op in enumerate(body) for value in op.outputs}


def _continues(op: Op) -> bool:
    if not isinstance(op, Elementwise) or op.primitive.name not in _KEEPS_NAN:
        return False
    return op.result.dtype.kind == "f" and not op.result.shape
