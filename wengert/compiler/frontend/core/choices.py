"""Constants that a run-time branch or loop chooses among: strings, members of enums, classes and functions.

Each gets a number, which is the same throughout one staging, so that only the number need cross a join.
"""

import enum
from types import BuiltinFunctionType, FunctionType, ModuleType, NoneType
from typing import cast

import numpy as np

from wengert.compiler.frontend.core.session import session
from wengert.compiler.frontend.core.values import Maybe, Scalar, Staged
from wengert.dialects.builder import index
from wengert.dialects.ir import Value
from wengert.dialects.primitives import equal, where
from wengert.origins import is_trusted

Options = frozenset[int]


class Choice(Staged):
    """The constant whose number this is when the program runs. An operation on it is staged for each option."""

    def __init__(self, number: Value, options: Options) -> None:
        self.number = number
        self.options = options

    __iter__ = __len__ = __getitem__ = __index__ = Staged._needed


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


def labels_of(options: Options) -> dict[int, object]:
    return {number: label for number, label in session().labels.values() if number in options}


def pinned_options(options: Options) -> dict[int, object]:
    """For Python to choose from when the program runs."""
    return {number: session().inputs.pin_identity(label) for number, label in labels_of(options).items()}


def chosen(number: Value, options: Options) -> object:
    known = min(options) if len(options) == 1 else number.constant
    return labels_of(options)[known] if known in options else Choice(number, options)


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
    if is_label(thing):
        return Choice(index(number_of(thing)), frozenset([number_of(thing)]))
    return thing if isinstance(thing, Choice) else None
