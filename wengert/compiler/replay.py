"""Keeping the writes that a call made to the caller's arrays before it raised.

Compiled code makes them when it ends, and may run a loop's iterations in any order until then. So after a failure the
arrays are as they were. The call is then run again, by a second compilation that has no other effect and that hands
over the arrays' contents where it fails. A call that does not raise pays nothing for this.
"""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Protocol

from wengert.arrays import assign
from wengert.compiler import signature as sig

_REJECTED = object()


class Runnable(Protocol):
    """A specialisation that a backend has made."""

    def probe(self, root: object) -> Callable[..., bool]:
        """A callable that only says whether this takes a call of the function `root`."""

    def bind(self, root: object, otherwise: Callable[..., Any]) -> Callable[..., Any]:
        """A callable that runs this as the function `root`, or else calls `otherwise`."""


class _WritesError(Exception):
    """Ends a replay. Its arguments are pairs of an array's source and its contents."""


def raise_writes(sources: Sequence[sig.Source], *contents: Any) -> NoReturn:
    raise _WritesError(*zip(sources, contents, strict=True))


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
                if vars(error).get("sites"):  # a failed check, and not an interruption
                    self._keep_writes(root, args, kwargs, type(error))
                raise
            return otherwise(*args, **kwargs) if result is _REJECTED else result

        return call

    def _keep_writes(self, root: object, args: Sequence[Any], kwargs: dict[str, Any], failure: type) -> None:
        try:
            self.replay_of(root)(*args, **kwargs)
        except _WritesError as writes:
            for source, contents in writes.args:
                assign(sig.resolve(source, root, (*args, *kwargs.values())), contents)
        except BaseException as error:  # the same failure, if nothing was written before it
            if type(error) is not failure:
                raise
