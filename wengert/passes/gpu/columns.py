"""A loop that treats each element of its arrays alone, as `cumsum` along an axis does, becomes a loop for each element.

Each then has a thread, in one launch. Otherwise every iteration would be a launch.
"""

import math
from collections.abc import Sequence

from wengert.dialects.builder import emit
from wengert.dialects.control import For, Map, loop, trip_count
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.functions import FuncOp
from wengert.dialects.indexing import Slice, element
from wengert.dialects.ir import Effect, Op, Size, Value
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import Broadcast, reshape, sizes, transpose
from wengert.dialects.types import scalar
from wengert.passes.base import FunctionPass


def by_columns(source: FuncOp) -> FuncOp:
    return _Columns.run(source)


def _is_columnwise(op: Op) -> bool:
    if not isinstance(op, For) or not op.carries or not (shape := op.carries[0].start.shape) or not all(shape):
        return False

    def is_alone(inner: Op) -> bool:
        if isinstance(inner, Elementwise):
            return inner.result.shape in ((), shape)
        is_view = isinstance(inner, Slice | Broadcast) and inner.result.shape == shape
        arrays = [value for value in (*inner.inputs, *(() if is_view else inner.outputs)) if value.shape]
        return inner.effect is Effect.NONE and not inner.regions and all(x.depth < op.index.depth for x in arrays)

    has_one_shape = all(value.shape == shape for value in op.body.yielded)
    return has_one_shape and all(each.argument.shape in ((), shape) for each in op.rows) and all(map(is_alone, op.body))


class _OneElement(Rewriter):
    """Copies a loop's body for the element at one position."""

    def __init__(self, outer: Rewriter, position: Sequence[Size]) -> None:
        super().__init__(dict(outer.values))
        self.position = position

    def own(self, old: Value) -> Value:
        return element(self[old], self.position) if self[old].shape else self[old]

    def rewrite(self, op: Op) -> Sequence[Value]:
        if isinstance(op, Elementwise):
            return emit(type(op), list(map(self.own, op.inputs)), [scalar(op.result.dtype)], op.parameters)
        return self.copy(op)


class _Columns(FunctionPass):
    concerns = staticmethod(_is_columnwise)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if isinstance(op, Map):  # its samples keep the threads busy
            return Rewriter(self.values).copy(op)
        if not (isinstance(op, For) and _is_columnwise(op)):
            return self.copy(op)
        shape, count = sizes(self[op.carries[0].start]), trip_count(op, self)

        def column(flat: Value, *_: object) -> list[Value]:
            first, *others = (flat // math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
            position = [first, *(place % length for place, length in zip(others, shape[1:], strict=True))]
            one, tensors = _OneElement(self, position), self.each(each.tensor for each in op.rows)

            def iteration(i: Value, carried: list[Value], _: object) -> list[Value]:
                one.bind(op.body.arguments, [i, *carried, *(element(x, [i, *position][: x.ndim]) for x in tensors)])
                one.walk(op.body)
                return list(map(one.own, op.body.yielded))

            return loop(For, count, [one.own(carry.start) for carry in op.carries], (), iteration, reverse=op.reverse)

        found = loop(Map, math.prod(shape), (), (), column)
        stacks = [reshape(transpose(x, [1, 0]), [sizes(x)[1], *shape]) for x in found[op.carried :]]
        return [*(reshape(x, shape) for x in found[: op.carried]), *stacks]
