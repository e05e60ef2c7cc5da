"""The `try` statement: its body is a try region (see `unwinding`), and a branch after it runs the handlers."""

import ast
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple, Protocol

from wengert.compiler.frontend.control.regions import branch
from wengert.compiler.frontend.control.unwinding import HandlerContext, TryRegion, arriving
from wengert.compiler.frontend.core.exceptions import RaisedError, Thrown
from wengert.compiler.frontend.core.journal import UNBOUND
from wengert.compiler.frontend.core.scopes import Frame
from wengert.compiler.frontend.core.session import changed, session
from wengert.compiler.frontend.core.values import Integer
from wengert.compiler.frontend.datamodel.operators import operate
from wengert.compiler.frontend.interpreter import loops
from wengert.errors import CompileError, Site

Classes = tuple[type[BaseException], ...]


class Runner(Protocol):
    frame: Frame

    def at(self, node: ast.expr | ast.stmt | ast.pattern | ast.ExceptHandler) -> None: ...
    def evaluate(self, node: ast.expr) -> object: ...
    def block(self, statements: Sequence[ast.stmt]) -> None: ...


class Caught(NamedTuple):
    """One of the exceptions that may have come to a handler. It has if `raised_at` equals `number`."""

    raised_at: Integer
    number: int
    exception: Thrown
    sites: tuple[Site, ...]

    def throw(self) -> None:
        session().move_to(self.sites)
        raise RaisedError(self.exception)


Case = tuple[Sequence[Caught], Callable[[], None]]


def run_try(runner: Runner, node: ast.Try) -> None:
    def guarded() -> None:
        if node.handlers:
            _with_handlers(runner, node)
        else:
            runner.block(node.body)

    if node.finalbody:
        _with_finally(runner.frame, guarded, partial(runner.block, node.finalbody))
    else:
        guarded()


def throw_again(caught: Sequence[Caught]) -> None:
    _choose([([one], one.throw) for one in caught], None)


def _choose(cases: Sequence[Case], frame: Frame | None) -> None:
    """Run the case whose exceptions include the one that was raised. Halving keeps the branches shallow."""
    if not cases:
        raise RaisedError(None)
    if len(cases) == 1:
        return cases[0][1]()
    first, rest = cases[: len(cases) // 2], cases[len(cases) // 2 :]
    tests = [operate("eq", one.raised_at, one.number) for caught, _ in first for one in caught]
    return branch(
        reduce(partial(operate, "or"), tests), lambda: _choose(first, frame), lambda: _choose(rest, frame), frame
    )


def _catch(
    frame: Frame,
    classes: Classes,
    body: Callable[[], None],
    if_raised: Callable[[list[Caught]], None],
    if_not: Callable[[], object],
) -> None:
    handler_context, journal = HandlerContext(frame, classes), session().journal
    with changed(handler_context=handler_context):
        region = TryRegion(handler_context, body)
        raising, surviving = region.outcomes()

    def handle() -> None:
        journal.assign_all(raising)
        loops.set_exit(frame, False, False, False)
        found = [(number, arriving(each), each.sites) for number, each in enumerate(handler_context.raise_sites)]
        if_raised(
            [
                Caught(handler_context.raised_at.value, number, error, sites)
                for number, error, sites in found
                if error is not None
            ]
        )

    def go_on() -> None:
        journal.assign_all(surviving)
        if_not()

    branch(handler_context.raised.value, handle, go_on, frame)


def _with_handlers(runner: Runner, node: ast.Try) -> None:
    frame, classes = runner.frame, [_classes(runner, handler) for handler in node.handlers]

    def dispatch(caught: list[Caught]) -> None:
        cases: list[Case] = []
        for handler, taken in zip(node.handlers, classes, strict=True):
            if _classes(runner, handler) != taken:
                raise CompileError("the `try` changes which exceptions this catches", "choose them before the `try`")
            own = [one for one in caught if issubclass(one.exception.cls, taken)]
            caught = [one for one in caught if not issubclass(one.exception.cls, taken)]
            groups = [[one] for one in own] if _looks_at_it(handler) else [own]
            cases += [(group, partial(_handle, runner, handler, group)) for group in groups if group]
        _choose([*cases, *(([one], one.throw) for one in caught)], frame)

    def otherwise() -> None:
        runner.block(node.orelse)

    _catch(frame, sum(classes, ()), partial(runner.block, node.body), dispatch, otherwise)


def _classes(runner: Runner, handler: ast.ExceptHandler) -> Classes:
    """Python looks at these only once something is raised, but whether to fork depends on them."""
    named = BaseException if handler.type is None else runner.evaluate(handler.type)
    classes = named if isinstance(named, tuple) else (named,)
    runner.at(handler)
    if not all(isinstance(cls, type) and issubclass(cls, BaseException) for cls in classes):
        raise CompileError("`except` needs a class of exceptions, or a tuple of them", "name the classes")
    if MemoryError in classes:
        raise CompileError("compiled code cannot catch a MemoryError", "catch it outside the compiled function")
    return classes


def _looks_at_it(handler: ast.ExceptHandler) -> bool:
    """If so, the handler is staged for each exception that may come to it."""
    return any(isinstance(node, ast.Name) and node.id == handler.name for node in ast.walk(handler))


def _handle(runner: Runner, handler: ast.ExceptHandler, caught: Sequence[Caught]) -> None:
    frame = runner.frame
    if handler.name:
        frame.assign(handler.name, caught[0].exception)
    with changed(handled=caught):
        runner.block(handler.body)
    if handler.name:
        loops.unless_stopped(frame, partial(frame.assign, handler.name, UNBOUND))


def _with_finally(frame: Frame, body: Callable[[], None], final: Callable[[], None]) -> None:
    """`final` is staged for each way out of `body`: by an exception, by a jump, and by its end."""
    journal = session().journal
    start = journal.tick()

    def guarded() -> None:
        frame.finalizers += 1
        try:
            body()
        finally:
            frame.finalizers -= 1

    def after_exception(caught: list[Caught]) -> None:
        with changed(handled=caught):
            final()
        loops.unless_stopped(frame, partial(throw_again, caught))

    def after_jump() -> None:
        jump = {variable: variable.value for variable in (frame.broke, frame.returned, frame.result)}
        loops.rejoin(frame, start)
        loops.set_exit(frame, False, False, False)
        final()
        loops.unless_stopped(frame, partial(journal.assign_all, jump | {frame.stopped: True}))

    def after_end() -> None:
        loops.set_exit(frame, False, False, False)
        final()

    _catch(
        frame,
        (BaseException,),
        guarded,
        after_exception,
        lambda: branch(frame.stopped.value, after_jump, after_end, frame),
    )
