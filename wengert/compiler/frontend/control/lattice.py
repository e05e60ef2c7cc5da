"""The lattice of abstract values: what a value may be after a branch, or at the start of a loop's iteration.

An abstract value, or *aval*, describes the values that arrive, and says which SSA values must carry them. In a join,
Python scalars promote, unequal lengths become run-time ones, `None` makes an optional, named constants make a choice,
and lists of unequal length become lists of run-time length. Any other difference gives the top of the lattice, an
`Unusable`, which is an error only if the program goes on to use it.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, is_dataclass, replace
from functools import reduce
from types import MethodType

import numpy as np

from wengert.compiler import trees
from wengert.compiler.frontend.arrays.promotion import TRAITS
from wengert.compiler.frontend.core.choices import (
    Choice,
    Family,
    Options,
    are_integers,
    as_member,
    is_label,
    labels_of,
    number_of,
)
from wengert.compiler.frontend.core.entries import long_list_in
from wengert.compiler.frontend.core.groups import Unopened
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
from wengert.compiler.frontend.core.session import kind_of, session, shape_text
from wengert.compiler.frontend.core.values import Array, Layout, Maybe, Scalar, dtype_of, is_number, is_weak, promoting
from wengert.compiler.recipes import OWN
from wengert.compiler.signature import Object
from wengert.dialects.ir import Size, Value
from wengert.dialects.ranges import LONGEST, interval
from wengert.dialects.shapes import sizes
from wengert.dialects.types import I64, DType, real_dtype


@dataclass(frozen=True, eq=False)
class Fixed:
    """One value, the same on every path and made before the region, so that nothing need carry it."""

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
    """Those of `TRAITS` that promotion has taken from it, but that Python's value has on some path. Each is a flag."""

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


@dataclass(frozen=True)
class AbstractChoice:
    options: Options
    dtype = I64


AbstractLeaf = AbstractScalar | AbstractArray | AbstractChoice
"""What one SSA value carries."""


@dataclass(frozen=True)
class Identity:
    """Which object a list, a dict or an instance is. A region yields a copy, which must behave as that object does."""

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
    is_filled: bool


@dataclass(frozen=True)
class AbstractSplit:
    """The abstract value of a `Split`."""

    running: "AbstractValue"
    overall: "AbstractValue"


AbstractValue = Fixed | AbstractLeaf | AbstractContainer | AbstractMaybe | AbstractList | AbstractSplit

_MAYBE_UNBOUND = Fixed(
    PartlyBound("{} may be unbound here: it is not assigned on every path", "give it a value before the branch or loop")
)
_LOCAL = "{} was made inside a run-time branch or loop, and cannot leave it", "make it before, or use it inside"


def conflict(a: AbstractValue, b: AbstractValue, condition: Hashable) -> Fixed:
    first, second = (_name(aval) for aval in (a, b))
    cause = f"{{}} is {first} on one path and {second} on another, and the path is chosen at run time"
    if isinstance(a, Fixed) and isinstance(b, Fixed):
        return Fixed(Unusable(cause, "use it inside each branch, or choose a number that stands for it", condition))
    return Fixed(
        Unusable(cause, "give it the same dtype, rank and structure on every path, or use two variables", condition)
    )


def _name(aval: AbstractValue) -> str:
    match aval:
        case AbstractScalar(dtype):
            return f"a scalar of {dtype}"
        case AbstractArray(dtype, lengths):
            shape = shape_text(lengths).format(*(n if isinstance(n, int) else "?" for n in lengths))
            return f"an array of {dtype} with shape {shape}"
        case AbstractChoice(options):
            return " or ".join(_name(Fixed(label)) for label in labels_of(options).values())
        case AbstractContainer(node) if issubclass(node.cls, dict):
            return f"a dict with the keys {list(node.keys)}"
        case AbstractContainer(node):
            return f"a {'list' if node.cls is ListItems else node.cls.__name__} of {len(node.keys)} items"
        case Fixed(Family(cls)):
            return f"a {cls.__name__}"
        case Fixed(str(text)):
            return repr(text).replace("{}", "")
        case Fixed(value) if hasattr(value, "__name__"):
            return f"`{value.__name__}`"
        case Fixed(value):
            return f"a {'set' if isinstance(value, frozenset) else kind_of(value)}"
    return "a list"


def is_unusable(aval: AbstractValue) -> bool:
    return isinstance(aval, Fixed) and isinstance(aval.value, Unusable)


