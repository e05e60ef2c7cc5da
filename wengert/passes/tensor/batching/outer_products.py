"""A sum of outer products over the iterations of a loop, as one matrix product after it.

It is the gradient by a matrix that each step of a recurrence multiplies by. The loop then keeps two vectors, as its
tape does, where it had to read and write the whole matrix.
"""

from collections.abc import Sequence

from wengert.dialects.contraction import Dot, dot
from wengert.dialects.control import Carry, For, loop, trip_count
from wengert.dialects.ir import Op, Value
from wengert.dialects.primitives import accumulate
from wengert.dialects.rewriter import Rewriter
from wengert.passes.analysis.cost import iterations
from wengert.passes.base import FunctionPass
from wengert.passes.tensor.batching.rules import unused_label
from wengert.passes.thresholds import thresholds


def _is_outer_product(value: Value) -> bool:
    op = value.producer
    if not (isinstance(op, Dot) and op.chain and value.has_one_use()):
        return False
    left, right, result = (each.ty.size or 0 for each in (*op.inputs, value))
    return (
        all(each.shape for each in op.inputs)
        and left * right > 0
        and thresholds().matrix_side * (left + right) <= result
    )


def _terms(carry: Carry) -> dict[Op, Value]:
    """The outer product that each sum adds to a carry that is only added to."""
    found, total = dict[Op, Value](), carry.argument
    while total.has_one_use() and isinstance(op := total.users[0], accumulate.op) and op.parent is carry.argument.owner:
        (term,) = (value for value in op.inputs if value is not total)
        if _is_outer_product(term) and term.depth == total.depth:
            found[op] = term
        total = op.result
    return found if total is carry.yielded and total.has_one_use() else {}


class _WithoutTerms(Rewriter):
    def __init__(self, values: dict[Value, Value], terms: dict[Op, Value]) -> None:
        super().__init__(values)
        self.terms = terms

    def rewrite(self, op: Op) -> Sequence[Value]:
        return self.each(x for x in op.inputs if x is not self.terms[op]) if op in self.terms else self.copy(op)


class SumOuterProducts(FunctionPass):
    @staticmethod
    def concerns(op: Op) -> bool:
        is_long = isinstance(op, For) and iterations(op) >= thresholds().matrix_side
        return isinstance(op, For) and is_long and any(_terms(carry) for carry in op.carries if carry.start.ndim > 1)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not (isinstance(op, For) and self.concerns(op)):
            return self.copy(op)
        found = list(map(_terms, op.carries))
        terms = {addition: term for each in found for addition, term in each.items()}
        factors = list(dict.fromkeys(x for term in terms.values() if term.producer for x in term.producer.inputs))
        known = [row for row in op.rows if op.count.constant is not None and row.tensor.shape[0] == op.count.constant]
        stacks = {row.argument: self[row.tensor] for row in known}
        kept = [factor for factor in factors if factor not in stacks]

        def iteration(position: Value, carried: list[Value], rows: list[Value]) -> list[Value]:
            inner = _WithoutTerms(self.values, terms)
            return inner.inline(op.body, [position, *carried, *rows]) + inner.each(kept)

        inputs, count = self.each(op.inputs[1:]), len(op.outputs)
        starts, tensors = inputs[: op.carried], inputs[op.carried :]
        results = loop(For, trip_count(op, self), starts, tensors, iteration, resizes=True, **op.parameters)
        stacks |= dict(zip(kept, results[count:], strict=True))
        for position, each in enumerate(found):
            for product in (term.producer for term in each.values()):
                assert isinstance(product, Dot)
                (left, right, out), trip = product.labels, unused_label(product)
                total = dot(stacks[product.left], stacks[product.right], [trip + left, trip + right, out], chain=True)
                results[position] = accumulate(results[position], total)
        return results[:count]
