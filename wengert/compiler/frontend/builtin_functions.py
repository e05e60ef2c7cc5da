"""Python's builtins, and the parts of its standard library that programs lean on."""

import copy
import dataclasses
import functools
import itertools
import operator
import warnings
from collections.abc import Callable, Sequence
from types import FunctionType, GeneratorType, NoneType
from typing import Any

import numpy as np

from wengert.compiler import trees
from wengert.compiler.frontend import objects, scalars
from wengert.compiler.frontend.arrays import creation
from wengert.compiler.frontend.arrays.operands import integer
from wengert.compiler.frontend.containers import get_item, hashable, items_of, require_fresh
from wengert.compiler.frontend.control import Flag, branch
from wengert.compiler.frontend.deferred import Deferred, has_staged, perform, text
from wengert.compiler.frontend.exceptions import Shown, Thrown
from wengert.compiler.frontend.forms import opened
from wengert.compiler.frontend.host import UNKNOWN, adopt, known_value
from wengert.compiler.frontend.inputs import Foreign
from wengert.compiler.frontend.operators import negate, operate, truth
from wengert.compiler.frontend.registry import INTRINSICS, intrinsic
from wengert.compiler.frontend.scopes import Closure
from wengert.compiler.frontend.sequences import Generated, Indexed, Range, can_drive, indexed, rows_of
from wengert.compiler.frontend.session import call, ensure, session
from wengert.compiler.frontend.state import Variable
from wengert.compiler.frontend.values import (
    Array,
    Maybe,
    NotConstantError,
    Scalar,
    Staged,
    dtype_of,
    is_number,
    is_weak,
    python_int,
    python_type,
    unwrapped,
    wrap,
)
from wengert.dialects.builder import index, known
from wengert.dialects.control import UNBOUNDED
from wengert.dialects.ir import Size, Value
from wengert.dialects.primitives import equal, minimum, not_equal
from wengert.dialects.shapes import product
from wengert.errors import CompileError
from wengert.library import COMPOSITES, iteration
from wengert.library.stand_ins import StandIn

