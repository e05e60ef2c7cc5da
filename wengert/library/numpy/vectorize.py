"""`np.vectorize`: a loop over the elements of broadcast arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

from wengert.errors import CompileError
from wengert.library.registry import Folding, implements
from wengert.library.support.formulas import has_another_dtype
from wengert.library.support.stand_ins import StandIn
from wengert.library.support.types import Array


def require_type_of_first(first: Any, remedy: str) -> None:
    """NumPy casts all the results to the type of the first. Where a branch decides that type, compiled code cannot."""
    if has_another_dtype(first):
        raise CompileError("the first result has another type than others may, and NumPy goes by the first", remedy)


@implements(np.vectorize, folding=Folding.NEVER)
class vectorize(StandIn):
    pyfunc: Any = None
    otypes: Any = None
    excluded: Any = None
    signature: Any = None

    def __init__(self, pyfunc: Callable[..., Any], otypes: Any = None, *, excluded: Any = None) -> None:
        self.pyfunc, self.otypes, self.excluded = pyfunc, otypes, excluded or ()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.signature is not None:
            raise CompileError("np.vectorize with a `signature` is not supported", "use wg.vmap")
        given = dict([*enumerate(args), *kwargs.items()])
        mapped = [key for key in given if key not in self.excluded]
        if not mapped:
            return self.pyfunc(*args, **kwargs)
        arrays = np.broadcast_arrays(*[given[key] for key in mapped])

        def apply(elements: Any) -> tuple[Array, ...]:
            each = {**given, **dict(zip(mapped, elements, strict=True))}
            result = self.pyfunc(*[each[k] for k in tuple(range(len(args)))], **{key: each[key] for key in kwargs})
            return result if isinstance(result, tuple) else (result,)

        columns, dtypes = [array.ravel() for array in arrays], self.otypes
        if dtypes is None:
            if arrays[0].size == 0:
                raise ValueError("cannot call `vectorize` on size 0 inputs unless `otypes` is set")
            first = apply([column[0] for column in columns])
            for part in first:
                require_type_of_first(part, "give np.vectorize its `otypes`")
            dtypes = [np.asarray(part).dtype for part in first]
        columns = [column.copy() for column in columns]  # as NumPy does, so that a write does not show
        results = [np.empty(arrays[0].size, dtype) for dtype in dtypes]
        for k in range(arrays[0].size):
            for result, part in zip(results, apply([column[k].item() for column in columns]), strict=True):
                result[k] = part
        shaped = tuple([result.reshape(arrays[0].shape) for result in results])
        return shaped[0] if len(shaped) == 1 else shaped


def elementwise(function: Callable[..., Any], /, *operands: Any) -> Any:
    """A function of scalars as a ufunc."""
    if all([np.ndim(x) == 0 for x in operands]):  # noqa: C419
        return np.asarray(function(*[np.asarray(x).item() for x in operands]))[()]
    return np.vectorize(function)(*operands)
