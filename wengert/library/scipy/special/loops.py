"""A ufunc of `scipy.special` as Python runs it, on a GPU's host and in NumPy source, which gets a copy of this."""

from typing import Any

import numpy as np
import scipy.special


def special_function(name: str, types: str, part: int, *parts: Any) -> tuple[Any]:
    """One real part of the results of the loop for `types`. A complex operand or result counts as two."""
    operands, rest = [], iter(parts)
    for kind in types.partition("->")[0]:
        x = next(rest)
        operands.append(np.stack(np.broadcast_arrays(x, next(rest)), -1).view(complex)[..., 0] if kind == "D" else x)
    results = getattr(scipy.special._ufuncs, name)(*operands)
    results = results if isinstance(results, tuple) else (results,)
    return ([y for z in results for y in ((z.real, z.imag) if np.iscomplexobj(z) else (z,))][part],)
