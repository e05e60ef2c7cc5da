"""A function that Python has no source for, as after `python -c`: Python itself runs it, on proxies.

It gets a copy of its globals and closure variables, each loaded and guarded as the evaluator would have. A proxy hands
every operation to the evaluator, so the meaning is the same. What is lost is the control flow: Python needs the
answer to an `if` at once, so a condition must be known at compile time, and loops are unrolled.

The lists, dicts and sets that the function makes hold proxies, so the evaluator is lent a copy of each. It may not
change the copy, which follows the original, and which turns back into the original if the function is given it.
"""

import dis
import operator
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from types import BuiltinMethodType, CellType, CodeType, FrameType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from wengert.compiler import trees
from wengert.compiler.frontend.core.folding import UNKNOWN, known_value
from wengert.compiler.frontend.core.journal import Contents, Unusable
from wengert.compiler.frontend.core.scopes import Outside, usable
from wengert.compiler.frontend.core.session import session
from wengert.compiler.frontend.core.values import NUMBERS, Arguments, Keywords, Maybe, NotConstantError, Numeric, Staged
from wengert.compiler.frontend.datamodel import containers
from wengert.compiler.frontend.interpreter.proxies import END, Proxy, inside
from wengert.compiler.pickling import captured_by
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


class _Loan(NamedTuple):
    original: Collection[object]
    copy: object
    contents: list[object]
    """What the original held when the copy was last made to follow it."""


def _instructions(code: CodeType) -> Iterator[tuple[CodeType, dis.Instruction]]:
    for instruction in dis.get_instructions(code):
        yield code, instruction
        if isinstance(instruction.argval, CodeType):
            yield from _instructions(instruction.argval)


def run_without_source(function: FunctionType, args: Arguments, kwargs: Keywords) -> object:
    return Tracer(function).run(args, kwargs)


