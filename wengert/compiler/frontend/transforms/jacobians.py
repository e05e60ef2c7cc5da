"""Jacobians and Hessians: one map over all the directions, whose batching leaves one evaluation of the function."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from wengert.compiler import transforms as kinds
from wengert.compiler.differences import SIGNS, Steps
from wengert.compiler.frontend.core.values import Arguments, Keywords
from wengert.compiler.frontend.transforms.complex_numbers import (
    along_both_parts,
    conjugated,
    has_complex,
    require_one_number,
)
from wengert.compiler.frontend.transforms.derivatives import by_argnums, linearized, package, pushed
from wengert.compiler.frontend.transforms.regions import Callee, Traced, positions_of
from wengert.dialects import primitives, ranges
from wengert.dialects.builder import index, known
from wengert.dialects.contraction import reduce
from wengert.dialects.control import For, Map, branch, loop
from wengert.dialects.indexing import Span, along, read, row
from wengert.dialects.ir import Size, Value
from wengert.dialects.primitives import cast, equal, maximum, real, stop_gradient, where
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import (
    assume_shape,
    broadcast,
    ceil_divide,
    estimated_size,
    iota,
    move_axis,
    product,
    reshape,
    sizes,
)
from wengert.dialects.types import I64

Blocks = tuple[list[Value], list[list[Value]]]
"""A function's results, and a Jacobian's blocks by result and argument."""


def _spans(values: Sequence[Value]) -> Iterator[Span]:
    """The directions that belong to each value, when all their elements are numbered in turn."""
    start: Size = 0
    for value in values:
        count = product(sizes(value))
        yield Span(start, 1, count)
        start = start + count


def _basis(values: Sequence[Value], direction: Value) -> list[Value]:
    """A basis vector of the space of `values`, as flags. Beyond the last direction, none is set."""
    hits = [equal(iota(span.length) + span.start, direction) for span in _spans(values)]
    return [reshape(hit, sizes(value)) for hit, value in zip(hits, values, strict=True)]


def _dimension(values: Sequence[Value]) -> Size:
    return sum(span.length for span in _spans(values))


def _is_chunked(count: Size, chunk: int | None) -> bool:
    return chunk is not None and ranges.interval(count)[1] > chunk


def _stacked(count: Size, chunk: int | None, direction: Callable[[Value], Sequence[Value]]) -> list[Value]:
    """A map over directions. Chunks of it run one after another, and the last may go on beyond `count`."""

    def sweep(first: Size, length: Size) -> list[Value]:
        return loop(Map, length, (), (), lambda number, *_: direction(number + first), directions=True)

    if chunk is None or not _is_chunked(count, chunk):
        return sweep(0, count)
    sweeps = ceil_divide(count, chunk)
    width = chunk if isinstance(count, Value) else ceil_divide(count, sweeps)
    stacks = loop(For, sweeps, (), (), lambda number, *_: sweep(number * width, width))
    return [reshape(stack, [sweeps * width, *sizes(stack)[2:]]) for stack in stacks]


def _sweep(values: Sequence[Value], apply: Callable[[list[Value]], Sequence[Value]], chunk: int | None) -> list[Value]:
    """Stack `apply` of each basis vector of the space of `values`. With none, it still runs once, on zeros."""

    def direction(number: Value) -> Sequence[Value]:
        return apply([cast(hit, value.dtype) for hit, value in zip(_basis(values, number), values, strict=True)])

    return _stacked(known(maximum(index(_dimension(values)), 1)), chunk, direction)


def _taken(stack: Value, span: Span, seeded: Value, has_both_parts: bool) -> Value:
    """The rows of a sweep that belong to one value. A real one has no imaginary part to move."""
    rows = read(stack, along(stack, 0, span))
    return real(rows) if has_both_parts and seeded.dtype.kind != "c" else rows


def _forward(traced: Traced, options: kinds.Jacobian) -> Blocks:
    both = has_complex(traced.primals) and not options.holomorphic
    if traced.has_varying_lengths or both or _is_chunked(_dimension(traced.primals), options.chunk):
        results, push = linearized(traced, transposed=False)
        stacks = _sweep(traced.primals, along_both_parts(push.apply) if both else push.apply, options.chunk)
    else:
        stacks = _sweep(traced.primals, lambda seeds: [value for half in pushed(traced, seeds) for value in half], None)
        count = len(traced.body.yielded)
        results, stacks = [row(stack, 0) for stack in stacks[:count]], stacks[count:]
    return results, _by_input(traced, stacks, both)


def _differences(traced: Traced, options: kinds.Jacobian) -> Blocks:
    if any(primal.dtype.kind != "f" for primal in traced.primals):
        raise TypeError(f"mode={options.mode!r} needs real floats to take differences along")
    dtypes = [value.dtype for value in (*traced.primals, *traced.body.yielded[: traced.count])]
    rule, magnitudes = Steps(options.mode, dtypes, primitives), [abs(stop_gradient(x)) for x in traced.primals]
    results, blocks = _quotients(traced, options, list(map(rule.wide, magnitudes)))
    wide = [block for each in blocks for block in each]

    def better(wide: Value, narrow: Value, y: Value, size: Value) -> Value:
        terms = reduce(abs(wide) * _by_column(maximum(size, 1), abs(wide)), range(y.ndim, wide.ndim))
        level = broadcast(abs(y) + terms, sizes(wide), range(y.ndim))
        return rule.better(wide, narrow, _by_column(rule.narrow(size), level), level)

    def refined() -> list[Value]:
        ys, narrow = _quotients(traced, options, list(map(rule.narrow, magnitudes)))
        rows = zip(blocks, narrow, ys, strict=False)
        return [better(a, b, y, size) for *pair, y in rows for a, b, size in zip(*pair, magnitudes, strict=True)]

    count = sum((reduce(cast(rule.is_small(size), I64)) for size in magnitudes), index(0))
    chosen = map(assume_shape, branch(count > 0, refined, lambda: wide), map(sizes, wide))
    return results, [[next(chosen) for _ in each] for each in blocks]


def _by_column(value: Value, block: Value) -> Value:
    """Something for each input, spread over the outputs of a block."""
    return broadcast(cast(value, block.dtype), sizes(block), range(block.ndim - value.ndim, block.ndim))


def _quotients(traced: Traced, options: kinds.Jacobian, steps: Sequence[Value]) -> Blocks:
    """One map over the points: first the point itself, if that is needed, and then each element moved in each way."""
    primals, signs = traced.primals, SIGNS[options.mode]
    count, unmoved = _dimension(primals), int(options.primal or len(signs) == 1)
    total = known(maximum(index(unmoved + len(signs) * count), 1))

    def point(number: Value) -> Sequence[Value]:
        moved = list(primals)
        for way, sign in enumerate(signs):
            hits = _basis(primals, number - (unmoved + way * count))
            moved = [where(hit, x + sign * h, old) for hit, x, h, old in zip(hits, primals, steps, moved, strict=True)]
        return traced.named(Rewriter().inline(traced.body, moved))

    stacks = _stacked(total, options.chunk, point)

    def change(stack: Value) -> Value:
        up, *down = (read(stack, along(stack, 0, Span(unmoved + k * count, 1, count))) for k in range(len(signs)))
        return up - (down[0] if down else broadcast(row(stack, 0), sizes(up), range(1, up.ndim)))

    changes = _by_input(traced, list(map(change, stacks[: traced.count])))
    blocks = [[c / _by_column(h * len(signs), c) for c, h in zip(each, steps, strict=True)] for each in changes]
    return [row(stack, 0) for stack in stacks], blocks


def _by_input(traced: Traced, stacks: Sequence[Value], both: bool = False) -> list[list[Value]]:
    """The blocks of a Jacobian, from each result's stack of columns."""

    def block(stack: Value, span: Span, primal: Value) -> Value:
        moved = move_axis(_taken(stack, span, primal, both), 0, stack.ndim - 1)
        return reshape(moved, [*sizes(stack)[1:], *sizes(primal)])

    columns = list(zip(_spans(traced.primals), traced.primals, strict=True))
    return [[block(stack, span, primal) for span, primal in columns] for stack in stacks]