def parts(aval: AbstractValue) -> Iterator[AbstractValue]:
    yield aval
    match aval:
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
    """Abstracts and joins values for the region that starts at this time in the journal, and this depth in the IR."""

    def __init__(self, start: int, depth: int, repeats: bool = False) -> None:
        self.start = start
        self.depth = depth
        self.repeats = repeats
        self.condition: Hashable = None
        """The one that chooses the path, if it could be guessed."""
        self.has_aliases = False
        """Whether one new mutable object arrived under two names."""
        self._seen: set[int] = set()
        self._changes: Changes = {}

    def next_path(self, changes: Changes) -> None:
        self._seen.clear()
        self._changes = changes

    def _local(self) -> Fixed:
        return Fixed(Unusable(*_LOCAL, self.condition))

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
            case Choice():
                return Fixed(value) if self.is_outer(value.number) else self.general(value)
            case Maybe() | Split() | ListItems() | DictItems():
                return self.general(value)
            case Closure():
                outer = all(isinstance(self.of(default), Fixed) for default in value.defaults.values())
                return Fixed(value) if outer and value.born < self.start else self._local()
            case slice():
                return (
                    Fixed(value) if isinstance(self.of((value.start, value.stop, value.step)), Fixed) else self._local()
                )
            case MethodType():
                return Fixed(value) if isinstance(self.of((value.__func__, value.__self__)), Fixed) else self._local()
        if as_member(value) is not None:
            return self.general(value) if is_new else Fixed(value)
        if opened(value) is None or (is_new and long_list_in(value)):
            return self._local() if is_new else Fixed(value)
        if type(value) is tuple and long_list_in(value) and all(type(item) is Unopened for item in value):
            return Fixed(value)
        if isinstance(value, tuple):
            aval = self.general(value)
            return Fixed(value, self._changes) if _holds_only(aval, value) else aval
        if not is_new:
            return Fixed(value, self._changes)
        self.has_aliases |= any(id(same) in self._seen for same in (value, *session().journal.aliases(value)))
        self._seen.add(id(value))
        return self.general(value)

    def general(self, value: object) -> AbstractValue:
        """The abstract value that covers `value` and all others of its type and structure."""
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
        if (choice := value if isinstance(value, Choice) else as_member(value)) is not None:
            return AbstractChoice(choice.options)
        if isinstance(value, Maybe):
            return AbstractMaybe(self.of(value.payload))
        if isinstance(value, Split):
            return AbstractSplit(self.of(value.running), self.of(value.overall))
        if (loss := loss_of(value)) is not None:
            return Fixed(loss)
        if (rows := rows_of(value)) is not None:
            columns = tuple(self._column(rows, k) for k in range(len(rows.columns)))
            return AbstractList(type(value), rows.tree, columns, self._identity(value), rows.is_filled)
        if (found := opened(value)) is None:
            return Fixed(value)
        return AbstractContainer(found[0], tuple(map(self.of, found[1])), self._identity(value))

    def _identity(self, value: object) -> Identity:
        if isinstance(value, tuple | DictItems):
            return Identity()
        journal = session().journal
        older = (same for same in (value, *journal.aliases(value)) if journal.birth(same) < self.start)
        return Identity(frozenset(map(Object, older)), journal.why_frozen(value))

    def _column(self, rows: Rows, position: int) -> AbstractLeaf:
        column, kind = rows.columns[position], rows.kinds[position]
        if not isinstance(kind, bool):
            return AbstractChoice(kind)
        lengths = tuple(n if self.is_outer(n) else None for n in column.lengths[1:])
        return AbstractArray(column.dtype, lengths, Layout.UNKNOWN) if lengths else AbstractScalar(column.dtype, kind)

    def widened(self, aval: AbstractValue) -> AbstractValue:
        if not isinstance(aval, Fixed):
            return aval
        if aval.changes is None:
            return self.general(aval.value)
        current, self._changes = self._changes, aval.changes
        with session().journal.trial(aval.changes):
            general = self.general(aval.value)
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
        if (first := _options(a)) and (second := _options(b)) and len((first | second) - {number_of(None)}) > 1:
            return AbstractChoice(first | second)
        if any(isinstance(aval, AbstractMaybe) or aval == Fixed(None) for aval in (a, b)):
            payload = self.join(_payload(a), _payload(b))
            return payload if is_unusable(payload) else AbstractMaybe(payload)
        a, b = self.widened(a), self.widened(b)
        if any(isinstance(aval, AbstractMaybe) or is_unusable(aval) for aval in (a, b)):
            return self.join(a, b)
        return self._join_alike(a, b) or self._join_alike(b, a) or conflict(a, b, self.condition)

    def _join_alike(self, a: AbstractValue, b: AbstractValue) -> AbstractValue | None:
        match a, b:
            case AbstractScalar(), AbstractScalar():
                dtype = np.result_type(*(promoting(aval.dtype, aval.weak) for aval in (a, b)))
                promotes = a.weak or b.weak or real_dtype(a.dtype) == real_dtype(b.dtype)
                joined = AbstractScalar(dtype, a.weak and b.weak)
                lost = tuple(t for t in TRAITS if (a.may_be(t) or b.may_be(t)) and not joined.may_be(t))
                return replace(joined, traits=lost) if promotes else None
            case AbstractChoice(), AbstractChoice() if a == b:
                return a
            case AbstractScalar(), AbstractChoice(options) if are_integers(options):
                return self._join_alike(a, AbstractScalar(I64, False))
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
        """Widening: a length that grows in one iteration of a loop may grow in each, so it loses its bound."""
        return LONGEST if self.repeats and after > before else max(before, after)

    def _growing(self, a: AbstractContainer | AbstractList, b: AbstractContainer | AbstractList) -> AbstractList | None:
        classes = {aval.node.cls if isinstance(aval, AbstractContainer) else aval.cls for aval in (a, b)}
        if classes not in ({list}, {ListItems}):
            return None
        items = [
            item
            for aval in (a, b)
            for item in (aval.children if isinstance(aval, AbstractContainer) else [_item(aval)])
        ]
        leaves: list[AbstractLeaf] = []

        def structure(aval: AbstractValue) -> trees.Tree | None:
            if options := _options(aval):
                leaves.append(AbstractChoice(options))
                return trees.Tree()
            aval = self.widened(aval)
            if isinstance(aval, AbstractContainer) and _is_record(aval.node.cls):
                children = [tree for tree in map(structure, aval.children) if tree is not None]
                return trees.Tree(aval.node, tuple(children)) if len(children) == len(aval.children) else None
            if isinstance(aval, AbstractArray) and None not in aval.lengths:
                leaves.append(
                    AbstractArray(aval.dtype, aval.lengths, Layout.UNKNOWN)
                    if aval.lengths
                    else AbstractScalar(aval.dtype, False)
                )
            elif isinstance(aval, AbstractScalar):
                leaves.append(replace(aval, traits=()))
            else:
                return None
            return trees.Tree()

        tree = structure(reduce(self.join, items))
        if tree is None or not leaves:
            return None
        is_filled = all(aval.children if isinstance(aval, AbstractContainer) else aval.is_filled for aval in (a, b))
        return AbstractList(classes.pop(), tree, tuple(leaves), a.identity | b.identity, is_filled)


