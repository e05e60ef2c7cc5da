"""Jacobians and Hessians: one map over all the directions, whose batching leaves one evaluation of the function."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from wengert.compiler import transforms as kinds
from wengert.compiler.frontend.transforms.complex_numbers import (
    along_both_parts,
    conjugated,
    has_complex,
    require_one_number,
)
from wengert.compiler.frontend.transforms.derivatives import by_argnums, linearized, package, pushed
from wengert.compiler.frontend.transforms.regions import Callee, Traced, positions_of
from wengert.dialects.builder import index, known
from wengert.dialects.control import Map, loop
from wengert.dialects.indexing import Span, along, read, row
from wengert.dialects.ir import Size, Value
from wengert.dialects.primitives import cast, equal, maximum, real
from wengert.dialects.shapes import estimated_size, iota, move_axis, product, reshape, sizes


def _spans(values: Sequence[Value]) -> Iterator[Span]:
    """The directions that belong to each value, when all their elements are numbered in turn."""
    start: Size = 0
    for value in values:
        count = product(sizes(value))
        yield Span(start, 1, count)
        start = start + count


def _sweep(values: Sequence[Value], apply: Callable[[list[Value]], Sequence[Value]]) -> list[Value]:
    """Stack `apply` of each basis vector of the space of `values`. With none, it still runs once, on zeros."""
    spans = list(_spans(values))
    count = known(maximum(index(sum(span.length for span in spans)), 1))

    def trip(direction: Value, *_: object) -> Sequence[Value]:
        hits = [equal(iota(span.length) + span.start, direction) for span in spans]
        return apply([reshape(cast(hit, value.dtype), sizes(value)) for hit, value in zip(hits, values, strict=True)])

    return loop(Map, count, (), (), trip, directions=True)


def _taken(stack: Value, span: Span, seeded: Value, has_both_parts: bool) -> Value:
    """The rows of a sweep that belong to one value. A real one has no imaginary part to move."""
    rows = read(stack, along(stack, 0, span))
    return real(rows) if has_both_parts and seeded.dtype.kind != "c" else rows


def _forward(traced: Traced, holomorphic: bool) -> tuple[list[Value], list[list[Value]]]:
    both = has_complex(traced.primals) and not holomorphic
    if traced.has_varying_lengths or both:
        results, push = linearized(traced, transposed=False)
        stacks = _sweep(traced.primals, along_both_parts(push.apply) if both else push.apply)
    else:
        stacks = _sweep(traced.primals, lambda tangents: [value for half in pushed(traced, tangents) for value in half])
        count = len(traced.body.yielded)
        results, stacks = [row(stack, 0) for stack in stacks[:count]], stacks[count:]

    def block(stack: Value, span: Span, primal: Value) -> Value:
        moved = move_axis(_taken(stack, span, primal, both), 0, stack.ndim - 1)
        return reshape(moved, [*sizes(stack)[1:], *sizes(primal)])

    columns = list(zip(_spans(traced.primals), traced.primals, strict=True))
    return results, [[block(stack, span, primal) for span, primal in columns] for stack in stacks]


def _reverse(traced: Traced, holomorphic: bool) -> tuple[list[Value], list[list[Value]]]:
    results, pullback = linearized(traced, transposed=True)
    outputs = results[: traced.count]
    both = has_complex(outputs) and not holomorphic
    pull = conjugated(pullback.apply) if holomorphic else pullback.apply
    stacks = _sweep(outputs, along_both_parts(pull) if both else pull)
    return results, [
        [reshape(_taken(stack, span, output, both), [*sizes(output), *sizes(stack)[1:]]) for stack in stacks]
        for span, output in zip(_spans(outputs), outputs, strict=True)
    ]


def _directions(values: Sequence[Value]) -> int:
    return sum(map(estimated_size, values)) * (2 if has_complex(values) else 1)


def jacobian(options: kinds.Jacobian, callee: Callee, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    traced = Traced(callee, args, kwargs, positions_of(options.argnums, len(args)), options.has_aux)
    outputs = traced.body.yielded[: traced.count]
    if any(output.dtype.kind not in "fc" for output in outputs):
        raise TypeError("a Jacobian needs results that are floats: return the others as auxiliary, with has_aux=True")
    require_one_number(traced.primals, outputs, options.holomorphic)
    fewer_inputs = _directions(traced.primals) <= _directions(outputs)
    is_forward = fewer_inputs if options.mode == "auto" else options.mode == "forward"
    results, blocks = (_forward if is_forward else _reverse)(traced, options.holomorphic)
    rows = (by_argnums(options, traced.inputs.of_values(each)) for each in blocks)
    return package(options, *traced.unpack(results), traced.outputs.holding(rows))


def hessian(options: kinds.Hessian, callee: Callee, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Forward mode over reverse. The value rides along as an auxiliary result."""
    inner = kinds.Jacobian(
        options.argnums, options.has_aux, primal=True, mode="reverse", holomorphic=options.holomorphic
    )
    outer = kinds.Jacobian(options.argnums, has_aux=True, mode="forward", holomorphic=options.holomorphic)

    def first(*given: Any, **named: Any) -> Any:
        value, derivative = jacobian(inner, callee, given, named)
        return derivative, value

    second, value = jacobian(outer, Callee(first, callee.names), args, kwargs)
    value, aux = value if options.has_aux else (value, None)
    return package(options, value, aux, second)
