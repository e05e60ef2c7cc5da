"""Functions whose derivative the user supplies, or wants recomputed. Outside compiled code they simply run."""

import functools
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any

from wengert.compiler.function import staged_call
from wengert.compiler.pickling import Wrapper

Rule = Callable[..., Any]


class Annotated(Wrapper):
    """A function, with instructions for differentiating it."""

    def __init__(
        self, function: Rule, nondiff_argnums: Sequence[int] = (), rules: tuple[Rule | None, ...] = ()
    ) -> None:
        if not callable(function):
            raise TypeError(f"expected a function, got {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.nondiff_argnums = tuple(nondiff_argnums)
        self.rules = rules

    def _parts(self) -> tuple[Any, ...]:
        return self.function, self.nondiff_argnums, self.rules

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        call = staged_call.get()
        return self.function(*args, **kwargs) if call is None else call(self, *args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)


class CustomJvp(Annotated):
    def defjvp(self, rule: Rule) -> Rule:
        """`rule(*nondiff, primals, tangents)` gives `(y, dy)`. For reverse mode, `dy` must be linear."""
        self.rules = (rule,)
        return rule


class CustomVjp(Annotated):
    def defvjp(self, forward: Rule, backward: Rule) -> None:
        """`forward(*args)` gives `(y, residuals)`.

        `backward(*nondiff, residuals, dy)` gives a tuple, with a cotangent or `None` for each other argument.
        """
        self.rules = (forward, backward)


class Checkpointed(Annotated):
    pass


def custom_jvp(f: Rule | None = None, nondiff_argnums: Sequence[int] = ()) -> Any:
    """`f`, with the derivative that its `defjvp` gives it."""
    return functools.partial(CustomJvp, nondiff_argnums=nondiff_argnums) if f is None else CustomJvp(f, nondiff_argnums)


def custom_vjp(f: Rule | None = None, nondiff_argnums: Sequence[int] = ()) -> Any:
    """`f`, with the derivative that its `defvjp` gives it."""
    return functools.partial(CustomVjp, nondiff_argnums=nondiff_argnums) if f is None else CustomVjp(f, nondiff_argnums)


def checkpoint(f: Rule | None = None) -> Any:
    """`f`, of which reverse mode keeps only the inputs. It runs `f` again when it needs the rest."""
    return Checkpointed if f is None else Checkpointed(f)
