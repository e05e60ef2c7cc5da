"""Running a call at compile time, in Python itself, when all of its arguments are known."""

import enum
from collections.abc import Callable, Iterable
from types import BuiltinFunctionType, EllipsisType, NoneType
from typing import Any

import numpy as np

from wengert.compiler import signature as sig
from wengert.compiler import trees
from wengert.compiler.frontend.core import floating_point
from wengert.compiler.frontend.core.choices import Choice, labels_of
from wengert.compiler.frontend.core.deferred import Deferred
from wengert.compiler.frontend.core.groups import Unopened
from wengert.compiler.frontend.core.inputs import CONSTANTS
from wengert.compiler.frontend.core.session import call, session
from wengert.compiler.frontend.core.values import (
    Arguments,
    Array,
    Keywords,
    Layout,
    Numeric,
    Staged,
    is_array_instance,
    is_weak,
    lift,
)
from wengert.dialects.builder import FOLD_LIMIT
from wengert.library.numpy.object_arrays import of_items
from wengert.library.registry import Folding
from wengert.origins import is_fixed

UNKNOWN = object()

_IMMUTABLE = (
    NoneType,
    EllipsisType,
    int,
    float,
    complex,
    str,
    bytes,
    range,
    frozenset,
    type,
    np.generic,
    np.dtype,
    *CONSTANTS,
)
_CONVERSIONS: tuple[str, ...] = ("__array__", "__bool__", "__complex__", "__float__", "__index__", "__int__")
_CONVERSIONS += ("__getitem__", "__iter__", "__len__")


def adopt(result: object) -> Any:
    """What Python computed, as the evaluator holds it: arrays are staged, and the journal learns of new objects."""
    if isinstance(result, Unopened):
        return result.open()
    if is_array_instance(result):
        return result
    if type(result) is np.ndarray and result.dtype == object:
        return call(of_items, session().made(list(map(adopt, result.flat))), result.shape)
    if isinstance(result, np.ndarray):
        return lift(result)
    if isinstance(result, (*_IMMUTABLE, Staged)) or result is NotImplemented:
        return result
    if isinstance(result, tuple | list) and any(issubclass(type(leaf), np.ndarray) for leaf in result):
        cls: type = type(result)
        result = cls(*map(adopt, result)) if hasattr(result, "_fields") else cls(map(adopt, result))
    return result if isinstance(result, tuple) else session().journal.created(result)


def on_staged_values(function: Callable[..., object]) -> Callable[..., object]:
    """For a function that only moves its arguments around, so that Python itself can run it."""
    return lambda *args, **kwargs: adopt(function(*args, **kwargs))


def known_value(thing: object, pins: str = "") -> Any:
    """`thing` with NumPy's and Python's values for its staged ones, or `UNKNOWN`. See `Inputs.evaluate` for `pins`."""
    if isinstance(thing, Unopened) or (isinstance(thing, Choice) and thing.has_families):
        return UNKNOWN
    if isinstance(thing, slice):
        bounds = known_value((thing.start, thing.stop, thing.step), pins)
        return bounds if bounds is UNKNOWN else slice(*bounds)
    if isinstance(thing, Deferred):
        values = [session().inputs.evaluate(value, pins) for value in thing.operands]
        return UNKNOWN if thing.reads_outside or any(value is None for value in values) else thing.run(iter(values))
    if isinstance(thing, Choice):
        number = session().inputs.evaluate(thing.number, pins)
        return UNKNOWN if number is None else known_value(labels_of(thing.options)[int(number)])
    if isinstance(thing, Numeric):
        found = session().inputs.evaluate(thing.value, pins)
        if found is None:
            return UNKNOWN
        if not isinstance(thing, Array):
            return found.item() if is_weak(thing) else found
        array = np.array(found)
        array.flags.writeable = False
        return array
    if (container := trees.opened(thing)) is not None:
        children = []
        for child in container[1]:
            children.append(known_value(child, pins))
            if children[-1] is UNKNOWN:
                return UNKNOWN
        return container[0].build(*children)
    return thing if isinstance(thing, (*_IMMUTABLE, np.ufunc, BuiltinFunctionType, enum.Enum)) else UNKNOWN


def try_call(function: Callable[..., object], args: Arguments, kwargs: Keywords, folding: Folding) -> object:
    """The result of a pure function whose arguments are all known, or `UNKNOWN`.

    As a last resort, the code is specialised on the integers among them.
    """
    given = known_value((tuple(args), dict(kwargs)), pins="biu" if folding is Folding.AS_LAST_RESORT else "")
    if given is UNKNOWN or any(map(_is_the_time, trees.flatten(given)[0])) or _converts_itself(trees.flatten(given)[1]):
        return UNKNOWN
    try:
        with floating_point.errstate():
            result = function(*given[0], **given[1])
    except ValueError as error:
        if "read-only" in str(error):
            return UNKNOWN
        raise
    arrays = [
        (staged, real)
        for staged, real in zip(trees.flatten((tuple(args), dict(kwargs)))[0], trees.flatten(given)[0], strict=True)
        if isinstance(staged, Array)
    ]
    outputs = [leaf for leaf in trees.flatten(result)[0] if isinstance(leaf, np.ndarray)]
    viewed = [staged for staged, real in arrays if any(np.may_share_memory(real, output) for output in outputs)]
    is_wanted_anyway = folding in (Folding.AT_ANY_SIZE, Folding.AS_LAST_RESORT)
    if not is_wanted_anyway and (viewed or any(output.size > FOLD_LIMIT for output in outputs)):
        return UNKNOWN
    adopted = adopt(result)
    for leaf in trees.flatten(adopted)[0]:
        if isinstance(leaf, Array):
            leaf.cell.may_be({cell for staged in viewed for cell in staged.cell.candidates})
            if leaf.ndim > 1 and any(staged.layout is Layout.UNKNOWN for staged, _ in arrays):
                leaf.layout = Layout.UNKNOWN
    return adopted


def _converts_itself(tree: trees.Tree) -> bool:
    """Whether Python would call the program's own methods to make numbers of a constant, where no guard sees it."""
    if tree.node is not None and not is_fixed(cls := tree.node.cls):
        if not _lacks_conversions(cls):
            return True
        session().inputs.guard(sig.Holds(_lacks_conversions, (sig.Object(cls),)))
    return any(map(_converts_itself, tree.children))


def _lacks_conversions(cls: type) -> bool:
    return all(vars(base).keys().isdisjoint(_CONVERSIONS) for base in cls.__mro__ if not is_fixed(base))


def _is_the_time(argument: object) -> bool:
    """NumPy reads the clock for these dates."""
    return isinstance(argument, str) and argument.lower() in ("now", "today")


def created(tree: trees.Tree, leaves: Iterable[object]) -> object:
    """A new pytree, which the program may change."""
    return tree.build(leaves, session().made)
