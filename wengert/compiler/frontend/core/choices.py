"""Constants that a run-time branch or loop chooses among: strings, members of enums, classes and functions.

Each gets a number, which is the same throughout one staging, so that only the number need cross a join. The like items
of a long list are one option, a `Family`, and the high bits of the number say which of them it is.
"""

import enum
from collections.abc import Callable
from dataclasses import dataclass
from types import BuiltinFunctionType, FunctionType, ModuleType, NoneType
from typing import TypeVar, cast

import numpy as np

from wengert.compiler.frontend.core.session import session
from wengert.compiler.frontend.core.values import Maybe, NotConstantError, Scalar, Staged
from wengert.dialects.builder import index, known
from wengert.dialects.indexing import element
from wengert.dialects.ir import Size, Value
from wengert.dialects.primitives import equal, where
from wengert.dialects.shapes import array_constant
from wengert.origins import is_trusted

S = TypeVar("S", int, Value)

Options = frozenset[int]

_ROW = 32
"""The first bit of the row in a number."""


@dataclass(eq=False)
class Family:
    cls: type
    at: Callable[[Size], object]
    """Gives the one in a row."""


class Choice(Staged):
    """The constant whose number this is when the program runs. An operation on it is staged for each option."""

    def __init__(self, number: Value, options: Options) -> None:
        self.number = number
        self.options = options

    __iter__ = __len__ = __getitem__ = __index__ = Staged._needed

    @staticmethod
    def number_for(option: int, row: S) -> S:
        return (row << _ROW) | option

    @property
    def has_families(self) -> bool:
        return any(isinstance(label, Family) for label in labels_of(self.options).values())

    @property
    def option(self) -> Value:
        """The number without its row."""
        return self.number & ((1 << _ROW) - 1) if self.has_families else self.number

    def given(self, label: object) -> object:
        """What it is on the paths where it has this option."""
        return label.at(known(self.number >> _ROW)) if isinstance(label, Family) else label

    def rank(self) -> Value:
        """The position of its option among them all."""
        return element(
            array_constant(np.searchsorted(sorted(self.options), range(max(self.options) + 1))), [self.option]
        )


def is_label(thing: object) -> bool:
    """Whether it is a constant that can be an option."""
    if isinstance(thing, BuiltinFunctionType):
        return isinstance(thing.__self__, ModuleType | NoneType)
    if isinstance(thing, int) and is_trusted(type(thing)):  # the library's statuses are to be numbers
        return False
    is_named = isinstance(thing, enum.Enum | type | FunctionType | np.ufunc | type(np.sum) | ModuleType)
    return is_named or type(thing) in (str, bytes, NoneType)


def number_of(label: object) -> int:
    labels = session().labels
    return labels.setdefault(label if type(label) in (str, bytes) else id(label), (len(labels), label))[0]


def add_member(thing: object, family: Family, row: Size) -> None:
    option = number_of(family)
    session().members.setdefault(id(thing), (thing, option, Choice.number_for(option, row)))  # type: ignore[type-var]


def as_member(thing: object) -> Choice | None:
    """If it is an object of a family, the choice of just that."""
    if (found := session().members.get(id(thing))) is None:
        return None
    return Choice(index(found[2]), frozenset([found[1]]))


def labels_of(options: Options) -> dict[int, object]:
    return {number: label for number, label in session().labels.values() if number in options}


def pinned_options(options: Options) -> dict[int, object]:
    """For Python to choose from when the program runs."""
    labels = labels_of(options)
    if any(isinstance(label, Family) for label in labels.values()):
        raise NotConstantError("which item of a long list this is must be known at compile time", "use its fields")
    return {number: session().inputs.pin_identity(label) for number, label in labels.items()}


def chosen(number: Value, options: Options) -> object:
    choice = Choice(number, options)
    only = min(options) if len(options) == 1 else None if number.constant is None else choice.option.constant
    return choice.given(labels_of(options)[only]) if only in options else choice


def are_integers(options: Options) -> bool:
    return all(isinstance(label, int) for label in labels_of(options).values())


def as_number(thing: object) -> object:
    """A choice among the members of an `IntEnum` as the int that it equals. Anything else stays as it is."""
    if not (isinstance(thing, Choice) and are_integers(thing.options)):
        return thing
    value = index(0)
    for number, label in labels_of(thing.options).items():
        value = where(equal(thing.number, number), index(int(cast(int, label))), value)
    return Scalar(value)


def as_choice(thing: object) -> Choice | None:
    if isinstance(thing, Maybe) and (present := as_choice(thing.payload)) is not None:
        return Choice(where(thing.present, present.number, number_of(None)), present.options | {number_of(None)})
    if (member := as_member(thing)) is not None:
        return member
    if is_label(thing):
        return Choice(index(number_of(thing)), frozenset([number_of(thing)]))
    return thing if isinstance(thing, Choice) else None
