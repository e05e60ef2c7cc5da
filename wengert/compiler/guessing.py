"""Running code that was compiled for one outcome of some conditions.

A package may give a variable different types on the two sides of a branch, and its user cannot change that. So the
frontend guesses the condition, stages one side, and checks the guess when the program runs. If it was wrong, the call
is made again by code that was compiled with the opposite guess. Nothing has been written by then.
"""

import threading
from collections.abc import Callable, Hashable
from typing import Any

from wengert.compiler.replay import Runnable
from wengert.errors import WrongGuessError

_REJECTED = object()


class _Effects(threading.local):
    count = 0


effects = _Effects()
"""Counts what this thread's calls have printed or logged. A call that has done so cannot be made again."""


class Guessing:
    """`fast`, which guesses that each condition holds. `variant(root, false)` guesses that those in `false` do not."""

    def __init__(self, fast: Runnable, variant: Callable[[Any, frozenset[Hashable]], Callable[..., Any]]) -> None:
        self.fast, self.variant = fast, variant

    def probe(self, root: object) -> Callable[..., bool]:
        return self.fast.probe(root)

    def bind(self, root: object, otherwise: Callable[..., Any]) -> Callable[..., Any]:
        takes, nothing = self.fast.probe(root), frozenset[Hashable]()
        variants = {nothing: self.fast.bind(root, lambda *_, **__: _REJECTED)}
        latest = nothing

        def call(*args: Any, **kwargs: Any) -> Any:
            nonlocal latest
            if latest and not takes(*args, **kwargs):
                return otherwise(*args, **kwargs)
            false, tried, before = latest, set(), effects.count
            while True:
                try:
                    result = variants[false](*args, **kwargs)
                    break
                except WrongGuessError as error:
                    tried.add(false)
                    false ^= {error.condition}
                    if false in tried or effects.count != before:
                        raise
                if false not in variants:
                    variants[false] = self.variant(root, false)
            latest = false
            return otherwise(*args, **kwargs) if result is _REJECTED else result

        return call
