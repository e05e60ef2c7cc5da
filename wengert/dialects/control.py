"""Branches and loops.

All loops have one signature. The operands are the trip count, the starts of the *carries*, and tensors to take
*rows* from. The body gets the index, the carries and one row of each tensor. It yields the next carries, and
then rows, which are *stacked* along a new first axis. The results are the last carries and the stacks.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from wengert.dialects import ranges
from wengert.dialects.builder import Nesting, Scope, current, emit, index, known, region
from wengert.dialects.contraction import COMBINERS
from wengert.dialects.indexing import element
from wengert.dialects.ir import Extent, Input, Op, Parameter, Size, Value, expect, require, types_of
from wengert.dialects.primitives import where
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import AssumeShape, assume_shape, conform, sizes, without_assumptions
from wengert.dialects.types import FLAG, INDEX, tensor

UNBOUNDED = 2**62
"""The trip count of a `while` that only its condition ends."""


class If(Op):
    """Runs the first region if the condition holds, and the second if not. `rare` says that it seldom holds."""

    name = "wg.if"
    region_count = 2
    condition = Input(0)
    rare = Parameter[bool](False)

    def check(self) -> None:
        expect("operands of type", [FLAG], types_of(self.inputs))
        for body in self.bodies:
            expect("a branch with the arguments", (), body.arguments)
            expect("a branch that yields", types_of(self.outputs), types_of(body.yielded))

    def flows(self) -> Iterable[tuple[Value, Value]]:
        yield from super().flows()
        for body in self.bodies:
            yield from zip(body.yielded, self.outputs, strict=True)

    def fold(self) -> Sequence[Value] | None:
        """Take a constant condition's branch. A result that neither branch computes needs no branch."""
        if self.condition.constant is not None:
            return Rewriter().inline(self.bodies[not self.condition.constant], ())
        pairs = list(zip(*(body.yielded for body in self.bodies), strict=True))
        depth = len(current().scopes)
        computed = [
            k
            for k, (a, b) in enumerate(pairs)
            if a is not b and (a.shape or a.ty.is_buffer or max(a.depth, b.depth) >= depth)
        ]
        if len(computed) == len(pairs):
            return None
        bodies = self.bodies
        for body in bodies:
            body.terminator.operands = [body.yielded[k] for k in computed]
            self.detach_region(0).detach_block(body)
        found = iter(emit(If, self.inputs, [self.outputs[k].ty for k in computed], self.parameters, bodies))
        return [
            a if a is b else next(found) if k in computed else where(self.condition, a, b)
            for k, (a, b) in enumerate(pairs)
        ]


def branch(
    condition: Value,
    then: Callable[[], Sequence[Value]],
    otherwise: Callable[[], Sequence[Value]],
    rare: bool = False,
) -> Sequence[Value]:
    if condition.constant is not None:
        return then() if condition.constant else otherwise()
    bodies = [region((), lambda _: then()), region((), lambda _: otherwise())]
    return emit(If, [condition], types_of(bodies[0].yielded), {"rare": rare}, bodies)


class Carry(NamedTuple):
    start: Value
    argument: Value
    yielded: Value
    result: Value


class RowInput(NamedTuple):
    tensor: Value
    argument: Value


class Stack(NamedTuple):
    yielded: Value
    result: Value


