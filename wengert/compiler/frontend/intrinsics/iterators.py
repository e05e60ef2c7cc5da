"""`range`, `zip`, `map` and their kin. Over arrays and ranges they stay able to feed a run-time loop."""

import functools
import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from wengert.compiler.frontend.arrays.operands import integer
from wengert.compiler.frontend.control.regions import branch
from wengert.compiler.frontend.core.folding import UNKNOWN, adopt, known_value
from wengert.compiler.frontend.core.journal import Variable
from wengert.compiler.frontend.core.registry import intrinsic
from wengert.compiler.frontend.core.scopes import usable
from wengert.compiler.frontend.core.sequences import Indexed, Range, can_drive, indexed
from wengert.compiler.frontend.core.session import call, ensure, session
from wengert.compiler.frontend.core.values import (
    as_flag,
    dtype_of,
    python_int,
    unwrapped,
)
from wengert.compiler.frontend.datamodel import objects
from wengert.compiler.frontend.datamodel.containers import (
    get_item,
    items_of,
    iterator_of,
    known_count,
    of_count,
    require_fresh,
)
from wengert.compiler.frontend.datamodel.operators import operate
from wengert.dialects.builder import index, known
from wengert.dialects.control import UNBOUNDED
from wengert.dialects.ir import Size, Value
from wengert.dialects.primitives import equal, minimum, not_equal
from wengert.dialects.shapes import product
from wengert.library.stdlib import builtins
from wengert.library.stdlib.objects import next_or


@intrinsic(range)
def _range(*arguments: object) -> range | Range:
    bounds = [integer(argument) for argument in arguments]
    if not any(isinstance(bound, Value) for bound in bounds):
        return range(*bounds)  # type: ignore[arg-type]
    start, stop, step = [0, bounds[0], 1] if len(bounds) == 1 else [*bounds, 1][:3]
    ensure(not_equal(index(step), 0), ValueError, "range() arg 3 must not be zero")
    return Range(start, stop, step)


def _sequences(iterables: Sequence[object]) -> list[Indexed] | None:
    found = [sequence for sequence in (indexed(unwrapped(x)) for x in iterables) if sequence is not None]
    iterators = [sequence for sequence in found if sequence.once]
    if not found or len(found) < len(iterables) or len(set(map(id, iterators))) < len(iterators):
        return None
    for sequence in found:
        require_fresh(sequence)
        sequence.use_up()
    return found


@intrinsic(zip)
def _zip(*iterables: object, strict: Any = False) -> Indexed | Iterator[tuple[object, ...]]:
    if (sequences := _sequences(iterables)) is None:
        return of_count(zip(*map(items_of, iterables), strict=strict), min(map(known_count, iterables), default=0))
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
def _enumerate(iterable: object, start: object = 0) -> object:
    iterable = iterator_of(iterable) if objects.special(iterable, "__iter__") else iterable
    if can_drive(iterable):
        following = Variable(session().journal.now, start)

        def numbered(item: object) -> tuple[object, object]:
            number = following.value
            session().journal.assign(following, operate("add", number, 1))
            return number, item

        return iterable.mapped(numbered)
    if (sequences := _sequences([iterable])) is None:
        numbered_items = ((operate("add", k, start), item) for k, item in enumerate(items_of(iterable)))
        return of_count(numbered_items, known_count(iterable))
    (items,) = sequences
    return Indexed(items.count, lambda k: (operate("add", python_int(k), start), items.item(k)), once=True)


@intrinsic(reversed)
def _reversed(sequence: Any) -> object:
    sequence = unwrapped(sequence)
    if (function := objects.special(sequence, "__reversed__")) is not None:
        return call(function, sequence)
    if objects.special(sequence, "__getitem__"):
        sequence = [get_item(sequence, k) for k in range(call(len, sequence))]
    if (items := indexed(sequence)) is None:
        return of_count(reversed(sequence), known_count(sequence))
    if items.once:
        raise TypeError("an iterator is not reversible")
    return Indexed(items.count, lambda k: items.item(known(items.count - 1 - k)), once=True)


@intrinsic(iter)
def _iter(iterable: object) -> object:
    if objects.special(iterable, "__next__") and (function := objects.special(iterable, "__iter__")) is not None:
        return call(function, iterable)
    if hasattr(type(iterable), "__next__") and not isinstance(iterable, Indexed):
        return iterable
    if (items := indexed(iterable)) is None:
        return iterable if isinstance(iterable, Indexed) else adopt(iter(items_of(iterable)))
    return items if items.once else Indexed(items.count, items.item, once=True)


@intrinsic(next)
def _next(iterator: object, *default: object) -> object:
    if (function := objects.special(iterator, "__next__")) is not None:
        return call(next_or, iterator, *default) if default else call(function, iterator)
    if not hasattr(type(iterator), "__next__"):
        raise TypeError(f"{call(type, iterator).__name__!r} object is not an iterator")
    if can_drive(iterator) and iterator.is_filtered:
        return call(builtins.first, iterator, *default)
    if isinstance(iterator, Indexed) and iterator.once and not iterator.started and _is_open(iterator.count):
        require_fresh(iterator)
        has_more, first = index(iterator.count) > 0, functools.partial(iterator.item, 0)
        iterator.skip()
        if default:
            return branch(as_flag(has_more), first, lambda: default[0])
        ensure(has_more, StopIteration, "the iterator has no more items")
        return first()
    return next(iter(items_of(iterator)), *default)


def _is_open(count: Size) -> bool:
    """Whether only running the program can tell a count."""
    return known_value(python_int(count), pins="biufc") is UNKNOWN


@intrinsic(map)
def _map(function: object, *iterables: object) -> object:
    if len(iterables) == 1 and can_drive(iterables[0]):
        return iterables[0].mapped(functools.partial(call, function))
    items = _zip(*iterables)
    if isinstance(items, Indexed):
        return Indexed(items.count, lambda k: call(function, *map(usable, items.item(k))), once=True)
    return of_count((call(function, *item) for item in items), known_count(items))


@intrinsic(itertools.count)
def _count(start: object = 0, step: object = 1) -> object:
    if any(dtype_of(number).kind in "fc" for number in (start, step)):  # these are summed, with their rounding
        return adopt(itertools.accumulate(itertools.repeat(step), functools.partial(operate, "add"), initial=start))
    return Indexed(UNBOUNDED, lambda k: operate("add", start, operate("mul", python_int(k), step)), once=True)


@intrinsic(itertools.product)
def _product(*iterables: object, repeat: Any = 1) -> object:
    if all(isinstance(x, range | Range) for x in iterables) and (axes := _sequences(iterables)) is not None:
        return _grid(axes * operator.index(repeat))
    pools = [tuple(items_of(iterable)) for iterable in iterables]
    return of_count(itertools.product(*pools, repeat=repeat), math.prod(map(len, pools)) ** operator.index(repeat))


def _grid(axes: Sequence[Indexed]) -> Indexed:
    lengths = [axis.count for axis in axes]

    def item(k: Size) -> tuple[object, ...]:
        return tuple(axis.item(k // product(lengths[n + 1 :]) % axis.count) for n, axis in enumerate(axes))

    return Indexed(product(lengths), item, once=True)


@intrinsic(np.ndindex)
def _ndindex(*shape: object) -> Indexed:
    lengths = [integer(n) for n in (shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape)]
    for n in lengths:
        ensure(n >= 0, ValueError, "negative dimensions are not allowed")
    return _grid([Indexed(n, python_int) for n in lengths])
