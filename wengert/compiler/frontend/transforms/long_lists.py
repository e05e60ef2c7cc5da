"""A gradient by a long list is the gradient by its columns, made into a list again."""

import enum
from collections.abc import Callable, Iterator
from typing import Any

from wengert.compiler import signature as sig
from wengert.compiler import trees
from wengert.compiler.columns import ITEM
from wengert.compiler.frontend.core.choices import Choice
from wengert.compiler.frontend.core.entries import whole_long_list
from wengert.compiler.frontend.core.groups import Group, ItemByItemError, LongList, Row, Unopened
from wengert.compiler.frontend.core.inputs import leaf_sources
from wengert.compiler.frontend.core.session import session
from wengert.compiler.frontend.core.values import dtype_of, is_numeric
from wengert.compiler.frontend.transforms.regions import of_arguments

Unpack = Callable[[Any, bool], Any]
"""From a pytree like the packed one, and whether that is a derivative, to one like the original."""


def packed(thing: Any) -> tuple[Any, Unpack]:
    """A pytree with the tuple of its float columns in place of each long list."""
    if not session().inputs.long_lists or isinstance(thing, Unopened) or (found := trees.opened(thing)) is None:
        return thing, lambda other, _: other
    node, children = found
    if (long := whole_long_list(thing)) is not None:
        places = list(_differentiable(long))

        def as_list(columns: Any, is_derivative: bool) -> object:
            other = long.with_columns(dict(zip(places, columns, strict=True)), is_derivative)
            return session().made(node.build(*other.entries))

        return tuple(long.column_at(*place) for place in places), as_list
    parts = list(map(packed, children))
    if all(part is child for (part, _), child in zip(parts, children, strict=True)):
        return thing, lambda other, _: other

    def as_node(other: object, is_derivative: bool) -> object:
        pairs = zip(parts, (trees.opened(other) or found)[1], strict=True)
        return session().made(node.build(*(unpack(child, is_derivative) for (_, unpack), child in pairs)))

    return node.build(*(part for part, _ in parts)), as_node


def _differentiable(long: LongList) -> Iterator[tuple[Group, sig.Source]]:
    unshared = long.with_columns(long.replaced, long.is_derivative)
    for group in long.groups:
        item, real = of_arguments(Row(unshared, group, 0).load_part(ITEM)), group.found(ITEM)[0]
        are_floats = all(dtype_of(leaf).kind in "fc" for leaf in item.leaves)
        are_carried = all(x is None or isinstance(x, str | enum.Enum | Choice) or is_numeric(x) for x in item.others)
        if not (are_floats and are_carried and item.tree == trees.flatten(real)[1]):
            raise ItemByItemError(long, "there is no derivative by some part of the items of a long list")
        yield from ((group, path) for path, flag in zip(leaf_sources(ITEM, real), item.flags, strict=True) if flag)
