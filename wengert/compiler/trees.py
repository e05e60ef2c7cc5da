"""Pytrees: nested tuples, lists, dicts, named tuples and dataclasses, and the leaves in them."""

import dataclasses
import gc
import itertools
import operator
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from types import MemberDescriptorType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from wengert.origins import Origin, is_fixed, origin_of

_PROPERTIES = property, cached_property
_leaf_classes: dict[int, type] = {}
"""By `id`, those that have been found to be no pytrees, and cannot change."""


class Node(NamedTuple):
    """One level of a pytree, without its children."""

    cls: type
    keys: tuple[Any, ...]
    """Positions, a dict's keys, or the names of attributes."""
    factory: Any = None
    """That of a `defaultdict`, or for a structure that leaves compiled code, what makes the real object."""

    def outside(self) -> "Node":
        return self._replace(factory=getattr(self.cls, "_real")) if is_structure(self.cls) else self  # noqa: B009

    def build(self, *children: object) -> Any:
        if issubclass(self.cls, dict):
            items = dict(zip(self.keys, children, strict=True))
            if is_plain_dict(self.cls):
                dict.update(made := dict.__new__(self.cls), items)
                return made
            return defaultdict(self.factory, items) if self.cls is defaultdict else self.cls(items)
        if issubclass(self.cls, tuple):
            return tuple.__new__(self.cls, children)
        if issubclass(self.cls, list):
            return list(children)
        if self.factory is not None:
            return self.factory(*children)
        make = blank_array if issubclass(self.cls, np.ndarray) else blank
        instance = make(self.cls)  # as copy and pickle do, so that no __post_init__ runs again
        for name, child in zip(self.keys, children, strict=True):
            object.__setattr__(instance, name, child)
        return instance

    def path(self, position: int) -> str:
        key = self.keys[position]
        named = not issubclass(self.cls, dict) and isinstance(key, str)
        return f".{key}" if named else f"[{key!r}]"


def blank(cls: type) -> Any:
    """An instance with no attributes. Raises `TypeError` for a class whose instances have a state in C."""
    return SimpleNamespace() if cls is SimpleNamespace else object.__new__(cls)


def namespace_of(cls: type) -> dict[str, object]:
    """The dict behind the read-only view."""
    return gc.get_referents(vars(cls))[0]


_ADDED_TO_DICTS = {
    "__init__",
    "__repr__",
    "__str__",
    "__dir__",
    "__setattr__",
    "__delattr__",
    "__doc__",
    "__dict__",
    "__module__",
}


def is_plain_dict(cls: type) -> bool:
    """Whether it is a subclass of `dict` that leaves its items to `dict`, as one with items for attributes does."""
    if not issubclass(cls, dict) or cls is dict or _is_ours(cls):
        return False
    names = {name for base in cls.__mro__ if base not in (dict, object) for name in vars(base)} - _ADDED_TO_DICTS
    return not any(hasattr(dict, name) or name in ("__missing__", "__slots__") for name in names)


def blank_array(cls: Any) -> Any:
    """An instance of a subclass of `ndarray`, with no elements and no attributes."""
    instance = np.ndarray.__new__(cls, 0)
    vars(instance).clear()
    return instance


def opened(thing: Any) -> tuple[Node, Sequence[Any]] | None:
    """The top level of a pytree and its children, or `None` for a leaf."""
    cls = type(thing)
    if cls in (tuple, list):
        return Node(cls, tuple(range(len(thing)))), thing
    if id(cls) in _leaf_classes:
        return None
    if issubclass(cls, tuple) and hasattr(cls, "_fields") and not _is_ours(cls):
        return Node(cls, cls._fields), tuple(tuple.__iter__(thing))  # whatever its own `__iter__` and `__len__` do
    if cls in (dict, OrderedDict, defaultdict, Counter):
        return Node(cls, tuple(thing), getattr(thing, "default_factory", None)), list(thing.values())
    if is_plain_dict(cls) and not (cls.__dictoffset__ and vars(thing)):
        return Node(cls, tuple(thing)), list(thing.values())
    if dataclasses.is_dataclass(cls) and not _is_ours(cls):
        names = (field.name for field in dataclasses.fields(cls))
        declared = {name: getattr(thing, name) for name in names if hasattr(thing, name)}
        # What a property has cached is no leaf: a copy with other fields, as a derivative makes, must find its own.
        # Nor is what a property hides.
        others = getattr(thing, "__dict__", {}).items()
        attributes = declared | {k: v for k, v in others if not isinstance(getattr(cls, k, None), _PROPERTIES)}
        return Node(cls, tuple(attributes)), list(attributes.values())
    if is_structure(cls):
        return Node(cls, tuple(vars(thing))), list(vars(thing).values())
    if is_fixed(cls) and not issubclass(cls, dict):
        _leaf_classes[id(cls)] = cls
    return None


