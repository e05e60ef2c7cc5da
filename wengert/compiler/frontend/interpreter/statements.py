"""Running statements.

`break`, `continue` and `return` set flags in the frame, and the code after them runs where those are not set.
"""

import ast
from collections.abc import Callable, Sequence
from importlib.util import resolve_name
from typing import Any

from wengert.compiler.frontend.control.regions import branch
from wengert.compiler.frontend.core.exceptions import RaisedError, Thrown, emit_failure
from wengert.compiler.frontend.core.scopes import usable
from wengert.compiler.frontend.core.session import RetryMode, call, changed, session
from wengert.compiler.frontend.core.source import Definition, assigned_names, loops_inside, may_leave, own_nodes_of
from wengert.compiler.frontend.core.values import Flag
from wengert.compiler.frontend.datamodel import containers, objects
from wengert.compiler.frontend.datamodel.operators import negate, operate_in_place
from wengert.compiler.frontend.interpreter import loops, match, try_except
from wengert.compiler.frontend.interpreter.expressions import OPERATORS, ExpressionInterpreter, unsupported
from wengert.compiler.frontend.interpreter.with_statement import run_with
from wengert.errors import CompileError
from wengert.library.support.stand_ins import StandIn

_REMEDIES: dict[type[ast.stmt], tuple[str, str]] = {
    ast.TryStar: ("`except*`", "use a plain `except`"),
    ast.Raise: ("a bare `raise` outside a handler", "name the exception"),
    ast.ClassDef: ("a class definition", "define the class outside the function"),
}


