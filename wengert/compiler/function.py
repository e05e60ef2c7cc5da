"""The callable that every decorator returns, and the cache of compiled code behind it."""

import concurrent.futures.thread  # noqa: F401 (for the order of the handlers of a fork)
import functools
import gc
import inspect
import os
import re
import sys
import threading
import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from wengert.compiler import signature as sig
from wengert.compiler import trees
from wengert.compiler.bridges import dask
from wengert.compiler.pickling import Wrapper
from wengert.compiler.replay import Replaying, Runnable
from wengert.compiler.transforms import Replay, Transform
from wengert.errors import is_set, point_at_user

if TYPE_CHECKING:
    from wengert.compiler.pipeline import Compilation

MOST_FUNCTIONS, MOST_SPECIALISATIONS = 512, 128
"""At most how many live functions' code is kept for reuse by a fresh wrapper, and how many specialisations of each."""

_RECURSION_LIMIT = 20_000

staged_call: ContextVar[Callable[..., Any] | None] = ContextVar("staged_call", default=None)
"""While the frontend runs: how it calls a function."""


class _Family(list[Runnable]):
    """The specialisations that wrappers with one key share, for as long as their `anchor` lives."""

    def __init__(self, key: Hashable, anchor: object) -> None:
        self.anchor: Callable[[], object] = lambda: anchor
        forget = _shared.pop  # at exit, the anchor may outlive this module's globals
        with suppress(TypeError):  # a ufunc has no weak references
            self.anchor = weakref.ref(anchor, lambda _: forget(key, None))

    def add(self, executable: Runnable, target: object) -> None:
        """Its guards name the anchor and the globals that lead there, and must not keep them alive."""
        from wengert.runtime.calling import Executable

        if isinstance(native := executable.fast if isinstance(executable, Replaying) else executable, Executable):
            anchor = self.anchor
            native.borrow(anchor(), lambda _: anchor())
            # A dict has no weak references. Should another take its address, all that is read of it is still guarded.
            if (namespace := _globals(target)) is not None:
                address = id(namespace)
                native.borrow(namespace, lambda root: found if id(found := _globals(root)) == address else {})
        self[:] = [*self[1 - MOST_SPECIALISATIONS :], executable]


_shared: dict[Hashable, _Family] = {}

_compiling = threading.RLock()
# A fork waits for a compilation, which would leave the child its locks and its half-run imports. It takes locks in the
# reverse order of these calls, so those that a compilation needs, of `logging` and of thread pools, are taken later.
os.register_at_fork(before=_compiling.acquire, after_in_parent=_compiling.release, after_in_child=_compiling.release)


@dataclass(frozen=True, init=False)
class Spec:
    """Stands for any array of this shape and dtype, in `compile`, `source` and `ir`."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __init__(self, shape: int | Sequence[int], dtype: DTypeLike = float) -> None:
        object.__setattr__(self, "shape", np.broadcast_shapes(shape))
        object.__setattr__(self, "dtype", np.dtype(dtype))


class AnyLength(Spec):
    """For the compiler's own use: a length of `None` is left to run time."""

    def __init__(self, shape: tuple[int | None, ...], dtype: DTypeLike) -> None:
        object.__setattr__(self, "shape", shape)
        object.__setattr__(self, "dtype", np.dtype(dtype))


class CacheInfo(NamedTuple):
    compiles: int
    """How many specialisations this function has built, or loaded from those built for an equal one."""


