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
        self._named: dict[str, dict[str, Callable[..., Any]]] = {}
        """By module, and then by member."""

    def register(self, *originals: Any) -> Callable[[F], F]:
        """A decorator. Each original is a function, or a name such as `scipy.special.expit`."""

        def decorate(replacement: F) -> F:
            for original in originals:
                if isinstance(original, str):
                    module, _, member = original.rpartition(".")
                    self._named.setdefault(module, {})[member] = replacement
                else:
                    self._found[original] = replacement
            return replacement

        return decorate

    def awaited(self) -> list[str]:
        """The names that have not been found yet."""
        return [f"{module}.{member}" for module, members in self._named.items() for member in members]

    def table(self) -> dict[Any, Callable[..., Any]]:
        """The replacement for each original that has been imported."""
        for module, members in self._named.items():
            for member in list(members) if members and module in sys.modules else ():
                if (original := getattr(sys.modules[module], member, None)) is not None:
                    self._found[original] = members.pop(member)
        return self._found


COMPOSITES = Registry()
implements = COMPOSITES.register
