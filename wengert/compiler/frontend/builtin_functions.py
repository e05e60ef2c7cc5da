"""Python's builtins, and the parts of its standard library that programs lean on."""

import copy
import dataclasses
import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from wengert.compiler import trees
from wengert.compiler.frontend import objects, scalars
from wengert.compiler.frontend.arrays import creation
from wengert.compiler.frontend.arrays.operands import integer
from wengert.compiler.frontend.containers import hashable, items_of
from wengert.compiler.frontend.deferred import Deferred, perform, text
from wengert.compiler.frontend.host import adopt
from wengert.compiler.frontend.operators import negate, operate, truth
from wengert.compiler.frontend.registry import INTRINSICS, intrinsic
from wengert.compiler.frontend.sequences import Indexed, Range, indexed
from wengert.compiler.frontend.session import call, ensure, session
from wengert.compiler.frontend.values import Array, Maybe, Scalar, Staged, is_weak, python_int, unwrapped
from wengert.dialects.builder import index, known
from wengert.dialects.ir import Size, Value
from wengert.dialects.primitives import equal, minimum, not_equal
from wengert.dialects.shapes import product
from wengert.errors import CompileError

TRANSPARENT = frozenset(
    {slice, callable, issubclass, sorted, dict, functools.partial, functools.wraps, functools.update_wrapper}
    | {itertools.chain, itertools.product, itertools.combinations, itertools.permutations, itertools.pairwise}
    | {itertools.islice, itertools.repeat, itertools.zip_longest, itertools.count, itertools.cycle}
    | {itertools.combinations_with_replacement, dataclasses.fields, dataclasses.is_dataclass}
)
"""These only move their arguments around, so Python itself can run them on staged values."""


@intrinsic(range)
def _range(*arguments: Any) -> Any:
    bounds = [integer(argument) for argument in arguments]
    if not any(isinstance(bound, Value) for bound in bounds):
        return range(*bounds)  # type: ignore[arg-type]
    start, stop, step = [0, bounds[0], 1] if len(bounds) == 1 else [*bounds, 1][:3]
    ensure(not_equal(index(step), 0), ValueError, "range() arg 3 must not be zero")
    return Range(start, stop, step)


def _sequences(iterables: Sequence[Any]) -> list[Indexed] | None:
    found = [sequence for sequence in (indexed(unwrapped(x)) for x in iterables) if sequence is not None]
    if not found or len(found) < len(iterables):
        return None
    for sequence in found:
        sequence.use_up()
    return found


@intrinsic(zip)
def _zip(*iterables: Any, strict: bool = False) -> Any:
    if (sequences := _sequences(iterables)) is None:
        return adopt(zip(*map(items_of, iterables), strict=strict))
    counts = [index(sequence.count) for sequence in sequences]
    for count in counts[1:] * strict:
        ensure(
            equal(count, counts[0]),
            ValueError,
            "zip() arguments have different lengths: {} and {}",
            counts[0],
            count,
        )
    return Indexed(functools.reduce(minimum, counts), lambda k: tuple(s.item(k) for s in sequences), once=True)


@intrinsic(enumerate)
def _enumerate(iterable: Any, start: Any = 0) -> Any:
    if (sequences := _sequences([iterable])) is None:
        return adopt((operate("add", k, start), item) for k, item in enumerate(items_of(iterable)))
    (items,) = sequences
    return Indexed(items.count, lambda k: (operate("add", python_int(k), start), items.item(k)), once=True)


@intrinsic(reversed)
def _reversed(sequence: Any) -> Any:
    if (items := indexed(sequence)) is None or items.once:
        return adopt(reversed(sequence))
    return Indexed(items.count, lambda k: items.item(known(items.count - 1 - k)), once=True)


@intrinsic(iter)
def _iter(iterable: Any) -> Any:
    items = indexed(iterable)
    return (
        adopt(iter(items_of(iterable)))
        if items is None
        else items
        if items.once
        else Indexed(items.count, items.item, once=True)
    )


@intrinsic(next)
def _next(iterator: Any, *default: Any) -> Any:
    if not hasattr(iterator, "__next__"):
        raise TypeError(f"{type(iterator).__name__!r} object is not an iterator")
    return next(iter(items_of(iterator)), *default)


