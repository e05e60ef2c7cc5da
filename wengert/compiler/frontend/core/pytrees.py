"""Pytrees as the frontend sees them, which include the objects that the program has made."""

from collections.abc import Sequence

from wengert.compiler import trees
from wengert.compiler.frontend.core.journal import DictItems, ListItems
from wengert.compiler.frontend.core.session import session


def opened(value: object) -> tuple[trees.Node, Sequence[object]] | None:
    """As `trees.opened`, but also for snapshots of containers, and for objects that the program made."""
    if isinstance(value, ListItems):
        return trees.Node(ListItems, tuple(range(len(value)))), value
    if isinstance(value, DictItems):
        return trees.Node(DictItems, tuple(value)), list(value.values())
    if id(value) in session().instances:
        attributes = trees.attributes_of(value)
        return trees.Node(type(value), tuple(attributes)), list(attributes.values())
    return trees.opened(value)
