"""Where paths meet: what a value may be after a branch, or at the start of a loop's iteration.

A *form* describes the values that arrive, and says which SSA values must carry them. Python scalars promote,
unequal lengths become run-time ones, `None` makes an optional, and lists of unequal length become growing ones.
Any other difference gives an unusable value, which is an error only if the program goes on to use it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, is_dataclass, replace
from functools import reduce
from types import MethodType

import numpy as np

from wengert.compiler import trees
from wengert.compiler.frontend.arrays.promotion import TRAITS
from wengert.compiler.frontend.core.journal import (
    IRRELEVANT,
    UNBOUND,
    Changes,
    DictItems,
    ListItems,
    PartlyBound,
    Unusable,
    loss_of,
)
from wengert.compiler.frontend.core.pytrees import opened
from wengert.compiler.frontend.core.scopes import Closure, Split
from wengert.compiler.frontend.core.sequences import Rows, rows_of
from wengert.compiler.frontend.core.session import session, shape_text
from wengert.compiler.frontend.core.values import Array, Layout, Maybe, Scalar, dtype_of, is_number, is_weak, promoting
from wengert.compiler.recipes import OWN
from wengert.compiler.signature import Object
from wengert.dialects.ir import Size, Value
from wengert.dialects.ranges import LONGEST, interval
from wengert.dialects.shapes import sizes
from wengert.dialects.types import DType, real_dtype


@dataclass(frozen=True, eq=False)
class Fixed:
    """The same on every path, and made before they parted."""

    value: object
    changes: Changes | None = None
    """What its path did to mutable objects, which matters if a copy of this one has to be carried after all."""

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Fixed):
            return False
        a, b = self.value, other.value
        if isinstance(a, Scalar) and isinstance(b, Scalar):
            return a.value is b.value and (a.weak, a.traits) == (b.weak, b.traits)
        plain = type(a) is type(b) and isinstance(a, int | float | str | np.generic | np.dtype | range | Unusable)
        return a is b or (plain and repr(a) == repr(b))


@dataclass(frozen=True)
class AbstractScalar:
    dtype: DType
    weak: bool
    traits: tuple[str, ...] = ()
    """Those that it lacks, but has on some path in Python. A flag is carried for each."""

    def may_be(self, trait: str) -> bool:
        return trait in self.traits or TRAITS[trait](self.dtype, self.weak)


@dataclass(frozen=True)
class AbstractArray:
    """An array, or with no layout, the contents of a cell. A length of `None` differs from path to path."""

    dtype: DType
    lengths: tuple[Size | None, ...]
    layout: Layout | None
    longest: tuple[int, ...] = ()
    """An upper bound for each length, if they are known."""
    may_be_outside: bool = False
    """Whether it is the caller's memory on some path. Its provenance is then carried too."""


AbstractLeaf = AbstractScalar | AbstractArray
"""What one SSA value carries."""


@dataclass(frozen=True)
class Identity:
    """Which object a list, a dict or an instance is. A copy is carried in its place, and must not be told from it."""

    originals: frozenset[Object] = frozenset()
    """The objects from before the region that it may be."""
    frozen: Unusable | None = None

    def __or__(self, other: "Identity") -> "Identity":
        return Identity(self.originals | other.originals, self.frozen or other.frozen)


@dataclass(frozen=True)
class AbstractContainer:
    node: trees.Node
    children: tuple["AbstractValue", ...]
    identity: Identity = Identity()


@dataclass(frozen=True)
class AbstractMaybe:
    payload: "AbstractValue"


@dataclass(frozen=True)
class AbstractList:
    """A list of any length, whose items have the structure `tree` and these leaves."""

    cls: type
    tree: trees.Tree
    leaves: tuple[AbstractLeaf, ...]
    identity: Identity


@dataclass(frozen=True)
class AbstractSplit:
    """The form of a `Split`."""

    running: "AbstractValue"
    overall: "AbstractValue"


