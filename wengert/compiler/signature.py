"""What a specialisation assumes of a call, where it finds its inputs, and how it builds its result.

The frontend writes this down as it reads arguments, globals and closure variables. The backend turns it into the
native entry, which follows the same paths on every call. That is why nothing goes stale.
"""

import inspect
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import methodcaller
from types import MethodType
from typing import Any

from wengert.dialects.types import DType, Shape

# Sources: paths to Python objects.


@dataclass(frozen=True)
class Root:
    """The function that was decorated."""


@dataclass(frozen=True)
class CallArgument:
    """Keyword arguments follow the positional ones."""

    position: int


class Object:
    """One particular object."""

    def __init__(self, value: object) -> None:
        self.value: Any = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Object) and self.value is other.value

    def __hash__(self) -> int:
        return id(self.value)


@dataclass(frozen=True)
class Item:
    """Of a tuple or a list whose length has been guarded."""

    of: "Source"
    position: int
    in_list: bool = False


@dataclass(frozen=True)
class DictEntry:
    """Of a dict."""

    of: "Source"
    key: Hashable


@dataclass(frozen=True)
class Attribute:
    of: "Source"
    name: str


@dataclass(frozen=True)
class Field:
    """A field of a Python function, such as `__code__`, or the `cell_contents` of a closure's cell."""

    of: "Source"
    name: str


@dataclass(frozen=True)
class Computed:
    """What a function gives for an object whose type has been guarded. It is called once in each call."""

    of: "Source"
    function: Callable[[Any], object]


@dataclass(frozen=True)
class MethodCall:
    """A function for `Computed`: a method that only reads its object, such as `__len__`, with constant arguments."""

    text: str
    """The call as it is written, by which two of them are compared."""
    call: Callable[[Any], object] = field(compare=False)

    def __call__(self, owner: object) -> object:
        return self.call(owner)


def returned(owner: "Source", method: str, /, *args: object, **kwargs: object) -> Computed:
    given = ", ".join([*map(repr, args), *(f"{name}={value!r}" for name, value in kwargs.items())])
    return Computed(owner, MethodCall(f"{method}({given})", methodcaller(method, *args, **kwargs)))


Step = Item | DictEntry | Attribute | Field | Computed
Source = Root | CallArgument | Object | Step


def innermost(root: Any) -> Any:
    """The callable inside any partials, bound methods and wrappers."""
    while isinstance(root, partial | MethodType):
        root = root.func if isinstance(root, partial) else root.__func__
    return inspect.unwrap(root)


def is_in_argument(source: Source) -> bool:
    return isinstance(source, CallArgument) or (hasattr(source, "of") and is_in_argument(source.of))


def follow(source: Step, owner: Any) -> Any:
    """One step of a path, from what the steps before it led to."""
    if isinstance(source, Computed):
        return source.function(owner)
    if isinstance(source, Item | DictEntry):
        return owner[source.position] if isinstance(source, Item) else dict.__getitem__(owner, source.key)
    return getattr(owner, source.name)


def resolve(source: Source, root: object, arguments: Sequence[object]) -> Any:
    """What a whole path leads to in one call."""
    if isinstance(source, CallArgument):
        return arguments[source.position]
    if isinstance(source, Root | Object):
        return root if isinstance(source, Root) else source.value
    return follow(source, resolve(source.of, root, arguments))


# Guards. A source that leads nowhere fails every guard but `Absent`.


@dataclass(frozen=True)
class Same:
    source: "Source | Build"
    other: Source


@dataclass(frozen=True)
class Equal:
    source: Source
    other: Source


@dataclass(frozen=True)
class HasType:
    source: Source
    cls: type


@dataclass(frozen=True)
class HasLength:
    """Of a tuple or a list."""

    source: Source
    length: int


@dataclass(frozen=True)
class HasKeys:
    """Of a plain dict: these, in this order."""

    source: Source
    keys: tuple[Hashable, ...]


@dataclass(frozen=True)
class Absent:
    source: DictEntry | Attribute


@dataclass(frozen=True)
class Holds:
    """Asks Python. It is for what is rare, since it costs as much as all the others together."""

    predicate: Callable[..., bool]
    sources: tuple[Source, ...]
    shortcuts: tuple[Same, ...] = ()
    """If one of these holds, so does the predicate, and it need not be asked."""


@dataclass(eq=False)
class ArrayInput:
    source: Source
    dtype: DType
    shape: Shape
    is_on_device: bool = False


@dataclass(eq=False)
class ScalarInput:
    source: Source
    dtype: DType
    is_python_int: bool = False
    pinned: Any = None
    """The value that the code was specialised on, if it was."""


LARGEST_INT = 2**62
"""A Python int beyond this is a compile-time constant."""

Input = ArrayInput | ScalarInput
Guard = Same | Equal | HasType | HasLength | HasKeys | Absent | Holds | Input


def sources_of(guard: Guard) -> Sequence[Source]:
    if isinstance(guard, Holds):
        return guard.sources
    return () if isinstance(guard.source, Build) else (guard.source,)


# Recipes for results.


@dataclass(frozen=True)
class Output:
    """One of the compiled function's results. A scalar becomes NumPy's, or with `python`, Python's."""

    position: int
    python: bool = False
    stays: bool = False
    """Whether only compiled code will read it, so that it is never copied back from a GPU."""


@dataclass(eq=False)
class Build:
    """`function(*parts)`, or without a function, the tuple of the parts."""

    function: Callable[..., object] | None
    parts: tuple["Recipe", ...]


Recipe = Source | Output | Build


@dataclass
class Signature:
    positional: int
    keywords: tuple[str, ...]
    guards: dict[Guard, None] = field(default_factory=dict)
    """In the order that makes each safe to test. The inputs among them are the function's arguments."""
    result: Recipe = field(default_factory=lambda: Object(None))
    needs_replay: bool = False
    """Whether it may raise after a change to something from outside."""
    has_guesses: bool = False
    """Whether it checks a guess at a condition: see `guessing`."""
    has_sets: bool = False
    """Whether it may depend on the order of a set, and so holds only in this process."""
    is_open: bool = False
    """Whether the compiler has chosen to leave some lengths open: see `lengths`."""

    @property
    def inputs(self) -> list[Input]:
        return [guard for guard in self.guards if isinstance(guard, Input)]
