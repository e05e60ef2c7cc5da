"""Carrying values across a region's boundary: flattening them by their abstract values, and rebuilding them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

from wengert.compiler.frontend.arrays import promotion
from wengert.compiler.frontend.arrays.operands import converted, with_lengths
from wengert.compiler.frontend.control.lattice import (
    AbstractArray,
    AbstractChoice,
    AbstractContainer,
    AbstractLeaf,
    AbstractList,
    AbstractMaybe,
    AbstractScalar,
    AbstractSplit,
    AbstractValue,
    Fixed,
    Identity,
    Lattice,
    parts,
)
from wengert.compiler.frontend.core.choices import as_choice, as_number, chosen
from wengert.compiler.frontend.core.journal import IRRELEVANT, DictItems, Slot, Unusable
from wengert.compiler.frontend.core.pytrees import opened
from wengert.compiler.frontend.core.scopes import Split, overall, running
from wengert.compiler.frontend.core.sequences import HELD, Kind, Rows, hold, rows_of
from wengert.compiler.frontend.core.session import session
from wengert.compiler.frontend.core.values import AMBIGUOUS, Array, Cell, Layout, Maybe, Scalar, python_int, wrap
from wengert.dialects.builder import constant, index, known
from wengert.dialects.ir import Size, Value
from wengert.dialects.primitives import minimum
from wengert.dialects.ranges import LONGEST
from wengert.dialects.shapes import assume_shape, conform, full, sizes, stack
from wengert.dialects.types import BOOL, I64, Type, tensor

_Leaf = tuple[AbstractLeaf, object]
"""An abstract leaf, and what arrives for it: a value, `IRRELEVANT`, or a list of rows to stack."""


def _column(aval: AbstractLeaf) -> AbstractArray:
    return AbstractArray(aval.dtype, (None, *(aval.lengths if isinstance(aval, AbstractArray) else ())), Layout.UNKNOWN)


def _kind(aval: AbstractLeaf) -> Kind:
    return aval.options if isinstance(aval, AbstractChoice) else isinstance(aval, AbstractScalar) and aval.weak


def _leaves(aval: AbstractValue, value: Any) -> Iterator[_Leaf]:
    if isinstance(aval, AbstractSplit):
        yield from _leaves(aval.running, running(value))
        yield from _leaves(aval.overall, overall(value))
    value = overall(value)
    match aval:
        case AbstractScalar(traits=traits):
            yield aval, (value := as_number(value))
            for trait in traits:
                yield AbstractScalar(BOOL, True), value if value is IRRELEVANT else Scalar(promotion.has(value, trait))
        case AbstractChoice():
            yield AbstractScalar(I64, True), _number(value)
        case AbstractArray():
            yield aval, value
            if aval.may_be_outside:
                yield AbstractScalar(I64, True), value if value is IRRELEVANT else python_int(value.provenance)
        case AbstractMaybe(payload):
            present = Scalar(value.present) if isinstance(value, Maybe) else value is not None
            yield AbstractScalar(BOOL, True), present
            content = value.payload if isinstance(value, Maybe) else value
            yield from _leaves(payload, IRRELEVANT if content is None else content)
        case AbstractContainer(_, children):
            found = opened(value)
            for child, item in zip(children, found[1] if found else [IRRELEVANT] * len(children), strict=True):
                yield from _leaves(child, item)
        case AbstractList(leaves=leaves):
            rows = rows_of(value)
            items = [] if rows or value is IRRELEVANT else [hold(item)[0] for item in value]
            for k, leaf in enumerate(leaves):
                yield (
                    _column(leaf),
                    rows.columns[k]
                    if rows
                    else [(_number if isinstance(leaf, AbstractChoice) else as_number)(item[k]) for item in items],
                )


def _number(value: object) -> object:
    return IRRELEVANT if (choice := as_choice(value)) is None else python_int(choice.number)


def _type(aval: AbstractLeaf) -> Type:
    lengths = aval.lengths if isinstance(aval, AbstractArray) else ()
    return tensor(aval.dtype, tuple(n if isinstance(n, int) else None for n in lengths))


def _value(aval: AbstractLeaf, arriving: Any) -> Value:
    ty = _type(aval)
    if isinstance(arriving, list) and arriving:
        rows = [converted(item, aval.dtype) for item in arriving]
        return conform(stack([with_lengths(row, sizes(rows[0])) for row in rows]), ty.shape)
    if arriving is IRRELEVANT or isinstance(arriving, list) or _is_poisoned(arriving, {}):
        lengths: Sequence[Size | None] = aval.lengths if isinstance(aval, AbstractArray) else ()
        return (
            full([index(0) if n is None else n for n in lengths], 0, aval.dtype) if lengths else constant(0, aval.dtype)
        )
    return conform(arriving if isinstance(arriving, Value) else converted(arriving, aval.dtype), ty.shape)


def _lengths(aval: AbstractArray, value: Value) -> list[Size]:
    """A length that crossed a boundary is clamped, which changes nothing but tells every pass its upper bound."""
    return [
        n if n is not None else own if longest == LONGEST else minimum(index(own), longest)
        for n, own, longest in zip_longest(aval.lengths, sizes(value), aval.longest, fillvalue=LONGEST)
    ]


def _is_poisoned(thing: object, state: Mapping[Slot, object]) -> bool:
    return isinstance(thing, Array) and isinstance(state.get(thing.cell, thing.cell.value), Unusable)


@dataclass
class Aliasing:
    """Which of the carried arrays, by position, may share memory with an older cell or with each other."""

    older: set[tuple[int, Cell]] = field(default_factory=set)
    pairs: set[tuple[int, int]] = field(default_factory=set)
    poisoned: set[int] = field(default_factory=set)
    read_only: set[int] = field(default_factory=set)

    def __or__(self, other: "Aliasing") -> "Aliasing":
        return Aliasing(
            *(mine | theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True))
        )


class Join:
    """The slots that cross a boundary, and their abstract values."""

    def __init__(self, lattice: Lattice, avals: dict[Slot, AbstractValue]) -> None:
        self.lattice = lattice
        self.avals = avals

    def _leaves(self, state: Mapping[Slot, object]) -> list[_Leaf]:
        return [leaf for slot, aval in self.avals.items() for leaf in _leaves(aval, state.get(slot, IRRELEVANT))]

    def types(self) -> list[Type]:
        return [_type(aval) for aval, _ in self._leaves({})]

    def values(self, state: Mapping[Slot, object]) -> list[Value]:
        return [_value(aval, arriving) for aval, arriving in self._leaves(state)]

    def aliasing(self, state: Mapping[Slot, object]) -> Aliasing:
        found = Aliasing()
        holders: dict[Cell, list[int]] = {}
        arriving = [
            [x for x in (a if isinstance(a, list) else [a]) if isinstance(x, Array)] for _, a in self._leaves(state)
        ]
        for position, arrays in enumerate(arriving):
            for array in arrays:
                holders.setdefault(array.cell, []).append(position)
                found.older.update((position, cell) for cell in array.cell.candidates if cell.born < self.lattice.start)
                if _is_poisoned(array, state):
                    found.poisoned.add(position)
                if not array.writeable:
                    found.read_only.add(position)
        for cell, positions in holders.items():
            others = [k for alias in cell.candidates for k in holders.get(alias, ())]
            found.pairs.update((j, k) for j in positions for k in others if j < k)
        return found

    def rebuild(self, values: Sequence[Value], aliasing: Aliasing) -> dict[Slot, object]:
        """What each slot holds, given the values that carry the leaves."""
        arrays: dict[int, Array] = {}
        copies: list[tuple[object, Identity]] = []
        rest = enumerate(values)

        def made(thing: object, identity: Identity) -> object:
            if not isinstance(thing, tuple | DictItems):
                copies.append((thing, identity))
            return session().made(thing)

        def leaf(aval: AbstractLeaf) -> Any:
            position, value = next(rest)
            if isinstance(aval, AbstractChoice):
                return chosen(value, aval.options)
            if isinstance(aval, AbstractScalar):
                return promotion.with_traits(wrap(value, aval.weak), {trait: next(rest)[1] for trait in aval.traits})
            value = assume_shape(value, _lengths(aval, value))
            if aval.layout is None:
                return value
            arrays[position] = Array.of(value, aval.layout)
            arrays[position].layout = min(arrays[position].layout, max(aval.layout, Layout.ORDERED))
            if aval.may_be_outside:
                arrays[position].cell.provenance = known(next(rest)[1])
            return arrays[position]

        def build(aval: AbstractValue) -> object:
            match aval:
                case Fixed(value):
                    return value
                case AbstractSplit():
                    return Split(build(aval.running), build(aval.overall))
                case AbstractMaybe(payload):
                    return Maybe(next(rest)[1], build(payload))
                case AbstractContainer(node, children, identity):
                    return made(node.build(*map(build, children)), identity)
                case AbstractList(cls, tree, leaves, identity, is_filled):
                    columns = [leaf(_column(part)) for part in leaves]
                    return made(cls([Rows(tree, columns, list(map(_kind, leaves)), is_filled)]), identity)
            return leaf(aval)

        state = {slot: build(aval) for slot, aval in self.avals.items()}
        _apply(aliasing, arrays)
        self._relate(copies)
        return state

    def _relate(self, copies: Sequence[tuple[object, Identity]]) -> None:
        """Tell the journal which objects the copies may be."""
        journal, has_aliases = session().journal, self.lattice.has_aliases
        growing = [part for aval in self.avals.values() for part in parts(aval) if isinstance(part, AbstractList)]
        may_be_rows = {cls for aval in growing for cls in aval.tree.classes()} if has_aliases else set()
        for position, (copy, identity) in enumerate(copies):
            if why := identity.frozen or (HELD if type(copy) in may_be_rows and not rows_of(copy) else None):
                journal.freeze(copy, why)
            for original in identity.originals:
                journal.may_alias(copy, original.value)
            for other, its in copies[:position]:
                if type(other) is type(copy) and (has_aliases or identity.originals & its.originals):
                    journal.may_alias(copy, other)


def _apply(aliasing: Aliasing, arrays: Mapping[int, Array]) -> None:
    for position, array in arrays.items():
        paired = {arrays[k].cell for j, k in aliasing.pairs if j == position and k in arrays}
        array.cell.may_be(paired | {cell for k, cell in aliasing.older if k == position})
        array.writeable = position not in aliasing.read_only
        if position in aliasing.poisoned:
            array.cell.value = AMBIGUOUS
