"""A function that Python has no source for, as after `python -c`: Python itself runs it, on proxies.

It gets a copy of its globals and closure variables, each loaded and guarded as the evaluator would have. A proxy hands
every operation to the evaluator, so the meaning is the same. What is lost is the control flow: Python needs the
answer to an `if` at once, so a condition must be known at compile time, and loops are unrolled.
"""

import dis
import operator
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from types import CellType, CodeType, FunctionType
from typing import Any

import numpy as np

from wengert.compiler import trees
from wengert.compiler.frontend import containers, objects
from wengert.compiler.frontend.host import UNKNOWN, known_value
from wengert.compiler.frontend.operators import UFUNCS, operate, operate_in_place, truth
from wengert.compiler.frontend.scopes import Outside, usable
from wengert.compiler.frontend.session import call, session
from wengert.compiler.frontend.values import Maybe, NotConstantError, Staged
from wengert.errors import CompileError, Site, locate

MOST_OPERATIONS = 50_000
_REMEDY = "define the function in a file or a notebook cell"
_UNSUPPORTED = {
    **dict.fromkeys(("PUSH_EXC_INFO", "BEFORE_WITH"), "has a `try` or a `with`"),
    **dict.fromkeys(("STORE_GLOBAL", "DELETE_GLOBAL"), "assigns to a global"),
    **dict.fromkeys(("MATCH_CLASS", "MATCH_MAPPING", "MATCH_SEQUENCE"), "has a `match`"),
    "IMPORT_NAME": "has an `import`",
    "LOAD_BUILD_CLASS": "defines a class",
}
_PLAIN = (type(None), type(...), bool, int, float, complex, str, bytes, np.generic)


def _instructions(code: CodeType) -> Iterator[tuple[CodeType, dis.Instruction]]:
    for instruction in dis.get_instructions(code):
        yield code, instruction
        if isinstance(instruction.argval, CodeType):
            yield from _instructions(instruction.argval)


