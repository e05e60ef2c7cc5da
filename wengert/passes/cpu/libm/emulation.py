"""Running an expansion on constants, so that a function has the same bits folded as at run time.

NumPy's own result may differ in the last place, and then `sqrt(cos(x) - cos(0.3))` would be NaN at `x = 0.3`.
An expansion is built once for scalars, and interpreted on whole arrays as SIMD lanes would run it.
"""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wengert.dialects.builder import constant
from wengert.dialects.control import For, If
from wengert.dialects.functions import Call, function
from wengert.dialects.ir import Body, Op, Value
from wengert.dialects.loop import Load, Table, bitcast, fma
from wengert.dialects.types import F32, DType, scalar
from wengert.runtime.system import c_library

Expansion = Callable[..., Value]
Data = NDArray[Any]


def emulate(expansion: Expansion, first: Data, *others: Data) -> Data:
    """As in compiled code, the expansion sees a later operand that is one number, such as an exponent."""
    literals = tuple(None if np.ndim(other) else np.asarray(other).tobytes() for other in others)
    with np.errstate(all="ignore"):
        (result,) = _run(_expanded(expansion, first.dtype, literals), [first, *others], {})
    return np.broadcast_to(result, np.broadcast(first, *others).shape)


@lru_cache(maxsize=256)
def _expanded(expansion: Expansion, dtype: DType, literals: tuple[bytes | None, ...]) -> Body:
    def build(arguments: Sequence[Value]) -> list[Value]:
        pairs = zip(arguments, (None, *literals), strict=True)
        return [
            expansion(*(x if bits is None else constant(np.frombuffer(bits, dtype)[0], dtype) for x, bits in pairs))
        ]

    return function("emulated", [scalar(dtype)] * (1 + len(literals)), build).body


def _run(body: Body, arguments: Sequence[Data], values: dict[Value, Data]) -> list[Data]:
    values.update(zip(body.arguments, arguments, strict=True))
    for op in body:
        values.update(zip(op.outputs, _results(op, [values[x] for x in op.inputs], values), strict=True))
    return [values[value] for value in body.yielded]


def _results(op: Op, operands: list[Data], values: dict[Value, Data]) -> Sequence[Any]:
    match op:
        case If() if not operands[0].any():
            return _run(op.bodies[1], (), values)
        case If():
            return [
                np.where(operands[0], *pair) for pair in zip(*(_run(b, (), values) for b in op.bodies), strict=True)
            ]
        case For():
            count, *carried = operands
            for index in range(count):
                carried = _run(op.body, [np.asarray(index), *carried], values)
            return carried
        case Call():
            return _run(op.callee.body, operands, {})
        case Table():
            return [op.contents.array]
        case Load():
            return [operands[0][operands[1]]]
    if isinstance(op, bitcast.op):
        return [operands[0].view(op.result.dtype)]
    if isinstance(op, fma.op):
        return [np.asarray(_c_fma(op.result.dtype)(*operands), op.result.dtype)]
    return [op.evaluate(*operands)]


@cache
def _c_fma(dtype: DType) -> np.ufunc:
    """NumPy has no fused multiply-add, and Python has none before 3.13."""
    name, real = ("fmaf", ctypes.c_float) if dtype == F32 else ("fma", ctypes.c_double)
    return np.frompyfunc(ctypes.PYFUNCTYPE(real, real, real, real)((name, c_library())), 3, 1)
