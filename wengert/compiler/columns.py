"""Reading a long list on each call: the fields of its like items become arrays, its *columns*.

The frontend follows paths from one item of a group, and guards what it finds there. A `Reading` has those guards and
paths, for all the items of the group. The native entry makes a loop of it. Here Python does the same, a step at a time,
for the frontend and for the GPU's entry.
"""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate, chain, repeat, zip_longest
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wengert.compiler import signature as sig
from wengert.compiler import trees
from wengert.dialects.types import DType, Shape

ITEM = sig.Root()
"""Where the paths into an item start."""

Observe = Callable[[Sequence[Any]], Iterable[object]]
"""What a guard looks at in each of some objects."""

_shape, _size = operator.attrgetter("shape"), operator.attrgetter("size")


def items_of(container: Any) -> Sequence[object]:
    return list(container.values()) if isinstance(container, dict) else container


def follow(step: sig.Step, owners: Sequence[Any]) -> list[Any]:
    """As `signature.follow`, for many."""
    match step:
        case sig.Computed(_, function):
            return list(map(function, owners))
        case sig.Item(_, position, in_list):
            return list(map(list.__getitem__ if in_list else tuple.__getitem__, owners, repeat(position)))
        case sig.DictEntry(_, key):
            return list(map(dict.__getitem__, owners, repeat(key)))
    return list(map(getattr, owners, repeat(step.name)))


def found_at(path: sig.Source, items: Sequence[object]) -> Sequence[Any]:
    return follow(path, found_at(path.of, items)) if isinstance(path, sig.Step) else items


def observation(guard: sig.Guard) -> tuple[sig.Source, Observe, object] | None:
    """A path, what to look at there, and what that must be. `None` if the guard is not about one item alone."""
    match guard:
        case sig.HasType(source, cls):
            return source, partial(map, type), cls
        case sig.HasLength(source, length):
            return source, partial(map, len), length
        case sig.HasKeys(source, keys):
            return source, partial(map, tuple), keys
        case sig.Equal(source, sig.Object() as other):
            return source, iter, other.value
        case sig.Same(source, sig.Object() as other) if not isinstance(source, sig.Build):
            return source, partial(map, id), id(other.value)
        case sig.Absent(sig.DictEntry(source, key)):
            return source, lambda found: map(operator.contains, found, repeat(key)), False
        case sig.ArrayInput(source, dtype, shape):
            return source, partial(map, partial(_array_type, shape)), (dtype, shape)
        case sig.Holds(predicate, (source, *others)):
            constants = [other.value for other in others if isinstance(other, sig.Object)]
            if len(constants) == len(others):
                return source, lambda found: map(predicate, found, *map(repeat, constants)), True
    return None


def _array_type(model: Shape, array: NDArray[Any]) -> object:
    pairs = zip_longest(model[: array.ndim], array.shape, fillvalue=0)
    return array.dtype.newbyteorder("="), tuple(None if fixed is None else length for fixed, length in pairs)


def require_one(found: Sequence[object]) -> None:
    if not all(map(operator.is_, found, repeat(found[0]))):
        raise ValueError("the items no longer share this")


def labels(known: Mapping[tuple[type, object], int], found: Sequence[object]) -> NDArray[np.int64]:
    """The number of each constant. It goes by class too, since the member of an enum may equal a string."""
    return np.fromiter(map(known.__getitem__, zip(map(type, found), found, strict=True)), np.int64, len(found))


def joined(dtype: DType, found: Sequence[NDArray[Any]]) -> NDArray[Any]:
    return np.concatenate(found, axis=None if found[0].ndim > 1 else 0, dtype=dtype)


def extents(found: Sequence[NDArray[Any]]) -> NDArray[np.int64]:
    """A row for each array: where it starts in what `joined` gives, and then its shape."""
    shapes = np.fromiter(chain.from_iterable(map(_shape, found)), np.int64).reshape(len(found), -1)
    sizes = shapes.prod(axis=1)
    return np.column_stack([sizes.cumsum() - sizes, shapes])


