"""Pickling a compiled function, or one with a custom rule. Code is never pickled: the other process compiles its own.

A decorated function's name leads to its wrapper, so `pickle` could not find the function inside by that name. It is
given a twin, whose name leads there through the wrapper. `cloudpickle` pickles the twin by value where it would the
function. It drops the names of such functions' files, and the other process may have no way to read a script or a cell,
so both go along.
"""

import functools
import linecache
import sys
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from types import CodeType, FunctionType, MethodType
from typing import Any

_TWIN = "_pickled_twin"

_files: dict[Hashable, str] = {}
"""For the code of each function that may have come by value."""


def _found(thing: Any, levels_up: int = 0) -> Any:
    """What the name of `thing` leads to."""
    path = getattr(thing, "__qualname__", "?").rsplit(".", levels_up)[0].split(".")
    return functools.reduce(lambda owner, name: getattr(owner, name, None), path, sys.modules.get(thing.__module__))


class Wrapper:
    """Has a function inside, which may have given it its name."""

    def _parts(self) -> tuple[Any, ...]:
        """The function, and the constructor's other arguments."""
        raise NotImplementedError

    @functools.cached_property
    def _pickled_twin(self) -> FunctionType:
        inner = self._parts()[0]
        twin = FunctionType(inner.__code__, inner.__globals__, inner.__name__, inner.__defaults__, inner.__closure__)
        twin.__kwdefaults__, twin.__doc__, twin.__module__ = inner.__kwdefaults__, inner.__doc__, inner.__module__
        twin.__qualname__ = f"{inner.__qualname__}.{_TWIN}"
        return twin

    def __reduce__(self) -> str | tuple[Any, ...]:
        if _found(self) is self and self.__module__ != "__main__":
            return vars(self)["__qualname__"]
        inner, *others = self._parts()
        named = _found(inner) if isinstance(inner, FunctionType) else None
        if isinstance(named, Wrapper) and named._parts()[0] is inner:
            inner = named._pickled_twin
        # The state comes after the object, so the function may refer to its own wrapper, as a rule does.
        return _blank, (type(self),), (Origins(self), inner, others)

    def __setstate__(self, state: tuple[None, Any, list[Any]]) -> None:
        _, inner, others = state
        self.__init__(inner, *others)  # type: ignore[misc]
        if "__qualname__" in vars(self):
            vars(self)["__qualname__"] = vars(self)["__qualname__"].removesuffix(f".{_TWIN}")


def _blank(cls: type) -> Any:
    return object.__new__(cls)


class Origins:
    """Where the functions that `roots` lead to were written. Unpickling this tells the other process."""

    def __init__(self, *roots: Any) -> None:
        self.roots = roots

    def __reduce__(self) -> tuple[Any, ...]:
        functions = _by_value(self.roots)
        scripts = sorted({f.__code__.co_filename for f in functions if f.__module__ == "__main__"})
        files = {_identity(f.__code__): f.__code__.co_filename for f in functions}
        return _remember, (files, {file: linecache.getlines(file) for file in scripts})


def _remember(files: dict[Hashable, str], texts: dict[str, list[str]]) -> None:
    _files.update(files)
    for file, lines in texts.items():
        if not linecache.getlines(file):
            linecache.cache[file] = sum(map(len, lines)), None, lines, file


def restore_file(function: FunctionType) -> None:
    """Give a function that came by value the name of its file.

    The frontend checks that a text does define a function, so a mistake here can only cause a refusal.
    """
    code = function.__code__
    if _files and not linecache.getlines(code.co_filename) and (file := _files.get(_identity(code))):
        function.__code__ = _in_file(code, file)


def _identity(code: CodeType) -> Hashable:
    constants = tuple(_identity(each) if isinstance(each, CodeType) else each for each in code.co_consts)
    return code.co_name, code.co_firstlineno, code.co_code, code.co_names, code.co_varnames, constants


def _in_file(code: CodeType, file: str) -> CodeType:
    constants = (_in_file(each, file) if isinstance(each, CodeType) else each for each in code.co_consts)
    return code.replace(co_filename=file, co_consts=tuple(constants))


def _by_value(roots: Iterable[Any]) -> list[FunctionType]:
    """The functions that these lead to, and that no other process could import."""
    seen: dict[int, Any] = {}
    pending = list(roots)
    while pending:
        if id(thing := pending.pop()) not in seen:
            seen[id(thing)] = thing
            pending.extend(_neighbours(thing))
    return [thing for thing in seen.values() if isinstance(thing, FunctionType) and not _is_importable(thing)]


def _is_importable(thing: Any) -> bool:
    named = thing if isinstance(thing, FunctionType | type) else type(thing)
    return named.__module__ != "__main__" and "<" not in named.__qualname__


def _neighbours(thing: Any) -> Iterator[Any]:
    match thing:
        case Wrapper():
            yield from thing._parts()
        case functools.partial():
            yield from (thing.func, thing.args, thing.keywords)
        case tuple() | list() | dict():
            yield from filter(callable, thing.values() if isinstance(thing, dict) else thing)
        case MethodType():
            yield from (thing.__func__, thing.__self__)
        case property():
            yield thing.fget
        case staticmethod() | classmethod():
            yield thing.__func__
        case _ if _is_importable(thing):
            pass
        case FunctionType():
            yield from (thing.__globals__.get(name) for name in _names(thing.__code__))
            yield from (thing.__defaults__, thing.__kwdefaults__)
            yield _found(thing, levels_up=1)  # a method's class, whose other methods it may call
            yield from captured_by(thing)
        case _:
            yield from (type(thing), *getattr(thing, "__bases__", ()), *getattr(thing, "__dict__", {}).values())


def captured_by(function: FunctionType) -> Iterator[Any]:
    """The values of its closure variables, but for those that have none yet."""
    for cell in function.__closure__ or ():
        with suppress(ValueError):
            yield cell.cell_contents


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
