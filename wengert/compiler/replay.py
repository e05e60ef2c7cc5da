"""Keeping the writes that a call made to the caller's arrays and objects before it raised.

Compiled code makes them when it ends, and may run a loop's iterations in any order until then. So after a failure the
arrays are as they were. The call is then run again, by a second compilation that has no other effect and that hands
over the arrays' contents where it fails. A call that does not raise pays nothing for this.
"""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, NamedTuple, NoReturn, Protocol

from wengert.compiler import signature as sig
from wengert.errors import WrongGuessError

_REJECTED = object()


class Runnable(Protocol):
    """A specialisation that a backend has made."""

    def probe(self, root: object) -> Callable[..., bool]:
        """A callable that only says whether this takes a call of the function `root`."""

    def bind(self, root: object, otherwise: Callable[..., Any]) -> Callable[..., Any]:
        """A callable that runs this as the function `root`, or else calls `otherwise`."""


class Write(NamedTuple):
    """A change to something from outside. `make` takes that thing, and the run-time values that the change needs."""

    target: sig.Source
    make: Callable[..., object]


class _WritesError(Exception):
    """Ends a replay. Its arguments are pairs of a `Write` and its values."""


def raise_writes(writes: Sequence[tuple[Write, int]], *values: Any) -> NoReturn:
    """Each write comes with the number of its values."""
    rest = iter(values)
    raise _WritesError(*((write, tuple(islice(rest, count))) for write, count in writes))


class Replaying:
    """`fast`, with its writes kept when it raises. `replay_of(root)` is the function under the transform `Replay`."""

    def __init__(self, fast: Runnable, replay_of: Callable[[Any], Callable[..., Any]]) -> None:
        self.fast, self.replay_of = fast, replay_of

    def probe(self, root: object) -> Callable[..., bool]:
        return self.fast.probe(root)

    def bind(self, root: object, otherwise: Callable[..., Any]) -> Callable[..., Any]:
        entry = self.fast.bind(root, lambda *_, **__: _REJECTED)

        def call(*args: Any, **kwargs: Any) -> Any:
            try:
                result = entry(*args, **kwargs)
            except BaseException as error:
                is_failure = vars(error).get("sites") and not isinstance(error, WrongGuessError)
                if is_failure:  # and not an interruption, or a call that will be made again
                    self._keep_writes(root, args, kwargs, type(error))
                raise
            return otherwise(*args, **kwargs) if result is _REJECTED else result

        return call

    def _keep_writes(self, root: object, args: Sequence[Any], kwargs: dict[str, Any], failure: type) -> None:
        try:
            self.replay_of(root)(*args, **kwargs)
        except _WritesError as writes:
            targets = [sig.resolve(write.target, root, (*args, *kwargs.values())) for write, _ in writes.args]
            for target, (write, values) in zip(targets, writes.args, strict=True):
                write.make(target, *values)
        except BaseException as error:  # the same failure, if nothing was written before it
            if type(error) is not failure:
                raise
