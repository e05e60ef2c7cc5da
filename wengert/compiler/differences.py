"""The steps of finite differences. The formulas serve both arrays and the IR's values.

No one step suits an element far below 1. `log(x)` needs one in proportion to `x`, which `1 + sin(x)` would lose in
rounding. So such an element is moved by a wide step and by a narrow one, and each entry takes the better derivative.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

SIGNS = {"forward_diff": (1,), "central_diff": (1, -1)}
"""For each mode, the ways in which it moves each element."""

ROUNDINGS = 16
"""How many rounding errors a result is allowed."""


class Steps:
    """`xp` has `maximum` and `where`. Each step is rounded so that adding it to `|x|` is exact."""

    def __init__(self, mode: str, dtypes: Sequence[np.dtype[Any]], xp: Any) -> None:
        digits = min(np.finfo(dtype).nmant for dtype in dtypes)
        self.xp = xp
        self.least = max(float(np.finfo(dtype).tiny) for dtype in dtypes)
        self.noise = ROUNDINGS * 2.0**-digits
        self.bits = round(digits / (len(SIGNS[mode]) + 1))
        """A step of this many bits below the scale of a function balances truncation against rounding."""

    def wide(self, size: Any) -> Any:
        return (size + 2.0**-self.bits * self.xp.maximum(size, 1)) - size

    def is_small(self, size: Any) -> Any:
        return (size > self.least) & (size < 2.0 ** (-self.bits // 2))

    def narrow(self, size: Any) -> Any:
        """It is the wide step, unless the element is small. It is long enough to tell when that one is wrong."""
        step = (size + 2.0 ** -(2 * self.bits // 3) * size) - size
        return self.xp.where(self.is_small(size), step, self.wide(size))

    def better(self, wide: Any, narrow: Any, step: Any, level: Any) -> Any:
        """The derivative by the wide step, unless that by the narrow `step` differs by more than rounding explains.

        `level` is the size of the terms that the result was computed from, which may have cancelled in it.
        """
        return self.xp.where(abs(wide - narrow) * step < self.noise * level, wide, narrow)
