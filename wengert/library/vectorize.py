"""`np.vectorize`: a loop over the elements of broadcast arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

from wengert.errors import CompileError
from wengert.library.formulas import was_promoted_from
from wengert.library.registry import implements
from wengert.library.stand_ins import StandIn


def require_type_of_first(first: Any, results: Any, remedy: str) -> None:
    """NumPy casts all the results to the type of the first. Where a branch decides that type, compiled code cannot."""
    losses: dict[str, Callable[[], Any]] = {
        "real": lambda: np.imag(results) != 0,
        "integer": lambda: np.real(results) % 1 != 0,
        "boolean": lambda: (results != 0) & (results != 1),
    }
    for trait, is_lost in losses.items():
        if was_promoted_from(first, trait) and np.any(is_lost()):
            raise CompileError(f"the first result is {trait}, so NumPy would cut the others down to that type", remedy)


@implements(np.vectorize)
class vectorize(StandIn):
    pyfunc: Any = None
    otypes: Any = None
    excluded: Any = None
    signature: Any = None

    def __init__(self, pyfunc: Any, otypes: Any = None, *, excluded: Any = None) -> None:
        self.pyfunc, self.otypes, self.excluded = pyfunc, otypes, excluded or ()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.signature is not None:
            raise CompileError("np.vectorize with a `signature` is not supported", "use wg.vmap")
        given = dict([*enumerate(args), *kwargs.items()])
        mapped = [key for key in given if key not in self.excluded]
        if not mapped:
            return self.pyfunc(*args, **kwargs)
        arrays = np.broadcast_arrays(*[given[key] for key in mapped])

        def apply(elements: Any) -> Any:
            each = {**given, **dict(zip(mapped, elements, strict=True))}
            result = self.pyfunc(*[each[k] for k in tuple(range(len(args)))], **{key: each[key] for key in kwargs})
            return result if isinstance(result, tuple) else (result,)

        columns, dtypes = [array.ravel() for array in arrays], self.otypes
        if dtypes is None:
            if arrays[0].size == 0:
                raise ValueError("cannot call `vectorize` on size 0 inputs unless `otypes` is set")
            first = apply([column[0] for column in columns])
            dtypes = [np.asarray(part).dtype for part in first]
        results = [np.empty(arrays[0].size, dtype) for dtype in dtypes]
        for k in range(arrays[0].size):
            for result, part in zip(results, apply([column[k].item() for column in columns]), strict=True):
                result[k] = part
        if self.otypes is None:
            for part, result in zip(first, results, strict=True):
                require_type_of_first(part, result, "give np.vectorize its `otypes`")
        shaped = tuple([result.reshape(arrays[0].shape) for result in results])
        return shaped[0] if len(shaped) == 1 else shaped
