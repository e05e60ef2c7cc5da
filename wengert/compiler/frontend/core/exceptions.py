"""The program's exceptions, as values. The class of each is known at compile time, though its arguments may not be."""

import copy
import dis
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import wraps
from types import TracebackType
from typing import Any, NoReturn

from wengert.compiler.frontend.core.deferred import Deferred
from wengert.compiler.frontend.core.pytrees import opened
from wengert.compiler.frontend.core.scopes import Closure
from wengert.compiler.frontend.core.session import fail_unless, keep_writes_unless, session
from wengert.compiler.frontend.core.values import Arguments, Array, Keywords, Numeric, Staged
from wengert.dialects.builder import constant, current
from wengert.dialects.effects import MAX_DETAILS, check, host_call
from wengert.dialects.parameters import Host
from wengert.dialects.types import BOOL
from wengert.errors import CompileError, Site, locate

Exchange = Callable[[Any], Any]
"""Gives another staged number or array for one, and another SSA value for one."""


class Thrown(Deferred):
    """The exception `cls(*args, **kwargs)`, which Python makes only if the program shows it or ends with it."""

    def __init__(
        self,
        cls: type[BaseException],
        args: Arguments,
        kwargs: Mapping[str, object] = {},
        cause: tuple[object, ...] = (),
        original: BaseException | None = None,
    ) -> None:
        self.cls, self.args, self.kwargs = cls, tuple(args), dict(kwargs)
        self.cause = cause
        """What follows `from`, if anything does."""
        self.original = original
        """The real exception, if it arose at compile time."""

        @wraps(cls, assigned=["__name__"], updated=[])
        def make(args: Arguments, kwargs: Keywords, cause: Sequence[BaseException | None]) -> BaseException:
            error = cls(*args, **kwargs) if original is None else _duplicate(original)
            for reason in cause:
                error.__cause__ = reason
            return error

        super().__init__(make, (self.args, self.kwargs, cause))

    @classmethod
    def of(cls, error: Exception) -> "Thrown | None":
        """What the program raises, given what staging it raised."""
        if not isinstance(error, RaisedError):
            return cls(type(error), (), original=error)
        exception = error.exception
        if exception is not None and any(value.depth >= len(current().scopes) for value in exception.operands):
            return cls.of(exception.approximate())  # its values were in a region that has been abandoned
        return exception

    def caused_by(self, cause: object) -> "Thrown":
        return Thrown(self.cls, self.args, self.kwargs, (cause,), self.original)

    def with_parts(self, exchange: Exchange) -> "Thrown":
        """The same exception, with `exchange` of each run-time value in it."""
        args, values, cause = _exchanged((self.args, tuple(self.kwargs.values()), self.cause), exchange)
        return Thrown(self.cls, args, dict(zip(self.kwargs, values, strict=True)), cause, self.original)


def _exchanged(thing: object, exchange: Exchange) -> Any:
    if isinstance(thing, Numeric):
        return exchange(thing)
    if isinstance(thing, Thrown):
        return thing.with_parts(exchange)
    if type(thing) is tuple:
        return tuple(_exchanged(item, exchange) for item in thing)
    if not isinstance(thing, Staged) and opened(thing) is None:
        return thing
    shown = copy.copy(thing) if isinstance(thing, Deferred) else Shown(lambda same: same, [thing])
    shown.operands = list(map(exchange, shown.operands))
    return shown


class Shown(Deferred):
    """A part of an exception that is not text, and that the program can only show."""


class RaisedError(Exception):
    """The program's own `raise`, on its way up to the branch that it ends. With no exception, it has been emitted."""

    def __init__(self, exception: Thrown | None) -> None:
        super().__init__()
        self.exception = exception


_MISTAKES = (RaisedError, ArithmeticError, AttributeError, LookupError, NameError, StopIteration, TypeError, ValueError)


def is_the_programs(error: Exception) -> bool:
    """Whether Python would have raised `error` too. If not, it must be neither caught nor put off."""
    if isinstance(error, CompileError):
        return False
    _refuse_if_uncompiled(error)
    _refuse_if_about_ours(error)
    return isinstance(error, (*_MISTAKES, ImportError, RuntimeWarning)) and not _is_a_fault(error)


