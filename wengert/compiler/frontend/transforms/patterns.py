"""The Python functions that compiled code gets its patterns from."""

from collections.abc import Callable
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np

from wengert.compiler.api import jit
from wengert.compiler.frontend.core.values import value_of, wrap
from wengert.compiler.function import AnyLength
from wengert.compiler.lock import compiling
from wengert.compiler.sparse.matrices import GivenPattern
from wengert.compiler.sparsity.colouring import Pattern, colour, has_reverse_sweeps
from wengert.compiler.sparsity.detection import detect
from wengert.dialects.builder import index
from wengert.dialects.functions import FuncOp
from wengert.dialects.ir import Value
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import full
from wengert.passes.common.simplify import inline_calls
from wengert.passes.tensor.autodiff.expand import differentiate
from wengert.passes.tensor.sparsity import dependence
from wengert.passes.tensor.split_complex import split_complex

MOST_PATTERNS = 8
"""How many patterns of one function are remembered."""


def arrays(pattern: Pattern, symmetric: bool | None) -> tuple[Any, ...]:
    """`indptr`, `indices`, and the parts of the colours. If `symmetric` is `None`, no colours are wanted."""
    pattern = pattern.symmetrised() if symmetric else pattern
    colours = () if symmetric is None else colour(pattern, symmetric)
    return pattern.indptr, pattern.columns, *(array for array in colours if array is not None)


def given(pattern: GivenPattern, symmetric: bool) -> tuple[Callable[[], tuple[Any, ...]], bool]:
    """What gives its arrays, and whether it takes any reverse sweep."""
    indptr, indices = (np.frombuffer(data, np.int64) for data in (pattern.indptr, pattern.indices))
    entries = Pattern.of(indptr, indices, pattern.shape)
    return cache(lambda: arrays(entries, symmetric)), not symmetric and has_reverse_sweeps(entries)


class Detected:
    """The pattern of a linear function of a vector, its first argument.

    Its next `count` arguments are integers and booleans, and the rest are floats, whose contents do not matter.
    """

    def __init__(self, tangent: FuncOp, count: int, symmetric: bool | None) -> None:
        self._tangent = tangent
        self._count = count
        self._symmetric = symmetric
        self._remembered = lru_cache(MOST_PATTERNS)(self._find)

    def __call__(self, columns: int, *values: Any) -> tuple[Any, ...]:
        return self._remembered(int(columns), *((values[k].shape, values[k].tobytes()) for k in self._detector[0]))

    def _find(self, columns: int, *contents: tuple[tuple[int, ...], bytes]) -> tuple[Any, ...]:
        _, dtypes, run = self._detector
        read = [np.ndarray(shape, dtype, data) for (shape, data), dtype in zip(contents, dtypes, strict=True)]
        return arrays(detect(lambda masks: run(masks, *read), columns), self._symmetric)

    @cached_property
    def _detector(self) -> tuple[list[int], list[Any], Callable[..., Any]]:
        """Which integers and booleans the pattern depends on, their dtypes, and the code that takes masks and them."""
        with compiling():
            body = dependence(differentiate(inline_calls(split_complex(self._tangent)))).body
        seeds, *others = body.arguments
        positions = [k for k in range(self._count) if others[k].users]
        taken = [seeds, *(others[k] for k in positions)]

        def sparsity(*passed: Any) -> Any:
            values = dict(zip(taken, map(value_of, passed), strict=True))
            return wrap(Rewriter().inline(body, [values.get(old) or _blank(old) for old in body.arguments])[0])

        run = jit(sparsity).compile(*(AnyLength(value.shape, value.dtype) for value in taken))
        return positions, [value.dtype for value in taken[1:]], run


def _blank(model: Value) -> Value:
    return full([index(0) if n is None else n for n in model.shape], 0, model.dtype)
