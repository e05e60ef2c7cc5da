"""The square of a norm or of an `abs` is smooth at zero, and its derivatives need no root.

So it takes them from what is under the root, through views and factors too. Its value keeps its bits. This is for the
inner one of nested derivatives: the conventions get a first derivative right.
"""

from collections.abc import Sequence

from wengert.dialects import primitives as p
from wengert.dialects.builder import emit, region
from wengert.dialects.functions import contains
from wengert.dialects.indexing import Gather, Slice
from wengert.dialects.ir import Body, Op, Value, types_of
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import AssumeShape, Broadcast, Reshape, Transpose, broadcast_like
from wengert.passes.dce import eliminate_dead_code
from wengert.passes.tensor.autodiff.singular.signs import Signs


def without_squared_roots(body: Body) -> Body:
    if not contains(body, lambda op: isinstance(op, p.sqrt.op | p.absolute.op | p.hypot.op)):
        return body
    result = region(types_of(body.arguments), lambda arguments: _Squares().inline(body, arguments))
    eliminate_dead_code(result)
    return result


class _Squares(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.signs = Signs()
        self.squares: dict[Value, Value] = {}
        """A smooth formula for the square of each root. Most are never used."""

    def rewrite(self, op: Op) -> Sequence[Value]:
        results = self.copy(op)
        if op.regions or len(results) != 1 or op.result.dtype.kind != "f":
            return results
        self.signs.follow(op)
        is_square = isinstance(op, p.square.op) or (isinstance(op, p.multiply.op) and len(set(op.inputs)) == 1)
        if is_square and op.inputs[0] in self.squares:
            return [p.straight_through(results[0], self.squares[op.inputs[0]])]
        if (square := self.square_of(op)) is not None:
            self.squares[op.result] = broadcast_like(square, results[0])
        return results

    def square_of(self, op: Op) -> Value | None:
        operands = self.each(op.inputs)
        if isinstance(op, p.sqrt.op):
            return operands[0] if self.signs[op.inputs[0]] else None
        if isinstance(op, p.absolute.op):
            return p.square(operands[0])
        if isinstance(op, p.hypot.op):
            return p.square(operands[0]) + p.square(operands[1])
        if isinstance(op, p.multiply.op):
            for root, factor in (op.inputs, op.inputs[::-1]):
                if root in self.squares:
                    return self.squares[root] * self[factor] * self[factor]
        if not op.inputs or (square := self.squares.get(op.inputs[0])) is None:
            return None
        if isinstance(op, p.divide.op):
            return square / operands[1] / operands[1]
        if isinstance(op, AssumeShape | Broadcast | Reshape | Transpose | Slice | Gather):
            return emit(type(op), [square, *operands[1:]], [op.result.ty], op.parameters)[0]
        return square if isinstance(op, p.negative.op | p.straight_through.op) else None
