"""Sequences whose length or items are known only at run time: ranges, zips of arrays, and growing lists."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeGuard, cast

from wengert.compiler import trees
from wengert.compiler.frontend.core.choices import Options, as_member, chosen, pinned_options
from wengert.compiler.frontend.core.entries import item_getter, long_list_in
from wengert.compiler.frontend.core.journal import Unusable, Variable, loss_of
from wengert.compiler.frontend.core.session import counted, session
from wengert.compiler.frontend.core.values import (
    Array,
    Integer,
    NotConstantError,
    Staged,
    python_int,
    value_of,
    wrap,
)
from wengert.compiler.recipes import Form
from wengert.dialects import ranges
from wengert.dialects.builder import index, known
from wengert.dialects.ir import Size, Value
from wengert.dialects.primitives import maximum
from wengert.dialects.shapes import iota, move_axis, stack
from wengert.errors import CompileError

if TYPE_CHECKING:
    from wengert.compiler.frontend.core.scopes import Frame

HELD = Unusable(
    "{} is an item of a list that grows at run time, so it cannot be changed", "finish each item before appending it"
)
USED = Unusable("this iterator was used by a run-time loop, and is used again", "make a new one, or a list")


class Indexed(Staged):
    """An iterable that can give its item at a run-time position, so that a loop over it stays a loop."""

    def __init__(self, count: Size, item: Callable[[Size], Any], once: bool = False) -> None:
        self.count = known(count)
        self.item = item
        self.once = once
        """Whether it is an iterator, which can be gone through only once."""
        self.started: Iterator[object] | None = None
        session().journal.created(self)

    def __len__(self) -> int:
        return python_int(self.count).__index__()

    def __iter__(self) -> Iterator[object]:
        items = (self.item(position) for position in counted(range(len(self))))
        if self.once and self.started is None:
            self.started = items
        return self.started or items

    def __next__(self) -> object:
        return next(iter(self))

    def skip(self) -> None:
        """Go past the first item, if there is one, and stay able to feed a run-time loop."""
        item = self.item
        self.count, self.item = known(maximum(index(self.count) - 1, 0)), lambda position: item(position + 1)

    def use_up(self) -> None:
        def refuse() -> Iterator[object]:
            raise USED.error()
            yield

        self.started = refuse() if self.once else None


class Range(Indexed):
    def __init__(self, start: Size, stop: Size, step: Size) -> None:
        self.start, self.step = start, step
        forwards = isinstance(step, int) and step > 0
        count = (index(stop) - start + (step - 1)) // step if forwards else -((index(start) - stop) // step)

        def item(position: Size) -> Integer:
            value = known(start + position * step)
            if isinstance(position, Value) and position.limit is self.count and isinstance(step, int):
                ranges.confine(index(value), start, stop, step)
            return python_int(value)

        super().__init__(maximum(count, 0), item)

    def as_array(self) -> Array:
        return Array.of(self.start + iota(self.count) * self.step)


Visit = Callable[[Any], None]


class StagedGenerator(Staged):
    """An iterator that runs the program's code for each item, as a generator expression does, and no sooner.

    A loop has it `drive` the loop's body, under the `break` flags of the loop's frame, so that its length and its
    conditions may be run-time values. Anything else takes `items` one by one, and needs those at compile time.
    """

    def __init__(self, drive: Callable[["Frame", Visit], None], items: Iterator[object], is_filtered: bool) -> None:
        self._drive = drive
        self._items = items
        self.is_filtered = is_filtered
        self.is_started = False
        self.sees_exceptions = False
        """Whether what the loop's body raises is thrown into it, as `contextmanager` does."""
        self._was_driven = Variable(session().journal.now, False)
        session().journal.created(self)

    def drive(self, frame: "Frame", visit: Visit) -> None:
        self._require_unused()
        session().journal.assign(self._was_driven, True)
        self._drive(frame, visit)

    def __iter__(self) -> Iterator[object]:
        return self

    def __next__(self) -> object:
        self._require_unused()
        self.is_started = True
        return next(self._items)

    def _require_unused(self) -> None:
        if self._was_driven.value is not False:
            raise NotConstantError(USED.cause, USED.remedy)

    def mapped(self, change: Callable[[object], object]) -> "StagedGenerator":
        def drive(frame: "Frame", visit: Visit) -> None:
            self.drive(frame, lambda item: visit(change(item)))

        return StagedGenerator(drive, map(change, self), self.is_filtered)


