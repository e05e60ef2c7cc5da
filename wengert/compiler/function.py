"""The callable that every decorator returns. `driver` compiles for it."""

import functools
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from types import MethodType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from wengert.compiler import trees
from wengert.compiler.lengths import Open, open_first
from wengert.compiler.lock import compiling
from wengert.compiler.pickling import Wrapper
from wengert.compiler.replay import Runnable
from wengert.compiler.transforms import Transform
from wengert.errors import point_at_user

MOST_SPECIALISATIONS = 128
"""The most specialisations that are kept for one function."""

staged_call: ContextVar[Callable[..., Any] | None] = ContextVar("staged_call", default=None)
"""While the frontend runs: how it calls a function."""


@dataclass(frozen=True, init=False)
class Spec:
    """A placeholder for an array, for the methods `compile`, `source` and `ir`, which need no data.

    Args:
        shape: The array's shape, or its length if it is a vector. A length of `None` is left open: the code takes any.
        dtype: Its dtype, in any form that `np.dtype` takes.

    Example:
        assert "tensor<1000x3xf32>" in wg.jit(lambda x: 2 * x).ir(wg.Spec((1000, 3), np.float32))
        total = wg.jit(lambda x: np.sum(x)).compile(wg.Spec((None, 3)))
        assert total(np.ones((50, 3))) == 150 and total.cache_info().compiles == 1
    """

    shape: tuple[int | None, ...]
    dtype: np.dtype[Any]

    def __init__(self, shape: int | Sequence[int | None] | None, dtype: DTypeLike = float) -> None:
        given = list(shape) if np.iterable(shape) else [shape]
        lengths = zip(given, np.broadcast_shapes(tuple(1 if n is None else n for n in given)), strict=True)
        object.__setattr__(self, "shape", tuple(None if n is None else checked for n, checked in lengths))
        object.__setattr__(self, "dtype", np.dtype(dtype))


@dataclass(frozen=True)
class Outline:
    """A pytree that has not been computed, with a `Spec` for each of its numbers and arrays."""

    tree: trees.Tree
    leaves: Sequence[object]

    @property
    def specs(self) -> list[Spec]:
        return [leaf for leaf in self.leaves if isinstance(leaf, Spec)]

    def holding(self, arrays: Iterable[object]) -> Any:
        rest = iter(arrays)
        return self.tree.build(next(rest) if isinstance(leaf, Spec) else leaf for leaf in self.leaves)


class CacheInfo(NamedTuple):
    compiles: int
    """How many specialisations this function has built, or loaded from those built for an equal one."""


