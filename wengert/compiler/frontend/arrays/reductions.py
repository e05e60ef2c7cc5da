"""The methods of ufuncs: `reduce`, `reduceat`, `accumulate`, `outer` and `at`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from wengert.compiler.frontend.arrays import ufuncs
from wengert.compiler.frontend.arrays.indexing import set_item
from wengert.compiler.frontend.arrays.operands import (
    array_of,
    axes_argument,
    axis_argument,
    broadcast_to,
    converted,
    deliver,
    mask_argument,
    only,
    operand,
    out_argument,
    promoted,
    result_layout,
)
from wengert.compiler.frontend.core.registry import intrinsic
from wengert.compiler.frontend.core.session import call, ensure
from wengert.compiler.frontend.core.values import Array, Operand, checked_dtype, is_weak
from wengert.dialects import contraction, shapes
from wengert.dialects.builder import index, known
from wengert.dialects.control import For, loop
from wengert.dialects.indexing import Span, along, read, row
from wengert.dialects.ir import Value
from wengert.dialects.primitives import maximum, where
from wengert.dialects.types import BOOL, DType
from wengert.library.numpy import ufunc_methods
from wengert.library.registry import MethodOf

_COMBINERS = {
    "add": "accumulate",
    "multiply": "multiply",
    "maximum": "maximum",
    "minimum": "minimum",
    **{f"{kind}_{name}": f"bitwise_{name}" for kind in ("logical", "bitwise") for name in ("and", "or")},
}
_ON_BOOLEANS = {
    "accumulate": "bitwise_or",
    "maximum": "bitwise_or",
    "multiply": "bitwise_and",
    "minimum": "bitwise_and",
}


def _working_dtype(ufunc: np.ufunc, source: Array, axes: tuple[int, ...], dtype: Any, out: object) -> DType:
    """NumPy finds it on a one-element array, and raises its own error for a reduction that it does not allow."""
    natural = ufunc.reduce(np.ones((1,) * source.ndim, source.dtype), axes, dtype).dtype
    if dtype is None and (target := out_argument(out)) is not None:
        return checked_dtype(
            ufunc.resolve_dtypes((target.dtype, source.dtype, None), casting="unsafe", reduction=True)[0]
        )
    return checked_dtype(natural)


def _reduce(
    ufunc: np.ufunc,
    array: object,
    axis: object = 0,
    dtype: object = None,
    out: object = None,
    keepdims: object = False,
    initial: object = None,
    where: object = True,
) -> Operand:
    source = array_of(array)
    axes = axes_argument(None if not source.ndim and axis in (0, -1) else axis, source.ndim)
    common = _working_dtype(ufunc, source, axes, dtype, out)
    value, combine = converted(source, common), ufuncs.rule_for(ufunc, common)
    start = ufunc.identity if initial is None else operand(initial)
    if start is None:
        only("where", where, True)
        message = f"zero-size array to reduction operation {ufunc.__name__} which has no identity"
        ensure(shapes.product([source.lengths[k] for k in axes]) > 0, ValueError, message)
    if ufunc.__name__ in _COMBINERS:
        combiner = _COMBINERS[ufunc.__name__]
        combiner = _ON_BOOLEANS.get(combiner, combiner) if common == BOOL else combiner
        result = contraction.reduce(_masked(value, where, contraction.identity(combiner, common)), axes, combiner)
        result = result if initial is None else combine(converted(start, common), result)
    else:
        only("where", where, True)
        result = _in_order(combine, value, axes, None if start is None else converted(start, common))
    if keepdims:
        result = shapes.reshape(result, [1 if k in axes else n for k, n in enumerate(source.lengths)])
    return deliver(result, out, result_layout([source]), "unsafe")


def _masked(value: Value, mask: object, neutral: Value) -> Value:
    if mask is True:
        return value
    message = "`where` has shape {}, which does not fit the array's {}"
    return where(broadcast_to(mask_argument(mask), shapes.sizes(value), message), value, neutral)


def _tail(rows: Value) -> Value:
    return read(rows, along(rows, 0, Span(1, 1, known(maximum(index(shapes.sizes(rows)[0]) - 1, 0)))))


def _in_order(combine: ufuncs.Rule, value: Value, axes: tuple[int, ...], start: Value | None) -> Value:
    """A reduction by a loop, for a ufunc that is not associative or has no combiner."""
    lengths, kept = shapes.sizes(value), [k for k in range(value.ndim) if k not in axes]
    rest = [lengths[k] for k in kept]
    rows = shapes.reshape(shapes.transpose(value, [*axes, *kept]), [shapes.product([lengths[k] for k in axes]), *rest])
    first, rows = (row(rows, 0), _tail(rows)) if start is None else (shapes.broadcast(start, rest), rows)
    return loop(For, shapes.sizes(rows)[0], [first], [rows], lambda _, total, taken: [combine(total[0], taken[0])])[0]


def _accumulate(ufunc: np.ufunc, array: object, axis: object = 0, dtype: object = None, out: object = None) -> Operand:
    source = array_of(array)
    position = axis_argument(axis, source.ndim)
    common = _working_dtype(ufunc, source, (position,), dtype, out)
    rows, combine = shapes.move_axis(converted(source, common), position, 0), ufuncs.rule_for(ufunc, common)
    count, *rest = shapes.sizes(rows)

    def iteration(i: Value, totals: list[Value], taken: list[Value]) -> list[Value]:
        return [where(i > 0, combine(totals[0], taken[0]), taken[0])] * 2

    result = shapes.move_axis(loop(For, count, [shapes.full(rest, 0, common)], [rows], iteration)[1], 0, position)
    return deliver(result, out, result_layout([source]), "unsafe")


_OUTER_IS_WEAK = np.add.outer(np.float32(0), 0.0).dtype == np.float32
"""Whether a Python number's precision yields to an array's there too, as it does in newer versions of NumPy."""


def _outer(ufunc: np.ufunc, a: object, b: object) -> Operand:
    if _OUTER_IS_WEAK and (is_weak(a) or is_weak(b)):
        return ufuncs.apply(ufunc, a, b)
    left, right = array_of(a), array_of(b)
    return ufuncs.apply(ufunc, left.reshaped([*left.lengths, *[1] * right.ndim]), right)


def _at(ufunc: np.ufunc, a: object, indices: object, *operands: object) -> None:
    """Sums are one scatter, unless each has to be rounded to an integer."""
    if not isinstance(a, Array):
        raise TypeError("first operand must be array")
    terms = array_of(operands[0]) if ufunc in (np.add, np.subtract) and len(operands) == 1 else None
    if terms is None or a.dtype == BOOL or not np.can_cast(promoted([a, terms]), a.dtype, "same_kind"):
        call(ufunc_methods.at, ufunc, a, indices, *operands)
    else:
        value = converted(terms, a.dtype)
        set_item(a, indices, Array.of(value if ufunc is np.add else -value), add=True)


METHODS: dict[str, Callable[..., object]] = {
    "reduce": _reduce,
    "accumulate": _accumulate,
    "outer": _outer,
    "at": _at,
    "reduceat": partial(call, ufunc_methods.reduceat),
}
for _name, _stage in METHODS.items():
    intrinsic(MethodOf(np.ufunc, _name))(_stage)
