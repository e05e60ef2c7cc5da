"""The program's changes to the world outside: globals, closure variables, attributes, lists, dicts and sets.

Each thing that is changed gets a slot in the journal, which later reads consult, and which joins where paths do. The
real thing is changed when the call ends. A derivative undoes the slots, so its changes never get that far.
"""

import operator
from collections import deque
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from types import CellType
from typing import Any, NamedTuple

from wengert.compiler import signature as sig
from wengert.compiler.frontend.core.groups import guard_apart, path_in_row, require_outside_rows, row_of
from wengert.compiler.frontend.core.journal import UNBOUND, Contents, Lost, Member, Slot, Variable, loss_of
from wengert.compiler.frontend.core.session import LimitError, session
from wengert.errors import CompileError

_UNREAD = object()


class Place(Variable):
    """A variable or an attribute. What it held is loaded only if that matters, so a plain store needs no guard."""

    def __init__(self, load: Callable[[], object], source: sig.Source | None = None) -> None:
        super().__init__(0, _UNREAD)
        self._load = load
        self.first = _UNREAD if source is None else session().inputs.found(source, _UNREAD)

    def get(self) -> Any:
        if self.value is _UNREAD and self.first is _UNREAD:
            self.first = self._load()
        return self.first if self.value is _UNREAD else self.value

    def saved(self) -> object:
        return self.value

    def put(self, value: object) -> None:
        self.value = _UNREAD if value is self.first else value

    @property
    def is_changed(self) -> bool:
        return self.value is not _UNREAD


class Change(NamedTuple):
    """`make(target, value)`, for when the call ends."""

    target: sig.Source
    make: Callable[[Any, Any], object]
    value: object


class Tracked(NamedTuple):
    """How a slot's last value reaches the real thing."""

    target: sig.Source
    store: Callable[[Any, Any], object]
    delete: Callable[[Any], object] | None = None
    first: object = None


class Unread(Lost):
    """Stands for the items of a list from outside that is only appended to, so that its length needs no guard."""

    def error(self, subject: str = "") -> CompileError:
        return LimitError(super().error(subject).cause, self.remedy)


class World:
    def __init__(self, unread: Collection[sig.Source]) -> None:
        self.unread = unread
        """The lists whose items are not to be loaded."""
        self.grown: dict[sig.Source, None] = {}
        """The lists that have been appended to, or that were too long to load."""
        self.owners: dict[int, object] = {}
        """The objects and containers that have been changed, by `id`. No other path may lead to one of them."""
        self.cells: dict[sig.Source, CellType] = {}
        """The closure variables that have been reached."""
        self._slots: dict[Hashable, Any] = {}
        self._tracked: dict[Slot, Tracked] = {}

    def __bool__(self) -> bool:
        """Whether any path so far has changed anything."""
        return bool(self._tracked)

    def place(self, owner: object, name: str) -> Place | None:
        """That of a name in a namespace, an object or a closure's cell, if it has ever been assigned."""
        slot = self._slots.get((id(owner), name))
        return slot if isinstance(slot, Place) else None

    def places(self, owner: object) -> dict[str, Place]:
        keys = (key for key in self._slots if isinstance(key, tuple) and key[0] == id(owner))
        return {name: place for _, name in keys if (place := self.place(owner, name)) is not None}

    def new_place(
        self, owner: object, name: str, load: Callable[[], object], source: sig.Source | None, tracked: Tracked
    ) -> Place:
        """`load` gives what it holds when the call starts, which the program may have read from `source` already."""
        return self._track((id(owner), name), partial(Place, load, source), tracked)

    def _track(self, key: Hashable, make: Callable[[], Any], tracked: Tracked) -> Any:
        require_outside_rows(tracked.target, "this changes an item of a long list")
        if key not in self._slots:
            self._slots[key] = slot = make()
            self._tracked[slot] = tracked if isinstance(slot, Place) else tracked._replace(first=slot.get())
        return self._slots[key]

    def entry(self, namespace: dict[str, object], name: str, cls: type | None = None) -> Place:
        """The place of a global, or of a member of the class whose namespace this is."""

        inputs, source = session().inputs, sig.DictEntry(sig.Object(namespace), name)

        def load() -> object:
            if name in namespace:
                return inputs.load(source, namespace[name], name)
            inputs.guard(sig.Absent(source))
            return UNBOUND

        if cls is None:
            tracked = _named(sig.Object(namespace), name, operator.setitem, operator.delitem)
        else:
            tracked = _named(sig.Object(cls), name, type.__setattr__, type.__delattr__)
        return self.new_place(namespace, name, load, source, tracked)

    def cell(self, cell: CellType, source: sig.Source, load: Callable[[], object]) -> Place:
        """The place of a closure variable."""
        name = "cell_contents"
        return self.new_place(cell, "", load, sig.Field(source, name), _named(source, name, setattr, delattr))

    def attribute(self, owner: object, name: str, load: Callable[[], object] | None) -> Slot:
        """The slot of an attribute. With no `load`, the owner is a copy that holds its attributes itself."""
        tracked = _named(self._own(owner), name, object.__setattr__, object.__delattr__)
        if load is None:
            return self._track((id(owner), name), partial(Member, 0, owner, name), tracked)
        return self.new_place(owner, name, load, sig.Attribute(tracked.target, name), tracked)

    def contents(self, container: object) -> Slot:
        """The slot of the items of a list, a dict or a set."""
        if id(container) in self._slots:
            return self._slots[id(container)]
        return self._track(id(container), partial(Contents, 0, container), Tracked(self._own(container), _refill))

    def tail(self, items: object) -> list[object] | None:
        """What has been appended to a list whose own items are unread."""
        if not isinstance(loss_of(items), Unread) or session().inputs.origin(items) is None:
            return None
        key, tracked = (id(items), "tail"), Tracked(self._own(items), _extend)
        tail = self._track(key, lambda: Contents(0, []), tracked)
        return self._slots.setdefault(id(tail.container), tail).container

    def holds(self, container: object) -> bool:
        """Whether it comes from outside, or is the tail of a list that does."""
        return id(container) in self._slots or session().inputs.origin(container) is not None

    def _own(self, owner: object) -> sig.Source:
        self.owners[id(owner)] = owner
        origin = session().inputs.origin(owner)
        assert origin is not None
        source = origin[0]  # the items of a deque are read as a list
        return source.of if isinstance(source, sig.Computed) and source.function is list else source

    def changes(self) -> Iterator[Change]:
        """Those of the path so far."""
        for slot, (target, store, delete, first) in self._tracked.items():
            if isinstance(slot, Contents):
                if not _are_same(slot.get(), first):
                    yield Change(target, store, _snapshot(slot.container))
            elif slot.is_changed if isinstance(slot, Place) else slot.get() is not first:
                value = slot.get()
                yield (
                    Change(target, partial(_discard, delete), None)
                    if value is UNBOUND
                    else Change(target, store, value)
                )


