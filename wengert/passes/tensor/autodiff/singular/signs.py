"""Which values can be shown never to be negative, or never to be zero, whatever the function's arguments are.

Underflow is left out of account. A value that is zero only by underflow is at no singular point.
"""

from enum import IntEnum

from wengert.dialects import primitives as p
from wengert.dialects.contraction import Dot, Reduce
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.indexing import Gather, Slice
from wengert.dialects.ir import Op, Value
from wengert.dialects.shapes import AssumeShape, Broadcast, Reshape, Transpose


class Sign(IntEnum):
    ANY = 0
    NONNEGATIVE = 1
    POSITIVE = 2


class Signs:
    """`follow` is called for each op in order."""

    def __init__(self) -> None:
        self._found: dict[Value, Sign] = {}

    def __getitem__(self, value: Value) -> Sign:
        if value.constant is None:
            return self._found.get(value, Sign.ANY)
        return Sign(int((value.constant >= 0).all()) + int((value.constant > 0).all()))

    def follow(self, op: Op) -> None:
        if op.result.dtype.kind == "f" and (sign := self._of(op)):
            self._found[op.result] = sign

    def _of(self, op: Op) -> Sign:
        if isinstance(op, AssumeShape | Broadcast | Reshape | Transpose | Slice | Gather | Reduce):
            return self[op.inputs[0]]
        if _is_square(op):
            return max(self[op.inputs[0]], Sign.NONNEGATIVE)
        if not isinstance(op, Elementwise):
            return Sign.ANY
        signs = [self[x] for x in op.inputs[op.primitive.conditions :]]
        if op.primitive in (p.exp, p.exp2, p.cosh):
            return Sign.POSITIVE
        if op.primitive in (p.absolute, p.sqrt, p.hypot):
            return max(*signs, Sign.NONNEGATIVE)
        if op.primitive in (p.add, p.accumulate):
            return min(signs) and max(signs)
        if op.primitive in (p.multiply, p.fusible_multiply, p.divide, p.minimum, p.where, p.convert):
            return min(signs)
        return max(signs) if op.primitive is p.maximum else signs[0] if op.primitive is p.power else Sign.ANY


def _is_square(op: Op | None) -> bool:
    """Or for a product of matrices, a sum of squares."""
    is_product = isinstance(op, p.multiply.op) or (isinstance(op, Dot) and op.labels[0] == op.labels[1])
    return isinstance(op, p.square.op) or (op is not None and is_product and op.inputs[0] is op.inputs[1])