AbstractValue = Fixed | AbstractLeaf | AbstractContainer | AbstractMaybe | AbstractList | AbstractSplit

_MAYBE_UNBOUND = Fixed(
    PartlyBound("{} may be unbound here: it is not assigned on every path", "give it a value before the branch or loop")
)
_LOCAL = Fixed(
    Unusable("{} was made inside a run-time branch or loop, and cannot leave it", "make it before, or use it inside")
)


def conflict(a: AbstractValue, b: AbstractValue) -> Fixed:
    first, second = (_name(form) for form in (a, b))
    cause = f"{{}} is {first} on one path and {second} on another, and the path is chosen at run time"
    if isinstance(a, Fixed) and isinstance(b, Fixed):
        return Fixed(Unusable(cause, "use it inside each branch, or choose a number that stands for it"))
    return Fixed(Unusable(cause, "give it the same dtype, rank and structure on every path, or use two variables"))


def _name(form: AbstractValue) -> str:
    match form:
        case AbstractScalar(dtype):
            return f"a scalar of {dtype}"
        case AbstractArray(dtype, lengths):
            shape = shape_text(lengths).format(*(n if isinstance(n, int) else "?" for n in lengths))
            return f"an array of {dtype} with shape {shape}"
        case AbstractContainer(node) if issubclass(node.cls, dict):
            return f"a dict with the keys {list(node.keys)}"
        case AbstractContainer(node):
            return f"a {'list' if node.cls is ListItems else node.cls.__name__} of {len(node.keys)} items"
        case Fixed(str(text)):
            return repr(text).replace("{}", "")
        case Fixed(value) if hasattr(value, "__name__"):
            return f"`{value.__name__}`"
        case Fixed(value):
            return f"a {'set' if isinstance(value, frozenset) else type(value).__name__}"
    return "a list"


def is_unusable(form: AbstractValue) -> bool:
    return isinstance(form, Fixed) and isinstance(form.value, Unusable)


def parts(form: AbstractValue) -> Iterator[AbstractValue]:
    yield form
    match form:
        case AbstractContainer(_, children):
            inner: Sequence[AbstractValue] = children
        case AbstractMaybe(payload):
            inner = [payload]
        case AbstractSplit(running, overall):
            inner = [running, overall]
        case _:
            inner = []
    for child in inner:
        yield from parts(child)


