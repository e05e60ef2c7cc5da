"""Reading from a table that comes from outside. The guards ask the table again on every call."""

from types import MethodType
from typing import Any

import numpy as np

from wengert.compiler import signature as sig
from wengert.compiler.frontend.arrays import creation
from wengert.compiler.frontend.core.folding import UNKNOWN, known_value
from wengert.compiler.frontend.core.registry import intrinsic
from wengert.compiler.frontend.core.session import session
from wengert.compiler.frontend.core.values import Array, NotConstantError
from wengert.errors import CompileError
from wengert.library.interop import tables

_AS_ARRAY = "take its `.to_numpy()` first"
_INDEXERS = ("loc", "iloc", "at", "iat")


def _origin(table: object) -> tuple[sig.Source, Any]:
    if (origin := session().inputs.origin(table)) is None:
        raise NotConstantError("which table this is depends on a run-time branch or loop", _AS_ARRAY)
    return origin


@intrinsic(tables.read)
def _read(table: object, name: str) -> object:
    inputs, (source, real) = session().inputs, _origin(table)
    path = sig.Attribute(source, name)
    if not hasattr(real, name):
        inputs.guard(sig.Absent(path))
    if isinstance(found := getattr(real, name), MethodType):
        raise CompileError(f"`{name}` of a {type(real).__name__} is not supported", "call it outside the function")
    return (
        inputs.stand_in(path, found, tables.Table) if name in _INDEXERS else _loaded(path, found, getattr(real, name))
    )


@intrinsic(tables.ask)
def _ask(table: object, method: str, /, *args: object, **kwargs: object) -> object:
    source, real = _origin(table)
    if (given := known_value((args, kwargs), pins="biu")) is UNKNOWN or any(map(_is_array, (*args, *kwargs.values()))):
        raise NotConstantError(f"a {type(real).__name__} takes only constants in compiled code", _AS_ARRAY)
    if kwargs.keys() & {"inplace", "out"}:
        raise CompileError("a table from outside cannot be changed", "assign the result to a new variable")
    path = sig.returned(source, method, *given[0], **given[1])
    return _loaded(path, *(sig.follow(path, real) for _ in range(2)))


def _is_array(argument: object) -> bool:
    return isinstance(argument, Array)


def _loaded(path: sig.Source, found: object, again: object) -> object:
    """Where Python makes a new array each time that it is asked, so does compiled code."""
    staged = session().inputs.load(path, found)
    is_new = isinstance(found, np.ndarray) and not np.may_share_memory(found, np.asarray(again))
    return creation.array(staged) if is_new else staged


@intrinsic(tables.require_same_labels)
def _require_same_labels(table: object, other: object) -> None:
    if table is not other:
        (source, real), (other_source, other_real) = _origin(table), _origin(other)
        if not _have_same_labels(real, other_real):
            raise CompileError(
                "arithmetic on tables whose labels differ is not supported", "align them outside the function"
            )
        session().inputs.guard(sig.Holds(_have_same_labels, (source, other_source)))


def _have_same_labels(a: object, b: object) -> bool:
    def labels(table: Any) -> list[Any]:
        axes = getattr(table, "axes", None) or getattr(table, "indexes", {}).values()
        return [np.shape(table), getattr(table, "dims", ()), *axes]

    these, those = labels(a), labels(b)
    return len(these) == len(those) and all(x is y or np.array_equal(x, y) for x, y in zip(these, those, strict=True))
