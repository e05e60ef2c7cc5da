"""Generator functions. As in Python, the body runs no sooner than its items are asked for.

For a loop, the body is staged with the loop's own body in place of each `yield`, so its loops and branches may be
run-time ones. For anything else it is stepped from one `yield` to the next, and the path to each must be known.
"""

import ast
from collections.abc import Callable, Iterator, Sequence

from wengert.compiler.frontend.core.folding import UNKNOWN, known_value
from wengert.compiler.frontend.core.scopes import Frame
from wengert.compiler.frontend.core.sequences import StagedGenerator, Visit
from wengert.compiler.frontend.core.session import call, changed, counted, session
from wengert.compiler.frontend.core.source import Definition, own_nodes_of, yields_in
from wengert.compiler.frontend.core.values import Flag, NotConstantError
from wengert.compiler.frontend.datamodel.containers import items_of
from wengert.compiler.frontend.interpreter import loops
from wengert.compiler.frontend.interpreter.expressions import unsupported
from wengert.compiler.frontend.interpreter.statements import StatementInterpreter
from wengert.compiler.frontend.interpreter.with_statement import across_yields

_END = object()


class GeneratorInterpreter(StatementInterpreter):
    def run(self, definition: Definition) -> StagedGenerator:
        plain = {statement.value for statement in own_nodes_of(definition, ast.Expr)}
        for node in yields_in(definition):
            self.at(node)
            if node not in plain:
                raise unsupported("using the value of a `yield`", "pass that value in as an argument")
        assert isinstance(definition, ast.FunctionDef)

        def drive(consumer: Frame, visit: Visit) -> None:
            self.consumer, self.visit = consumer, visit
            with changed(depth=session().depth + 1):
                StatementInterpreter.run(self, definition)

        self.items_made = StagedGenerator(drive, _nested(self.steps(definition.body)), is_filtered=False)
        return self.items_made

    def manage(self, node: ast.With, manager: object, body: Callable[[object], None]) -> None:
        if yields_in(node) and not self.items_made.sees_exceptions:
            with across_yields(manager):
                body(None)
        else:
            super().manage(node, manager, body)

    def execute(self, node: ast.stmt) -> None:
        match node:
            # The loop's body stands in place of the `yield`, and a handler here must not see what that raises.
            case ast.Try() | ast.Match() if yields_in(node) and not self.items_made.sees_exceptions:
                raise unsupported("`yield` inside `try` or `match`", "keep the item in a variable, and yield it after")
            case ast.Expr(ast.Yield(item)):
                self.hand_over(item and self.evaluate(item))
            case ast.Expr(ast.YieldFrom(source)):
                loops.for_each(self.frame, self.evaluate(source), self.hand_over)
            case _:
                super().execute(node)

    def throw(self, node: ast.stmt, *given: object) -> None:
        """A `StopIteration` that leaves a generator becomes a `RuntimeError`."""
        handler_context, cls = (
            session().handler_context,
            given[0] if isinstance(given[0], type) else call(type, given[0]),
        )
        if issubclass(cls, StopIteration) and not (handler_context and handler_context.frame is self.frame):
            given = call(RuntimeError, "generator raised StopIteration"), given[0]
        super().throw(node, *given)

    def hand_over(self, item: object) -> None:
        """Run an iteration of the consumer's loop. Where that leaves the loop, the generator returns."""
        loops.set_exit(self.consumer, False, False, False)
        loops.run_iteration(self.consumer, lambda: self.visit(item))
        has_left = self.consumer.stopped.value
        loops.set_exit(self.frame, has_left, has_left, has_left)

    def steps(self, statements: Sequence[ast.stmt]) -> Iterator[object]:
        for node in statements:
            self.at(node)
            match node:
                case ast.Expr(ast.Yield(item)):
                    yield item and self.evaluate(item)
                case ast.Expr(ast.YieldFrom(source)):
                    yield from items_of(self.evaluate(source))
                case ast.If() if yields_in(node):
                    yield from self.steps(node.body if _known(self.test(node.test)) else node.orelse)
                case ast.For() | ast.While() if yields_in(node):
                    yield from self.loop_steps(node)
                case ast.With([ast.withitem(manager, None)]) if yields_in(node):
                    with across_yields(self.evaluate(manager)):
                        yield from self.steps(node.body)
                case ast.With() if yields_in(node):
                    raise unsupported("`yield` inside this `with`", "keep the item in a variable, and yield it after")
                case _:
                    self.execute(node)
            if _known(self.frame.stopped.value):
                return

    def loop_steps(self, node: ast.For | ast.While) -> Iterator[object]:
        frame = self.frame
        if isinstance(node, ast.For):
            items = items_of(self.evaluate(node.iter))
        else:
            items = iter(lambda: _known(self.test(node.test)), False)
        for item in counted(items):
            if isinstance(node, ast.For):
                self.assign(node.target, item)
            yield from self.steps(node.body)
            broke, returned = frame.broke.value, frame.returned.value
            loops.set_exit(frame, returned, returned, returned)
            if _known(broke):
                return
        yield from self.steps(node.orelse)


def _nested(items: Iterator[object]) -> Iterator[object]:
    """Each step counts as a call, so that endless recursion is found."""
    while True:
        with changed(depth=session().depth + 1):
            item = next(items, _END)
        if item is _END:
            return
        yield item


def _known(flag: Flag) -> bool:
    if isinstance(flag, bool):
        return flag
    if (found := known_value(flag, pins="biu")) is UNKNOWN:
        raise NotConstantError(
            "this generator is stepped item by item, but which `yield` comes next is known only at run time",
            "go through it with a `for` loop of its own, or make it a list first",
        )
    return bool(found)
