"""Telling early that a recursion will pass a limit, since staging it all the way there could take minutes."""

from collections.abc import Hashable
from itertools import pairwise

_REPEATS = 8
"""How many nested calls must look alike to be taken for an endless recursion."""
_TELLING_STEPS, _TELLING_LEVELS, _TELLING_RATE = 1024, 4, 1.5
"""Subtrees are taken to go on growing once they have so many steps, and for so many levels have grown so fast."""
_SLACK = 16


class Recursion:
    """The open calls of one function."""

    def __init__(self) -> None:
        self._open: list[tuple[Hashable, int]] = []
        self._sizes: list[int] = []
        """The steps of the first call that has ended at each depth, from the deepest."""
        self._last_depth = 0

    def __bool__(self) -> bool:
        return bool(self._open)

    def enter(self, knowledge: Hashable, steps: int) -> None:
        """`knowledge` is all that could make this call differ from another, or `None` if that cannot be told."""
        self._open.append((knowledge, steps))

    @property
    def is_endless(self) -> bool:
        latest = {knowledge for knowledge, _ in self._open[-_REPEATS:]}
        return len(self._open) > _REPEATS and len(latest) == 1 and None not in latest

    def leave(self, steps: int) -> float:
        """Gives a cautious guess at the steps of the outermost call, or 0."""
        size, depth = steps - self._open.pop()[1], len(self._open)
        if not depth:
            self._sizes.clear()
        elif not self._sizes or depth < self._last_depth:
            self._sizes.append(size)
            self._last_depth = depth
            gains = [after - before for before, after in pairwise(self._sizes)]
            rates = [after / max(before, 1) for before, after in pairwise(gains)]
            rate = min(*rates[-_TELLING_LEVELS:], 2) if len(rates) > _TELLING_LEVELS else 0
            if size > _TELLING_STEPS and rate >= _TELLING_RATE:
                return size * rate**depth / _SLACK
        return 0
