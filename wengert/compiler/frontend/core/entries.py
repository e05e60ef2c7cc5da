"""The item at a run-time position of a container that holds the items of long lists.

Python's own slices, joins and views of such a container hold the same `Unopened`s, so they can all feed a loop.
"""

import gc
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from wengert.compiler.columns import ITEM
from wengert.compiler.frontend.core.choices import Choice, chosen, is_label, number_of
from wengert.compiler.frontend.core.groups import MOST_GROUPS, ItemByItemError, LongList, Unopened
from wengert.compiler.frontend.core.session import session
from wengert.compiler.frontend.core.values import NotConstantError, as_flag, python_int
from wengert.dialects.builder import known
from wengert.dialects.indexing import element
from wengert.dialects.ir import Size, Value
from wengert.dialects.shapes import array_constant

_DICTS = dict, OrderedDict
_VIEWS = tuple(type(getattr(cls(), view)()) for cls in _DICTS for view in ("keys", "values", "items"))


class Undecided(Unopened):
    """An item of one of several groups. A loop stages its body for each, and anything else joins them."""

    def __init__(self, long: LongList, choice: Choice) -> None:
        self.long = long
        self.choice = choice

    def open(self) -> object:
        return session().joined(self.choice)


def long_list_in(thing: Any) -> LongList | None:
    """One whose items fill this list, tuple or dict, or the dict behind this view."""
    cls = type(thing)
    if cls in _VIEWS:
        return long_list_in(gc.get_referents(thing)[0])
    if cls not in (list, tuple, *_DICTS) or not thing:
        return None
    entry = next(iter(thing.values())) if cls in _DICTS else thing[len(thing) // 2]
    return entry.long if type(entry) is Unopened else None


def whole_long_list(thing: Any) -> LongList | None:
    """The one whose items are all in this container, in order."""
    if (long := long_list_in(thing)) is None or type(thing) in _VIEWS:
        return None
    entries = thing.values() if isinstance(thing, dict) else thing
    return long if list(map(id, entries)) == list(map(id, long.entries)) else None


def require_no_loop_over(container: object) -> None:
    """Call before a container changes. A loop has the entries as they were when it was set up."""
    if (long := session().inputs.looped_over.get(id(container))) is not None:
        raise ItemByItemError(long[0], "this changes a long list that a loop goes through")


def item_getter(entries: Sequence[object], long: LongList, containers: Iterable[object]) -> Callable[[Size], object]:
    """For a loop over `entries`, which are those of some containers."""
    for thing in containers:
        container = gc.get_referents(thing)[0] if type(thing) in _VIEWS else thing
        session().inputs.looped_over[id(container)] = long, container

    def item(position: Size) -> object:
        if isinstance(position := known(position), Value):
            return entry_at(entries, position)
        return entry.open() if isinstance(entry := entries[position], Unopened) else entry

    return item


def entry_at(entries: Sequence[Any], position: Value) -> object:
    classes = set(map(type, entries))
    if classes == {tuple} and len(set(map(len, entries))) == 1:
        return tuple(entry_at(column, position) for column in zip(*entries, strict=True))
    if classes == {int} and max(map(abs, entries)) < 2**62:
        return python_int(looked_up(entries, position))
    if classes == {bool}:
        return as_flag(element(array_constant(np.array(entries)), [position]))
    if Unopened not in classes:
        if not all(map(is_label, entries)):
            raise NotConstantError("these keys must be known at compile time", "use strings or ints as keys")
        numbers = list(map(number_of, entries))
        return chosen(looked_up(numbers, position), frozenset(numbers))
    places = [_place(entry) for entry in entries]
    options = {id(option): option for option, _ in places}
    long = next(entry.long for entry in entries if type(entry) is Unopened)
    if len(options) > MOST_GROUPS:
        raise ItemByItemError(long, f"this list has more than {MOST_GROUPS} sorts of item")
    if len(options) == 1:
        return places[0][0].at(looked_up([row for _, row in places], position))
    own = {key: number_of(option) for key, option in options.items()}
    numbers = [Choice.number_for(own[id(option)], row) for option, row in places]
    return Undecided(long, Choice(looked_up(numbers, position), frozenset(own.values())))


def _place(entry: object) -> tuple[Any, int]:
    """Its family and its row. Anything else in the container is an option of its own."""
    if type(entry) is not Unopened:
        return entry, 0
    group, row = entry.long.rows[entry.position]
    return entry.long.family(group, ITEM), row


def looked_up(numbers: Sequence[int], position: Value) -> Value:
    """A formula where there is one, so that a loop over the rows of a column reads them in order."""
    table = np.array(numbers, np.int64)
    if len(steps := set(np.diff(table).tolist())) == 1:
        return numbers[0] + position * steps.pop()
    return element(array_constant(table), [position])
