"""Everything that a program can change, and a journal of the changes.

To stage a branch or a loop, the frontend runs its body, reads off the journal what changed, and takes the changes
back. The cost follows the size of the body, and not that of the program around it.
"""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from wengert.compiler import trees
from wengert.errors import CompileError

T = TypeVar("T")


@dataclass(frozen=True)
class Unusable:
    """Stands for a value that cannot be given. It is an error only if the program goes on to use it."""

    cause: str
    remedy: str
    condition: Hashable = field(default=None, compare=False, repr=False)
    """One that could be guessed, so that there would be no such value."""

    def error(self, subject: str = "") -> CompileError:
        cause = self.cause.replace("{}", subject or "a value")
        return (
            CompileError(cause, self.remedy)
            if self.condition is None
            else JoinError(cause, self.remedy, self.condition)
        )


class JoinError(CompileError):
    """Guessing a condition may let the program compile."""

    def __init__(self, cause: str, remedy: str, condition: Hashable) -> None:
        super().__init__(cause, remedy)
        self.condition = condition


class UnboundError(CompileError):
    """Tracking which variables are bound may let the program compile."""


class PartlyBound(Unusable):
    def error(self, subject: str = "") -> CompileError:
        return UnboundError(super().error(subject).cause, self.remedy)


class Lost(Unusable):
    """Stands as the only item of a list whose real items are unknown."""


STALE = Unusable(
    "{} belongs to one of several objects that a run-time branch or loop chose between, and another has been changed",
    "change the object inside the branch, or build a new one instead of changing it",
)


class _Marker:
    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return self._name


UNBOUND = _Marker("unbound")
IRRELEVANT = _Marker("irrelevant")
"""The value on a path that will never look at it."""


class Slot:
    """One thing that can change. `born` is the journal's time at its creation, which says which regions it predates."""

    born: int

    def get(self) -> object:
        raise NotImplementedError

    def put(self, value: object) -> None:
        raise NotImplementedError

    def saved(self) -> object:
        """What `put` takes to undo later changes."""
        return self.get()


class Variable(Slot):
    def __init__(self, born: int, value: object = UNBOUND) -> None:
        self.born = born
        self.value: Any = value

    def get(self) -> object:
        return self.value

    def put(self, value: object) -> None:
        self.value = value


class ListItems(tuple[object, ...]):
    """What a list holds at one moment."""


class DictItems(dict[object, object]):
    """What a dict holds at one moment."""


class Contents(Slot):
    """The items of a list, a dict or a set."""

    def __init__(self, born: int, container: Any) -> None:
        self.born = born
        self.container = container

    def get(self) -> object:
        if isinstance(self.container, set):
            return frozenset(self.container)
        if isinstance(self.container, dict):
            return DictItems(self.container)
        return loss_of(self.container) or ListItems(self.container)

    def put(self, value: Any) -> None:
        if isinstance(self.container, list):
            self.container[:] = (
                [Lost(value.cause, value.remedy, value.condition)] if isinstance(value, Unusable) else value
            )
        elif isinstance(value, Unusable):
            raise value.error(f"a {type(self.container).__name__} that is changed here")
        else:
            self.container.clear()
            self.container.update(value)


def loss_of(thing: object) -> Lost | None:
    return thing[0] if isinstance(thing, list) and len(thing) == 1 and issubclass(type(thing[0]), Lost) else None


class Member(Slot):
    """An attribute of an object."""

    def __init__(self, born: int, owner: object, name: str) -> None:
        self.born = born
        self.owner = owner
        self.name = name

    def get(self) -> object:
        return trees.attributes_of(self.owner).get(self.name, UNBOUND)

    def put(self, value: object) -> None:
        if value is not UNBOUND:
            object.__setattr__(self.owner, self.name, value)
        elif self.get() is not UNBOUND:
            object.__delattr__(self.owner, self.name)


Changes = dict[Slot, object]


