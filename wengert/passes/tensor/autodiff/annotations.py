"""Once every derivative is taken, the ops that only told them what to do give way to what they mean."""

from collections.abc import Sequence

from wengert.dialects.builder import index
from wengert.dialects.derivatives import (
    Adjoint,
    Annotation,
    Linear,
    SelfAdjoint,
)
from wengert.dialects.ir import Op, Value
from wengert.dialects.primitives import (
    deferred,
    inner_point,
    leap,
    nearby,
    singular_where,
    singular_within,
    stop_gradient,
    straight_through,
)
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import broadcast_like, full, shape_assumption, zeros_like
from wengert.passes.base import FunctionPass

_FIRST_OPERAND = straight_through.op, stop_gradient.op, deferred.op, nearby.op, inner_point.op
_LAST_OPERAND = singular_where.op, singular_within.op, leap.op


class DropAnnotations(FunctionPass):
    @staticmethod
    def concerns(op: Op) -> bool:
        return isinstance(op, (Annotation, Adjoint, *_FIRST_OPERAND, *_LAST_OPERAND))

    def rewrite(self, op: Op) -> Sequence[Value]:
        match op:
            case SelfAdjoint(arbitrary=True):
                return [zeros_like(self[op.inputs[0]])]
            case Annotation():
                return self.inline(op.body, self.each(op.inputs))
            case _ if isinstance(op, _LAST_OPERAND):
                return [self.picked(op, -1)]
            case _ if isinstance(op, _FIRST_OPERAND):
                return [self.picked(op, 0)]
            case Linear():
                return Rewriter(self.values).copy(op)  # it leaves the function, to be applied later
            case Adjoint():  # only one whose tangents all folded to zero is still here
                return list(map(self.zeros, op.outputs))
        return self.copy(op)

    def picked(self, op: Op, position: int) -> Value:
        """One operand in place of the result. It may be a scalar where the other is a tensor."""
        operands = self.each(op.inputs)
        return broadcast_like(operands[position], max(operands, key=lambda value: value.ndim))

    def zeros(self, result: Value) -> Value:
        named = shape_assumption(result)
        lengths = named.sizes if named else [index(0) if n is None else n for n in result.shape]
        return full(list(map(self.size, lengths)), 0, result.dtype)
