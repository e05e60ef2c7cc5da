"""Choose the small products that are not worth code of their own. Similar ones call the same loops.

A product is much code: a loop nest, or an op for each multiplication. That gains nothing where the lengths are too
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
from wengert.passes.thresholds import thresholds


def share_products(source: FuncOp) -> FuncOp:
    least, _ = thresholds().shared_product_work
    chosen = incidental(source.body, lambda op: _is_small(op) and elements(op) >= least)
    chosen += [op for op in source.body.nested() if _is_small(op) and any(None in v.shape for v in op.inputs)]
    return _MarkShared.run(source, frozenset(chosen)) if chosen else source


def _is_small(op: Op) -> bool:
    if not isinstance(op, Dot) or op.result.dtype.kind != "f" or not op.result.shape:
        return False
    lengths, (_, most) = list(map(estimate, op.lengths.values())), thresholds().shared_product_work
    is_deep = len(lengths) >= 3  # two loops are no more code than a call
    return is_deep and max(lengths) < thresholds().long_axis and elements(op) <= most


class _MarkShared(FunctionPass):
    def rewritten(self, callee: FuncOp) -> FuncOp:
        return callee.variant(share_products, lambda: share_products(callee))

    def rewrite(self, op: Op) -> Sequence[Value]:
        (chosen,) = self.options
        if op not in chosen:
            return self.copy(op)
        return emit(Dot, self.each(op.inputs), types_of(op.outputs), {**op.parameters, "shared": True})