class Lattice:
    """Finds forms for the region that starts at this time in the journal, and this depth in the IR."""

    def __init__(self, start: int, depth: int, repeats: bool = False) -> None:
        self.start = start
        self.depth = depth
        self.repeats = repeats
        self.has_twins = False
        """Whether one new mutable object arrived under two names."""
        self._seen: set[int] = set()
        self._changes: Changes = {}

    def next_path(self, changes: Changes) -> None:
        self._seen.clear()
        self._changes = changes

    def is_outer(self, size: Size) -> bool:
        return not isinstance(size, Value) or size.depth < self.depth

    def of(self, value: object) -> AbstractValue:
        is_new = session().journal.birth(value) >= self.start
        match value:
            case Value():
                return Fixed(value) if self.is_outer(value) else self.general(value)
            case Scalar():
                outer = all(map(self.is_outer, (value.value, *value.traits.values())))
                return Fixed(value) if outer else self.general(value)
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
            case MethodType():
                return Fixed(value) if isinstance(self.of((value.__func__, value.__self__)), Fixed) else _LOCAL
        if opened(value) is None:
            return _LOCAL if is_new else Fixed(value)
        if isinstance(value, tuple):
            form = self.general(value)
            return Fixed(value, self._changes) if _holds_only(form, value) else form
        if not is_new:
            return Fixed(value, self._changes)
        self.has_twins |= any(id(same) in self._seen for same in (value, *session().journal.twins(value)))
        self._seen.add(id(value))
        return self.general(value)

    def general(self, value: object) -> AbstractValue:
        """The form of `value` and of others like it."""
        if is_number(value):
            traits = value.traits if isinstance(value, Scalar) else ()
            return AbstractScalar(dtype_of(value), is_weak(value), tuple(trait for trait in TRAITS if trait in traits))
        if isinstance(value, Value | Array):
            lengths = value.lengths if isinstance(value, Array) else sizes(value)
            layout = value.layout if isinstance(value, Array) else None
            longest = tuple(min(interval(n)[1], LONGEST) for n in lengths)
            known = tuple(n if self.is_outer(n) else None for n in lengths)
            return AbstractArray(
                value.dtype, known, layout, longest, isinstance(value, Array) and value.cell.provenance != OWN
            )
        if isinstance(value, Maybe):
            return AbstractMaybe(self.of(value.payload))
        if isinstance(value, Split):
            return AbstractSplit(self.of(value.running), self.of(value.overall))
        if (loss := loss_of(value)) is not None:
            return Fixed(loss)
        if (rows := rows_of(value)) is not None:
            columns = tuple(self._column(rows, k) for k in range(len(rows.columns)))
            return AbstractList(type(value), rows.tree, columns, self._identity(value))
        if (found := opened(value)) is None:
            return Fixed(value)
        return AbstractContainer(found[0], tuple(map(self.of, found[1])), self._identity(value))

    def _identity(self, value: object) -> Identity:
        if isinstance(value, tuple | DictItems):
            return Identity()
        journal = session().journal
        older = (same for same in (value, *journal.twins(value)) if journal.birth(same) < self.start)
        return Identity(frozenset(map(Object, older)), journal.why_frozen(value))

    def _column(self, rows: Rows, position: int) -> AbstractLeaf:
        column = rows.columns[position]
        lengths = tuple(n if self.is_outer(n) else None for n in column.lengths[1:])
        return (
            AbstractArray(column.dtype, lengths, Layout.UNKNOWN)
            if lengths
            else AbstractScalar(column.dtype, rows.weak[position])
        )

    def widened(self, form: AbstractValue) -> AbstractValue:
        if not isinstance(form, Fixed):
            return form
        if form.changes is None:
            return self.general(form.value)
        current, self._changes = self._changes, form.changes
        with session().journal.trial(form.changes):
            general = self.general(form.value)
        self._changes = current
        return general

    def join(self, a: AbstractValue, b: AbstractValue) -> AbstractValue:
        if a == b or b == Fixed(IRRELEVANT):
            return a
        if a == Fixed(IRRELEVANT):
            return b
        if isinstance(a, AbstractSplit) or isinstance(b, AbstractSplit):
            (a1, a2), (b1, b2) = ((f.running, f.overall) if isinstance(f, AbstractSplit) else (f, f) for f in (a, b))
            return AbstractSplit(self.join(a1, b1), self.join(a2, b2))
        if is_unusable(a) or is_unusable(b):
            return a if is_unusable(a) else b
        if Fixed(UNBOUND) in (a, b):
            return _MAYBE_UNBOUND
        if any(isinstance(form, AbstractMaybe) or form == Fixed(None) for form in (a, b)):
            payload = self.join(_payload(a), _payload(b))
            return payload if is_unusable(payload) else AbstractMaybe(payload)
        a, b = self.widened(a), self.widened(b)
        if any(isinstance(form, AbstractMaybe) or is_unusable(form) for form in (a, b)):
            return self.join(a, b)
        return self._join_alike(a, b) or self._join_alike(b, a) or conflict(a, b)

    def _join_alike(self, a: AbstractValue, b: AbstractValue) -> AbstractValue | None:
        match a, b:
            case AbstractScalar(), AbstractScalar():
                dtype = np.result_type(*(promoting(form.dtype, form.weak) for form in (a, b)))
                promotes = a.weak or b.weak or real_dtype(a.dtype) == real_dtype(b.dtype)
                joined = AbstractScalar(dtype, a.weak and b.weak)
                lost = tuple(t for t in TRAITS if (a.may_be(t) or b.may_be(t)) and not joined.may_be(t))
                return replace(joined, traits=lost) if promotes else None
            case AbstractScalar(), AbstractArray(dtype, ()):
                return self._join_alike(a, AbstractScalar(dtype, False, ("array",)))
            case AbstractArray(), AbstractArray() if a.dtype == b.dtype and len(a.lengths) == len(b.lengths):
                lengths = tuple(m if m == n else None for m, n in zip(a.lengths, b.lengths, strict=True))
                layout = None if a.layout is None or b.layout is None else min(a.layout, b.layout)
                longest = tuple(map(self._longer, a.longest, b.longest))
                return AbstractArray(a.dtype, lengths, layout, longest, a.may_be_outside or b.may_be_outside)
            case AbstractContainer(), AbstractContainer() if a.node == b.node:
                return AbstractContainer(a.node, tuple(map(self.join, a.children, b.children)), a.identity | b.identity)
            case AbstractContainer() | AbstractList(), AbstractContainer() | AbstractList():
                return self._growing(a, b)
        return None

    def _longer(self, before: int, after: int) -> int:
        """What grows in one iteration of a loop may grow in each."""
        return LONGEST if self.repeats and after > before else max(before, after)

    def _growing(self, a: AbstractContainer | AbstractList, b: AbstractContainer | AbstractList) -> AbstractList | None:
        classes = {form.node.cls if isinstance(form, AbstractContainer) else form.cls for form in (a, b)}
        if classes not in ({list}, {ListItems}):
            return None
        items = [
            item
            for form in (a, b)
            for item in (form.children if isinstance(form, AbstractContainer) else [_item(form)])
        ]
        leaves: list[AbstractLeaf] = []

        def structure(form: AbstractValue) -> trees.Tree | None:
            form = self.widened(form)
            if isinstance(form, AbstractContainer) and _is_record(form.node.cls):
                children = [tree for tree in map(structure, form.children) if tree is not None]
                return trees.Tree(form.node, tuple(children)) if len(children) == len(form.children) else None
            if isinstance(form, AbstractArray) and None not in form.lengths:
                leaves.append(
                    AbstractArray(form.dtype, form.lengths, Layout.UNKNOWN)
                    if form.lengths
                    else AbstractScalar(form.dtype, False)
                )
            elif isinstance(form, AbstractScalar):
                leaves.append(replace(form, traits=()))
            else:
                return None
            return trees.Tree()

        tree = structure(reduce(self.join, items))
        if tree is None or not leaves:
            return None
        return AbstractList(classes.pop(), tree, tuple(leaves), a.identity | b.identity)


