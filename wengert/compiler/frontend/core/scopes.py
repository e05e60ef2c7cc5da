"""Functions as the evaluator sees them, and the variables of a running one."""

import ast
import inspect
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from types import CellType, FunctionType
from typing import TypeVar, cast

import numpy as np

from wengert import library
from wengert.compiler import signature as sig
from wengert.compiler.frontend.core.groups import Unopened
from wengert.compiler.frontend.core.inputs import builtin
from wengert.compiler.frontend.core.journal import IRRELEVANT, UNBOUND, Changes, Unusable, Variable
from wengert.compiler.frontend.core.session import RetryMode, call, ensure, session
from wengert.compiler.frontend.core.source import (
    Definition,
    definition_of,
    kept_on_node,
    local_names,
    names_bound_in_try,
)
from wengert.compiler.frontend.core.values import Arguments, Keywords, Scalar, lift
from wengert.errors import CompileError

T = TypeVar("T")


class Split:
    """A variable's value where some paths have left the current iteration or function, and others run on.

    Code that runs on sees `running`, which is often known at compile time where `overall` is not.
    """

    def __init__(self, running: object, overall: object) -> None:
        self.running = running
        self.overall = overall
        self.born = session().journal.now


_INDIRECT = Unopened, Split, Unusable


def running(value: object) -> object:
    return value.running if isinstance(value, Split) else value


def overall(value: object) -> object:
    return value.overall if isinstance(value, Split) else value


def usable(value: T, subject: str = "") -> T:
    if isinstance(value, Unopened):
        return cast(T, value.open())
    if isinstance(value, Unusable):
        raise value.error(subject)
    return value


class Outside:
    """The globals, closure variables and defaults of a real Python function."""

    def __init__(self, function: FunctionType) -> None:
        self.function = function
        self.is_library = function.__code__.co_filename.startswith(_LIBRARY)
        inputs = session().inputs
        self.source = (inputs.origin(function) or (sig.Object(function),))[0]
        if not self.is_library:
            for field in ("__code__", "__globals__"):
                inputs.guard(sig.Same(sig.Field(self.source, field), sig.Object(getattr(function, field))))

    def _load(self, source: sig.Source, value: object, name: str) -> object:
        return value if self.is_library else session().inputs.load(source, value, name=name)

    def lookup(self, name: str) -> object:
        function, free = self.function, self.function.__code__.co_freevars
        if name not in free:
            if self.is_library:
                found = function.__globals__[name] if name in function.__globals__ else builtin(name)
                return lift(found) if isinstance(found, np.ndarray) else found
            return usable(session().inputs.lookup(function.__globals__, name), f"`{name}`")
        place = session().world.place(self._cell(name)[0], "")
        if (value := self._contents(name) if place is None else place.get()) is UNBOUND:
            raise NameError(f"cannot access free variable {name!r} where it is not associated with a value")
        return usable(value, f"`{name}`")

    def _cell(self, name: str) -> tuple[CellType, sig.Source]:
        position = self.function.__code__.co_freevars.index(name)
        cell, source = (
            (self.function.__closure__ or ())[position],
            sig.Item(sig.Field(self.source, "__closure__"), position),
        )
        if not self.is_library:
            session().world.cells[source] = cell
        return cell, source

    def _contents(self, name: str) -> object:
        cell, source = self._cell(name)
        if _is_empty(cell):
            session().inputs.guard(sig.Holds(_is_empty, (source,)))
            return UNBOUND
        return self._load(sig.Field(source, "cell_contents"), cell.cell_contents, name)

    def assign(self, name: str, value: object) -> None:
        """Rebind a global or a closure variable."""
        state = session()
        if name in self.function.__code__.co_freevars:
            place = state.world.cell(*self._cell(name), partial(self._contents, name))
        else:
            place = state.world.entry(self.function.__globals__, name)
        if value is UNBOUND and usable(place.get(), f"`{name}`") is UNBOUND:
            raise NameError(f"name {name!r} is not defined")
        state.journal.assign(place, value)

    def optional(self, positional: Sequence[str]) -> tuple[str, ...]:
        """The parameters that have defaults now, which need not be those that were written with them."""
        count = len(self.function.__defaults__ or ())
        return *positional[max(len(positional) - count, 0) :], *(self.function.__kwdefaults__ or ())

    def default(self, name: str, positional: Sequence[str]) -> object:
        if name not in positional:
            source = sig.DictEntry(sig.Field(self.source, "__kwdefaults__"), name)
            return self._load(source, (self.function.__kwdefaults__ or {})[name], name)
        defaults, holder = self.function.__defaults__ or (), sig.Field(self.source, "__defaults__")
        position = positional.index(name) - len(positional) + len(defaults)
        if not self.is_library:
            session().inputs.guard(sig.HasLength(holder, len(defaults)))
        return self._load(sig.Item(holder, position), defaults[position], name)