def run_without_source(function: FunctionType, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    return _Tracer(function).run(args, kwargs)


class _Tracer:
    def __init__(self, function: FunctionType) -> None:
        self.function = function
        self.callers = session().sites
        self.namespace: dict[str, Any] = {"__builtins__": {}, "__name__": function.__module__}
        self.proxies: dict[int, _Proxy] = {}
        self.operations = 0

    def refusal(self, what: str, kind: type[CompileError] = CompileError) -> CompileError:
        name, file = self.function.__qualname__, self.function.__code__.co_filename
        return kind(f"Python has no source for {name}, which comes from {file}, and it {what}", _REMEDY)

    def run(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        code, outside = self.function.__code__, Outside(self.function)
        session().move_to((*self.callers, Site(code.co_filename, code.co_firstlineno, 1, code.co_name)))
        try:
            result = self.evaluated(self.rebuilt(outside)(*map(self.proxied, args), **self.all_proxied(kwargs)))
        except Exception as error:
            locate(error, session().sites)
            raise
        session().move_to(self.callers)
        return result

    def rebuilt(self, outside: Outside) -> FunctionType:
        function, code = self.function, self.function.__code__
        for inner, instruction in _instructions(code):
            name = instruction.argval
            if instruction.opname in _UNSUPPORTED:
                raise self.refusal(_UNSUPPORTED[instruction.opname])
            if instruction.opname == "STORE_DEREF" and name in inner.co_freevars:
                raise self.refusal("assigns to a `nonlocal`")
            if instruction.opname == "LOAD_GLOBAL" and name not in self.namespace:
                try:
                    self.namespace[name] = self.proxied(outside.lookup(name))
                except NameError:
                    continue  # Python raises it, if the function gets there
        positional = code.co_varnames[: code.co_argcount]
        with_defaults = positional[len(positional) - len(function.__defaults__ or ()) :]
        defaults = tuple(self.proxied(outside.default(name, positional)) for name in with_defaults)
        cells = tuple(CellType(self.proxied(outside.lookup(name))) for name in code.co_freevars)
        twin = FunctionType(code, self.namespace, function.__name__, defaults, cells)
        twin.__kwdefaults__ = self.all_proxied(
            {name: outside.default(name, positional) for name in function.__kwdefaults__ or ()}
        )
        return twin

    def all_proxied(self, things: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self.proxied(thing) for name, thing in things.items()}

    def proxied(self, thing: Any) -> Any:
        """What the function gets for a value of the evaluator's."""
        if isinstance(usable(thing), _PLAIN) or (isinstance(thing, type) and issubclass(thing, BaseException)):
            return thing
        if isinstance(thing, Maybe):
            raise self.refusal("gets a value that only at run time is `None` or not")
        if type(thing) is tuple:
            return tuple(map(self.proxied, thing))
        if id(thing) not in self.proxies:
            self.proxies[id(thing)] = _Proxy(self, thing)
        return self.proxies[id(thing)]

    def evaluated(self, thing: Any, copies: list[tuple[Any, Any]] | None = None) -> Any:
        """What the evaluator gets for a value of the function's. `copies` collects its lists and dicts, with ours."""
        if isinstance(thing, _Proxy):
            return _inside(thing)[1]
        if isinstance(thing, slice):
            return slice(*map(self.evaluated, (thing.start, thing.stop, thing.step)))
        if isinstance(thing, FunctionType):
            return _Callback(self, thing)
        if isinstance(thing, Iterator):
            return session().made([self.evaluated(item) for item in thing])
        if (found := trees.opened(thing)) is None:
            return thing
        copy = session().made(found[0].build(*(self.evaluated(child, copies) for child in found[1])))
        if copies is not None and not isinstance(thing, tuple):
            copies.append((copy, _contents(copy)))
        return copy

    def perform(self, operation: Callable[..., Any], *operands: Any) -> Any:
        """Do one thing for the function, at the line that it has reached."""
        self.operations += 1
        if self.operations > MOST_OPERATIONS:
            raise self.refusal(f"would be unrolled into more than {MOST_OPERATIONS} operations")
        frame: Any = sys._getframe()
        while frame.f_globals is not self.namespace and frame.f_back:
            frame = frame.f_back
        session().move_to((*self.callers, Site(frame.f_code.co_filename, frame.f_lineno, 1, frame.f_code.co_name)))
        copies: list[tuple[Any, Any]] = []
        result = operation(*(self.evaluated(operand, copies) for operand in operands))
        if any(_contents(copy) != before for copy, before in copies):
            raise self.refusal("passes a list or a dict to a function that changes it")
        return self.proxied(result)

    def needed(self, thing: Any, what: str) -> Any:
        """The value, which Python needs at once."""
        if (found := known_value(thing, pins="biu") if isinstance(thing, Staged) else thing) is UNKNOWN:
            raise self.refusal(f"{what} a value that is known only at run time", NotConstantError)
        return found


def _contents(container: Any) -> list[int]:
    found = trees.opened(container)
    return list(map(id, found[1])) if found else []


class _Callback:
    """A function that the traced one made, for the evaluator to call: perhaps in a run-time loop, or in a transform."""

    def __init__(self, tracer: _Tracer, function: FunctionType) -> None:
        self.tracer, self.function, self.__name__ = tracer, function, function.__name__

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        tracer, captured = self.tracer, [cell.cell_contents for cell in self.function.__closure__ or ()]
        before = [list(map(id, trees.flatten(thing)[0])) for thing in captured]
        result = self.function(*map(tracer.proxied, args), **tracer.all_proxied(kwargs))
        if before != [list(map(id, trees.flatten(thing)[0])) for thing in captured]:
            raise tracer.refusal("passes on a function that changes a list or a dict outside itself")
        return tracer.evaluated(result)


def _inside(proxy: "_Proxy") -> tuple[_Tracer, Any]:
    return object.__getattribute__(proxy, "_inside")


def _forwarding(operation: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    return lambda *operands: _inside(operands[0])[0].perform(operation, *operands[:: -1 if reflected else 1])


def _answering(operation: Callable[[Any], Any], what: str, convert: Callable[..., Any]) -> Callable[..., Any]:
    def method(proxy: "_Proxy", *rest: Any) -> Any:
        tracer = _inside(proxy)[0]
        return convert(tracer.needed(tracer.evaluated(tracer.perform(operation, proxy)), what), *rest)

    return method


class _Proxy:
    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to us

    def __init__(self, tracer: _Tracer, thing: Any) -> None:
        object.__setattr__(self, "_inside", (tracer, thing))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _inside(self)[0].perform(lambda f, given, named: call(f, *given, **named), self, args, kwargs)

    def __iter__(self) -> Iterator[Any]:
        tracer, thing = _inside(self)
        for item in containers.items_of(thing):
            yield tracer.perform(lambda: item)  # noqa: B023 (it runs at once)

    def __contains__(self, item: Any) -> bool:
        return bool(_inside(self)[0].perform(partial(call, operator.contains), self, item))

    def __hash__(self) -> int:
        tracer, thing = _inside(self)
        return hash(tracer.needed(thing, "uses as a key"))

    __getattr__ = _forwarding(objects.get_attribute)
    __setattr__ = _forwarding(objects.set_attribute)
    __getitem__ = _forwarding(containers.get_item)
    __setitem__ = _forwarding(containers.set_item)
    __delitem__ = _forwarding(containers.delete_item)
    __bool__ = _answering(truth, "branches on", bool)
    __index__ = _answering(partial(call, operator.index), "counts with", int)
    __format__ = _answering(lambda thing: thing, "formats", format)
    __str__ = _answering(lambda thing: thing, "formats", str)
    __repr__ = _answering(lambda thing: thing, "formats", repr)


for _name in UFUNCS:
    setattr(_Proxy, f"__{_name}__", _forwarding(partial(operate, _name)))
    if hasattr(int, f"__r{_name}__") or _name == "matmul":
        setattr(_Proxy, f"__r{_name}__", _forwarding(partial(operate, _name), reflected=True))
        setattr(_Proxy, f"__i{_name}__", _forwarding(partial(operate_in_place, _name)))
