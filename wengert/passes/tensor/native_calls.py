"""Replace each host call that has a native form by a call of that C function. On a GPU they stay calls of Python.

The first item of `native` says how the function is called, and the second is its symbol:

    function    on numbers, by value
    ufunc       as a ufunc's inner loop, with these data and types. A complex operand is two real ones, and the result
                is one real part of the loop's
    sampler     for each element, on a `bitgen_t`. The operands are a state, a count, and parameters that are scalars or
                have that length. The results are the new state and the draws
"""

from collections.abc import Callable, Sequence

import numpy as np

from wengert.dialects.builder import emit, known
from wengert.dialects.control import For, Map, loop
from wengert.dialects.effects import HostCall
from wengert.dialects.functions import FuncOp
from wengert.dialects.indexing import element
from wengert.dialects.ir import Op, Value, types_of
from wengert.dialects.linalg import CArgument, CRoutine
from wengert.dialects.shapes import array_constant, conform, empty, sizes, stack
from wengert.dialects.types import F64, I64
from wengert.passes.base import FunctionPass

_CALL, _SPECIAL_FUNCTION, _DRAW = 50, 300, 20
"""Roughly how many steps each takes."""


def expand_native(source: FuncOp) -> FuncOp:
    return _ExpandNative.run(source)


class _ExpandNative(FunctionPass):
    @staticmethod
    def concerns(op: Op) -> bool:
        return isinstance(op, HostCall) and bool(op.native)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not (isinstance(op, HostCall) and op.native):
            return self.copy(op)
        convention, *symbols = op.native
        results = _CONVENTIONS[convention](op, self.each(op.inputs), *symbols)
        return [conform(new, old.shape) for new, old in zip(results, op.outputs, strict=True)]


def _call(
    symbol: str, arguments: Sequence[CArgument], operands: Sequence[Value], written: Sequence[int], **more: object
) -> Sequence[Value]:
    parameters = {"symbol": symbol, "arguments": tuple(arguments), "written": tuple(written), **more}
    return emit(CRoutine, operands, types_of(operands[k] for k in written), parameters)


def _function(op: HostCall, operands: Sequence[Value], symbol: str) -> list[Value]:
    """Nothing says that it is safe for threads."""
    given, count = [*operands, empty([1], op.result.dtype)], len(operands)
    (room,) = _call(symbol, range(count), given, [count], steps=_CALL, returns=True, serial=True)
    return [element(room, [0])]


def _ufunc(op: HostCall, parts: Sequence[Value], symbol: str, data: str, types: str, part: str) -> list[Value]:
    """It is called on one element at a time, so that the map around it is fused and threaded as any other is."""
    takes, gives = ([1 + (kind == "D") for kind in side] for side in types.split("->"))
    count = len(takes) + len(gives)

    def one(scalars: Sequence[Value]) -> Value:
        rest = iter(scalars)
        arrays = [stack([next(rest) for _ in range(width)]) for width in takes] + [empty([n], F64) for n in gives]
        given = [*arrays, *(array_constant(np.array(words, I64)) for words in ([1], [0] * count))]
        arguments: list[CArgument] = [tuple(range(count)), count, count + 1, data]
        rooms = _call(symbol, arguments, given, range(len(takes), count), steps=_SPECIAL_FUNCTION)
        return [element(room, [k]) for room, width in zip(rooms, gives, strict=True) for k in range(width)][int(part)]

    def mapped(values: Sequence[Value]) -> Value:
        if not (tensors := [value for value in values if value.shape]):
            return one(values)

        def iteration(_: Value, __: list[Value], rows: list[Value]) -> list[Value]:
            return [mapped(_by_rows(values, rows))]

        return loop(Map, sizes(tensors[0])[0], (), tensors, iteration)[0]

    return [mapped(parts)]


def _by_rows(values: Sequence[Value], rows: Sequence[Value]) -> list[Value]:
    """`values`, with a row in place of each tensor."""
    rest = iter(rows)
    return [next(rest) if value.shape else value for value in values]


def _sampler(op: HostCall, operands: Sequence[Value], symbol: str, *bit_generator: str) -> list[Value]:
    state, count, *parameters = operands

    def iteration(_: Value, carried: list[Value], rows: list[Value]) -> list[Value]:
        given = [*carried, *_by_rows(parameters, rows), empty([1], op.outputs[1].dtype)]
        arguments: list[CArgument] = [(0, *bit_generator), *range(1, len(given) - 1)]
        following, room = _call(symbol, arguments, given, [0, len(given) - 1], steps=_DRAW, returns=True)
        return [following, element(room, [0])]

    return loop(For, known(count), [state], [value for value in parameters if value.shape], iteration)


_CONVENTIONS: dict[str, Callable[..., list[Value]]] = {"function": _function, "ufunc": _ufunc, "sampler": _sampler}