class Tracer:
    def __init__(self, function: FunctionType) -> None:
        self.function = function
        self.callers = session().sites
        self.namespace: dict[str, object] = {"__builtins__": {}, "__name__": function.__module__}
        self.proxies: dict[int, object] = {}
        """By the `id` of a value of the evaluator's, what the function has for it."""
        self.callbacks: dict[FunctionType, _Callback] = {}
        self.loans: dict[int, _Loan] = {}
        """Those that the evaluator may still hold, by the `id` of the original."""
        self.augmenting: set[tuple[CodeType, int]] = set()
        """Where the instructions of `+=` and its like are."""
        self.operations = 0

    def refusal(self, what: str, kind: type[CompileError] = CompileError) -> CompileError:
        name, file = self.function.__qualname__, self.function.__code__.co_filename
        return kind(f"Python has no source for {name}, which comes from {file}, and it {what}", _REMEDY)

    def run(self, args: Arguments, kwargs: Keywords) -> object:
        code, outside = self.function.__code__, Outside(self.function)
        session().move_to((*self.callers, Site(code.co_filename, code.co_firstlineno, 1, code.co_name)))
        try:
            given = self.rebuilt(outside)(*map(self.proxied, args), **self.all_proxied(kwargs))
            self.follow_originals()
            result = self.evaluated(given, for_good=True)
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
            if instruction.opname == "BINARY_OP" and instruction.argrepr.endswith("="):
                self.augmenting.add((inner, instruction.offset))
            if instruction.opname == "LOAD_GLOBAL" and name not in self.namespace:
                try:
                    self.namespace[name] = self.proxied(outside.lookup(name))
                except NameError:
                    continue  # Python raises it, if the function gets there
        positional = code.co_varnames[: code.co_argcount]
        with_defaults = [name for name in outside.optional(positional) if name in positional]
        defaults = tuple(self.proxied(outside.default(name, positional)) for name in with_defaults)
        cells = tuple(CellType(self.proxied(outside.lookup(name))) for name in code.co_freevars)
        duplicate = FunctionType(code, self.namespace, function.__name__, defaults, cells)
        duplicate.__kwdefaults__ = self.all_proxied(
            {name: outside.default(name, positional) for name in function.__kwdefaults__ or ()}
        )
        return duplicate

    def all_proxied(self, things: Mapping[str, object]) -> dict[str, object]:
        return {name: self.proxied(thing) for name, thing in things.items()}

    def proxied(self, thing: object) -> object:
        """What the function gets for a value of the evaluator's."""
        is_exception = isinstance(thing, type) and issubclass(thing, BaseException)
        if isinstance(usable(thing), _PLAIN) or is_exception or thing is END:
            return thing
        if isinstance(thing, Maybe):
            raise self.refusal("gets a value that only at run time is `None` or not")
        if type(thing) is tuple:
            return tuple(map(self.proxied, thing))
        if id(thing) not in self.proxies:
            self.proxies[id(thing)] = Proxy(self, thing)
        return self.proxies[id(thing)]

    def evaluated(self, thing: object, for_good: bool = False) -> object:
        """What the evaluator gets for a value of the function's. Unless that is `for_good`, a container is lent."""
        if isinstance(thing, Proxy):
            return inside(thing)[1]
        if isinstance(thing, slice):
            return slice(*map(self.evaluated, (thing.start, thing.stop, thing.step)))
        if isinstance(thing, FunctionType):
            callback = self.callbacks.setdefault(thing, _Callback(self, thing))
            self.proxies[id(callback)] = thing
            return callback
        if isinstance(thing, Iterator):
            items = session().journal.created(self.items(thing))
            self.proxies[id(items)] = thing
            return items
        if id(thing) in self.loans:
            return self.loans[id(thing)].copy
        copy = self.copied(thing, for_good)
        if isinstance(thing, list | dict | set):
            self.loans[id(thing)], self.proxies[id(copy)] = _Loan(thing, copy, _contents(thing)), thing
            session().journal.created(copy)
            if not for_good:
                refusal = self.refusal("passes a list, a dict or a set to a function that changes it")
                session().journal.freeze(copy, Unusable(refusal.cause, refusal.remedy))
        return copy

    def copied(self, thing: object, for_good: bool = False) -> object:
        if isinstance(thing, set):
            return {containers.hashable(self.evaluated(item)) for item in thing}
        if (found := trees.opened(thing)) is None:
            return thing
        node, children = found
        if isinstance(thing, dict):
            node = node._replace(keys=tuple(containers.hashable(self.evaluated(key)) for key in thing))
        return node.build(*(self.evaluated(child, for_good) for child in children))

    def items(self, iterator: Iterator[object]) -> Iterator[object]:
        for item in iterator:
            self.follow_originals()
            yield self.evaluated(item)

    def follow_originals(self) -> None:
        for key, (original, copy, before) in list(self.loans.items()):
            if not _are_same(contents := _contents(original), before):
                Contents(0, copy).put(self.copied(original))
                self.loans[key] = _Loan(original, copy, contents)

    def frame(self) -> FrameType:
        """The function's own, or that of one which it defined."""
        frame = sys._getframe()
        while frame.f_globals is not self.namespace and frame.f_back:
            frame = frame.f_back
        return frame

    def perform(self, operation: Callable[..., object], *operands: object) -> Any:
        """Do one thing for the function, at the line that it has reached."""
        self.operations += 1
        if self.operations > MOST_OPERATIONS:
            raise self.refusal(f"would be unrolled into more than {MOST_OPERATIONS} operations")
        state, frame = session(), self.frame()
        state.move_to((*self.callers, Site(frame.f_code.co_filename, frame.f_lineno, 1, frame.f_code.co_name)))
        self.follow_originals()
        loans, changes = len(self.loans), len(state.journal.written)
        result = operation(*map(self.evaluated, operands))
        if isinstance(result, (Numeric, *NUMBERS)) and len(state.journal.written) == changes:
            while len(self.loans) > loans:  # nothing can be holding them, and following them all would be slow
                del self.proxies[id(self.loans.popitem()[1].copy)]
        return self.proxied(result)

    def needed(self, thing: object, what: str) -> object:
        """The value, which Python needs at once."""
        if (found := known_value(thing, pins="biu") if isinstance(thing, Staged) else thing) is UNKNOWN:
            raise self.refusal(f"{what} a value that is known only at run time", NotConstantError)
        return found


def _contents(container: Collection[object]) -> list[object]:
    return [*container, *container.values()] if isinstance(container, dict) else list(container)


def _are_same(these: Sequence[object], those: Sequence[object]) -> bool:
    return len(these) == len(those) and all(map(operator.is_, these, those))


def _reachable(function: FunctionType) -> list[object]:
    """What a function that the traced one made can reach without the evaluator, each time that it is met."""
    found: list[object] = [function]
    opened: set[int] = set()
    for thing in found:
        if id(thing) in opened:
            continue
        opened.add(id(thing))
        if isinstance(thing, FunctionType):
            found += captured_by(thing)
            found += (thing.__defaults__, thing.__kwdefaults__, vars(thing))
        elif isinstance(thing, tuple | list | dict | set):
            found += (*_contents(thing), END)
        elif isinstance(thing, BuiltinMethodType):
            found.append(thing.__self__)
    return found


class _Callback:
    """A function that the traced one made, for the evaluator to call: perhaps in a run-time loop, or in a transform."""

    def __init__(self, tracer: Tracer, function: FunctionType) -> None:
        self.tracer, self.function, self.__name__ = tracer, function, function.__name__

    def __call__(self, *args: object, **kwargs: object) -> object:
        tracer, before = self.tracer, _reachable(self.function)
        if any(isinstance(thing, Iterator) for thing in before):
            raise tracer.refusal("passes on a function that uses a generator from outside itself")
        result = self.function(*map(tracer.proxied, args), **tracer.all_proxied(kwargs))
        if not _are_same(before, _reachable(self.function)):
            raise tracer.refusal("passes on a function that changes a list, a dict or a set outside itself")
        tracer.follow_originals()
        return tracer.evaluated(result)
