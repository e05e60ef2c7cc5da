"""The compiled code in this process. Wrappers of one code object share it, and it goes when that object does."""

import weakref
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from types import FunctionType
from typing import Any

from wengert.compiler.function import MOST_SPECIALISATIONS, Function
from wengert.compiler.guessing import Guessing
from wengert.compiler.lengths import History, Open, open_first
from wengert.compiler.replay import Replaying, Runnable
from wengert.compiler.signature import Signature, innermost
from wengert.errors import is_set
from wengert.runtime.calling import Executable

MOST_FUNCTIONS = 512
"""At most how many live functions' code is kept for reuse by a fresh wrapper."""


class _Family(list[Runnable]):
    """The specialisations that wrappers with one key share, for as long as their `anchor` lives."""

    def __init__(self, key: Hashable, anchor: object) -> None:
        self.history = History()
        self.anchor: Callable[[], object] = lambda: anchor
        forget = _shared.pop  # at exit, the anchor may outlive this module's globals
        with suppress(TypeError):  # a ufunc has no weak references
            self.anchor = weakref.ref(anchor, lambda _: forget(key, None))

    def add(self, executable: Runnable, target: object) -> None:
        """Its guards name the anchor and the globals that lead there, and must not keep them alive."""
        native = executable
        while isinstance(native, Guessing | Open | Replaying):
            native = native.fast
        if isinstance(native, Executable):
            anchor = self.anchor
            native.borrow(anchor(), lambda _: anchor())
            # A dict has no weak references. Should another take its address, all that is read of it is still guarded.
            if (namespace := _globals(target)) is not None:
                address = id(namespace)
                native.borrow(namespace, lambda root: found if id(found := _globals(root)) == address else {})
        self[:] = [*self[1 - MOST_SPECIALISATIONS :], executable]


_shared: dict[Hashable, _Family] = {}


def of(function: Function) -> Sequence[Runnable]:
    """Those that may take a call of this function, the last to be tried first. Their guards decide."""
    return open_first(_shared.get(_key(function), ()))


def history(function: Function) -> History | None:
    family = _shared.get(_key(function))
    return None if family is None else family.history


def add(function: Function, executable: Runnable, signature: Signature) -> None:
    key = _key(function)
    family = _shared[key] = _shared.pop(key, _Family(key, _anchor(function.target)))  # it is now the newest
    family.add(executable, function.target)
    family.history.record(signature)
    for oldest in list(_shared)[:-MOST_FUNCTIONS]:
        _shared.pop(oldest, None)


def _key(function: Function) -> Hashable:
    return function.transforms, is_set("WENGERT_DEBUG_NANS"), id(_anchor(function.target))


def _anchor(target: Any) -> object:
    """What a fresh callable would have in common with this one: its code, or else its class or itself."""
    inner = innermost(target)
    return inner.__code__ if isinstance(inner, FunctionType) else inner if hasattr(inner, "__name__") else type(inner)


def _globals(target: Any) -> object:
    inner = innermost(target)
    return inner.__globals__ if isinstance(inner, FunctionType) else None