class Loop(Op):
    region_count = 1
    repeats = True
    count = Input(0)
    carried = Parameter[int](0)

    @property
    def index(self) -> Value:
        return self.body.arguments[0]

    @property
    def carries(self) -> list[Carry]:
        body = self.body
        parts = zip(self.inputs[1:], body.arguments[1:], body.yielded, self.outputs[: self.carried], strict=False)
        return [Carry(*part) for part in parts]

    @property
    def rows(self) -> list[RowInput]:
        first = 1 + self.carried
        return [RowInput(*part) for part in zip(self.inputs[first:], self.body.arguments[first:], strict=True)]

    @property
    def stacks(self) -> list[Stack]:
        first = self.carried
        return [Stack(*part) for part in zip(self.body.yielded[first:], self.outputs[first:], strict=True)]

    def parameters_for(self, carries: Iterable[int | None]) -> dict[str, Any]:
        """The parameters of a loop like this one, with the carries at these positions. `None` is a new sum."""
        return {**self.parameters, "carried": len(list(carries))}

    def is_pinned(self, position: int) -> bool:
        """Whether a carry means something to the loop itself, and so must stay."""
        return False

    def check(self) -> None:
        expect("a count and an index of type", [INDEX, INDEX], [self.count.ty, self.index.ty])
        expect("a number of carries of", self.carried, len(self.carries))
        for carry in self.carries:
            expect("a carry that keeps the type", [carry.start.ty] * 4, types_of(carry))
        for source, argument in self.rows:
            require(bool(source.shape), "a tensor to take rows from", source.ty)
            expect("a row of type", tensor(source.dtype, source.shape[1:]), argument.ty)
        for piece, result in self.stacks:
            expect("a stack of type", tensor(piece.dtype, (result.shape[0], *piece.shape)), result.ty)
            require(None not in piece.shape or isinstance(piece.producer, AssumeShape), "tied lengths", piece.ty)

    def flows(self) -> Iterable[tuple[Value, Value]]:
        for start, argument, yielded, result in self.carries:
            yield from ((start, argument), (yielded, argument), (argument, result), (self.count, argument))
        yield from self.rows
        for yielded, result in self.stacks:
            yield from ((yielded, result), (self.count, result))

    def extents_of(self, result: Value) -> Sequence[Size | Extent] | None:
        position = self.outputs.index(result)
        return None if position < self.carried else [self.count, *self.body.yielded[position].extents]

    @classmethod
    def describe_arguments(cls, inputs: Sequence[Value], arguments: Sequence[Value]) -> None:
        arguments[0].limit = inputs[0]
        arguments[0].bounds = 0, max(ranges.interval(inputs[0])[1] - 1, 0)
        arguments[0].name_hint = "ijkl"[min(arguments[0].depth - 1, 3)]
        for source, argument in zip(inputs[1:], arguments[1:], strict=False):
            if source.ndim > argument.ndim:  # a row, and not a carry
                argument.bounds = source.bounds

    def fold(self) -> Sequence[Value] | None:
        """Drop the carries that never change."""
        for piece, result in self.stacks:
            result.bounds = piece.bounds
        carries = self.carries
        changing = [
            k
            for k, (start, argument, yielded, _) in enumerate(carries)
            if self.is_pinned(k) or (without_assumptions(yielded) is not argument and yielded is not start)
        ]
        if len(changing) == len(carries):
            return None

        def merged(values: Sequence[Value]) -> list[Value]:
            rest = iter(values)
            return [next(rest) if k in changing else carry.start for k, carry in enumerate(carries)] + [*rest]

        def build(arguments: Sequence[Value]) -> Sequence[Value]:
            self.describe_arguments(self.inputs, arguments)
            yielded = Rewriter().inline(self.body, [arguments[0], *merged(arguments[1:])])
            return [yielded[k] for k in changing] + yielded[len(carries) :]

        starts = [carries[k].start for k in changing]
        body = region([INDEX, *types_of(starts), *(rows.argument.ty for rows in self.rows)], build, Nesting.LOOP)
        inputs = [self.count, *starts, *(rows.tensor for rows in self.rows)]
        types = types_of([*starts, *self.outputs[len(carries) :]])
        return merged(emit(type(self), inputs, types, self.parameters_for(changing), [body]))


class For(Loop):
    """Runs its iterations in order, or with `reverse`, from the last index down."""

    name = "wg.for"
    reverse = Parameter[bool](False)


class While(Loop):
    """Also stops as soon as its first carry is false. It has no rows or stacks."""

    name = "wg.while"

    def is_pinned(self, position: int) -> bool:
        return position == 0

    def check(self) -> None:
        super().check()
        expect("a first carry of type", FLAG, self.carries[0].start.ty)
        require(not self.rows and not self.stacks, "no rows or stacks", "some")

    def flows(self) -> Iterable[tuple[Value, Value]]:
        yield from super().flows()
        condition, *others = self.carries
        yield from ((condition.argument, carry.argument) for carry in others)


