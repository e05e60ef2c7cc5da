"""Long lists, tuples and dicts from outside, as groups of like items whose fields are `compiler.columns`.

The staged container holds an `Unopened` for each item. One that the program takes at a known position is loaded as in a
short list. At a run-time position there is a `Row` of a group: the group's first item is loaded in its place, but the
numbers and arrays that it leads to come from columns, and each guard is on all the items of the group.

Groups start as classes. Items that fail a guard are set apart, and the function is staged again with the finer groups.
Whatever rows cannot do, such as being changed, raises `ItemByItemError`, and the list is then staged as a short one.
"""

import enum
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import compress
from types import FunctionType, NoneType
from typing import Any, NoReturn

import numpy as np

from wengert.compiler import columns, trees
from wengert.compiler import signature as sig
from wengert.compiler.columns import ITEM
from wengert.compiler.frontend.core.choices import Family, add_member, chosen, number_of
from wengert.compiler.frontend.core.journal import Unusable
from wengert.compiler.frontend.core.session import session
from wengert.compiler.frontend.core.values import (
    PYTHON_NUMBERS,
    Array,
    Cell,
    Layout,
    Reshaping,
    Staged,
    Window,
    checked_dtype,
    dtype_of,
    value_of,
    wrap,
)
from wengert.dialects import builder
from wengert.dialects.builder import index, known
from wengert.dialects.indexing import Span, element, whole
from wengert.dialects.ir import Size, Value
from wengert.dialects.primitives import maximum, minimum
from wengert.dialects.shapes import product
from wengert.dialects.types import I64, DType, Shape
from wengert.errors import CompileError
from wengert.origins import is_trusted

MOST_GROUPS = 32
MOST_OPENED = 512
"""Of the items of a list that has rows too. Any more, or more than half, are taken for an unrolled loop."""
FEW_SHAPES = 4
"""Up to this many shapes of one field each get a group. With more, the lengths that differ are run-time values."""
LARGE_ARRAY, MOST_LARGE_ARRAYS = 4096, 1024
"""Arrays with more elements on average are not copied into a column, unless there are more of them than this."""

Partition = tuple[tuple[int, ...], ...]
"""The positions of the items of each group."""
Partitions = Mapping[Hashable, Partition | None]
"""Those that earlier tries have found, by `key_of`. A list with `None` is read item by item."""

OF_A_ROW = Unusable("{} belongs to an item of a long list, so it cannot be changed", "change a copy")
_UNREADABLE = "this part of an item of a long list cannot be read in a loop"


def key_of(items: Sequence[object]) -> Hashable:
    """The same in every try, which the path to a cache's answer is not."""
    return tuple(map(id, items))


class ItemByItemError(CompileError):
    def __init__(self, long: "LongList", cause: str) -> None:
        super().__init__(cause, "keep the numbers in arrays, or only read the items, in a loop", session().sites)
        self.key = key_of(long.items)


class Unopened(Staged):
    """An item that has not been loaded. `usable` loads it.

    Little of the frontend knows of these. So that the rest cannot take one for a value of some other sort, any
    `isinstance` that would say no raises.
    """

    def __init__(self, long: "LongList", position: int) -> None:
        self.long = long
        self.position = position

    def open(self) -> object:
        return self.long.item(self.position)

    def _refuse(self, *_: object) -> NoReturn:
        raise ItemByItemError(self.long, "this needs all the items of a long list at once")

    __class__ = property(_refuse)
    __hash__ = __bool__ = __eq__ = __lt__ = __gt__ = __repr__ = __len__ = __iter__ = __getitem__ = _refuse


class ColumnCell(Cell):
    """A column is a copy, so no write may reach it."""

    def __init__(self, value: Value, long: "LongList") -> None:
        super().__init__(value)
        self.born, self.long = 0, long

    def put(self, value: object) -> None:
        if value is not self.value:
            raise ItemByItemError(self.long, "this writes to an array that may be in a long list")