class StatementInterpreter(ExpressionInterpreter):
    def run(self, definition: Definition) -> object:
        """The result of the function's body."""
        if isinstance(definition, ast.Lambda):
            return self.evaluate(definition.body)
        frame, start = self.frame, session().journal.tick()
        self.block(definition.body)
        loops.unless_stopped(frame, lambda: self.leave(None))
        loops.rejoin(frame, start)
        self.at([definition, *own_nodes_of(definition, ast.Return)][-1])
        return usable(frame.result.value, "the result")

    def block(self, statements: Sequence[ast.stmt]) -> None:
        pending, state = list(reversed(statements)), session()
        is_survey = RetryMode.SURVEY in state.retry_modes and not (state.dependency or self.frame.outside.is_library)

        def run_until_jump() -> None:
            while pending and self.frame.stopped.value is False:
                statement = pending.pop()
                self.at(statement)
                self.survey(statement) if is_survey else self.execute(statement)

        while pending and self.frame.stopped.value is not True:
            loops.unless_stopped(self.frame, run_until_jump)

    def survey(self, node: ast.stmt) -> None:
        """Execute a statement, and go on whatever a guess at a result has made of it."""
        try:
            self.execute(node)
        except (CompileError, ArithmeticError, AttributeError, LookupError, NameError, TypeError, ValueError):
            if not session().unsupported:
                raise
            for target in node.targets if isinstance(node, ast.Assign) else ():
                for name in assigned_names(target) & self.frame.variables.keys():
                    self.frame.assign(name, session().guess)

    def leave(self, result: object) -> None:
        session().journal.assign(self.frame.result, result)
        loops.set_exit(self.frame, True, True, True)

    def execute(self, node: ast.stmt) -> None:
        frame = self.frame
        match node:
            case ast.Expr():
                self.evaluate(node.value)
            case ast.Assign():
                value = self.evaluate(node.value)
                for target in node.targets:
                    self.assign(target, value)
            case ast.AnnAssign():
                if node.value is not None:
                    self.assign(node.target, self.evaluate(node.value))
            case ast.AugAssign():
                self.augment(node)
            case ast.Return():
                self.leave(node.value and self.evaluate(node.value))
            case ast.Break() | ast.Continue():
                loops.set_exit(frame, True, isinstance(node, ast.Break), False)
            case ast.If():
                self.choose(node, lambda: self.block(node.body), lambda: self.block(node.orelse), frame)
            case ast.For() | ast.While():
                self.loop(node)
            case ast.Match():
                self.cases(self.evaluate(node.subject), node.cases)
            case ast.FunctionDef():
                decorators, function = [self.evaluate(d) for d in node.decorator_list], self.closure(node)
                for decorator in reversed(decorators):
                    function = call(decorator, function)
                frame.assign(node.name, function)
            case ast.Raise(exc=ast.expr() as exception):
                with changed(is_raising=True):
                    parts = [self.evaluate(part) for part in (exception, node.cause) if part]
                self.throw(node, *parts)
            case ast.Raise() if session().handled:
                try_except.throw_again(session().handled)
            case ast.Try():
                try_except.run_try(self, node)
            case ast.Assert():
                if __debug__:
                    branch(negate(self.test(node.test)), lambda: self.fail(node), lambda: None)
            case ast.Delete():
                self.delete(node.targets)
            case ast.Import() | ast.ImportFrom():
                self.load(node)
            case ast.Global():
                frame.declared_global.update(node.names)
            case ast.With():
                self.enter(node, node.items)
            case ast.Pass() | ast.Nonlocal():
                pass
            case _:
                self.at(node)
                raise unsupported(
                    *_REMEDIES.get(type(node), ("this statement", "move it outside the compiled function"))
                )

    def enter(self, node: ast.With, items: Sequence[ast.withitem]) -> None:
        frame, start = self.frame, session().journal.tick()
        (item, *others), sites = items, session().sites

        def body(value: object) -> None:
            if item.optional_vars:
                self.assign(item.optional_vars, value)
            self.enter(node, others) if others else self.block(node.body)
            if frame.is_captured:  # the exit may read these variables, on the paths that have jumped too
                loops.rejoin(frame, start)
            session().move_to(sites)

        self.apply(item.context_expr, self.manage, node, self.evaluate(item.context_expr), body)

    def manage(self, node: ast.With, manager: object, body: Callable[[object], None]) -> None:
        run_with(manager, body)

    def augment(self, node: ast.AugAssign) -> None:
        target = node.target

        def updated(current: object) -> object:
            return self.apply(node, operate_in_place, OPERATORS[type(node.op)], current, self.evaluate(node.value))

        if isinstance(target, ast.Name):
            self.assign(target, updated(self.evaluate(target)))
            return
        owner = self.evaluate(target.value)
        if isinstance(target, ast.Subscript):
            key = self.evaluate(target.slice)
            if (
                isinstance(node.op, ast.Add | ast.Sub)
                and isinstance(owner, StandIn)
                and hasattr(type(owner), "_add_to_item")
            ):
                change = self.evaluate(node.value), isinstance(node.op, ast.Sub)
                self.apply(node, objects.call_method, owner, "_add_to_item", key, *change)
            else:
                after = updated(self.apply(target, containers.get_item, owner, key))
                self.apply(target, containers.set_item, owner, key, after)
        else:
            after = updated(self.apply(target, objects.get_attribute, owner, target.attr))
            self.apply(target, objects.set_attribute, owner, target.attr, after)
        self.name(owner, target.value)

    def loop(self, node: ast.For | ast.While) -> None:
        frame = self.frame

        def visit(item: object) -> None:
            assert isinstance(node, ast.For)
            self.assign(node.target, item)
            self.block(node.body)

        iterable = self.evaluate(node.iter) if isinstance(node, ast.For) else None
        self.at(node)
        frame.loops += 1
        around, frame.may_leave_loop = frame.may_leave_loop, may_leave(node)
        try:
            if isinstance(node, ast.For):
                loops.for_each(frame, iterable, visit, loops_inside(node))
            else:
                loops.while_true(frame, lambda: self.test(node.test), lambda: self.block(node.body))
        finally:
            frame.loops, frame.may_leave_loop = frame.loops - 1, around
        broke, returned = frame.broke.value, frame.returned.value
        if _never_ends(node):
            broke = returned = True
        loops.set_exit(frame, returned, returned, returned)

        def finished() -> None:
            loops.set_exit(frame, False, False, False)
            self.block(node.orelse)

        if node.orelse:
            branch(broke, lambda: None, finished, frame)

    def cases(self, subject: object, cases: Sequence[ast.match_case]) -> None:
        if not cases:
            return
        case, matcher = cases[0], match.Matcher(self, cases[0].pattern)

        def guarded(guard: ast.expr) -> Flag:
            matcher.bind()
            return self.test(guard)

        def chosen() -> None:
            matcher.bind()
            self.block(case.body)

        matched = matcher.matches(case.pattern, subject)
        if (guard := case.guard) is not None:
            matched = branch(matched, lambda: guarded(guard), lambda: False)
        branch(matched, chosen, lambda: self.cases(subject, cases[1:]), self.frame)

    def throw(self, node: ast.stmt, *given: Any) -> None:
        """Raise an exception, from a cause if that is given too."""
        self.at(node)
        exception, *causes = (call(part) if isinstance(part, type) else part for part in given)
        if not all(isinstance(part, Thrown) for part in (exception, *(c for c in causes if c is not None))):
            raise unsupported("raising an exception that was made elsewhere", "make it in the `raise` statement")
        if exception.cls is CompileError:  # the library refuses, which no handler may see
            if self.frame.result.born >= session().journal.region_start and not exception.operands:
                raise exception.run(iter(()))  # every call reaches it, so it is raised now
            emit_failure(RaisedError(exception))
            raise RaisedError(None)
        raise RaisedError(exception.caused_by(*causes) if causes else exception)

    def fail(self, node: ast.Assert) -> None:
        self.throw(node, call(AssertionError, *([self.evaluate(node.msg)] if node.msg else [])))

    def delete(self, targets: Sequence[ast.expr]) -> None:
        for target in targets:
            match target:
                case ast.Name():
                    self.at(target)
                    self.frame.unbind(target.id)
                case ast.Subscript():
                    self.apply(target, containers.delete_item, self.evaluate(target.value), self.evaluate(target.slice))
                case ast.Attribute():
                    self.apply(target, objects.delete_attribute, self.evaluate(target.value), target.attr)
                case ast.Tuple() | ast.List():
                    self.delete(target.elts)

    def load(self, node: ast.Import | ast.ImportFrom) -> None:
        inputs = session().inputs
        for alias in node.names:
            if isinstance(node, ast.ImportFrom):
                package = self.frame.outside.function.__globals__.get("__package__")
                module = inputs.imported(resolve_name("." * node.level + (node.module or ""), package), alias.name)
                if not call(hasattr, module, alias.name):
                    raise ImportError(f"cannot import name {alias.name!r} from {module.__name__!r}")
                self.frame.assign(alias.asname or alias.name, objects.get_attribute(module, alias.name))
            else:
                module, top = inputs.imported(alias.name), alias.name.partition(".")[0]
                self.frame.assign(alias.asname or top, module if alias.asname else inputs.imported(top))


def _never_ends(node: ast.For | ast.While) -> bool:
    """Whether only `return` or `raise` can leave the loop."""

    def breaks(inner: ast.AST) -> bool:
        children = inner.orelse if isinstance(inner, ast.For | ast.While) else ast.iter_child_nodes(inner)
        return isinstance(inner, ast.Break) or any(map(breaks, children))

    endless = isinstance(node, ast.While) and isinstance(node.test, ast.Constant) and bool(node.test.value)
    return endless and not any(map(breaks, node.body))
