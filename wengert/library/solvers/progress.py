"""What `verbose=True` prints."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wengert.library.solvers.interfaces import Iterate
from wengert.library.solvers.results import RUNNING, Status
from wengert.library.support.exports import shown
from wengert.library.support.types import Array, Real


class Progress(NamedTuple):
    name: str
    measure: Callable[[Array], Real]
    """The number that the method is to bring down."""

    def report(self, before: Iterate, after: Iterate) -> None:
        if after.nit > before.nit:
            length = np.max(np.abs(after.x - before.x), initial=0)
            print(f"step {after.nit:3}   {self.name} {self.measure(after.x):.9e}   max |dx| {length:.2e}")
        elif after.status == RUNNING:
            print("starting again, with another trust region")
        if after.status != RUNNING:
            print(shown(_ending, after.status, after.nit))


def _ending(status: int, nit: int) -> str:
    return f"{Status(status).name} after {nit} step{'s' * (nit != 1)}"
