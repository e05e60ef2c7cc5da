"""Replace each host call that has a native form by a call of that C function. On a GPU they stay calls of Python.

The first item of `native` says how the function is called, and the rest are symbols:

    function    once, with numbers by value and tensors by address. The results are the new contents of the tensors, and
                then what it returns, if anything
    ufunc       once, as a ufunc's inner loop, on operands that have the lengths of the results
    sampler     for each element, on a `bitgen_t`. The operands are a state, a count, and parameters that are scalars or
                have that length. The results are the new state and the draws
"""

from collections.abc import Callable, Sequence

import numpy as np

from wengert.dialects.builder import emit, index
from wengert.dialects.control import For, loop
from wengert.dialects.effects import HostCall
from wengert.dialects.functions import FuncOp
from wengert.dialects.indexing import element
from wengert.dialects.ir import Op, Value, types_of
from wengert.dialects.linalg import CArgument, CRoutine
from wengert.dialects.shapes import array_constant, conform, empty, estimated_size, product, sizes, stack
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
    symbol: str,
    arguments: Sequence[CArgument],
    operands: Sequence[Value],
    written: Sequence[int],
    steps: int,
    returns: Value | None = None,
) -> list[Value]:
    """The written operands, and then what the function returns, which is like an element of `returns`."""
    if returns is not None:
        operands, written = [*operands, empty([1], returns.dtype)], [*written, len(operands)]
    parameters = {"symbol": symbol, "arguments": tuple(arguments), "written": tuple(written), "steps": steps}
    results = list(
        emit(CRoutine, operands, types_of(operands[k] for k in written), {**parameters, "returns": returns is not None})
    )
    return results if returns is None else [*results[:-1], element(results[-1], [0])]


def _function(op: HostCall, operands: Sequence[Value], symbol: str) -> list[Value]:
    written = [k for k, value in enumerate(operands) if value.shape]
    steps = _CALL + sum(map(estimated_size, operands))
    returns = op.outputs[-1] if len(op.outputs) > len(written) else None
    return _call(symbol, range(len(operands)), operands, written, steps, returns)


def _ufunc(op: HostCall, operands: Sequence[Value], symbol: str, data: str, kinds: str) -> list[Value]:
    """`kinds` has a `c` for each operand or result that is complex, and so has a last axis of two parts."""
    widths = [1 + (kind == "c") for kind in kinds]
    lengths = sizes(operands[0])[: operands[0].ndim + 1 - widths[0]]
    pairs = zip(op.outputs, widths[len(operands) :], strict=True)
    rooms = [empty([*lengths, *[2] * (width - 1)] or [1], old.dtype) for old, width in pairs]
    arrays = [*(value if value.shape else stack([value]) for value in operands), *rooms]
    strides = np.array([width * value.dtype.itemsize for value, width in zip(arrays, widths, strict=True)], np.int64)
    given, count = [*arrays, index(product(lengths)), array_constant(strides)], len(arrays)
    steps = _SPECIAL_FUNCTION * estimated_size(rooms[0])
    results = _call(symbol, [tuple(range(count)), (count,), count + 1, data], given, range(len(operands), count), steps)
    return [new if old.shape else element(new, [0]) for new, old in zip(results, op.outputs, strict=True)]


def _sampler(op: HostCall, operands: Sequence[Value], symbol: str, *bit_generator: str) -> list[Value]:
    state, count, *parameters = operands

    def iteration(_: Value, carried: list[Value], rows: list[Value]) -> list[Value]:
        rest = iter(rows)
        given = [*carried, *(next(rest) if value.shape else value for value in parameters)]
        return _call(symbol, [(0, *bit_generator), *range(1, len(given))], given, [0], _DRAW, op.outputs[1])

    return loop(For, count, [state], [value for value in parameters if value.shape], iteration)


_CONVENTIONS: dict[str, Callable[..., list[Value]]] = {"function": _function, "ufunc": _ufunc, "sampler": _sampler}