def _payload(form: AbstractValue) -> AbstractValue:
    if isinstance(form, AbstractMaybe):
        return form.payload
    return Fixed(IRRELEVANT) if form == Fixed(None) else form


def _is_record(cls: type) -> bool:
    return issubclass(cls, tuple | list | dict) or is_dataclass(cls)


def _item(form: AbstractList) -> AbstractValue:
    leaves = iter(form.leaves)

    def build(tree: trees.Tree) -> AbstractValue:
        return next(leaves) if tree.node is None else AbstractContainer(tree.node, tuple(map(build, tree.children)))

    return build(form.tree)


def _holds_only(form: AbstractValue, items: Sequence[object]) -> bool:
    return isinstance(form, AbstractContainer) and all(
        child == Fixed(item) for child, item in zip(form.children, items, strict=True)
    )


def settled(form: AbstractValue) -> AbstractValue:
    """Keep the two sides of a `AbstractSplit` only where that gains something, and never with an array on both."""
    if not isinstance(form, AbstractSplit):
        return form
    has_arrays = any(isinstance(part, AbstractArray | AbstractList) for part in parts(form.overall))
    usable = not any(map(is_unusable, parts(form.overall)))
    if usable and (has_arrays or form.running == form.overall):
        return form.overall
    return AbstractSplit(form.running, _MAYBE_UNBOUND) if has_arrays else form
