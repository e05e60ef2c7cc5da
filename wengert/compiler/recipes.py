"""The Python functions that build a call's result, and its texts, from what compiled code gives."""

from collections.abc import Mapping, Sequence
from typing import Any

from wengert.arrays import read_only
from wengert.compiler import trees

OWN, SOME_VIEW = 0, -1
"""The provenance of the program's own memory, and of a part of an array from outside. Whole ones count from 1."""


class Placeholder:
    """Stands in a message for a value that is not known at compile time."""

    def __format__(self, spec: str) -> str:
        return repr(self)

    def __repr__(self) -> str:
        return "<run-time value>"


def optional(present: object, payload: object) -> object:
    return payload if present else None


Form = bool | Mapping[int, object]
"""What the numbers of a column are: Python's own or not, or else keys to these constants."""


def list_of(tree: trees.Tree, forms: Sequence[Form], *columns: Any) -> list[object]:
    """The list that the columns of a `Rows` stand for."""
    return [tree.build(item) for item in zip(*map(_leaves, forms, columns), strict=True)]


def _leaves(form: Form, column: Any) -> list[object]:
    if isinstance(form, bool):
        return column.tolist() if form else list(column)
    return [form[number] for number in column.tolist()]


def chosen(copy: Any, provenance: int, numbers: tuple[int, ...], *arrays: object) -> object:
    """The caller's array that a run-time branch or loop chose, or else `copy`.

    If it chose a view of such an array, the copy is read-only, so that no write to it is silently lost.
    """
    if provenance in numbers:
        return arrays[numbers.index(provenance)]
    return copy if provenance == OWN else read_only(copy)


def last(*parts: object) -> object:
    return parts[-1]
