"""The ufuncs of `scipy.special` that have no native form: calls of SciPy's own inner loops, in double precision.

Each real part of each result is a call of its own, on real operands. That makes it elementwise to every pass.
"""

import sys
from collections.abc import Sequence
from functools import partial
from typing import Any, TypeGuard

import numpy as np

from wengert.compiler.frontend.arrays.operands import broadcast_together
from wengert.compiler.frontend.core.registry import intrinsic
from wengert.compiler.frontend.core.session import call
from wengert.compiler.frontend.core.values import Operand, checked_dtype, value_of, wrap
from wengert.dialects.builder import emit_one
from wengert.dialects.effects import HostCall
from wengert.dialects.ir import Value
from wengert.dialects.parameters import Host
from wengert.dialects.primitives import cast, from_parts, imag, real
from wengert.dialects.shapes import assume_shape, sizes
from wengert.dialects.types import C128, F64, DType
from wengert.library.scipy.special import slopes
from wengert.runtime import symbols

_MODULE = "scipy.special._ufuncs"


def is_scipys(function: object) -> TypeGuard[np.ufunc]:
    is_elementwise = isinstance(function, np.ufunc) and function.signature is None
    return is_elementwise and getattr(sys.modules.get(_MODULE), function.__name__, None) is function  # type: ignore[attr-defined]


@intrinsic(slopes.ufunc_named)
def _named(name: str) -> Any:
    """A program has imported SciPy by the time that it needs a slope."""
    return getattr(sys.modules[_MODULE], name)


def _result_dtypes(ufunc: np.ufunc, operands: Sequence[Value]) -> list[DType]:
    found = ufunc.resolve_dtypes((*(x.dtype for x in operands), *[None] * ufunc.nout))
    return list(map(checked_dtype, found[ufunc.nin :]))


def _widest(dtype: DType) -> DType:
    """Some loops take no wider integer than C's `long`, which has 32 bits on Windows."""
    return checked_dtype(np.promote_types(dtype, {"f": F64, "c": C128}.get(dtype.kind, np.dtype(np.long))))


def scipy_results(ufunc: np.ufunc, *operands: Value) -> list[Value]:
    """For operands that have been converted and broadcast."""
    wide = [wrap(cast(x, _widest(x.dtype))) for x in operands]
    found = call(slopes.evaluate, ufunc.__name__, *wide)
    return [cast(value_of(y), dtype) for y, dtype in zip(found, _result_dtypes(ufunc, operands), strict=True)]


@intrinsic(slopes.inner_loop)
def _inner_loop(name: str, *given: Operand) -> tuple[Operand, ...]:
    from wengert.library.scipy.special.loops import special_function  # which imports SciPy

    ufunc, operands = _named(name), broadcast_together(list(map(value_of, given)))
    dtypes = [*(x.dtype for x in operands), *_result_dtypes(ufunc, operands)]
    types = next((each for each in ufunc.types if list(map(np.dtype, each.replace("->", ""))) == dtypes), None)
    loop = types and symbols.inner_loop(ufunc, types)
    types = types or "".join(x.dtype.char for x in operands) + "->"
    parts = [part for x in operands for part in ((real(x), imag(x)) if x.dtype.kind == "c" else (x,))]
    model, numbers = max(operands, key=lambda x: x.ndim), iter(range(2 * ufunc.nout))

    def part() -> Value:
        number = next(numbers)
        host = Host(f"scipy.special.{name}", partial(special_function, name, types, number))
        native = ("ufunc", *loop, types, str(number)) if loop else ()
        parameters = {"function": host, "pure": True, "elementwise": True, "native": native}
        return assume_shape(emit_one(HostCall, parts, model.ty.of(F64), **parameters), sizes(model))

    return tuple(wrap(from_parts(part(), part()) if dtype.kind == "c" else part()) for dtype in dtypes[ufunc.nin :])