def can_drive(thing: object) -> TypeGuard[StagedGenerator]:
    return isinstance(thing, StagedGenerator) and not thing.is_started


Kind = bool | Options
"""Of a column: whether its numbers are Python's own, or else the constants that they stand for."""


class Rows(Staged):
    """The only item of a list that has grown at run time. It holds the real items, stacked leaf by leaf.

    Python's list would hold the arrays themselves, so each column may alias the arrays that went into it.
    """

    def __init__(
        self, tree: trees.Tree, columns: Sequence[Array], kinds: Sequence[Kind], is_filled: bool = False
    ) -> None:
        self.tree = tree
        self.columns = columns
        self.kinds = kinds
        self.is_filled = is_filled
        """Whether it has an item on every path. A sum of its items then has their type, and not that of its 0."""

    def __bool__(self) -> bool:
        return True

    @property
    def count(self) -> Size:
        count = self.columns[0].lengths[0]
        return known(maximum(index(count), 1)) if self.is_filled else count

    @property
    def is_numeric(self) -> bool:
        return all(isinstance(kind, bool) for kind in self.kinds)

    def forms(self) -> list[Form]:
        return [kind if isinstance(kind, bool) else pinned_options(kind) for kind in self.kinds]

    def item(self, position: Size) -> object:
        def leaf(column: Array, kind: Kind) -> object:
            found = value_of(column.row(position))
            if not isinstance(kind, bool):
                return chosen(found, kind)
            return wrap(found, kind) if column.ndim == 1 else column.lookalike(found, column.layout)

        item = self.tree.build(map(leaf, self.columns, self.kinds), session().made)
        hold(item)
        return item

    def as_array(self) -> Array:
        def stacked(part: object) -> Value:
            if isinstance(part, Array):
                return part.value
            pieces = list(map(stacked, part)) if isinstance(part, tuple | list) else []
            if len({piece.ty for piece in pieces}) != 1:
                raise CompileError(
                    "the items of this list do not make an array", "give their parts one dtype and shape"
                )
            return move_axis(stack(pieces), 0, 1)

        if not self.is_numeric:
            raise CompileError("the items of this list do not make an array", "keep only numbers in it")
        return Array.of(stacked(self.tree.build(self.columns)))


def hold(item: object) -> tuple[list[object], trees.Tree]:
    """The leaves of an item of a `Rows`. Only they are kept, so its containers must not change from here on."""
    if as_member(item) is not None or (found := trees.opened(item)) is None:
        return [item], trees.Tree()
    if not isinstance(item, tuple):
        session().journal.freeze(item, HELD)
    parts = list(map(hold, found[1]))
    return [leaf for leaves, _ in parts for leaf in leaves], trees.Tree(found[0], tuple(tree for _, tree in parts))


def rows_of(thing: object) -> Rows | None:
    """Whatever reads a list must ask this first, since its only item may stand for the real ones."""
    if (loss := loss_of(thing)) is not None:
        raise loss.error("this list")
    if not isinstance(thing, list | tuple) or hasattr(type(thing), "_fields"):  # its `__len__` may be the program's
        return None
    return thing[0] if len(thing) == 1 and type(thing[0]) is Rows else None


def indexed(thing: object) -> Indexed | None:
    """`thing` as a sequence that a run-time loop can go through, if it can."""
    if isinstance(thing, range):
        return Range(thing.start, thing.stop, thing.step)
    if isinstance(thing, Indexed):
        return None if thing.started else thing
    if (long := long_list_in(thing)) is not None:
        entries = list(cast(Iterable[object], thing))
        return Indexed(len(entries), item_getter(entries, long, [thing]))
    if (rows := rows_of(thing)) is not None:
        return Indexed(rows.count, rows.item)
    thing = thing.as_array() if isinstance(thing, Staged) and hasattr(thing, "as_array") else thing
    if isinstance(thing, Array):
        if not thing.ndim:
            raise TypeError("iteration over a 0-d array")
        return Indexed(thing.lengths[0], thing.row)
    return None