class Group:
    """Some items of a long list, and what has been read of them all."""

    def __init__(self, long: "LongList", positions: Sequence[int]) -> None:
        self.long = long
        self.reading = columns.Reading(positions, [], [])
        self.count = len(positions)
        self.fitting = list(positions)
        """The positions of the items that have passed every guard so far. The first always does."""
        self.apart: list[list[int]] = []
        self.arrays: dict[sig.Source, Shape] = {}
        """Those that are copied, by their paths."""
        self.wanted: dict[sig.Source, None] = {}
        """The paths of the ints and bools that the frontend would have liked to know."""
        self._required: set[Hashable] = set()
        self._found: dict[sig.Source, Sequence[Any]] = {ITEM: self.reading.members(long.items)}
        self.columns: dict[Hashable, Array] = {}

    def found(self, path: sig.Source) -> Sequence[Any]:
        """What a path leads to in each item that fits."""
        if path not in self._found:
            assert isinstance(path, sig.Step)
            try:
                self._found[path] = columns.follow(path, self.found(path.of))
            except Exception:
                self._set_apart([_leads_on(path, owner) for owner in self.found(path.of)])
                self._found[path] = columns.follow(path, self.found(path.of))
        return self._found[path]

    def _set_apart(self, shown: Sequence[object]) -> None:
        """Keep the items that show what the first does. The others are grouped by what they show."""
        fits = [each is shown[0] or each == shown[0] for each in shown]
        others: dict[Hashable, list[int]] = {}
        for position, each, is_kept in zip(self.fitting, shown, fits, strict=True):
            if not is_kept:
                others.setdefault(each if isinstance(each, Hashable) else None, []).append(position)
        self.apart += others.values()
        self.fitting = list(compress(self.fitting, fits))
        self._found = {path: list(compress(found, fits)) for path, found in self._found.items()}
        if sum(1 + len(group.apart) for group in self.long.groups) > MOST_GROUPS:
            raise ItemByItemError(self.long, f"the items of a long list differ here in over {MOST_GROUPS} ways")

    def require(self, guard: sig.Guard) -> None:
        """`guard` is on a path from `ITEM`, and holds of the first item."""
        if guard in self._required:
            return
        if (observation := columns.observation(guard)) is None:
            raise ItemByItemError(self.long, _UNREADABLE)
        path, observe, expected = observation
        if isinstance(guard, sig.Same):  # or else each float among `None`s would be a group
            self.require_type(path)
        if (shown := list(observe(self.found(path))))[0] != expected:
            raise ItemByItemError(self.long, _UNREADABLE)
        self._set_apart(shown)
        self._required.add(guard)
        self.reading.guards.append(guard)

    def require_type(self, path: sig.Source) -> None:
        self.require(sig.HasType(path, type(self.found(path)[0])))

    def require_one(self, path: sig.Source) -> None:
        """That the path leads to the same object in all the items."""
        if path not in self._required:
            self._set_apart(list(map(id, self.found(path))))
            self._required.add(path)
            self.reading.columns.append(columns.Column(path, columns.require_one))

    def shape(self, path: sig.Source) -> Shape:
        """That of the arrays at a path, with `None` for each length that is data."""
        if path not in self.arrays:
            first = self.found(path)[0]
            shapes = {each.shape for each in self.found(path) if (each.ndim, each.dtype) == (first.ndim, first.dtype)}
            varies = [len(shapes) > FEW_SHAPES and len(set(lengths)) > 1 for lengths in zip(*shapes, strict=True)]
            self.arrays[path] = tuple(None if is_data else n for n, is_data in zip(first.shape, varies, strict=True))
            self.require(sig.ArrayInput(path, checked_dtype(first.dtype), self.arrays[path]))
        return self.arrays[path]

    def column(self, key: Hashable, column: columns.Column, dtype: DType, shape: Shape) -> Array:
        if key not in self.columns:
            source = sig.Item(sig.Item(self.long.read, self.long.groups.index(self)), len(self.reading.columns))
            self.reading.columns.append(column)
            name = str(getattr(column.path, "name", getattr(column.path, "key", "")))
            with builder.outermost():
                array = Array.of(session().inputs.argument(sig.ArrayInput(source, dtype, shape), name))
            array.cell = ColumnCell(array.value, self.long)
            self.columns[key] = array
        return self.columns[key]


def _leads_on(step: sig.Step, owner: object) -> bool:
    try:
        columns.follow(step, [owner])
    except Exception:
        return False
    return True


