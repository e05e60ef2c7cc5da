"""The ways round a function that cannot be compiled: calling it in Python, or compiling another in its place."""

import functools
from collections.abc import Callable
from types import MethodType
from typing import Any, TypeVar

from wengert.compiler import trees
from wengert.compiler.function import Spec, staged_call
from wengert.compiler.pickling import Wrapper

F = TypeVar("F", bound=Callable[..., Any])

OVERLOADS: tuple[tuple[Callable[..., Any], Callable[..., Any]], ...] = ()
"""Each target, and its stand-in. Every specialisation guards on the identity of this tuple."""


class Callback(Wrapper):
    """A function that compiled code leaves to Python."""

    def __init__(self, function: Callable[..., Any], result: Any, vectorized: bool, differences: bool) -> None:
        if not callable(function):
            raise TypeError(f"expected a function to call back, got {type(function).__name__}")
        if result is not None and not all(isinstance(leaf, Spec) for leaf in trees.flatten(result)[0]):
            raise TypeError("the result of a callback is described by a wg.Spec, or by a tuple, list or dict of them")
        if result is not None and any(None in leaf.shape for leaf in trees.flatten(result)[0]):
            raise TypeError("the result of a callback needs fixed lengths: give its wg.Spec no None")
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.result = result
        self.vectorized = vectorized
        self.differences = differences

    def _parts(self) -> tuple[Any, ...]:
        return self.function, self.result, self.vectorized, self.differences

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        call = staged_call.get()
        return self.function(*args, **kwargs) if call is None else call(self, *args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)


def callback(
    f: Callable[..., Any], result: Any = None, *, vectorized: bool = False, differences: bool = False
) -> Callable[..., Any]:
    """Let compiled code call a function that cannot be compiled. Python runs it, on copies of NumPy's arrays.

    A derivative through it comes from a `custom_jvp` or `custom_vjp` around it, or from `differences`. Without either,
    that is a `CompileError`.

    Args:
        f: The function. It must be pure, since a call may be dropped, repeated, or merged with an equal one. It takes
            pytrees of numbers and arrays, and any objects from outside the compiled function.
        result: A `Spec` for what `f` returns, or a pytree of them. By default the result is like the first argument.
            One of another shape raises `ValueError`, and one of another dtype or structure `TypeError`.
        vectorized: Whether `f` also takes a batch, as a first axis of some of its arguments, and then gives its results
            that axis. `vmap` and `differences` then call it once for a batch where they can, and not for each sample.
        differences: Whether to take first and second derivatives by central differences. Each element of a
            differentiated argument costs two evaluations. Expect about ten digits of a first derivative, and five of a
            second.

    Returns:
        A function that computes `f`.

    Example:
        import statistics

        spread = wg.callback(statistics.stdev, wg.Spec(()), differences=True)
        assert np.allclose(wg.grad(lambda x: spread(x) ** 2)(np.array([1.0, 3.0])), [-2, 2])
    """
    return Callback(f, result, vectorized, differences)


def overload(target: Callable[..., Any]) -> Callable[[F], F]:
    """Have compiled code call a stand-in wherever it would call `target`. Uncompiled code is not affected.

    Code that has been compiled already is compiled again at its next call.

    Args:
        target: Any function, method or class, whether or not Wengert supports it.

    Returns:
        A decorator that registers the stand-in, in place of any earlier one, and returns it. The stand-in takes the
        same arguments as `target`. It may be a `callback`, and may have a custom rule. Inside it, `target` means the
        original.

    Example:
        import statistics

        @wg.overload(statistics.harmonic_mean)
        def harmonic_mean(data):
            return len(data) / np.sum(1 / data)

        assert np.allclose(wg.grad(lambda x: statistics.harmonic_mean(x))(np.ones(2)), 0.5)
    """
    if not callable(target):
        raise TypeError(f"expected a function to overload, got {type(target).__name__}")

    def register(stand_in: F) -> F:
        global OVERLOADS
        if not callable(stand_in):
            raise TypeError(f"expected a function to stand in, got {type(stand_in).__name__}")
        OVERLOADS = (target, stand_in), *(pair for pair in OVERLOADS if pair[0] is not target)
        return stand_in

    return register