class Function(Wrapper):
    """`target` under a chain of transforms, innermost first, compiled for each kind of call that it gets."""

    # `__call__` is a slot of each instance, holding the native entry itself: no Python code runs on a call.
    __slots__ = ("__call__", "_bound", "_compiles", "target", "transforms")
    __call__: Callable[..., Any]

    def __init__(self, target: Callable[..., Any], *transforms: Transform) -> None:
        if not callable(target):
            raise TypeError(f"expected a function to transform, got {type(target).__name__}")
        functools.update_wrapper(self, target, updated=())
        self.target: Callable[..., Any] = target.target if isinstance(target, Function) else target
        self.transforms: tuple[Transform, ...] = (
            (*target.transforms, *transforms) if isinstance(target, Function) else transforms
        )
        self._bound: list[Runnable] = []
        self._compiles = 0
        self.__call__ = self._specialise

    def __repr__(self) -> str:
        return f"<wengert function {self._name}>"

    def _parts(self) -> tuple[Any, ...]:
        return self.target, *self.transforms

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self._as_method, instance)

    @functools.cached_property
    def _as_method(self) -> "Function":
        transforms = tuple(transform.on_method() for transform in self.transforms)
        return self if transforms == self.transforms else type(self)(self.target, *transforms)

    @property
    def _name(self) -> str:
        name = getattr(self.target, "__name__", type(self.target).__name__)
        return functools.reduce(lambda inner, transform: f"{transform.label}({inner})", self.transforms, name)

    def cache_info(self) -> CacheInfo:
        """Has `compiles`, the number of specialisations that this function has built or loaded."""
        return CacheInfo(self._compiles)

    def ir(self, /, *args: Any, stage: str = "optimized", **kwargs: Any) -> str:
        """The program for these arguments, as text, at one of the pipeline's stages."""
        from wengert.compiler.pipeline import STAGES

        if stage not in STAGES:
            raise ValueError(f"unknown stage {stage!r}: choose from {', '.join(STAGES)}")
        with compiler():
            return self._compilation(args, kwargs).text(stage)

    def source(self, /, *args: Any, **kwargs: Any) -> str:
        """A module of plain NumPy whose last function computes the same, for arguments of these shapes and dtypes."""
        from wengert.compiler.frontend.transforms import parameter_names

        found = functools.partial(sig.resolve, root=self.target, arguments=(*args, *kwargs.values()))
        with compiler():
            name = re.sub(r"\W+", "_", self._name.replace("jit(", "(")).strip("_")
            return self._compilation(args, kwargs).source(name, parameter_names(self.target), found)

    def compile(self, /, *args: Any, **kwargs: Any) -> "Function":
        """Compile for these arguments now, without running. Gives the function itself."""
        positional, keywords = trees.map_leaves(_example, (args, kwargs))
        self._prepare(args, kwargs, lambda probe: probe(*positional, **keywords))
        return self

    def _specialise(self, /, *args: Any, **kwargs: Any) -> Any:
        """The end of the chain of entries: no specialisation that this function has takes the call."""
        if (call := staged_call.get()) is not None:
            return call(self, *args, **kwargs)
        if dask.has_lazy_arrays(args, kwargs):
            return dask.by_chunks(self, args, kwargs)
        try:
            executable = self._prepare(args, kwargs, lambda probe: probe(*args, **kwargs))
        except Exception as error:
            point_at_user(error)
            raise
        try:
            return executable.bind(self.target, _unstable)(*args, **kwargs)
        except BaseException as error:
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next  # a later call has no frame here
            raise

    def _prepare(self, args: Sequence[Any], kwargs: Mapping[str, Any], takes: Callable[[Any], bool]) -> Runnable:
        """Find or build the code for a call, and put it in this function's chain."""

        def existing() -> Runnable | None:
            return next((each for each in reversed(_shared.get(self._key, ())) if takes(each.probe(self.target))), None)

        if (executable := existing()) is None:
            with compiler():
                executable = existing() or self._build(args, kwargs)  # another thread may just have built it
        self._adopt(executable)
        return executable

    def _adopt(self, executable: Runnable) -> None:
        """It takes no lock: should a race leave one out of the chain, its next call comes back here."""
        if executable not in self._bound:
            self._compiles += 1
            self._bound = [*self._bound[1 - MOST_SPECIALISATIONS :], executable]
        entry: Callable[..., Any] = self._specialise
        for each in self._bound:
            entry = each.bind(self.target, entry)
        self.__call__ = entry

    @property
    def _key(self) -> Hashable:
        """Equal for wrappers that may be able to share code. Guards decide whether they can."""
        return self.transforms, is_set("WENGERT_DEBUG_NANS"), id(_anchor(self.target))

    def _compilation(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> "Compilation":
        from wengert.compiler.frontend import stage
        from wengert.compiler.pipeline import Compilation

        return Compilation(lambda: stage(self, args, kwargs), self._name)

    def _build(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Runnable:
        compilation, key, transforms = self._compilation(args, kwargs), self._key, self.transforms
        executable = compilation.executable()
        if compilation.signature.needs_replay and Replay() not in transforms:
            executable = Replaying(executable, lambda root: Function(root, *transforms, Replay()))
        family = _shared[key] = _shared.pop(key, _Family(key, _anchor(self.target)))  # it is now the newest
        family.add(executable, self.target)
        for oldest in list(_shared)[:-MOST_FUNCTIONS]:
            _shared.pop(oldest, None)
        return executable


def _innermost(target: Any) -> Any:
    while isinstance(target, functools.partial | MethodType):
        target = target.func if isinstance(target, functools.partial) else target.__func__
    return inspect.unwrap(target)


def _anchor(target: Any) -> object:
    """What a fresh callable would have in common with this one: its code, or else its class or itself."""
    inner = _innermost(target)
    return inner.__code__ if isinstance(inner, FunctionType) else inner if hasattr(inner, "__name__") else type(inner)


def _globals(target: Any) -> object:
    inner = _innermost(target)
    return inner.__globals__ if isinstance(inner, FunctionType) else None


def _example(leaf: Any) -> Any:
    return np.broadcast_to(np.zeros((), leaf.dtype), [n or 0 for n in leaf.shape]) if isinstance(leaf, Spec) else leaf


def _unstable(*_: Any, **__: Any) -> Any:
    raise TypeError(
        "the call does not match the code just compiled for it: either an argument is a wg.Spec, which only "
        "compile(), source() and ir() take, or something that the function reads changes each time it is read"
    )


@contextmanager
def compiler() -> Iterator[None]:
    """One compilation at a time, with room for the frontend to recurse as deeply as the user's code does."""
    with _compiling:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
        collects = gc.isenabled()
        gc.disable()  # it would scan the growing IR again and again
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)
            if collects:
                gc.enable()
