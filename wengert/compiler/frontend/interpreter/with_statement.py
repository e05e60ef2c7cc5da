"""The `with` statement."""

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FunctionType

from wengert.compiler.frontend.core.scopes import Closure
from wengert.compiler.frontend.core.sequences import StagedGenerator
from wengert.compiler.frontend.core.session import Settings, call, changed
from wengert.compiler.frontend.core.source import has_source
from wengert.compiler.frontend.core.values import unwrapped
from wengert.compiler.frontend.datamodel import objects
from wengert.errors import CompileError
from wengert.library.stdlib.contextlib import GeneratorContext, at_its_yield, managed


def run_with(manager: object, body: Callable[[object], None]) -> None:
    """Stage `body(value)` between the manager's entry and its exit."""
    manager = unwrapped(manager)
    if isinstance(manager, Settings):
        with changed(**manager.values()):
            body(manager.target)
    elif isinstance(manager, GeneratorContext):
        if not isinstance(generator := call(objects.get_attribute(manager, "_start")), StagedGenerator):
            raise CompileError("the function of this context manager is no generator", "give it a `yield`")
        generator.sees_exceptions = True
        call(at_its_yield, generator, body)
    elif objects.special(manager, "__enter__") and (leave := objects.special(manager, "__exit__")):
        call(managed, manager, body, _inspects_exception(leave))
    elif objects.has_member(cls := call(type, manager), "__enter__") and objects.has_member(cls, "__exit__"):
        raise CompileError(f"`with` of a {cls.__name__} is not supported", "move it outside the compiled function")
    else:
        raise TypeError(f"{cls.__name__!r} object does not support the context manager protocol")


@contextmanager
def across_yields(manager: object) -> Iterator[None]:
    """For a generator that is stepped, so that the body of its `with` is not staged in one go."""
    if not isinstance(manager, Settings):
        raise CompileError(
            "`yield` inside this `with` is not supported", "keep the item in a variable, and yield it after"
        )
    with changed(**manager.values()):
        yield


def _inspects_exception(leave: object) -> bool:
    if not (isinstance(leave, FunctionType) and has_source(leave)):
        return True
    node = Closure.of(leave).node
    _, *others = [argument.arg for argument in ast.iter_child_nodes(node.args) if isinstance(argument, ast.arg)]
    is_generic = not node.args.args and not node.args.posonlyargs
    return is_generic or any(isinstance(name, ast.Name) and name.id in others for name in ast.walk(node))
