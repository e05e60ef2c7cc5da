"""Make the lengths of linear values known before the values are.

Transposition needs the lengths of each linear value, and never has the value. Forward mode gives its own tangents the
lengths of their primals, with `wg.assume_shape`. But a custom rule may reshape a tangent in a branch or a loop, and
then ask how long it is. Such a region is made to yield the lengths too, as integers, which go in the known half.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence

from wengert.dialects.builder import emit, region
from wengert.dialects.control import If, Loop, loop, trip_count
from wengert.dialects.derivatives import Checkpoint, Custom
from wengert.dialects.ir import Body, Extent, Op, Value, types_of
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import Dim, assume_shape, conform, shape_assumption, sizes
from wengert.passes.dce import eliminate_dead_code


def with_known_lengths(body: Body, linear: Collection[Value]) -> Body:
    """`body` itself, unless it would have to read a length off one of its `linear` values."""
    unnamed = {value for value in linear if value not in body.arguments and _is_unnamed(value)}
    if not unnamed:
        return body
    measured = region(types_of(body.arguments), lambda arguments: _Measure(unnamed, linear).inline(body, arguments))
    eliminate_dead_code(measured, keep_shapes=True)
    return measured


def _is_unnamed(value: Value) -> bool:
    if None not in value.shape or not any(isinstance(n, Extent) and n.tensor is value for n in value.extents):
        return False
    return shape_assumption(value) is None or any(isinstance(user, Dim) for user in value.users)


def _lengths(values: Iterable[Value]) -> list[Value]:
    return [length for value in values for length in sizes(value) if isinstance(length, Value)]


def _named(values: Sequence[Value], positions: Sequence[int], lengths: Iterator[Value]) -> list[Value]:
    """`values`, where those at `positions` are assumed to have the next `lengths`. It undoes `_lengths`."""
    return [
        assume_shape(value, [next(lengths) if n is None else n for n in value.shape]) if k in positions else value
        for k, value in enumerate(values)
    ]


class _Measure(Rewriter):
    def __init__(self, unnamed: Collection[Value], linear: Collection[Value]) -> None:
        super().__init__()
        self.unnamed = unnamed
        self.linear = linear

    def rewrite(self, op: Op) -> Sequence[Value]:
        match op:
            case If() | Checkpoint() if positions := [k for k, value in enumerate(op.outputs) if value in self.unnamed]:
                return self.once(op, positions)
            case Loop() if positions := self.resized(op):
                return self.loop(op, positions)
            case Custom() if any(operand in self.linear for operand in op.inputs):
                return self.inline(op.body, self.each(op.inputs))
        return self.copy(op)

    def resized(self, op: Loop) -> list[int]:
        ends = [(carry.argument, carry.result) for carry in op.carries]
        return [k for k, pair in enumerate(ends) if any(value in self.unnamed for value in pair)]

    def once(self, op: Op, positions: Sequence[int]) -> Sequence[Value]:
        def arm(body: Body) -> Body:
            def build(_: Sequence[Value]) -> list[Value]:
                results = self.inline(body, ())
                return results + _lengths(results[k] for k in positions)

            return region((), build)

        bodies, count = list(map(arm, op.bodies)), len(op.outputs)
        results = emit(type(op), self.each(op.inputs), types_of(bodies[0].yielded), op.parameters, bodies)
        return _named(results[:count], positions, iter(results[count:]))

    def loop(self, op: Loop, positions: Sequence[int]) -> Sequence[Value]:
        count, starts = op.carried, self.each(carry.start for carry in op.carries)
        lengths = _lengths(starts[k] for k in positions)

        def iteration(index: Value, carried: list[Value], rows: list[Value]) -> list[Value]:
            results = self.inline(op.body, [index, *_named(carried[:count], positions, iter(carried[count:])), *rows])
            following = _lengths(conform(results[k], starts[k].shape) for k in positions)
            return [*results[:count], *following, *results[count:]]

        tensors = self.each(rows.tensor for rows in op.rows)
        parameters = op.parameters_for([*range(count), *[None] * len(lengths)])
        results = loop(type(op), trip_count(op, self), starts + lengths, tensors, iteration, resizes=True, **parameters)
        return _named(results[:count], positions, iter(results[count:])) + results[count + len(lengths) :]
