"""Which leaves of a call's arguments `in_axes` maps over, and along which axes."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from wengert.compiler import transforms as kinds
from wengert.compiler import trees


class Mapped(NamedTuple):
    array: Any
    axis: int
    place: str
    """What a message calls it."""


def in_axes_of(options: kinds.Vmap | kinds.BatchedJacobian, count: int) -> Any:
    """The axes of `count` positional arguments."""
    axes = options.in_axes.nest
    if isinstance(options, kinds.BatchedJacobian):
        if not count:
            raise TypeError("a batched Jacobian takes the batch as its first positional argument")
        extra = list(axes) if isinstance(axes, tuple | list) else [axes] * (count - 1)
        if len(extra) != count - 1:
            raise ValueError(f"in_axes has {len(extra)} entries, for {count - 1} extra arguments")
        return (options.batch_axis, *extra)
    if isinstance(axes, tuple | list) and len(axes) != count:
        raise ValueError(f"in_axes has {len(axes)} entries, for {count} positional arguments")
    return axes


def axes_by_leaf(tree: trees.Tree, axes: Any, name: str) -> list[int | None]:
    try:
        return [axis if axis is None else operator.index(axis) for axis in tree.pick(axes, name, spread=True)]
    except TypeError as error:
        raise ValueError(f"{name} does not fit: {error}") from None


def describe(position: int, names: Sequence[str]) -> str:
    return f"argument {position}" + (f" (`{names[position]}`)" if position < len(names) else "")


def mapped_leaves(
    args: Sequence[Any], kwargs: Mapping[str, Any], in_axes: Any, names: Sequence[str], array_type: Any
) -> dict[int, Mapped]:
    """By their positions among the leaves of `(args, kwargs)`, which is also the structure of `in_axes`."""
    leaves, tree = trees.flatten((tuple(args), dict(kwargs)))
    titles = [describe(k, names) for k in range(len(args))] + [f"argument `{name}`" for name in kwargs]
    parts = zip(titles, (part for group in tree.children for part in group.children), strict=True)
    places = [path for title, part in parts for path in part.paths(title)]
    found = {}
    for k, (leaf, axis, place) in enumerate(zip(leaves, axes_by_leaf(tree, in_axes, "in_axes"), places, strict=True)):
        if axis is None or leaf is None:
            continue
        rank = getattr(leaf, "ndim", 0)
        if not (isinstance(leaf, array_type) and -rank <= axis < rank):
            is_numeric = hasattr(leaf, "ndim") or isinstance(leaf, int | float | complex)
            what = f"has {rank} dimensions" if is_numeric else f"is a {type(leaf).__name__}"
            raise ValueError(f"cannot map over axis {axis} of {place}, which {what}: use None in in_axes to share it")
        found[k] = Mapped(leaf, axis % rank, place)
    if not found:
        raise ValueError("there is nothing to map over: in_axes must give at least one array an axis")
    return found


def lengths_differ(first: Mapped, other: Mapped) -> str:
    """The message, with a `{}` for each length."""
    return f"the batch lengths differ: {{}} in {first.place}, but {{}} in {other.place}"