TRANSPARENT = frozenset(
    {slice, callable, issubclass, dict, functools.partial, functools.wraps, functools.update_wrapper}
    | {itertools.chain, itertools.combinations, itertools.permutations, itertools.pairwise}
    | {itertools.islice, itertools.repeat, itertools.zip_longest, itertools.cycle}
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
    iterators = [sequence for sequence in found if sequence.once]
    if not found or len(found) < len(iterables) or len(set(map(id, iterators))) < len(iterators):
        return None
    for sequence in found:
        require_fresh(sequence)
        sequence.use_up()
    return found


@intrinsic(zip)
def _zip(*iterables: Any, strict: bool = False) -> Any:
    if (sequences := _sequences(iterables)) is None:
        return adopt(zip(*map(items_of, iterables), strict=strict))
    counts = [index(sequence.count) for sequence in sequences]
    for count in counts[1:] if strict else ():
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
    if can_drive(iterable):
        following = Variable(session().journal.now, start)

        def numbered(item: Any) -> tuple[Any, Any]:
            number = following.value
            session().journal.assign(following, operate("add", number, 1))
            return number, item

        return iterable.mapped(numbered)
    if (sequences := _sequences([iterable])) is None:
        return adopt((operate("add", k, start), item) for k, item in enumerate(items_of(iterable)))
    (items,) = sequences
    return Indexed(items.count, lambda k: (operate("add", python_int(k), start), items.item(k)), once=True)


@intrinsic(reversed)
def _reversed(sequence: Any) -> Any:
    sequence = unwrapped(sequence)
    if (function := objects.special(sequence, "__reversed__")) is not None:
        return call(function, sequence)
    if objects.special(sequence, "__getitem__"):
        sequence = list(items_of(sequence))
    if (items := indexed(sequence)) is None:
        return adopt(reversed(sequence))
    if items.once:
        raise TypeError("an iterator is not reversible")
    return Indexed(items.count, lambda k: items.item(known(items.count - 1 - k)), once=True)


@intrinsic(iter)
def _iter(iterable: Any) -> Any:
    if hasattr(type(iterable), "__next__") and not isinstance(iterable, Indexed):
        return iterable
    if (items := indexed(iterable)) is None:
        return iterable if isinstance(iterable, Indexed) else adopt(iter(items_of(iterable)))
    return items if items.once else Indexed(items.count, items.item, once=True)


@intrinsic(next)
def _next(iterator: Any, *default: Any) -> Any:
    if not hasattr(type(iterator), "__next__"):
        raise TypeError(f"{_python_type(iterator).__name__!r} object is not an iterator")
    if can_drive(iterator) and iterator.is_filtered:
        return call(iteration.first, iterator, *default)
    if isinstance(iterator, Indexed) and iterator.once and not iterator.started and _is_open(iterator.count):
        require_fresh(iterator)
        has_more, first = index(iterator.count) > 0, functools.partial(iterator.item, 0)
        iterator.skip()
        if default:
            return branch(wrap(has_more, weak=True), first, lambda: default[0])
        ensure(has_more, StopIteration, "the iterator has no more items")
        return first()
    return next(iter(items_of(iterator)), *default)


def _is_open(count: Size) -> bool:
    """Whether only running the program can tell a count."""
    return known_value(python_int(count), pins="biufc") is UNKNOWN


@intrinsic(map)
def _map(function: Any, *iterables: Any) -> Any:
    if len(iterables) == 1 and can_drive(iterables[0]):
        return iterables[0].mapped(functools.partial(call, function))
    items = _zip(*iterables)
    if isinstance(items, Indexed):
        return Indexed(items.count, lambda k: call(function, *items.item(k)), once=True)
    return adopt(call(function, *item) for item in items)


@intrinsic(itertools.count)
def _count(start: Any = 0, step: Any = 1) -> Any:
    if any(dtype_of(number).kind in "fc" for number in (start, step)):  # these are summed, with their rounding
        return adopt(itertools.accumulate(itertools.repeat(step), functools.partial(operate, "add"), initial=start))
    return Indexed(UNBOUNDED, lambda k: operate("add", start, operate("mul", python_int(k), step)), once=True)


@intrinsic(itertools.product)
def _product(*iterables: Any, repeat: Any = 1) -> Any:
    if all(isinstance(x, range | Range) for x in iterables) and (axes := _sequences(iterables)) is not None:
        return _grid(axes * operator.index(repeat))
    return adopt(itertools.product(*map(items_of, iterables), repeat=repeat))


def _grid(axes: Sequence[Indexed]) -> Indexed:
    lengths = [axis.count for axis in axes]

    def item(k: Size) -> tuple[Any, ...]:
        return tuple(axis.item(k // product(lengths[n + 1 :]) % axis.count) for n, axis in enumerate(axes))

    return Indexed(product(lengths), item, once=True)


@intrinsic(np.ndindex)
def _ndindex(*shape: Any) -> Indexed:
    lengths = [integer(n) for n in (shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape)]
    for n in lengths:
        ensure(n >= 0, ValueError, "negative dimensions are not allowed")
    return _grid([Indexed(n, python_int) for n in lengths])


@intrinsic(tuple)
def _tuple(iterable: Any = ()) -> tuple[Any, ...]:
    return tuple(items_of(iterable))


@intrinsic(set)
def _set(iterable: Any = ()) -> Any:
    return adopt(set(map(hashable, items_of(iterable))))


_STANDS_FOR: dict[type, type] = {
    Array: np.ndarray,
    Range: range,
    Deferred: str,
    Closure: FunctionType,
    Generated: GeneratorType,
    Indexed: GeneratorType,
}


@intrinsic(type)
def _python_type(thing: Any) -> type:
    match thing:
        case Scalar():
            return python_type(thing.dtype) if thing.weak else thing.dtype.type
        case Foreign() | Thrown():
            return thing.cls
        case Shown():
            raise CompileError("this part of an exception can only be printed", "raise it with numbers, arrays or text")
        case Maybe():
            raise CompileError("whether this is None is known only at run time", "test `is None` first")
        case StandIn():
            originals = (cls for cls, ours in COMPOSITES.table().items() if ours is type(thing))
            return next((cls for cls in originals if isinstance(cls, type)), type(thing))
    return _STANDS_FOR.get(type(thing), type(thing))


@intrinsic(isinstance)
def _isinstance(thing: Any, classes: Any) -> Flag:
    if isinstance(thing, Maybe):
        present = wrap(thing.present, weak=True)
        return branch(present, lambda: _isinstance(thing.payload, classes), lambda: isinstance(None, classes))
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
    if isinstance(thing, Staged) and not isinstance(thing, Foreign):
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


@intrinsic(warnings.warn)
def _warn(message: Any, category: Any = None, stacklevel: Any = 1) -> None:
    """Python cannot see the compiled frames, so it is told the line."""
    sites = session().sites
    site = sites[-min(max(operator.index(stacklevel), 1), len(sites))]
    if isinstance(message, Thrown):
        message, category = Deferred(message.cls, message.args), message.cls
    warn = functools.partial(warnings.warn_explicit, filename=site.file, lineno=site.line, registry={})
    perform(Deferred(functools.update_wrapper(warn, warnings.warn), (message, category or UserWarning)))


@intrinsic(sorted)
def _sorted(iterable: Any, /, *, key: Any = None, reverse: Any = False) -> Any:
    items = call(list, iterable)
    keys = items if key is None else call(list, call(map, key, items))
    if (found := known_value(keys, pins="biu") if has_staged(keys) else keys) is UNKNOWN:
        if not rows_of(keys) and not all(map(is_number, keys)):
            raise NotConstantError("only numbers can be sorted by at run time", "use np.lexsort, or a `key`")
        return call(iteration.in_order, items, keys, reverse)
    return adopt([items[k] for k in sorted(range(len(items)), key=found.__getitem__, reverse=reverse)])


@intrinsic(copy.copy)
def _copy(thing: Any) -> Any:
    if isinstance(thing, Array):
        return creation.array(thing)
    if (function := objects.special(thing, "__copy__")) is not None:
        return call(function, thing)
    if (found := _opened_for_copy(thing)) is None:
        return thing
    return session().made(found[0].build(*found[1]))


@intrinsic(copy.deepcopy)
def _deep_copy(thing: Any) -> Any:
    copies: dict[int, Any] = {}

    def visit(part: Any) -> Any:
        if id(part) not in copies:
            if rows_of(part) or objects.special(part, "__deepcopy__"):
                raise CompileError(f"this {type(part).__name__} cannot be copied deeply", "build a new one")
            found = None if isinstance(part, Array) else _opened_for_copy(part)
            copies[id(part)] = _copy(part) if found is None else session().made(found[0].build(*map(visit, found[1])))
        return copies[id(part)]

    return visit(thing)


def _opened_for_copy(thing: Any) -> tuple[trees.Node, Sequence[Any]] | None:
    """`None` for a value that cannot change, and so is its own copy."""
    found = opened(thing)
    if found is None and not (is_number(thing) or isinstance(thing, str | NoneType | FunctionType | Closure)):
        raise CompileError(f"copying a {_python_type(thing).__name__} is not supported", "build a new one")
    return found


@intrinsic(dataclasses.replace)
def _replace(thing: Any, /, **changes: Any) -> Any:
    kept = {field.name: objects.get_attribute(thing, field.name) for field in dataclasses.fields(thing) if field.init}
    return call(type(thing), **(kept | changes))


@intrinsic(operator.itemgetter)
def _item_getter(*keys: Any) -> Any:
    return functools.partial(_get_each, get_item, keys)


@intrinsic(operator.attrgetter)
def _attribute_getter(*paths: str) -> Any:
    return functools.partial(_get_each, _follow, paths)


def _follow(thing: Any, path: str) -> Any:
    return functools.reduce(objects.get_attribute, path.split("."), thing)


def _get_each(get: Callable[[Any, Any], Any], keys: Sequence[Any], thing: Any) -> Any:
    found = tuple(get(thing, key) for key in keys)
    return found[0] if len(found) == 1 else found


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