def _is_empty(cell: CellType) -> bool:
    return cell == CellType()


_LIBRARY = os.path.dirname(library.__file__)


class Frame:
    """One call's variables, or a comprehension's. `parent` is the frame that it is lexically inside."""

    def __init__(self, names: Iterable[str], name: str, outside: Outside, parent: "Frame | None") -> None:
        self.born = now = session().journal.now
        self.variables = {variable: Variable(now) for variable in names}
        self.name = name
        self.outside = outside
        self.parent = parent
        self.declared_global: set[str] = set()
        self._tracked: set[str] = set()
        self.is_captured = False
        """Whether a closure can see these variables after a `return`."""
        self.loops = 0
        self.may_leave_loop = True
        """Whether the innermost loop may end before its items do."""
        self.finalizers = 0
        """How many `finally` clauses will see them after one."""
        self.stopped, self.broke, self.returned = (Variable(now, False) for _ in range(3))
        """Whether to skip the next statement, to end the innermost loop, and to end the function."""
        self.result = Variable(now, IRRELEVANT)

    def track(self, name: str) -> None:
        """Let the run tell whether a variable is bound, as it must where an exception may skip the assignment."""
        self._tracked.add(name)
        self.variables[name].value = IRRELEVANT
        self.variables[_bound_flag(name)] = Variable(self.born, False)

    def rejoined(self, since: int) -> Changes:
        """What changes when the paths that stopped since then join the others again."""
        values = {variable: variable.value for variable in self.variables.values()}
        return {slot: v.overall for slot, v in values.items() if isinstance(v, Split) and v.born >= since}

    def capture(self) -> None:
        self.is_captured = True
        if self.parent is not None:
            self.parent.capture()

    def _variables(self, name: str) -> tuple[Variable | None, Variable | None]:
        """The variable of this name, and the one that says whether it is bound."""
        if name in self.variables or name in self.declared_global or self.parent is None:
            return self.variables.get(name), self.variables[_bound_flag(name)] if name in self._tracked else None
        return self.parent._variables(name)

    def lookup(self, name: str) -> object:
        variable, flag = self._variables(name)
        if variable is None:
            return self.outside.lookup(name)
        return usable(self._bound_value(name, variable, flag), f"`{name}`")

    def plain_value(self, name: str) -> object:
        """What a variable of this frame holds, if reading it can neither fail nor emit anything, or else `UNBOUND`."""
        variable = self.variables.get(name)
        if variable is None or name in self._tracked or variable.value is IRRELEVANT:
            return UNBOUND
        return UNBOUND if isinstance(variable.value, _INDIRECT) else variable.value

    def is_bound(self, name: str) -> bool:
        variable, flag = self._variables(name)
        flagged = True if flag is None else running(flag.value)
        if not isinstance(flagged, bool):
            raise CompileError(f"whether `{name}` is bound here is known only at run time", "give it a value first")
        return flagged and variable is not None and running(variable.value) is not UNBOUND

    def unbind(self, name: str) -> None:
        variable, flag = self._variables(name)
        if variable is not None and not isinstance(running(variable.value), Unusable):
            self._bound_value(name, variable, flag)
        self.assign(name, UNBOUND)

    @staticmethod
    def _bound_value(name: str, variable: Variable, flag: Variable | None) -> object:
        value, is_bound = running(variable.value), flag is None or usable(running(flag.value), f"`{name}`")
        if is_bound is not True or value is UNBOUND or value is IRRELEVANT:
            message = f"cannot access local variable {name!r} where it is not associated with a value"
            ensure(
                isinstance(is_bound, Scalar) and value is not IRRELEVANT and is_bound.value, UnboundLocalError, message
            )
        return value

    def assign(self, name: str, value: object) -> None:
        variable, flag = self._variables(name)
        if variable is None:
            self.outside.assign(name, value)
            return
        if flag is not None:
            session().journal.assign(flag, value is not UNBOUND)
        session().journal.assign(variable, IRRELEVANT if flag is not None and value is UNBOUND else value)


