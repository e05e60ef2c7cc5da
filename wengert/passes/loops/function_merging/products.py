"""Choose the small products that are not worth code of their own. They call loops that all of one form share.

A product is much code: a nest of loops, or a line for each multiplication. That buys nothing where the lengths are too
short to fill the lanes and not known well enough to unroll, nor where the product runs once in a function that spends
its time elsewhere.
"""

from collections.abc import Sequence

from wengert.dialects.builder import emit
from wengert.dialects.contraction import Dot
from wengert.dialects.functions import FuncOp
from wengert.dialects.ir import Op, Value, types_of
from wengert.dialects.shapes import estimate
from wengert.passes.analysis.cost import elements, incidental
from wengert.passes.base import FunctionPass
from wengert.passes.loops.fusion.products import LONG_AXIS

FEWEST_LABELS, LEAST_WORK, MOST_WORK = 3, 16, 512
"""A shallower or smaller product is no more code than a call, and a larger one has time to repay its code."""


def share_products(source: FuncOp) -> FuncOp:
    chosen = incidental(source.body, lambda op: _is_small(op) and elements(op) >= LEAST_WORK)
    chosen += [op for op in source.body.nested() if _is_small(op) and any(None in v.shape for v in op.inputs)]
    return _Share.run(source, frozenset(chosen)) if chosen else source


def _is_small(op: Op) -> bool:
    if not isinstance(op, Dot) or op.result.dtype.kind != "f" or not op.result.shape:
        return False
    lengths = list(map(estimate, op.lengths.values()))
    return len(lengths) >= FEWEST_LABELS and max(lengths) < LONG_AXIS and elements(op) <= MOST_WORK


class _Share(FunctionPass):
    def rewritten(self, callee: FuncOp) -> FuncOp:
        return callee.variant(share_products, lambda: share_products(callee))

    def rewrite(self, op: Op) -> Sequence[Value]:
        (chosen,) = self.options
        if op not in chosen:
            return self.copy(op)
        return emit(Dot, self.each(op.inputs), types_of(op.outputs), {**op.parameters, "shared": True})