def _options(aval: AbstractValue) -> Options:
    """The constants that it may be, or none if it may be anything else."""
    match aval:
        case AbstractChoice(options) | Fixed(Choice(options=options)):
            return options
        case Fixed(value) if (member := as_member(value)) is not None:
            return member.options
        case Fixed(value) if is_label(value):
            return frozenset([number_of(value)])
        case AbstractMaybe(payload) if options := _options(payload):
            return options | {number_of(None)}
    return frozenset()


def _payload(aval: AbstractValue) -> AbstractValue:
    if isinstance(aval, AbstractMaybe):
        return aval.payload
    return Fixed(IRRELEVANT) if aval == Fixed(None) else aval


def _is_record(cls: type) -> bool:
    return issubclass(cls, tuple | list | dict) or is_dataclass(cls) or trees.is_structure(cls)


def _item(aval: AbstractList) -> AbstractValue:
    leaves = iter(aval.leaves)

    def build(tree: trees.Tree) -> AbstractValue:
        return next(leaves) if tree.node is None else AbstractContainer(tree.node, tuple(map(build, tree.children)))

    return build(aval.tree)


def _holds_only(aval: AbstractValue, items: Sequence[object]) -> bool:
    return isinstance(aval, AbstractContainer) and all(
        child == Fixed(item) for child, item in zip(aval.children, items, strict=True)
    )


def simplified(aval: AbstractValue) -> AbstractValue:
    """Keep both sides of an `AbstractSplit` only if they differ, and never carry an array twice."""
    if not isinstance(aval, AbstractSplit):
        return aval
    has_arrays = any(isinstance(part, AbstractArray | AbstractList) for part in parts(aval.overall))
    usable = not any(map(is_unusable, parts(aval.overall)))
    if usable and (has_arrays or aval.running == aval.overall):
        return aval.overall
    return AbstractSplit(aval.running, _MAYBE_UNBOUND) if has_arrays else aval