class Unordered(Loop):
    """A loop whose iterations are independent, so that they may run in any order, or at once.

    Its carries are accumulators: an iteration only combines something into each, and never looks at it.
    """

    combiners = Parameter[tuple[str, ...]](())
    """One for each carry. Empty if all are sums."""

    def combiner(self, position: int | None) -> str:
        return self.combiners[position] if self.combiners and position is not None else "accumulate"

    def defers_to(self, inner: "Unordered") -> bool:
        """Whether an iteration hands its accumulators and rows to this loop inside it, and yields only its results."""
        passes_all = inner.inputs[1:] == self.body.arguments[1:] and tuple(inner.outputs) == tuple(self.body.yielded)
        return passes_all and inner.combiners == self.combiners

    def parameters_for(self, carries: Iterable[int | None]) -> dict[str, Any]:
        return {**self.parameters, **combining([self.combiner(position) for position in carries])}

    def check(self) -> None:
        super().check()
        require(set(self.combiners) <= set(COMBINERS), f"combiners among {COMBINERS}", self.combiners)
        require(len(self.combiners) in (0, self.carried), "a combiner for each carry", self.combiners)


def combining(combiners: Sequence[str]) -> dict[str, Any]:
    """The parameters of an unordered loop with these accumulators."""
    return {"carried": len(combiners), "combiners": tuple(combiners) if set(combiners) - {"accumulate"} else ()}


class Map(Unordered):
    """The region is one sample of a batch.

    With `directions`, the samples are the tangents or cotangents of one computation, and share its primal.
    """

    name = "wg.map"
    directions = Parameter[bool](False)


def deciders(op: Op) -> Sequence[Value]:
    """The values that say whether, and how often, the regions of a branch or a loop run. Other ops have none."""
    if isinstance(op, While):
        return [op.count, op.carries[0].argument]
    return op.inputs[:1] if isinstance(op, If | Loop) else ()


class RaggedError(Exception):
    """The rows of a stack may differ in length from iteration to iteration."""


Iteration = Callable[[Value, list[Value], list[Value]], Sequence[Value]]
"""Builds a loop's body from the index, the carries and the rows. It gives the next carries, and rows to stack."""


def loop(
    kind: type[Loop],
    count: Size,
    starts: Sequence[Value],
    tensors: Sequence[Value],
    iteration: Iteration,
    resizes: bool = False,
    **parameters: Any,
) -> list[Value]:
    """A loop's last carries, and then its stacks. Carries keep their lengths unless it `resizes` them."""
    carried, inputs = len(starts), [index(count), *starts, *tensors]
    lengths = [None if resizes else sizes(start) for start in starts] + [sizes(source)[1:] for source in tensors]

    def named(values: Iterable[Value]) -> list[Value]:
        return [value if n is None else assume_shape(value, n) for value, n in zip(values, lengths, strict=False)]

    types = [INDEX, *types_of(starts), *(tensor(source.dtype, source.shape[1:]) for source in tensors)]
    with Scope(types, Nesting.LOOP) as scope:
        kind.describe_arguments(inputs, scope.arguments)
        arguments = named(scope.arguments[1:])
        yielded = iteration(scope.arguments[0], arguments[:carried], arguments[carried:])
        following = [conform(value, start.shape) for value, start in zip(yielded, starts, strict=False)]
        pieces = [_stackable(piece) for piece in yielded[carried:]]
        body = scope.close([*following, *pieces])
    length = None if isinstance(count, Value) else count
    stacks = [tensor(piece.dtype, (length, *piece.shape)) for piece in pieces]
    results = emit(kind, inputs, types_of(starts) + stacks, {**parameters, "carried": carried}, [body])
    return [*named(results[:carried]), *results[carried:]]


Position = tuple[Size, ...]


def generate(lengths: Sequence[Size], compute: Callable[[Position], Value], outer: Position = ()) -> Value:
    """The tensor whose element at each position is `compute` of it, as a nest of maps."""
    if not lengths:
        return compute(outer)
    return loop(Map, lengths[0], (), (), lambda i, *_: [generate(lengths[1:], compute, (*outer, i))])[0]


def laid_out(view: Value) -> Value:
    """A copy of `view` in memory of its own, in the order of its axes."""
    return generate(sizes(view), lambda position: element(view, position))


def is_invariant(length: Size) -> bool:
    """Whether a length is defined outside the region being built."""
    return not isinstance(length, Value) or length.depth < len(current().scopes) - 1


def _stackable(piece: Value) -> Value:
    lengths = sizes(piece)
    if not all(map(is_invariant, lengths)):
        raise RaggedError
    return assume_shape(piece, lengths)


def trip_count(op: Loop, rewriter: Rewriter) -> Size:
    """The count for a rebuilt loop, such that its stacks keep their types."""
    static = all(stack.result.shape[0] is not None for stack in op.stacks)
    return known(rewriter[op.count]) if static else rewriter[op.count]