class Column(NamedTuple):
    path: sig.Source
    gather: Callable[[Sequence[Any]], NDArray[Any] | None]
    """From what the path leads to in each item. It raises if they do not fit."""
    scalar: sig.ScalarInput | None = None
    """If they are numbers that the native entry can read itself."""


class Reading(NamedTuple):
    """Of one group."""

    positions: Sequence[int]
    guards: list[sig.Guard]
    columns: list[Column]

    def members(self, items: Sequence[object]) -> Sequence[object]:
        return list(map(items.__getitem__, self.positions))

    def holds(self, members: Sequence[object]) -> bool:
        for path, observe, expected in filter(None, map(observation, self.guards)):
            if operator.countOf(observe(found_at(path, members)), expected) != len(members):
                return False
        return True


class Reader:
    """For a container whose class and length have been guarded: the tuple of each group's columns, if its items fit."""

    def __init__(self, readings: Sequence[Reading]) -> None:
        self.readings = readings

    def __call__(self, container: object) -> object:
        items, found = items_of(container), list[object]()
        try:
            for reading in self.readings:
                if not reading.holds(members := reading.members(items)):
                    return None
                found.append(tuple([gather(found_at(path, members)) for path, gather, _ in reading.columns]))
        except Exception:  # the frontend meets it again, if the program would
            return None
        return tuple(found)

    def buffers(self, container: object) -> tuple[object, ...]:
        """For the native entry: the items, and room for each column, which is an array or else a list."""
        rooms = [
            [None] * len(reading.positions) if scalar is None else np.empty(len(reading.positions), scalar.dtype)
            for reading in self.readings
            for _, _, scalar in reading.columns
        ]
        return tuple(items_of(container)), *rooms

    def gathered(self, buffers: Sequence[Any]) -> object:
        """The result, once the native entry has tested the guards and filled the buffers."""
        rooms = iter(buffers[1:])
        return tuple(
            [
                tuple([next(rooms) if scalar else gather(next(rooms)) for _, gather, scalar in reading.columns])
                for reading in self.readings
            ]
        )


def values_at(reading: Reading, path: sig.Source, container: object) -> Sequence[object]:
    return found_at(path, reading.members(items_of(container)))


class Template(NamedTuple):
    """How to make the derivatives by the items of one group."""

    reading: Reading
    tree: trees.Tree
    leaves: Sequence[tuple[sig.Source, bool | None]]
    """The path of each, and whether it has a column, or is `None`, or else is carried over from the item."""

    def build(self, items: Sequence[object], columns: Iterator[NDArray[Any]]) -> Sequence[object]:
        members, leaves = self.reading.members(items), iter(self.leaves)

        def each(tree: trees.Tree) -> Sequence[object]:
            if tree.node is not None:
                children = list(map(each, tree.children))
                return list(map(tree.node.build, *children)) if children else [tree.node.build() for _ in members]
            path, has_column = next(leaves)
            if has_column:
                return _split(next(columns), found_at(path, members))
            return [None] * len(members) if has_column is None else found_at(path, members)

        return each(self.tree)


def _split(column: NDArray[Any], models: Sequence[Any]) -> Sequence[object]:
    if column.ndim > 1 or not isinstance(models[0], np.ndarray):
        return list(column)
    ends = list(accumulate(map(_size, models)))
    pieces = list(map(column.__getitem__, map(slice, [0, *ends], ends)))
    return list(map(np.ndarray.reshape, pieces, map(_shape, models))) if models[0].ndim > 1 else pieces


def derivatives(node: trees.Node, templates: Sequence[Template], container: object, *columns: NDArray[Any]) -> object:
    """The derivative by a long list, from the list itself and the derivatives by its columns."""
    items, rest = items_of(container), iter(columns)
    made: list[object] = [None] * len(items)
    for template in templates:
        for position, item in zip(template.reading.positions, template.build(items, rest), strict=True):
            made[position] = item
    return node.build(*made)
