"""The one table that says what becomes of a call of a function that is not compiled from its own source.

A function is found by its identity. One of SciPy's is registered by name, and looked up once the user has imported its
module, so that we never import SciPy here.
"""

import sys
from collections.abc import Callable, Iterator
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple, TypeVar

from wengert.origins import is_trusted

F = TypeVar("F", bound=Callable[..., Any])


class Folding(Enum):
    """When the original function itself runs, at compile time, on arguments that are all constants."""

    NEVER = auto()
    IF_REFUSED = auto()
    """Only if the program does not compile otherwise. The original's last bits are not the implementation's."""
    OF_NUMBERS = auto()
    """Only on numbers. It hands back the very objects that it is given, and a constant is a copy."""
    IF_SMALL = auto()
    """Unless the result is a view, or too large to be worth embedding."""
    AT_ANY_SIZE = auto()
    AS_LAST_RESORT = auto()
    """At any size, and also on integer inputs, on whose values the code is then specialised."""


class Entry(NamedTuple):
    implementation: Callable[..., Any] | None
    """Without one, a call that is not folded is refused."""
    folding: Folding = Folding.NEVER
    is_intrinsic: bool = False
    """An intrinsic is run on staged values, and builds IR itself. A composite is compiled from its source."""


class MethodOf(NamedTuple):
    """The key for a method of the instances of a class, or with no name, for all of their methods."""

    cls: object
    name: str | None = None


class Registry:
    def __init__(self) -> None:
        self._found: dict[object, Entry] = {}
        self._named: dict[str, dict[str, Entry]] = {}
        """By module, and then by member."""
        self._pure: list[object] = []
        self._pure_modules: list[str] = []
        self._searching: tuple[str, ...] = ()
        self.is_extended = False
        """Whether the program has added a composite of its own."""

    def add(self, entry: Entry, *originals: object) -> None:
        """Each original is a function, a `MethodOf`, or a name such as `scipy.special.expit`."""
        for original in originals:
            if isinstance(original, str):
                module, _, member = original.rpartition(".")
                self._named.setdefault(module, {})[member] = entry
            else:
                self._found[original] = entry

    def add_pure(self, *functions: object) -> None:
        """They compute from their arguments alone."""
        self._pure += functions

    def add_pure_modules(self, *modules: str) -> None:
        """Their functions and classes are pure, and so are the methods of those. An entry may still forbid folding."""
        self._pure_modules += modules

    def add_searching_packages(self, *packages: str) -> None:
        """Given a function, theirs search for a point. The steps of a search say nothing of how that point moves."""
        self._searching += tuple(f"{package}." for package in packages)

    def is_search(self, function: object) -> bool:
        return f"{getattr(function, '__module__', '')}.".startswith(self._searching)

    def is_declared_pure(self, function: object) -> bool:
        return any(function is each for each in self._pure)

    def is_in_pure_module(self, thing: object) -> bool:
        name = getattr(thing, "__name__", None)
        return isinstance(name, str) and any(members.get(name) is thing for members in self._pure_namespaces())

    def _pure_namespaces(self) -> Iterator[dict[str, object]]:
        return (vars(sys.modules[module]) for module in self._pure_modules if module in sys.modules)

    def awaited(self) -> list[str]:
        """The names that have not been found yet."""
        return [f"{module}.{member}" for module, members in self._named.items() for member in members]

    def table(self) -> dict[object, Entry]:
        """The entry of each original that has been imported."""
        for module, members in self._named.items():
            for member in list(members) if members and module in sys.modules else ():
                if (original := getattr(sys.modules[module], member, None)) is not None:
                    self._found[original] = members.pop(member)
        return self._found

    def composite(self, original: object) -> Callable[..., Any] | None:
        """The function, class or object of the library that stands in for `original`."""
        entry = self.table().get(original)
        return None if entry is None or entry.is_intrinsic else entry.implementation


REGISTRY = Registry()


def implements(*originals: object, folding: Folding = Folding.IF_SMALL) -> Callable[[F], F]:
    """Register a composite. Only an original that is pure is folded at all."""

    def register(composite: F) -> F:
        REGISTRY.add(Entry(composite, folding), *originals)
        REGISTRY.is_extended |= not is_trusted(composite.func if isinstance(composite, partial) else composite)
        return composite

    return register