def _reverse(traced: Traced, options: kinds.Jacobian) -> Blocks:
    results, pullback = linearized(traced, transposed=True)
    outputs = results[: traced.count]
    both = has_complex(outputs) and not options.holomorphic
    pull = conjugated(pullback.apply) if options.holomorphic else pullback.apply
    stacks = _sweep(outputs, along_both_parts(pull) if both else pull, options.chunk)
    return results, [
        [reshape(_taken(stack, span, output, both), [*sizes(output), *sizes(stack)[1:]]) for stack in stacks]
        for span, output in zip(_spans(outputs), outputs, strict=True)
    ]


def _directions(values: Sequence[Value]) -> int:
    return sum(map(estimated_size, values)) * (2 if has_complex(values) else 1)


def jacobian(options: kinds.Jacobian, callee: Callee, args: Arguments, kwargs: Keywords) -> Any:
    traced = Traced(callee, args, kwargs, positions_of(options.argnums, len(args)), options.has_aux)
    outputs = traced.body.yielded[: traced.count]
    if any(output.dtype.kind not in "fc" for output in outputs):
        raise TypeError("a Jacobian needs results that are floats: return the others as auxiliary, with has_aux=True")
    require_one_number(traced.primals, outputs, options.holomorphic)
    fewer_inputs = _directions(traced.primals) <= _directions(outputs)
    is_forward = fewer_inputs if options.mode == "auto" else options.mode == "forward"
    sweeps = _differences if options.mode in SIGNS else _forward if is_forward else _reverse
    results, blocks = sweeps(traced, options)
    rows = (by_argnums(options, traced.inputs.of_values(each)) for each in blocks)
    return package(options, *traced.unpack(results), traced.outputs.holding(rows))


def hessian(options: kinds.Hessian, callee: Callee, args: Arguments, kwargs: Keywords) -> Any:
    """Forward mode over reverse. The value rides along as an auxiliary result."""
    inner = kinds.Jacobian(
        options.argnums, options.has_aux, primal=True, mode="reverse", holomorphic=options.holomorphic
    )
    outer = kinds.Jacobian(options.argnums, has_aux=True, mode="forward", holomorphic=options.holomorphic)

    def first(*given: object, **named: object) -> Any:
        value, derivative = jacobian(inner, callee, given, named)
        return derivative, value

    second, value = jacobian(outer, Callee(first, callee.names), args, kwargs)
    value, aux = value if options.has_aux else (value, None)
    return package(options, value, aux, second)
