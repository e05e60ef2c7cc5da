"""Which leaves of a call's arguments `in_axes` maps over, and along which axes."""

import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from types import UnionType
from typing import Any, NamedTuple

from wengert.compiler import transforms as kinds
from wengert.compiler import trees

Batching = kinds.Vmap | kinds.BatchedJacobian


class Mapped(NamedTuple):
    array: Any
    """A real array, or a staged one."""
    axis: int
    place: str
    """What a message calls it."""


def in_axes_of(options: Batching, count: int, has_receiver: bool = False) -> tuple[tuple[object, ...], int | None]:
    """The axes of `count` positional arguments, and the axis of all the keyword ones. A method's `self` is shared."""
    count -= has_receiver
    axes = options.in_axes.nest
    is_batched_jacobian = isinstance(options, kinds.BatchedJacobian)
    if is_batched_jacobian and not count:
        raise TypeError("a batched Jacobian takes the batch as its first positional argument")
    wanted, noun = (count - 1, "extra") if is_batched_jacobian else (count, "positional")
    given = tuple(axes) if isinstance(axes, tuple | list) else (axes,) * wanted
    if len(given) != wanted:
        raise ValueError(f"in_axes has {len(given)} entries, for {wanted} {noun} arguments")
    receiver = (None,) * has_receiver
    if isinstance(options, kinds.BatchedJacobian):
        return (*receiver, options.batch_axis, *given), None
    return (*receiver, *given), 0


def axes_by_leaf(tree: trees.Tree, axes: object, name: str) -> list[int | None]:
    try:
        return [axis if axis is None else operator.index(axis) for axis in tree.pick(axes, name, spread=True)]
    except TypeError as error:
        raise ValueError(f"{name} does not fit: {error}") from None


def positional_names(function: Callable[..., object] | inspect.Signature) -> list[str]:
    """Those of a function or of a signature, as far as they can be told."""
    try:
        signature = function if isinstance(function, inspect.Signature) else inspect.signature(function)
    except (TypeError, ValueError):
        return []
    return [name for name, each in signature.parameters.items() if each.kind <= each.POSITIONAL_OR_KEYWORD]


def describe(position: int, names: Sequence[str]) -> str:
    return f"argument {position}" + (f" (`{names[position]}`)" if position < len(names) else "")


def mapped_leaves(
    args: Sequence[object],
    kwargs: Mapping[str, object],
    in_axes: object,
    names: Sequence[str],
    array_type: type | UnionType,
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


def batch_length(first: Mapped, *others: Mapped) -> int:
    """That of real arrays, which must agree."""
    count = first.array.shape[first.axis]
    for other in others:
        if (length := other.array.shape[other.axis]) != count:
            raise ValueError(lengths_differ(first, other).format(count, length))
    return count


def lengths_differ(first: Mapped, other: Mapped) -> str:
    """The message, with a `{}` for each length."""
    remedy = "use None in in_axes to share an argument"
    return f"the batch lengths differ: {{}} in {first.place}, but {{}} in {other.place}: {remedy}"
