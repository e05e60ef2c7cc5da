"""Inlining, and the simplification that comes of rebuilding: folding, CSE, hoisting and dead code removal.

A call stays only when inlining would copy a lot of code. What stays has a signature of small static tensors, so
later passes can pass its arguments as scalars. Or else it is a subroutine, whose work dwarfs what fusion and in-place
updates lose at its boundary.
"""

from collections import Counter
from collections.abc import Sequence

from wengert.dialects.functions import Call, FuncOp, reachable
from wengert.dialects.ir import Op, Value
from wengert.passes.analysis.cost import op_count
from wengert.passes.base import FunctionPass
from wengert.passes.thresholds import thresholds


def simplify(source: FuncOp) -> FuncOp:
    return _Inline.run(source, _worth_keeping(source))


def inline_calls(source: FuncOp) -> FuncOp:
    """`simplify`, for a function that has just been built and so has nothing else to gain."""
    return simplify(source) if source.callees() else source


def inline_all(source: FuncOp) -> FuncOp:
    return _Inline.run(source, frozenset())


def _worth_keeping(root: FuncOp) -> frozenset[FuncOp]:
    functions = reachable([root])
    sites = Counter(callee for caller in functions for callee in caller.callees())
    kept: set[FuncOp] = set()
    size: dict[FuncOp, int] = {}
    for found in functions:
        body = found.body
        size[found] = op_count(body) + sum(size[callee] for callee in found.callees() if callee not in kept)
        lengths = [value.ty.size for value in (*body.arguments, *body.yielded)]
        most = max(thresholds().call_elements, (size[found] - 256) // 2)  # a large body repays passing more
        small = all(length is not None and length <= most for length in lengths)
        is_repeated = (sites[found] - 1) * size[found] > thresholds().inlined_ops
        if found.is_subroutine or (small and is_repeated):
            kept.add(found)
    return frozenset(kept)


class _Inline(FunctionPass):
    def rewrite(self, op: Op) -> Sequence[Value]:
        (kept,) = self.options
        if isinstance(op, Call) and op.callee not in kept:
            return self.inline(op.callee.body, self.each(op.inputs))
        return self.copy(op)
