"""Which function of this library stands in for which of NumPy's, SciPy's or Python's.

One of SciPy's is given by name. It is looked up once the user has imported its module, so we never import SciPy here.
"""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


class Registry:
    def __init__(self) -> None:
        self._found: dict[Any, Callable[..., Any]] = {}
        self._named: dict[str, Callable[..., Any]] = {}

    def register(self, *originals: Any) -> Callable[[F], F]:
        """A decorator. Each original is a function, or a name such as `scipy.special.expit`."""

        def decorate(replacement: F) -> F:
            for original in originals:
                if isinstance(original, str):
                    self._named[original] = replacement
                else:
                    self._found[original] = replacement
            return replacement

        return decorate

    def awaited(self) -> list[str]:
        """The names that have not been found yet."""
        return list(self._named)

    def table(self) -> dict[Any, Callable[..., Any]]:
        """The replacement for each original that has been imported."""
        for name in list(self._named):
            module, _, member = name.rpartition(".")
            if (original := getattr(sys.modules.get(module), member, None)) is not None:
                self._found[original] = self._named.pop(name)
        return self._found


COMPOSITES = Registry()
implements = COMPOSITES.register