def _refuse_if_uncompiled(error: Exception) -> None:
    """Python's own code may call a special method of the user's, on an object that only stands for the real one."""
    for ours, step in itertools.pairwise(_steps(error.__traceback__)):
        if not _is_ours(_module(ours)) or _is_ours(_module(step)):
            continue
        code, given = step.tb_frame.f_code, step.tb_frame.f_locals.values()
        if code.co_name.startswith("__") and code.co_name not in _REFUSE_FOR_US and any(map(_stands_in, given)):
            raise CompileError(
                f"this use of {code.co_qualname} is not supported in compiled code",
                "call that method by its name, or use the object's attributes",
                session().sites,
            ) from None


def _refuse_if_about_ours(error: Exception) -> None:
    """Python's own code has found that a class of the compiler's lacks something. The real value may well have it."""
    *_, last = _steps(error.__traceback__)
    if not isinstance(error, TypeError | AttributeError) or _was_raised_at(last) or len(error.args) != 1:
        return
    text = str(error.args[0])
    for cls in (Closure, *_subclasses(Staged)):
        if re.search(rf"('|not |type ){cls.__name__}\b", text.partition("\n")[0]):
            if not issubclass(cls, Numeric):
                raise CompileError(
                    "this use of a value that is made when the program runs is not supported",
                    "use numbers and arrays, or make the value known at compile time",
                    session().sites,
                ) from None
            error.args = (text.replace(cls.__name__, "numpy.ndarray" if cls is Array else "number"),)


def _subclasses(cls: type[object]) -> Iterator[type]:
    for subclass in cls.__subclasses__():
        yield from (subclass, *_subclasses(subclass))


def _was_raised_at(step: TracebackType) -> bool:
    return step.tb_next is None and step.tb_frame.f_code.co_code[step.tb_lasti] == dis.opmap["RAISE_VARARGS"]


_REFUSE_FOR_US = ("__setattr__", "__delattr__")
"""Those of a frozen dataclass, which the frontend calls for their errors."""


def _stands_in(thing: object) -> bool:
    state = session()
    return id(thing) in state.instances or state.inputs.origin(thing) is not None or isinstance(thing, Staged)


def _is_a_fault(error: Exception) -> bool:
    """Whether it is a bug in the compiler: neither raised on purpose, nor by Python on the program's values."""
    *_, last = (step for step in _steps(error.__traceback__) if _is_ours(_module(step)))
    if _was_raised_at(last):
        return False
    if isinstance(error, NameError) or not _module(last).startswith("wengert.compiler."):
        return True
    subjects = [error.obj] if isinstance(error, AttributeError) else error.args if isinstance(error, KeyError) else []
    return any(_is_ours(type(subject).__module__) and not isinstance(subject, str) for subject in subjects)


def _module(step: TracebackType) -> str:
    return step.tb_frame.f_globals.get("__name__") or ""


def _is_ours(module: str) -> bool:
    return module.startswith(("wengert.", "xdsl."))


def _steps(step: TracebackType | None) -> Iterator[TracebackType]:
    while step is not None:
        yield step
        step = step.tb_next


_UNREACHABLE = Host("AssertionError", AssertionError)


def emit_failure(error: Exception) -> None:
    """The path being staged has met `error`, and nothing catches it. Make it raise when the program takes it."""
    assert not isinstance(error, CompileError)
    if (exception := Thrown.of(error)) is None:
        exception = Thrown(RuntimeError, ["every path through this code raises"])
    host = exception.host()
    if len(exception.operands) > MAX_DETAILS or any(x.shape or x.dtype.kind == "c" for x in exception.operands):
        keep_writes_unless(constant(False, BOOL))
        sites = session().sites
        host_call(Host("_throw", lambda *values: _throw(host.function(*values), sites)), exception.operands)
        check(constant(False, BOOL), _UNREACHABLE)  # for the passes, which cannot know that the call raises
    else:
        fail_unless(constant(False, BOOL), host, exception.operands)


def _duplicate(error: BaseException) -> BaseException:
    """A fresh exception for each failure, with no traceback into the compiler."""
    duplicate = type(error).__new__(type(error))
    duplicate.args = error.args
    vars(duplicate).update(vars(error))
    return duplicate


def _throw(error: Any, sites: Sequence[Site]) -> NoReturn:
    raise locate(error, sites)