class Journal:
    def __init__(self) -> None:
        self.now = 0
        self.written: list[int] = []
        """For each change so far to an array, a container or an attribute, when that was born."""
        self.has_sets = False
        """Whether the program has had a set, whose order may be another in another process."""
        self._open: list[tuple[int, Changes]] = []
        self.region_start = 0
        """When the innermost open region began."""
        self._births: dict[int, tuple[object, int]] = {}
        self._slots: dict[Hashable, Slot] = {}
        self._frozen: dict[int, tuple[object, Unusable]] = {}
        self._aliases: dict[int, dict[int, object]] = {}
        self._closed: list[range] = []

    def tick(self) -> int:
        self.now += 1
        return self.now

    def created(self, thing: T) -> T:
        """Note that a mutable Python object is new, if it has not been seen before."""
        self._births.setdefault(id(thing), (thing, self.now))
        return self.noted(thing)

    def noted(self, thing: T) -> T:
        self.has_sets |= isinstance(thing, (set, frozenset))
        return thing

    def birth(self, thing: object) -> int:
        return self._births.get(id(thing), (None, 0))[1]

    def freeze(self, thing: object, why: Unusable) -> None:
        self._frozen.setdefault(id(thing), (thing, why))

    def why_frozen(self, thing: object) -> Unusable | None:
        return self._frozen.get(id(thing), (None, None))[1]

    def may_alias(self, a: object, b: object) -> None:
        """Note that the two may be one object when the program runs. A change to either makes the other `STALE`."""
        for one, other in ((a, b), (b, a)):
            self._aliases.setdefault(id(one), {})[id(other)] = other

    def aliases(self, thing: object) -> list[object]:
        return list(self._aliases.get(id(thing), {}).values())

    def live_aliases(self, thing: object) -> list[object]:
        """The aliases that the program can still reach. One that a closed region made has left it only as a copy."""
        return [alias for alias in self.aliases(thing) if not any(self.birth(alias) in span for span in self._closed)]

    def slot_of(self, thing: object, name: str | None = None) -> Slot:
        """The slot for a container's items or an object's attribute, which the program is about to change."""
        if (why := self.why_frozen(thing)) is not None:
            raise why.error(f"this {type(thing).__name__}")
        key = id(thing), name
        if key not in self._slots:
            born = self.birth(thing)
            self._slots[key] = Contents(born, thing) if name is None else Member(born, thing, name)
        return self._slots[key]

    def touch(self, slot: Slot) -> None:
        """Call before `slot` changes."""
        if type(slot) is not Variable:
            self.written.append(slot.born)
        if self._open:
            start, originals = self._open[-1]
            if slot.born < start and slot not in originals:
                originals[slot] = slot.saved()

    def assign(self, slot: Slot, value: object) -> None:
        self.touch(slot)
        slot.put(value)

    def assign_all(self, changes: Changes) -> None:
        for slot, value in changes.items():
            self.assign(slot, value)

    def close(self, start: int) -> None:
        """Note that the region that began then has ended."""
        self._closed.append(range(start, self.tick()))

    @contextmanager
    def _watching(self, start: int, region_start: int) -> Iterator[Changes]:
        outer, self.region_start = self.region_start, region_start
        self._open.append((start, {}))
        try:
            yield self._open[-1][1]
        finally:
            self._open.pop()
            self.region_start = outer

    @contextmanager
    def recording(self, region_start: int) -> Iterator[Changes]:
        """Keep what happens inside. The dict then holds what the slots that existed before were changed from."""
        try:
            with self._watching(self.tick(), region_start) as originals:
                yield originals
        finally:
            for start, outer in self._open[-1:]:
                outer.update({s: old for s, old in originals.items() if s.born < start and s not in outer})

    @contextmanager
    def trial(self, given: Changes | None = None) -> Iterator[Changes]:
        """Undo what happens inside, to slots that existed before. The dict then holds what they were changed to."""
        changes: Changes = {}
        start = self.tick()
        try:
            with self._watching(start, start) as originals:
                self.assign_all(given or {})
                yield changes
        finally:
            self.close(start)
            for slot, original in originals.items():
                if (final := slot.saved()) is not original:
                    changes[slot] = final
                slot.put(original)
