"""Work that Python does when the program runs: text with run-time values in it, and `print`."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

import numpy as np

from wengert.arrays import as_array, on_host
from wengert.compiler import trees
from wengert.compiler.frontend.core.choices import Choice, pinned_options
from wengert.compiler.frontend.core.pytrees import opened
from wengert.compiler.frontend.core.scopes import usable
from wengert.compiler.frontend.core.sequences import rows_of
from wengert.compiler.frontend.core.session import session
from wengert.compiler.frontend.core.values import Arguments, Array, Maybe, Numeric, Staged, is_array_instance, is_weak
from wengert.compiler.guessing import effects
from wengert.compiler.recipes import Placeholder, list_of, optional
from wengert.dialects.effects import host_call
from wengert.dialects.ir import Value
from wengert.dialects.parameters import Host
from wengert.errors import CompileError
from wengert.library.support.stand_ins import StandIn


class Deferred(Staged):
    """`function(*args, **kwargs)`, with the values that the arguments have at this point."""

    refusal = (
        "text with run-time values in it can only be joined, printed, raised or returned",
        "format it in one f-string",
    )
    """The cause and the remedy, for a program that looks into it."""

    def __init__(self, function: Callable[..., object], args: Arguments, kwargs: Mapping[str, object] = {}) -> None:
        self.name = getattr(function, "__name__", "call")
        self.operands: list[Value] = []
        self.reads_outside = False
        """Whether it is given an object from outside, which may be in another state on each call."""
        positional, keywords = self._plan(tuple(args)), self._plan(dict(kwargs))
        self._arguments = lambda values: (positional(values), keywords(values))
        self.run: Callable[[Iterator[object]], object] = lambda values: function(
            *positional(values), **keywords(values)
        )
        session().journal.created(self)

    def _refuse(self, *_: object) -> NoReturn:
        raise CompileError(Deferred.refusal[0], "test the values themselves, or the class of an exception")

    __iter__ = __len__ = __getitem__ = __contains__ = _refuse

    def _plan(self, thing: object) -> Callable[[Iterator[object]], Any]:
        """How to make `thing` from the values of the operands."""
        if isinstance(thing, Deferred):
            self.operands += thing.operands
            self.reads_outside |= thing.reads_outside
            return thing.run
        if isinstance(thing, Numeric):
            self.operands.append(thing.value)
            scalar = np.generic.item if is_weak(thing) else thing.dtype.type
            return partial(_take, as_array if isinstance(thing, Array) else lambda value: scalar(on_host(value)[()]))
        if isinstance(thing, Choice):
            self.operands.append(thing.number)
            options = pinned_options(thing.options)
            return partial(_take, lambda number: options[int(on_host(number))])
        if isinstance(thing, Maybe):
            self.operands.append(thing.present)
            payload = self._plan(thing.payload)
            return lambda values: optional(next(values), payload(values))
        if (rows := rows_of(thing)) is not None:
            tree, forms, columns = rows.tree.outside(), rows.forms(), self._plan(list(rows.columns))
            return lambda values: list_of(tree, forms, *columns(values))
        if is_array_instance(thing):
            raise CompileError(
                f"a {type(thing).__name__} cannot be shown by compiled code", "convert it with np.asarray"
            )
        if (found := opened(thing)) is not None:
            node, children = found[0].outside(), [self._plan(child) for child in found[1]]
            return lambda values: node.build(*(child(values) for child in children))
        if isinstance(usable(thing), Staged):
            raise CompileError("this value cannot be shown by compiled code", "show numbers, arrays or lists of them")
        original = session().inputs.pin_identity(thing)
        if (
            original is not thing
            and not isinstance(thing, StandIn)
            and any(session().world.changes())
            and not session().is_replay
        ):
            raise CompileError(
                f"this {type(original).__name__} would be shown as it was before the compiled function's changes",
                "show its attributes",
            )
        self.reads_outside |= original is not thing
        return lambda _: original

    def host(self) -> Host:
        run = self.run  # and not `self`, whose IR would then live as long as the compiled code
        return Host(self.name, lambda *values: run(iter(values)), self._arguments)

    def approximate(self) -> Any:
        """The result, at compile time, with a placeholder for what is not known then."""
        values = [session().inputs.evaluate(value, pins="biufc") for value in self.operands]
        return self.run(iter([Placeholder() if value is None else value for value in values]))


class SparseMatrix(Deferred):
    """One of SciPy's, which Python makes when the call returns."""

    refusal = ("compiled code can only return a sparse matrix", "use it outside, or ask for a dense Jacobian")


def _take(convert: Callable[[Any], object], values: Iterator[object]) -> object:
    value = next(values)
    return value if isinstance(value, Placeholder) else convert(value)


def has_staged(thing: object) -> bool:
    return any(isinstance(leaf, Staged) for leaf in trees.flatten(thing)[0])


def text(function: Callable[..., object], *args: object, **kwargs: object) -> object:
    """A string: now, or if it shows run-time values, then."""
    deferred = Deferred(function, args, kwargs)
    return deferred if deferred.operands or deferred.reads_outside else deferred.run(iter(()))


def perform(work: Deferred, may_repeat: bool = False) -> None:
    """Unless it `may_repeat`, a call that has got here cannot be made again after a wrong guess."""
    if not session().is_replay:
        host = work.host()
        host_call(
            replace(host, may_repeat=True) if may_repeat else replace(host, function=partial(_counted, host.function)),
            work.operands,
        )


def _counted(function: Callable[..., object], *values: object) -> object:
    effects.count += 1
    return function(*values)