@intrinsic(map)
def _map(function: Any, *iterables: Any) -> Any:
    items = _zip(*iterables)
    if isinstance(items, Indexed):
        return Indexed(items.count, lambda k: call(function, *items.item(k)), once=True)
    return adopt(call(function, *item) for item in items)


@intrinsic(np.ndindex)
def _ndindex(*shape: Any) -> Indexed:
    lengths = [integer(n) for n in (shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape)]
    for n in lengths:
        ensure(n >= 0, ValueError, "negative dimensions are not allowed")

    def position(k: Size) -> tuple[Any, ...]:
        return tuple(python_int(k // product(lengths[axis + 1 :]) % n) for axis, n in enumerate(lengths))

    return Indexed(product(lengths), position, once=True)


@intrinsic(tuple)
def _tuple(iterable: Any = ()) -> tuple[Any, ...]:
    return tuple(items_of(iterable))


@intrinsic(set)
def _set(iterable: Any = ()) -> Any:
    return adopt(set(map(hashable, items_of(iterable))))


def _python_type(thing: Any) -> type:
    if isinstance(thing, Scalar):
        return type(thing.dtype.type(0).item()) if thing.weak else thing.dtype.type
    if isinstance(thing, Maybe):
        raise CompileError("whether this is None is known only at run time", "test `is None` first")
    return (
        np.ndarray
        if isinstance(thing, Array)
        else range
        if isinstance(thing, Range)
        else str
        if isinstance(thing, Deferred)
        else type(thing)
    )


INTRINSICS[type] = _python_type


@intrinsic(isinstance)
def _isinstance(thing: Any, classes: Any) -> bool:
    return issubclass(_python_type(thing), classes)


@intrinsic(np.isscalar)
def _isscalar(element: Any) -> bool:
    return isinstance(element, Scalar) or np.isscalar(element)


@intrinsic(getattr)
def _getattr(thing: Any, name: str, *default: Any) -> Any:
    try:
        return objects.get_attribute(thing, hashable(name))
    except AttributeError:
        if default:
            return default[0]
        raise


@intrinsic(hasattr)
def _hasattr(thing: Any, name: str) -> bool:
    if isinstance(thing, Staged):
        return hasattr(_python_type(thing), name)
    return _getattr(thing, name, _hasattr) is not _hasattr


@intrinsic(round)
def _round(number: Any, ndigits: Any = None) -> Any:
    if not isinstance(number, Staged):
        return round(number, ndigits)
    if ndigits is None:
        return scalars.nearest_int(number)
    if is_weak(number):
        raise CompileError("round() of a Python float to some digits is not supported", "use np.round")
    return call(np.round, number, ndigits)


@intrinsic(print)
def _print(*args: Any, **kwargs: Any) -> None:
    perform(Deferred(print, args, kwargs))


@intrinsic(copy.copy)
def _copy(thing: Any) -> Any:
    if isinstance(thing, Array):
        return creation.array(thing)
    if id(thing) in session().instances:
        twin = objects.blank(type(thing))
        vars(twin).update(vars(thing))
        return twin
    if (found := trees.opened(thing)) is None:
        raise CompileError(f"copying a {type(thing).__name__} is not supported", "build a new one")
    return adopt(found[0].build(*found[1]))


@intrinsic(dataclasses.replace)
def _replace(thing: Any, /, **changes: Any) -> Any:
    kept = {field.name: objects.get_attribute(thing, field.name) for field in dataclasses.fields(thing) if field.init}
    return call(type(thing), **(kept | changes))


_ONE_LINERS: dict[Any, Any] = {
    setattr: objects.set_attribute,
    object.__setattr__: objects.store_attribute,
    operator.not_: lambda x: negate(truth(x)),
    operator.index: lambda x: python_int(integer(x)),
    pow: lambda base, exp: operate("pow", base, exp),
    divmod: lambda a, b: (operate("floordiv", a, b), operate("mod", a, b)),
    **{function: functools.partial(text, function) for function in (str, repr, format)},
}
INTRINSICS.update(_ONE_LINERS)