class LongList:
    def __init__(self, source: sig.Source, real: object, partition: Partition = ()) -> None:
        self.source = source
        self.real = real
        self.items = columns.items_of(real)
        self.base = self
        """The one from outside. A derivative works on others like it, with `replaced` columns."""
        self.replaced: Mapping[tuple[Group, sig.Source], Array] = {}
        self.is_derivative = False
        self.is_differentiated = False
        self.has_rows = False
        """Whether an item has been taken at a run-time position."""
        self.opened: set[int] = set()
        self.entries = [Unopened(self, position) for position in range(len(self.items))]
        self._partition = partition
        self._families: dict[tuple[Group, sig.Source], Family] = {}

    def with_columns(self, replaced: Mapping[tuple[Group, sig.Source], Array], is_derivative: bool) -> "LongList":
        other = LongList(self.source, self.real)
        other.base, other.groups, other.rows = self.base, self.groups, self.rows
        other.replaced, other.is_derivative = replaced, is_derivative
        self.base.is_differentiated = True
        return other

    @cached_property
    def groups(self) -> list[Group]:
        by_class: dict[type, list[int]] = {}
        for position, item in enumerate(() if self._partition else self.items):
            by_class.setdefault(type(item), []).append(position)
        return [Group(self, positions) for positions in self._partition or by_class.values()]

    @cached_property
    def rows(self) -> dict[int, tuple[Group, int]]:
        """Where the item at each position is."""
        return {at: (group, row) for group in self.groups for row, at in enumerate(group.reading.positions)}

    def finer_partition(self) -> Partition | None:
        if not any(group.apart for group in self.groups):
            return None
        return tuple(tuple(positions) for group in self.groups for positions in (group.fitting, *group.apart))

    def partition_by_ints(self) -> Partition | None:
        """One in which each group has a single value for each int that was wanted at compile time."""
        parts: dict[Hashable, list[int]] = {}
        for group in self.groups:
            for position, *values in zip(group.fitting, *map(group.found, group.wanted), strict=True):
                parts.setdefault((group, *values), []).append(position)
        return tuple(map(tuple, parts.values())) if len(self.groups) < len(parts) <= MOST_GROUPS else None

    def path_to(self, position: int) -> sig.Source:
        if isinstance(self.real, dict):
            return sig.DictEntry(self.source, self._keys[position])
        return sig.Item(self.source, position, isinstance(self.real, list))

    @cached_property
    def _keys(self) -> list[Hashable]:
        return list(self.real) if isinstance(self.real, dict) else []

    def item(self, position: int) -> object:
        self.opened.add(position)
        if (self.base.has_rows or self.base is not self) and len(self.opened) > min(len(self.items) // 2, MOST_OPENED):
            raise ItemByItemError(self, "this takes the items of a long list one at a time")
        group, row = self.rows[position]
        if self.base is not self:
            return Row(self, group, row).load_part(ITEM)
        staged = session().inputs.load(self.path_to(position), self.items[position])
        self.enrol(staged, group, ITEM, row)
        return staged

    def enrol(self, staged: object, group: Group, path: sig.Source, row: Size) -> None:
        """Let only the row of an object cross a join. Python's containers cross as copies, which can be looked into."""
        real = group.found(path)[0]
        is_own = type(real) is FunctionType or not (is_trusted(type(real)) or isinstance(real, tuple | list | dict))
        origin = session().inputs.origin(staged)
        if is_own and origin is not None and type(staged) is type(real) and staged is not origin[1]:
            add_member(staged, self.family(group, path), row)

    def family(self, group: Group, path: sig.Source) -> Family:
        """What a path leads to in any item of a group."""

        def at(row: Size) -> object:
            self.base.has_rows = True
            return Row(self, group, row).load_part(path)

        if (group, path) not in self._families:
            self._families[group, path] = Family(type(group.found(path)[0]), at)
        return self._families[group, path]

    def column_at(self, group: Group, path: sig.Source) -> Array:
        return self.replaced.get((group, path), group.columns[path])

    @cached_property
    def read(self) -> sig.Source:
        """The path to the columns. What the readings learn later in this staging is tested there too."""
        source = sig.Computed(self.source, columns.Reader([group.reading for group in self.groups]))
        session().inputs.guard(sig.HasType(source, tuple))
        return source


class Row:
    """The item of a group in a row that may be known only at run time. Paths into it start at `Object(self)`."""

    def __init__(self, long: LongList, group: Group, row: Size) -> None:
        self.long = long
        self.group = group
        self.row = known(minimum(maximum(index(row), 0), group.count - 1))  # a carry starts as any number
        self.scope = builder.current().scopes[-1]
        _ = long.base.read  # its guard must come before those of any path that relies on it

    def load_part(self, path: sig.Source) -> object:
        return session().inputs.load(rerooted(path, sig.Attribute(sig.Object(self), "item")), self.group.found(path)[0])

    def guard(self, guard: sig.Guard) -> None:
        if isinstance(guard, sig.Holds):
            self.group.require(replace(guard, sources=tuple(map(path_in_row, guard.sources))))
        elif isinstance(guard, sig.Input) or isinstance(guard.source, sig.Build):
            raise ItemByItemError(self.long, _UNREADABLE)
        else:
            self.group.require(replace(guard, source=path_in_row(guard.source)))  # type: ignore[arg-type]

    def load(self, source: sig.Source, thing: Any, convert: Callable[[], object]) -> object:
        """What is read is emitted where the row was made, so that it serves wherever the row does."""
        if self.scope not in builder.current().scopes:
            raise ItemByItemError(self.long, "an item of a long list is used here, outside its loop")
        path, cls = path_in_row(source), type(thing)
        is_number = cls in PYTHON_NUMBERS or (isinstance(thing, np.number | np.bool_) and is_trusted(cls))
        is_array = cls is np.ndarray and thing.dtype != object and thing.ndim > 0
        if self.long.is_derivative and (is_number or is_array) and (self.group, path) not in self.long.replaced:
            self.group.require_type(path)
            return None
        if self._is_shared(path, thing):
            self.group.require_one(path)
            staged = session().inputs.load(rerooted(path, self.long.path_to(self.group.fitting[0])), thing)
            self.long.enrol(staged, self.group, path, 0)
            return staged
        with builder.outermost(self.scope.depth + 1):
            if is_number or is_array:
                self.group.require_type(path)
                return self._number(path, thing) if is_number else self._array(path, thing)
            if _is_label(thing) and all(map(_is_label, self.group.found(path))):
                return self._label(path)
            staged = convert()
            if session().inputs.origin(staged) and not isinstance(staged, tuple) and row_of_staged(staged) is self:
                session().journal.created(staged)
                self.long.enrol(staged, self.group, path, self.row)
            return staged

    def _is_shared(self, path: sig.Source, thing: object) -> bool:
        """Whether to load one object for all the items. Equal floats are so by chance, and each has its derivative."""
        found = self.group.found(path)
        is_differentiated = self.long.base is not self.long and (isinstance(thing, np.ndarray) or trees.opened(thing))
        if isinstance(thing, float | complex | np.inexact) and not isinstance(thing, enum.Enum):
            return False
        distinct = len(set(map(id, found)))
        size = sum(each.size for each in found if type(each) is np.ndarray) if type(thing) is np.ndarray else 0
        if size > LARGE_ARRAY * len(found) and distinct <= MOST_LARGE_ARRAYS:
            if is_differentiated:
                raise ItemByItemError(self.long, "the arrays in this long list are too large to copy")
            return True
        return distinct == 1 and not is_differentiated

    def _column(self, column: columns.Column, dtype: DType, shape: Shape) -> Array:
        self.group.column(column.path, column, dtype, shape)
        return self.long.column_at(self.group, column.path)

    def _number(self, path: sig.Source, thing: object) -> object:
        dtype, is_int = dtype_of(thing), type(thing) is int
        if is_int and path not in self.group.columns and max(map(abs, self.group.found(path))) > sig.LARGEST_INT:
            raise ItemByItemError(self.long, "an int in a long list is too large to be data")
        scalar = sig.ScalarInput(path, dtype, is_int) if dtype.kind not in "bc" else None
        column = self._column(columns.Column(path, partial(np.array, dtype=dtype), scalar), dtype, (self.group.count,))
        value = value_of(column.row(self.row))
        if dtype.kind in "biu":
            session().inputs.fields[value] = self.group, path
        return wrap(value, type(thing) in PYTHON_NUMBERS and not self.long.is_derivative)

    def _label(self, path: sig.Source) -> object:
        numbers = {(type(label), label): number_of(label) for label in self.group.found(path)}
        column = self._column(columns.Column(path, partial(columns.labels, numbers)), I64, (self.group.count,))
        return chosen(element(column.value, [self.row]), frozenset(numbers.values()))

    def _array(self, path: sig.Source, thing: Any) -> Array:
        group, shape, dtype = self.group, self.group.shape(path), checked_dtype(thing.dtype)
        if None not in shape:
            column = self._column(columns.Column(path, partial(np.array, dtype=dtype)), dtype, (group.count, *shape))
            return column.view(Window((Span(self.row), *map(whole, thing.shape))), thing.shape, _layout(thing))
        extents = group.column((path,), columns.Column(path, columns.extents), I64, (group.count, 1 + len(shape)))
        start, *lengths = (
            known(maximum(element(extents.value, [self.row, k]), 0)) if length is None else length
            for k, length in enumerate((None, *shape))
        )
        size = known(product(lengths))
        flat = self._column(columns.Column(path, partial(columns.joined, dtype)), dtype, (None,))
        piece = flat.view(Window((Span(start, 1, size),)), [size], Layout.CONTIGUOUS)
        return piece.view(Reshaping(tuple(lengths)), lengths, _layout(thing)) if thing.ndim > 1 else piece


def _layout(array: Any) -> Layout:
    return Layout.CONTIGUOUS if array.flags.c_contiguous else Layout.UNKNOWN


def _is_label(thing: object) -> bool:
    return type(thing) in (str, NoneType) or (isinstance(thing, enum.Enum) and not isinstance(thing, PYTHON_NUMBERS))


def row_of(source: sig.Source) -> Row | None:
    """The one that a path starts in."""
    while isinstance(source, sig.Step):
        source = source.of
    return source.value if isinstance(source, sig.Object) and type(source.value) is Row else None


def row_of_staged(thing: object) -> Row | None:
    """The one that an object or a container was read from."""
    inputs = session().inputs
    return row_of(origin[0]) if inputs.long_lists and (origin := inputs.origin(thing)) else None


def require_outside_rows(source: sig.Source, cause: str) -> sig.Source:
    if (row := row_of(source)) is not None:
        raise ItemByItemError(row.long, cause)
    return source


def is_of_long_list(thing: object) -> bool:
    """Whether in Python it may be an array, an object or a container that a row has, where compiled code has a copy."""
    if isinstance(thing, Array):
        return any(isinstance(cell, ColumnCell) for cell in thing.cell.candidates)
    return row_of_staged(thing) is not None or session().journal.why_frozen(thing) is OF_A_ROW


def path_in_row(source: sig.Source) -> sig.Source:
    if not isinstance(source, sig.Step):
        return source
    is_item = isinstance(source.of, sig.Object) and type(source.of.value) is Row
    return ITEM if is_item else replace(source, of=path_in_row(source.of))


def rerooted(path: sig.Source, item: sig.Source) -> sig.Source:
    return replace(path, of=rerooted(path.of, item)) if isinstance(path, sig.Step) else item


def guard_apart(
    are_apart: Callable[..., bool], changed: Mapping[sig.Source, object], read: Iterable[tuple[Group, sig.Source]]
) -> None:
    """Columns have what the items held when the call began, so nothing that they were `read` from may be `changed`."""
    places = list(dict.fromkeys(read))
    if not (changed and places):
        return
    count = len(changed)

    def holds(*things: Any) -> bool:
        return are_apart(count, *things[:count], *(each for found in things[count:] for each in found))

    if not holds(*changed.values(), *(group.found(path) for group, path in places)):
        raise ItemByItemError(places[0][0].long, "an item of a long list is read in a loop, and is changed too")
    sources = (sig.Computed(g.long.source, partial(columns.values_at, g.reading, path)) for g, path in places)
    session().inputs.guard(sig.Holds(holds, (*changed, *sources)))