class OverlapError(CompileError):
    """Two arrays or containers from outside share memory, and one is changed."""


def _named(
    target: sig.Source, name: str, store: Callable[[Any, str, Any], object], delete: Callable[[Any, str], object]
) -> Tracked:
    return Tracked(target, lambda owner, value: store(owner, name, value), lambda owner: delete(owner, name))


def _discard(delete: Any, owner: object, _: None) -> None:
    """What the program deleted may be something that it had itself assigned."""
    with suppress(AttributeError, KeyError, ValueError):
        delete(owner)


def _refill(container: Any, contents: Any) -> None:
    container.clear()
    (container.extend if isinstance(container, list | deque) else container.update)(contents)


def _extend(container: Any, items: Any) -> None:
    container.extend(items)


def _snapshot(container: Any) -> object:
    if isinstance(container, set):
        return frozenset(container)
    return dict(container) if isinstance(container, dict) else list(container)


def _are_same(now: Any, first: Any) -> bool:
    if isinstance(now, Lost | frozenset):
        return bool(now == first)
    these, those = ([*items, *items.values()] if isinstance(items, dict) else items for items in (now, first))
    return len(these) == len(those) and all(map(operator.is_, these, those))


def guard_identities() -> None:
    """The code was staged knowing which paths lead to each object and closure variable that it changes."""
    inputs, world = session().inputs, session().world
    changed = {origin[0]: origin[1] for origin in map(inputs.origin, world.owners.values()) if origin is not None}
    classes = set(map(type, changed.values()))
    classes |= {dict} if any(cls.__dictoffset__ for cls in classes) else set()  # it may be an object's `__dict__`
    has_dict = any(type(thing) is dict for thing in changed.values())

    def may_be_one(thing: object) -> bool:
        return type(thing) in classes or (has_dict and not callable(thing) and bool(type(thing).__dictoffset__))

    found = changed | {source: thing for source, thing in inputs.origins() if may_be_one(thing)}
    rows = {source: row for source in found if (row := row_of(source)) is not None}
    guard_apart(_are_distinct, changed, ((row.group, path_in_row(source)) for source, row in rows.items()))
    found = {source: thing for source, thing in found.items() if source not in rows}
    if len(found) > 1:
        if not _are_distinct(len(changed), *found.values()):
            raise OverlapError("a container from outside is changed, and is reached in two ways", "pass a copy of it")
        inputs.guard(sig.Holds(partial(_are_distinct, len(changed)), tuple(found)))
    if len(world.cells) > 1 and any(world.place(cell, "") for cell in world.cells.values()):
        inputs.guard(sig.Holds(partial(_share_as, _sharing(world.cells.values())), tuple(world.cells)))


def _sharing(things: Iterable[object]) -> list[int]:
    """Which of them are one and the same."""
    numbers: dict[int, int] = {}
    return [numbers.setdefault(id(thing), len(numbers)) for thing in things]


def _share_as(sharing: list[int], *things: object) -> bool:
    return _sharing(things) == sharing


def _are_distinct(count: int, *things: object) -> bool:
    """Whether each of the first `count` occurs only once."""
    stores = [id(vars(thing) if type(thing).__dictoffset__ else thing) for thing in things]
    first = set(stores[:count])
    return len(first) == count and first.isdisjoint(stores[count:])
