"""What a `with` statement does around its body, which it is given as a function of the manager's value."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager

from wengert.library.registry import implements
from wengert.library.support.stand_ins import StandIn

Body = Callable[[object], None]


def managed(manager: AbstractContextManager[object], body: Body, is_inspected: bool) -> None:
    """Unless `__exit__` inspects the exception, it is staged once for all the places that may raise."""
    cls = type(manager)
    value = cls.__enter__(manager)
    if is_inspected:
        try:
            body(value)
        except BaseException as error:
            if not cls.__exit__(manager, type(error), error, None):
                raise
        else:
            cls.__exit__(manager, None, None, None)
    else:
        try:
            body(value)
        except BaseException:
            if not cls.__exit__(manager, None, None, None):
                raise
        else:
            cls.__exit__(manager, None, None, None)


@implements(contextlib._GeneratorContextManager)
class GeneratorContext(StandIn):
    """What a function under `contextmanager` returns."""

    def __init__(
        self, func: Callable[..., Iterator[object]], args: Sequence[object], kwds: Mapping[str, object]
    ) -> None:
        self.func, self.args, self.kwds = func, args, kwds

    def _recreate_cm(self) -> "GeneratorContext":
        return self

    def _start(self) -> Iterator[object]:
        return self.func(*self.args, **self.kwds)

    def __call__(self, function: Callable[..., object]) -> Callable[..., object]:
        def inside(*args: object, **kwargs: object) -> object:
            with self:  # type: ignore[attr-defined]
                return function(*args, **kwargs)

        return inside


def at_its_yield(generator: Iterator[object], body: Body) -> None:
    """A loop's body is staged in place of the `yield`, so the generator's handlers see what it raises."""
    has_yielded = False
    for value in generator:
        if has_yielded:
            raise RuntimeError("generator didn't stop")
        has_yielded = True
        body(value)
    if not has_yielded:
        raise RuntimeError("generator didn't yield")
