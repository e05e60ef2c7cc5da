"""Work on a large transposed view is done on what it views, and the result is transposed, so loops follow memory."""

from collections.abc import Sequence

from wengert.dialects.contraction import Reduce, reduce
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.ir import Op, Value
from wengert.dialects.shapes import Broadcast, Transpose, estimated_size, inverse_order, transpose
from wengert.passes.base import FunctionPass
from wengert.passes.thresholds import thresholds


def _common_order(operands: Sequence[Value]) -> tuple[int, ...] | None:
    """That of the transposes, if every operand with elements of its own is one, and they move the last axis."""
    ops = [value.producer for value in operands if value.shape and not isinstance(value.producer, Broadcast)]
    orders = {op.order if isinstance(op, Transpose) else None for op in ops}
    if len(orders) != 1 or (order := orders.pop()) is None or not isinstance(op := ops[0], Transpose):
        return None
    is_long = None not in op.source.shape and (op.source.shape[-1] or 0) >= thresholds().long_axis
    is_large = estimated_size(op.source) >= thresholds().cached_elements
    return order if order[-1] != len(order) - 1 and is_long and is_large else None


class KeepLayout(FunctionPass):
    @staticmethod
    def concerns(op: Op) -> bool:
        return isinstance(op, Elementwise | Reduce) and _common_order(op.inputs) is not None

    def rewrite(self, op: Op) -> Sequence[Value]:
        operands = self.each(op.inputs)
        if not isinstance(op, Elementwise | Reduce) or (order := _common_order(operands)) is None:
            return self.copy(op)
        stored = [transpose(value, inverse_order(order)) if value.shape else value for value in operands]
        if isinstance(op, Elementwise):
            return [transpose(op.primitive(*stored, dtype=op.result.dtype), order)]
        total = reduce(stored[0], [order[axis] for axis in op.axes], op.combiner)
        return [transpose(total, inverse_order(inverse_order([order[axis] for axis in op.kept])))]
