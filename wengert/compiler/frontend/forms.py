"""Where paths meet: what a value may be after a branch, or at the start of a loop's trip.

A *form* describes the values that arrive, and says which SSA values must carry them. Python scalars promote,
unequal lengths become run-time ones, `None` makes an optional, and lists of unequal length become growing ones.
Any other difference gives an unusable value, which is an error only if the program goes on to use it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from wengert.compiler import trees
from wengert.compiler.frontend.scopes import Closure, Split
from wengert.compiler.frontend.sequences import Rows, rows_of
from wengert.compiler.frontend.session import session
from wengert.compiler.frontend.state import IRRELEVANT, UNBOUND, DictItems, ListItems, Unusable
from wengert.compiler.frontend.values import Array, Layout, Maybe, Scalar, dtype_of, is_number, is_weak
from wengert.dialects.ir import Size, Value
from wengert.dialects.shapes import sizes
from wengert.dialects.types import DType


@dataclass(frozen=True, eq=False)
class Fixed:
    """The same on every path, and made before they parted."""

    value: Any

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Fixed):
            return False
        a, b = self.value, other.value
        if isinstance(a, Scalar) and isinstance(b, Scalar):
            return a.value is b.value and a.weak == b.weak
        plain = type(a) is type(b) and isinstance(a, int | float | str | np.generic | np.dtype | range | Unusable)
        return a is b or (plain and repr(a) == repr(b))


@dataclass(frozen=True)
class Number:
    dtype: DType
    weak: bool


@dataclass(frozen=True)
class Tensor:
    """An array, or with no layout, the contents of a cell. A length of `None` differs from path to path."""

    dtype: DType
    lengths: tuple[Size | None, ...]
    layout: Layout | None


@dataclass(frozen=True)
class Nest:
    node: trees.Node
    children: tuple["Form", ...]
    is_copy: bool = False
    """Whether it stands for a mutable object that has other names too."""


@dataclass(frozen=True)
class Optional:
    payload: "Form"


@dataclass(frozen=True)
class Growing:
    """A list of any length, whose items have the structure `tree` and these leaves."""

    cls: type
    tree: trees.Tree
    leaves: tuple[Number | Tensor, ...]


@dataclass(frozen=True)
class Parted:
    """The form of a `Split`."""

    running: "Form"
    overall: "Form"


Form = Fixed | Number | Tensor | Nest | Optional | Growing | Parted

_MAYBE_UNBOUND = Fixed(
    Unusable("{} may be unbound here: it is not assigned on every path", "give it a value before the branch or loop")
)
_LOCAL = Fixed(
    Unusable("{} was made inside a run-time branch or loop, and cannot leave it", "make it before, or use it inside")
)


def conflict(a: Form, b: Form) -> Fixed:
    first, second = (_name(form) for form in (a, b))
    cause = f"{{}} is {first} on one path and {second} on another, and the path is chosen at run time"
    return Fixed(Unusable(cause, "give it the same dtype, rank and structure on every path, or use two variables"))


def _name(form: Form) -> str:
    match form:
        case Number(dtype):
            return f"a scalar of {dtype}"
        case Tensor(dtype, lengths):
            return f"an array of {dtype} with shape {tuple(n if isinstance(n, int) else '?' for n in lengths)}".replace(
                "'", ""
            )
        case Nest(node):
            return f"a {'list' if node.cls is ListItems else node.cls.__name__} of {len(node.keys)} items"
        case Fixed(value):
            return repr(value).replace("{}", "") if isinstance(value, str) else f"a {type(value).__name__}"
    return "a list"


def is_unusable(form: Form) -> bool:
    return isinstance(form, Fixed) and isinstance(form.value, Unusable)


def parts(form: Form) -> Iterator[Form]:
    yield form
    match form:
        case Nest(_, children):
            inner: Sequence[Form] = children
        case Optional(payload):
            inner = [payload]
        case Parted(running, overall):
            inner = [running, overall]
        case _:
            inner = []
    for child in inner:
        yield from parts(child)


def opened(value: Any) -> tuple[trees.Node, Sequence[Any]] | None:
    """As for nests, but also for snapshots of containers, and for objects that the program made."""
    if isinstance(value, ListItems):
        return trees.Node(ListItems, tuple(range(len(value)))), value
    if isinstance(value, DictItems):
        return trees.Node(DictItems, tuple(value)), list(value.values())
    if id(value) in session().instances and hasattr(value, "__dict__"):
        return trees.Node(type(value), tuple(vars(value))), list(vars(value).values())
    return trees.opened(value)


class Forms:
    """Finds forms for the region that starts at this time in the journal, and this depth in the IR."""

    def __init__(self, start: int, depth: int) -> None:
        self.start = start
        self.depth = depth
        self.copied: list[Any] = []
        """Mutable objects that a copy now stands in for. Neither may change from here on."""
        self._seen: set[int] = set()
        self.has_twins = False
        """Whether one new mutable object arrived under two names."""

    def next_path(self) -> None:
        self._seen.clear()

    def is_outer(self, size: Size) -> bool:
        return not isinstance(size, Value) or size.depth < self.depth

    def of(self, value: Any) -> Form:
        is_new = session().journal.birth(value) >= self.start
        match value:
            case Value() | Scalar():
                return (
                    Fixed(value)
                    if self.is_outer(value if isinstance(value, Value) else value.value)
                    else self.general(value)
                )
            case Array():
                outer = all(self.is_outer(size) for step in value.steps for size in step.sizes())
                return Fixed(value) if outer and value.cell.born < self.start else self.general(value)
            case Maybe() | Split() | ListItems() | DictItems():
                return self.general(value)
            case Closure():
                outer = all(isinstance(self.of(default), Fixed) for default in value.defaults.values())
                return Fixed(value) if outer and value.born < self.start else _LOCAL
            case slice():
                return Fixed(value) if isinstance(self.of((value.start, value.stop, value.step)), Fixed) else _LOCAL
        if opened(value) is None or not (is_new or isinstance(value, tuple)):
            return _LOCAL if is_new else Fixed(value)
        if not isinstance(value, tuple):
            self.has_twins |= id(value) in self._seen
            self._seen.add(id(value))
        form = self.general(value)
        return Fixed(value) if isinstance(value, tuple) and _holds_only(form, value) else form

    def general(self, value: Any) -> Form:
        """The form of `value` and of others like it."""
        if is_number(value):
            return Number(dtype_of(value), is_weak(value))
        if isinstance(value, Value | Array):
            lengths = value.lengths if isinstance(value, Array) else sizes(value)
            layout = value.layout if isinstance(value, Array) else None
            return Tensor(value.dtype, tuple(n if self.is_outer(n) else None for n in lengths), layout)
        if isinstance(value, Maybe):
            return Optional(self.of(value.payload))
        if isinstance(value, Split):
            return Parted(self.of(value.running), self.of(value.overall))
        if (rows := rows_of(value)) is not None:
            return Growing(type(value), rows.tree, tuple(self._column(rows, k) for k in range(len(rows.columns))))
        if (found := opened(value)) is None:
            return Fixed(value)
        is_copy = not isinstance(value, tuple | DictItems) and session().journal.birth(value) < self.start
        self.copied += [value] * is_copy
        return Nest(found[0], tuple(map(self.of, found[1])), is_copy)

    def _column(self, rows: Rows, position: int) -> Number | Tensor:
        column = rows.columns[position]
        lengths = tuple(n if self.is_outer(n) else None for n in column.lengths[1:])
        return Tensor(column.dtype, lengths, Layout.UNKNOWN) if lengths else Number(column.dtype, rows.weak[position])

    def widened(self, form: Form) -> Form:
        return self.general(form.value) if isinstance(form, Fixed) else form

    def join(self, a: Form, b: Form) -> Form:
        if a == b or b == Fixed(IRRELEVANT):
            return a
        if a == Fixed(IRRELEVANT):
            return b
        if isinstance(a, Parted) or isinstance(b, Parted):
            (a1, a2), (b1, b2) = ((f.running, f.overall) if isinstance(f, Parted) else (f, f) for f in (a, b))
            return Parted(self.join(a1, b1), self.join(a2, b2))
        if is_unusable(a) or is_unusable(b):
            return a if is_unusable(a) else b
        if Fixed(UNBOUND) in (a, b):
            return _MAYBE_UNBOUND
        if any(isinstance(form, Optional) or form == Fixed(None) for form in (a, b)):
            first, second = (
                f.payload if isinstance(f, Optional) else Fixed(IRRELEVANT) if f == Fixed(None) else f for f in (a, b)
            )
            payload = self.join(first, second)
            return payload if is_unusable(payload) else Optional(payload)
        a, b = self.widened(a), self.widened(b)
        if isinstance(a, Optional) or isinstance(b, Optional):
            return self.join(a, b)
        return self._join_alike(a, b) or self._join_alike(b, a) or conflict(a, b)

    def _join_alike(self, a: Form, b: Form) -> Form | None:
        match a, b:
            case Number(), Number():
                dtype = np.result_type(*(form.dtype.type(0).item() if form.weak else form.dtype for form in (a, b)))
                return Number(dtype, a.weak and b.weak) if a.weak or b.weak or a.dtype == b.dtype else None
            case Number(), Tensor(dtype, ()):
                return self._join_alike(a, Number(dtype, False))
            case Tensor(), Tensor() if a.dtype == b.dtype and len(a.lengths) == len(b.lengths):
                lengths = tuple(m if m == n else None for m, n in zip(a.lengths, b.lengths, strict=True))
                return Tensor(
                    a.dtype, lengths, None if a.layout is None or b.layout is None else min(a.layout, b.layout)
                )
            case Nest(), Nest() if a.node == b.node:
                return Nest(a.node, tuple(map(self.join, a.children, b.children)), a.is_copy or b.is_copy)
            case Nest() | Growing(), Nest() | Growing():
                return self._growing(a, b)
        return None

    def _growing(self, a: Nest | Growing, b: Nest | Growing) -> Growing | None:
        classes = {form.node.cls if isinstance(form, Nest) else form.cls for form in (a, b)}
        if classes not in ({list}, {ListItems}):
            return None
        items = [item for form in (a, b) for item in (form.children if isinstance(form, Nest) else [_item(form)])]
        leaves: list[Number | Tensor] = []

        def structure(form: Form) -> trees.Tree | None:
            form = self.widened(form)
            if isinstance(form, Nest) and issubclass(form.node.cls, tuple | list):
                children = [tree for tree in map(structure, form.children) if tree is not None]
                return trees.Tree(form.node, tuple(children)) if len(children) == len(form.children) else None
            if isinstance(form, Tensor) and None not in form.lengths:
                leaves.append(
                    Tensor(form.dtype, form.lengths, Layout.UNKNOWN) if form.lengths else Number(form.dtype, False)
                )
            elif isinstance(form, Number):
                leaves.append(form)
            else:
                return None
            return trees.Tree()

        tree = structure(reduce(self.join, items))
        return Growing(classes.pop(), tree, tuple(leaves)) if tree is not None and leaves else None


def _item(form: Growing) -> Form:
    leaves = iter(form.leaves)

    def build(tree: trees.Tree) -> Form:
        return next(leaves) if tree.node is None else Nest(tree.node, tuple(map(build, tree.children)))

    return build(form.tree)


def _holds_only(form: Form, items: Sequence[Any]) -> bool:
    return isinstance(form, Nest) and all(
        child == Fixed(item) for child, item in zip(form.children, items, strict=True)
    )


def settled(form: Form) -> Form:
    """Keep the two sides of a `Parted` only where that gains something, and never with an array on both."""
    if not isinstance(form, Parted):
        return form
    has_arrays = any(isinstance(part, Tensor | Growing) for part in parts(form.overall))
    usable = not any(map(is_unusable, parts(form.overall)))
    if usable and (has_arrays or form.running == form.overall):
        return form.overall
    return Parted(form.running, _MAYBE_UNBOUND) if has_arrays else form
