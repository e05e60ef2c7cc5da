"""What `solve_ivp` gives. Both classes are pytrees, and work outside compiled code too."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wengert.compiler.api import stop_gradient
from wengert.library.support.types import Array, Flag, Real


@dataclass
class OdeSolution:
    """The solution at any time."""

    ts: Array
    """The start of each step, and then the end of the last."""
    lengths: Array
    polynomials: Array
    """For each step, a row for each power of the part of it that has passed."""

    @property
    def t_min(self) -> Real:
        return min(self.ts[0], self.ts[-1])

    @property
    def t_max(self) -> Real:
        return max(self.ts[0], self.ts[-1])

    def __call__(self, t: ArrayLike) -> Array:
        t, starts, direction = np.asarray(t, float), stop_gradient(self.ts[:-1]), np.sign(self.lengths[0])
        steps = np.maximum(np.searchsorted(direction * starts, direction * stop_gradient(t)) - 1, 0)
        part, polynomials = ((t - starts[steps]) / self.lengths[steps])[..., None], self.polynomials[steps]
        y = polynomials[..., -1, :]
        for power in range(polynomials.shape[-2] - 2, -1, -1):
            y = y * part + polynomials[..., power, :]
        return y.T


@dataclass
class OdeResult:
    t: Array
    y: Array
    sol: OdeSolution | None
    t_events: list[Array] | None
    y_events: list[Array] | None
    nfev: int
    njev: int
    nlu: int
    status: int
    success: Flag

    @property
    def message(self) -> str:
        if self.status < 0:
            return "Required step size is less than spacing between numbers."
        if self.status > 0:
            return "A termination event occurred."
        return "The solver successfully reached the end of the integration interval."

    def __getitem__(self, name: str) -> Any:
        if name not in _KEYS:
            raise KeyError(name)
        return getattr(self, name)


_KEYS = ("message", *(field.name for field in fields(OdeResult)))