class Function(Wrapper):
    """`target` under a chain of transforms, innermost first, compiled for each kind of call that it gets."""

    # `__call__` is a slot of each instance, holding the native entry itself: no Python code runs on a call.
    __slots__ = ("__call__", "_bound", "_evicted", "target", "transforms")
    __call__: Callable[..., Any]

    def __init__(self, target: Callable[..., Any], *transforms: Transform) -> None:
        if not callable(target):
            raise TypeError(f"expected a function to transform, got {type(target).__name__}")
        functools.update_wrapper(self, target, updated=())
        self.target: Callable[..., Any] = target.target if isinstance(target, Function) else target
        self.transforms: tuple[Transform, ...] = (
            (*target.transforms, *transforms) if isinstance(target, Function) else transforms
        )
        self._bound: dict[Runnable, None] = {}
        self._evicted = 0
        self.__call__ = self._specialise

    def __repr__(self) -> str:
        return f"<wengert function {self.label}>"

    def _parts(self) -> tuple[Any, ...]:
        return self.target, *self.transforms

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self._as_method, instance)

    @functools.cached_property
    def _as_method(self) -> "Function":
        transforms = tuple(transform.on_method() for transform in self.transforms)
        return self if transforms == self.transforms else type(self)(self.target, *transforms)

    @property
    def label(self) -> str:
        """Such as `vmap(grad(f))`."""
        name = getattr(self.target, "__name__", type(self.target).__name__)
        return functools.reduce(lambda inner, transform: f"{transform.label}({inner})", self.transforms, name)

    def cache_info(self) -> CacheInfo:
        """Count this function's compilations, to find out whether calls are compiling again.

        Returns:
            A named tuple. Its field `compiles` is the number of specialisations that this function has built, loaded
            from disk, or taken over from an equal function.

        Example:
            double = wg.jit(lambda x: 2 * x)
            double(1.0), double(2.0), double(np.ones(3))
            assert double.cache_info().compiles == 2
        """
        return CacheInfo(len(self._bound) + self._evicted)

    def ir(self, /, *args: Any, stage: str = "optimized", **kwargs: Any) -> str:
        """Show the program at one stage of compilation. Nothing is run.

        Args:
            *args: The positional arguments of a call. A `Spec` may stand for any array.
            stage: `"parsed"`, `"differentiated"`, `"optimized"`, `"loops"`, `"llvm"` or `"asm"`, in the order of the
                pipeline. For a GPU, `"kernels"`, `"cuda"` or `"driver"`.
            **kwargs: The keyword arguments of the call.

        Returns:
            The program, as a string.

        Example:
            assert "wg.cos" in wg.grad(np.sin).ir(1.0, stage="differentiated")
        """
        return _driver().ir(self, args, kwargs, stage)

    def source(self, /, *args: Any, **kwargs: Any) -> str:
        """Write the function, with its derivatives worked out, as plain NumPy.

        Args:
            *args: The positional arguments of a call. A `Spec` may stand for any array.
            **kwargs: The keyword arguments of the call.

        Returns:
            The text of a module that does not need Wengert. Its last function gives the same results as this one, for
            arguments of these shapes and dtypes.

        Example:
            assert "np.cos(x)" in wg.grad(lambda x: np.sin(x)).source(1.0)
        """
        return _driver().source(self, args, kwargs)

    def compile(self, /, *args: Any, **kwargs: Any) -> "Function":
        """Compile for a call ahead of time, without running it.

        Args:
            *args: The positional arguments of the call. A `Spec` may stand for any array.
            **kwargs: The keyword arguments of the call.

        Returns:
            This function itself.

        Example:
            total = wg.jit(lambda x: np.sum(x)).compile(wg.Spec(3))
            assert total(np.ones(3)) == 3 and total.cache_info().compiles == 1
        """
        calls = [trees.map_leaves(functools.partial(_example, length), (args, kwargs)) for length in (0, 1)]

        def takes(probe: Callable[..., bool]) -> bool:
            """Code that takes two lengths of an axis takes all."""
            return all(probe(*positional, **keywords) for positional, keywords in calls)

        self._adopt(_driver().specialisation(self, args, kwargs, takes, may_open=False))
        return self

    def _specialise(self, /, *args: Any, **kwargs: Any) -> Any:
        """The end of the chain of entries: no specialisation that this function has takes the call."""
        if (call := staged_call.get()) is not None:
            return call(self, *args, **kwargs)
        if (driver := _driver()).is_lazy(args, kwargs):
            return driver.call_lazily(self, args, kwargs)
        try:
            executable = driver.specialisation(self, args, kwargs, lambda probe: probe(*args, **kwargs))
        except Exception as error:
            point_at_user(error)
            raise
        self._adopt(executable)
        otherwise = self._specialise if isinstance(executable, Open) else _unstable  # its shape may turn hot now
        try:
            return executable.bind(self.target, otherwise)(*args, **kwargs)
        except BaseException as error:
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next  # a later call has no frame here
            raise

    def _adopt(self, executable: Runnable) -> None:
        """It takes no lock: should a race leave one out of the chain, its next call comes back here."""
        self._bound[executable] = None
        for oldest in list(self._bound)[:-MOST_SPECIALISATIONS]:
            self._evicted += self._bound.pop(oldest, False) is None
        entry: Callable[..., Any] = self._specialise
        for each in open_first(list(self._bound)):
            entry = each.bind(self.target, entry)
        self.__call__ = entry


@functools.cache
def _driver() -> Any:
    """The package's one circular import: the compiler stages `Function`s, and its library is written with them.

    It also keeps xDSL and LLVM out of `import wengert`.
    """
    with compiling():
        from wengert.compiler import driver
    return driver


def _example(length: int, leaf: Any) -> Any:
    if not isinstance(leaf, Spec):
        return leaf
    return np.broadcast_to(np.zeros((), leaf.dtype), [length if n is None else n for n in leaf.shape])


def _unstable(*_: Any, **__: Any) -> Any:
    raise TypeError(
        "the call does not match the code just compiled for it: either an argument is a wg.Spec, which only "
        "compile(), source() and ir() take, or something that the function reads changes each time it is read"
    )