def _bound_flag(name: str) -> str:
    return f"{name} is bound"


class Closure:
    """A function that the evaluator can run: a real one, or one that the program defined as it ran."""

    # Out of `__dict__`, which `functools.wraps` copies from one function to another.
    __slots__ = ("__dict__", "born", "defaults", "node", "outside", "parent")

    def __init__(
        self, node: Definition, outside: Outside, parent: Frame | None, defaults: Mapping[str, object]
    ) -> None:
        self.node = node
        self.outside = outside
        self.parent = parent
        self.defaults = defaults
        self.born = parent.born if parent else 0
        self.__name__ = self.__qualname__ = getattr(node, "name", "<lambda>")
        if parent is not None:
            session().journal.created(self)

    @classmethod
    def of(cls, function: FunctionType) -> "Closure":
        outside, code, found = Outside(function), function.__code__, session().definitions
        if id(code) not in found:
            found[id(code)] = code, definition_of(function, outside.is_library)
        return cls(found[id(code)][1], outside, None, {})

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        return call(self, *args, **kwargs)

    def frame(self, args: Arguments, kwargs: Keywords) -> Frame:
        """A frame for a call, with the parameters bound."""
        positional = [argument.arg for argument in (*self.node.args.posonlyargs, *self.node.args.args)]
        signature = signature_of(self.node, tuple(self.defaults) if self.parent else self.outside.optional(positional))
        try:
            bound = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise (unsupported_arguments if self.outside.is_library else _mismatch)(self.__name__, error) from None
        frame = Frame(local_names(self.node), self.__name__, self.outside, self.parent)
        tracks_all = RetryMode.TRACK_BINDINGS in session().retry_modes and not self.outside.is_library
        for name in sorted(
            frame.variables.keys() - signature.parameters if tracks_all else names_bound_in_try(self.node)
        ):
            frame.track(name)
        for name, parameter in signature.parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                value = session().journal.created(bound.get(name, {}))
            elif name in bound or parameter.kind is parameter.VAR_POSITIONAL:
                value = bound.get(name, ())
            else:
                value = self.defaults[name] if self.parent else self.outside.default(name, positional)
            frame.variables[name].value = value
        return frame


def _mismatch(name: str, error: TypeError) -> Exception:
    return TypeError(f"{name}() {error}")


def unsupported_arguments(name: str, error: TypeError) -> Exception:
    return CompileError(f"this call of {name.strip('_')} is not supported: {error}", "leave that argument out")


def default_nodes(arguments: ast.arguments) -> dict[str, ast.expr]:
    positional = [*arguments.posonlyargs, *arguments.args]
    pairs = [*zip(positional[len(positional) - len(arguments.defaults) :], arguments.defaults, strict=True)]
    return {
        argument.arg: node
        for argument, node in [*pairs, *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)]
        if node
    }


@kept_on_node
def signature_of(node: Definition, optional: tuple[str, ...] = ()) -> inspect.Signature:
    arguments, kinds, defaults = node.args, inspect.Parameter, dict.fromkeys(optional)
    groups: list[tuple[Sequence[ast.arg | None], inspect._ParameterKind]] = [
        (arguments.posonlyargs, kinds.POSITIONAL_ONLY),
        (arguments.args, kinds.POSITIONAL_OR_KEYWORD),
        ([arguments.vararg], kinds.VAR_POSITIONAL),
        (arguments.kwonlyargs, kinds.KEYWORD_ONLY),
        ([arguments.kwarg], kinds.VAR_KEYWORD),
    ]
    return inspect.Signature(
        [kinds(a.arg, kind, default=defaults.get(a.arg, kinds.empty)) for group, kind in groups for a in group if a]
    )
