"""The base of the classes that stand in for NumPy's and SciPy's.

`@implements` on such a class serves the instances that the program makes, and those that it finds outside. The
attributes that the class declares are then read from the real object, so they must mean what they do there. Where
the real class is folded, our `__call__` serves its instances too. A class with `_add_to_item(key, value, is_negated)`
does `x[key] += value` and `-=` in one step.
"""

from typing import Any, ClassVar

from wengert.errors import CompileError
from wengert.library.support.types import Pytree


class StandIn:
    def _as_real(self) -> tuple[Any, ...] | None:
        """For a result: a function by which Python makes the real object, and then its arguments."""
        return None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # Python and NumPy probe for these
            raise AttributeError(name)
        raise CompileError(
            f"`{name}` of {self._title()} is not supported in compiled code",
            "write its formula, or call it outside and pass the result in",
        )

    def _title(self) -> str:
        return type(self).__name__


def require_among(name: str, value: Any, supported: Any) -> None:
    if value not in supported:
        raise CompileError(
            f"{name}={value!r} is not supported", f"use one of {', '.join([repr(x) for x in supported])}"
        )


class Structure(StandIn):
    """A stand-in that is a pytree. It passes through transforms, and is made from a real object and into one.

    It has no derivative of its own, since its leaves are not free to vary.
    """

    _pytree_fields: ClassVar[tuple[str, ...]]

    @staticmethod
    def _fields_of(real: object) -> tuple[Pytree, ...]:
        """Python runs this on each call that reads such an object from outside."""
        raise NotImplementedError

    @staticmethod
    def _real(*fields: Pytree) -> object:
        """Python runs this where one leaves compiled code."""
        raise NotImplementedError
