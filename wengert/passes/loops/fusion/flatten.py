"""Collapse a loop nest over many short rows into one map, if it treats all their elements alike.

A vector can then span several rows, and every lane is used.
"""

import math
from collections.abc import Sequence

from wengert.dialects.control import Map, loop
from wengert.dialects.indexing import Slice, Update, element
from wengert.dialects.ir import Op, Value
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import Concatenate, reshape, static_shape
from wengert.passes.analysis.cost import iterations
from wengert.passes.base import FunctionPass
from wengert.passes.thresholds import thresholds


def _loop_nest(op: Map) -> list[Map]:
    """The perfect loop nest that starts at `op`."""
    inner = next(iter(op.body), None)
    if isinstance(inner, Map) and inner.next_op is op.body.terminator and op.defers_to(inner):
        return [op, *_loop_nest(inner)]
    return [op]


def _flat_reads(nest: Sequence[Map]) -> list[Op] | None:
    """Its reads of tensors of its own shape, if it has no other use for its indices."""
    indices, body = tuple(op.index for op in nest), nest[-1].body
    shape = tuple(op.count.constant for op in nest)
    is_static = None not in shape and all(None not in result.shape for result in nest[0].outputs)
    if not is_static or any(op.rows for op in nest) or any(value.shape for value in body.yielded):
        return None
    inside = body.defined()
    users = [op for op in body.nested_with_yields() if any(index in op.inputs for index in indices)]
    is_flat = all(
        isinstance(op, Slice)
        and op.inputs[1:] == indices
        and (op.source.shape, op.result.shape) == (shape, ())
        and op.source not in inside
        for op in users
    )
    return users if is_flat else None


class _Iteration(Rewriter):
    def __init__(self, values: dict[Value, Value], reads: dict[Op, Value], position: Value) -> None:
        super().__init__(values)
        self.reads = reads
        self.position = position

    def rewrite(self, op: Op) -> Sequence[Value]:
        return [element(self.reads[op], [self.position])] if op in self.reads else self.copy(op)


class Flatten(FunctionPass):
    @staticmethod
    def concerns(op: Op) -> bool:
        if not isinstance(op, Map) or len(nest := _loop_nest(op)) == 1:
            return False
        *outer, row = map(iterations, nest)
        has_short_rows = row <= thresholds().flattened_row and math.prod(outer) >= thresholds().many_samples
        # A flat result could not be built in a window of another tensor.
        is_piece = any(isinstance(user, Concatenate | Update) for _, result in op.stacks for user in result.users)
        return has_short_rows and not is_piece and _flat_reads(nest) is not None

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not (isinstance(op, Map) and self.concerns(op)):
            return self.copy(op)
        nest = _loop_nest(op)
        count, body = math.prod(map(iterations, nest)), nest[-1].body
        flat = {read: reshape(self[read.inputs[0]], [count]) for read in _flat_reads(nest) or ()}

        def iteration(position: Value, totals: list[Value], _: list[Value]) -> list[Value]:
            return _Iteration(self.values, flat, position).inline(body, [position, *totals])

        results = loop(Map, count, self.each(op.inputs[1:]), (), iteration, **op.parameters)
        return [
            reshape(new, static_shape(old)) if old.shape else new for old, new in zip(op.outputs, results, strict=True)
        ]
