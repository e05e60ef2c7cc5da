"""The Python functions that compiled code gets its patterns from."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wengert.compiler.api import jit
from wengert.compiler.frontend.core.values import value_of, wrap
from wengert.compiler.function import Spec
from wengert.compiler.lock import compiling
from wengert.compiler.sparse.matrices import GivenPattern
from wengert.compiler.sparsity.colouring import Pattern, colour, has_reverse_sweeps
from wengert.compiler.sparsity.detection import Masks, Spread, detect
from wengert.dialects.builder import emit, index, region
from wengert.dialects.derivatives import Pull, linearize
from wengert.dialects.functions import FuncOp, function
from wengert.dialects.ir import Value, types_of
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import assume_shape, full, sizes
from wengert.errors import CompileError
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
        return self._remembered(
            int(columns), *((values[k].shape, values[k].tobytes()) for k in self._forward.positions)
        )

    def _find(self, columns: int, *contents: tuple[tuple[int, ...], bytes]) -> tuple[Any, ...]:
        others = self._tangent.body.arguments[1:]
        pairs = zip(self._forward.positions, contents, strict=True)
        read = {k: np.ndarray(shape, others[k].dtype, data) for k, (shape, data) in pairs}

        def transposed() -> Spread | None:
            detector = self._forward if self._symmetric else self._reverse
            return detector and detector.given(read)

        return arrays(detect(self._forward.given(read), columns, transposed), self._symmetric)

    @cached_property
    def _forward(self) -> "_Detector":
        return _detector(self._tangent, self._count)

    @cached_property
    def _reverse(self) -> "_Detector | None":
        """It may read nothing that the forward one does not, since the pattern is remembered by what that reads."""
        with compiling():
            transpose = _transpose(self._tangent)
        try:
            detector = _detector(transpose, self._count)
        except CompileError:  # the function has only a forward mode
            return None
        return detector if set(detector.positions) <= set(self._forward.positions) else None


class _Detector(NamedTuple):
    positions: list[int]
    """Of the integers and booleans that the pattern depends on."""
    run: Callable[..., Masks]
    """It takes the masks, and then those."""

    def given(self, read: Mapping[int, NDArray[np.generic]]) -> Spread:
        return lambda masks: self.run(masks, *(read[k] for k in self.positions))


def _detector(linear: FuncOp, count: int) -> _Detector:
    with compiling():
        body = dependence(differentiate(inline_calls(split_complex(linear)))).body
    seeds, *others = body.arguments
    positions = [k for k in range(count) if others[k].users]
    taken = [seeds, *(others[k] for k in positions)]

    def sparsity(*passed: Any) -> Any:
        values = dict(zip(taken, map(value_of, passed), strict=True))
        return wrap(Rewriter().inline(body, [values.get(old) or _blank(old) for old in body.arguments])[0])

    return _Detector(positions, jit(sparsity).compile(*(Spec(value.shape, value.dtype) for value in taken)))


def _transpose(linear: FuncOp) -> FuncOp:
    """Its last argument is a vector like its first."""
    (seeds, *others), (result,) = linear.body.arguments, linear.body.yielded

    def pulled(arguments: Sequence[Value]) -> Sequence[Value]:
        cotangent, *rest = arguments
        y, linear_map = linearize(region([seeds.ty], lambda x: Rewriter().inline(linear.body, [*x, *rest])), rest[-1:])
        return emit(Pull, [linear_map, assume_shape(cotangent, sizes(y))], [seeds.ty])

    return function(linear.symbol, types_of([result, *others]), pulled, linear.location)


def _blank(model: Value) -> Value:
    return full([index(0) if n is None else n for n in model.shape], 0, model.dtype)