def is_structure(cls: type) -> bool:
    """Whether it is a stand-in that is a pytree, as that of a rotation is: see `library.support.stand_ins`."""
    return origin_of(cls) is Origin.LIBRARY and hasattr(cls, "_pytree_fields")


def as_real(thing: Any) -> object:
    """The object that a structure of real arrays stands for. Anything else is itself."""
    return thing._real(*vars(thing).values()) if is_structure(type(thing)) else thing


def attributes_of(instance: object) -> dict[str, object]:
    """What an object holds, in its slots and its `__dict__`. It runs none of the object's own code."""
    found = {}
    for cls in type(instance).__mro__:
        for name, member in vars(cls).items() if "__slots__" in vars(cls) else ():
            if isinstance(member, MemberDescriptorType):
                with suppress(AttributeError):
                    found[name] = member.__get__(instance)
    return found | (vars(instance) if type(instance).__dictoffset__ else {})


def inherits(thing: object, method: str) -> bool:
    """Whether `thing` has the version of a special method that `object` has, which goes by identity."""
    return getattr(type(thing), method) is getattr(object, method)


def _is_ours(cls: type) -> bool:
    """Whether it is one of the compiler's own records. The library's are a program's data."""
    return origin_of(cls) is Origin.COMPILER


class Tree(NamedTuple):
    """The structure of a pytree. A leaf has no node."""

    node: Node | None = None
    children: tuple["Tree", ...] = ()

    def build(self, leaves: Iterable[object], made: Callable[[object], object] = lambda node: node) -> Any:
        """The pytree with these leaves. Each of its containers passes through `made`."""
        rest = iter(leaves)
        if self.node is None:
            return next(rest)
        return made(self.node.build(*(child.build(rest, made) for child in self.children)))

    def outside(self) -> "Tree":
        """The tree that builds real objects in place of structures."""
        return Tree(self.node and self.node.outside(), tuple(child.outside() for child in self.children))

    def classes(self) -> Iterator[type]:
        if self.node is not None:
            yield self.node.cls
        for child in self.children:
            yield from child.classes()

    def paths(self, prefix: str) -> Iterator[str]:
        if self.node is None:
            yield prefix
        for position, child in enumerate(self.children):
            assert self.node is not None
            yield from child.paths(prefix + self.node.path(position))

    def pick(self, thing: object, name: str, spread: bool = False) -> list[Any]:
        """What `thing` has at each of this tree's leaves. With `spread`, a leaf of `thing` serves all below it."""
        found = opened(thing)
        if self.node is None and not (spread and found):
            return [thing]
        if found is None and (spread or thing is None):
            return [thing for _ in self.paths("")]
        if self.node is None or found is None or set(found[0].keys) != set(self.node.keys):
            expected = (
                "a single value" if self.node is None else f"a {self.node.cls.__name__} with {list(self.node.keys)}"
            )
            got = type(thing).__name__ + (f" with {list(found[0].keys)}" if found else "")
            raise TypeError(f"{name} should be {expected}, but is a {got}")
        children = dict(zip(found[0].keys, found[1], strict=True))
        return [
            leaf
            for position, (key, child) in enumerate(zip(self.node.keys, self.children, strict=True))
            for leaf in child.pick(children[key], name + self.node.path(position), spread)
        ]


def flatten(thing: object, whole: tuple[type, ...] = ()) -> tuple[list[Any], Tree]:
    """An instance of a class in `whole` counts as a leaf."""
    leaves: list[object] = []
    return leaves, _structure(thing, leaves, whole)


def _structure(thing: object, leaves: list[object], whole: tuple[type, ...]) -> Tree:
    """Not a closure, which would be a cycle, and so keep the leaves until the next garbage collection."""
    if issubclass(type(thing), whole) or (found := opened(thing)) is None:
        leaves.append(thing)
        return Tree()
    return Tree(found[0], tuple(_structure(child, leaves, whole) for child in found[1]))


def containers(thing: object) -> Iterator[object]:
    """The mutable levels of a pytree."""
    if (found := opened(thing)) is not None:
        if not isinstance(thing, tuple):
            yield thing
        for child in found[1]:
            yield from containers(child)


def replaced(thing: object, leaves: Mapping[int, object], made: Callable[[object], object] = lambda node: node) -> Any:
    """`thing` with other leaves at some positions. Only containers that hold one are new, and pass through `made`."""
    positions = itertools.count()

    def visit(part: object) -> object:
        if (found := opened(part)) is None:
            return leaves.get(next(positions), part)
        children = [visit(child) for child in found[1]]
        return part if all(map(operator.is_, children, found[1])) else made(found[0].build(*children))

    return visit(thing)


def map_leaves(change: Callable[[Any], object], thing: object) -> Any:
    leaves, tree = flatten(thing)
    return tree.build(map(change, leaves))
