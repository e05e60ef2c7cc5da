"""Evaluating expressions. What is known at compile time is computed, and the rest is staged."""

import ast
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeGuard, TypeVar, cast

from wengert.compiler.frontend.control.regions import branch
from wengert.compiler.frontend.core.deferred import text
from wengert.compiler.frontend.core.folding import UNKNOWN, known_value
from wengert.compiler.frontend.core.guesses import tested
from wengert.compiler.frontend.core.inputs import refuse_foreign
from wengert.compiler.frontend.core.journal import UNBOUND
from wengert.compiler.frontend.core.scopes import Closure, Frame, default_nodes
from wengert.compiler.frontend.core.sequences import StagedGenerator, Visit
from wengert.compiler.frontend.core.session import RetryMode, call, counted, ensure, session
from wengert.compiler.frontend.core.source import Comprehension, Definition, assigned_names
from wengert.compiler.frontend.core.values import Array, Flag, Maybe, Numeric
from wengert.compiler.frontend.datamodel import containers, objects
from wengert.compiler.frontend.datamodel.operators import contains, identical, negate, operate, truth
from wengert.compiler.frontend.interpreter import loops
from wengert.dialects.ir import Value
from wengert.errors import CompileError, Site

T = TypeVar("T")

OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Invert: "invert",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Eq: "eq",
    ast.NotEq: "ne",
}

_CONVERSIONS: dict[int, Callable[[object], object]] = {
    -1: lambda x: x,
    ord("s"): str,
    ord("r"): repr,
    ord("a"): ascii,
}


def unsupported(what: str, remedy: str) -> CompileError:
    return CompileError(f"{what} is not supported in compiled code", remedy)


class ExpressionInterpreter:
    """`callers` are the user's calls that led to the frame. A library function adds no site of its own."""

    def __init__(self, frame: Frame, callers: tuple[Site, ...]) -> None:
        self.frame = frame
        self.callers = callers

    def at(self, node: ast.expr | ast.stmt | ast.pattern | ast.ExceptHandler) -> None:
        state, outside = session(), self.frame.outside
        state.in_library = outside.is_library
        if outside.is_library:
            state.move_to(self.callers)
        else:
            here = Site(outside.function.__code__.co_filename, node.lineno, node.col_offset + 1, self.frame.name)
            state.move_to((*self.callers, here))

    def evaluate(self, node: ast.expr) -> object:
        match node:
            case ast.Name():
                if (value := self.frame.plain_value(node.id)) is not UNBOUND:
                    return value
                self.at(node)
                return self.frame.lookup(node.id)
            case ast.Constant():
                return node.value
            case ast.Call():
                return self.call(node)
            case ast.BinOp():
                return self.apply(
                    node, operate, OPERATORS[type(node.op)], self.evaluate(node.left), self.evaluate(node.right)
                )
            case ast.UnaryOp(op=ast.Not()):
                return negate(self.test(node.operand))
            case ast.UnaryOp():
                return self.apply(node, operate, OPERATORS[type(node.op)], self.evaluate(node.operand))
            case ast.Attribute():
                return self.apply(node, objects.get_attribute, self.evaluate(node.value), node.attr)
            case ast.Subscript():
                return self.apply(node, containers.get_item, self.evaluate(node.value), self.evaluate(node.slice))
            case ast.Slice():
                return slice(*(part and self.evaluate(part) for part in (node.lower, node.upper, node.step)))
            case ast.Compare():
                return self.compare(node, self.evaluate(node.left), 0)
            case ast.BoolOp():
                return self.connect(node, node.values, self.evaluate)
            case ast.IfExp():
                return self.choose(node, lambda: self.evaluate(node.body), lambda: self.evaluate(node.orelse))
            case ast.Tuple():
                return tuple(self.items(node.elts))
            case ast.List():
                return session().journal.created(self.items(node.elts))
            case ast.Set():
                return session().journal.created(set(map(containers.hashable, self.items(node.elts))))
            case ast.Dict():
                return session().journal.created(self.entries(node.keys, node.values))
            case ast.GeneratorExp():
                self.frame.capture()
                return self.generator(node)
            case ast.ListComp() | ast.SetComp() | ast.DictComp():
                return self.comprehension(node)
            case ast.Lambda():
                return self.closure(node)
            case ast.NamedExpr():
                self.assign(node.target, value := self.evaluate(node.value))
                return value
            case ast.JoinedStr():
                return text(lambda *parts: "".join(parts), *map(self.evaluate, node.values))
            case ast.FormattedValue():
                value, convert = self.evaluate(node.value), _CONVERSIONS[node.conversion]
                spec = self.evaluate(node.format_spec) if node.format_spec else ""
                return text(lambda value, spec: format(convert(value), spec), value, spec)
        self.at(node)
        raise unsupported("this expression", "move it outside the compiled function")

    def apply(self, node: ast.expr | ast.stmt, function: Callable[..., T], *operands: object) -> T:
        self.at(node)
        try:
            return function(*operands)
        except (AttributeError, TypeError):
            refuse_foreign(operands)
            raise

    def test(self, node: ast.expr) -> Flag:
        """The truth of an expression. Where only that matters, the operands of `and` and `or` may differ in type."""
        if isinstance(node, ast.BoolOp):
            return self.connect(node, node.values, self.test)
        holds = self.apply(node, truth, self.evaluate(node))
        if (
            RetryMode.PIN_CONDITIONS in session().retry_modes
            and (found := known_value(holds, pins="biu")) is not UNKNOWN
        ):
            return found
        return tested(holds)

    def choose(
        self,
        node: ast.If | ast.IfExp,
        then: Callable[[], object],
        otherwise: Callable[[], object],
        frame: Frame | None = None,
    ) -> object:
        """A branch. Where its test has shown that an optional variable is not `None`, it stops being optional."""
        holds = self.test(node.test)
        match node.test:
            case ast.Compare(ast.Name(name), [ast.Is()], [ast.Constant(None)]):
                otherwise = self._narrowed(name, otherwise)
            case ast.Compare(ast.Name(name), [ast.IsNot()], [ast.Constant(None)]):
                then = self._narrowed(name, then)
        return self.apply(node, branch, holds, then, otherwise, frame)

    def _narrowed(self, name: str, arm: Callable[[], object]) -> Callable[[], object]:
        def run() -> object:
            if name in self.frame.variables and isinstance(value := self.frame.lookup(name), Maybe):
                self.frame.assign(name, value.payload)
            return arm()

        return run

    def connect(self, node: ast.BoolOp, operands: Sequence[ast.expr], evaluate: Callable[[ast.expr], object]) -> Any:
        first = evaluate(operands[0])
        if len(operands) == 1:
            return first
        holds = self.apply(node, truth, first)
        goes_on = holds if isinstance(node.op, ast.And) else negate(holds)
        return branch(goes_on, lambda: self.connect(node, operands[1:], evaluate), lambda: first)

    def compare(self, node: ast.Compare, left: object, position: int) -> object:
        operand, kind = node.comparators[position], node.ops[position]
        if isinstance(kind, ast.In | ast.NotIn) and _is_set_of_constants(operand):
            right: object = {cast(ast.Constant, item).value for item in operand.elts}  # whose order never shows
        else:
            right = self.evaluate(operand)
        if isinstance(kind, ast.Is | ast.IsNot):
            result = self.apply(node, identical, left, right)
        elif isinstance(kind, ast.In | ast.NotIn):
            result = self.apply(node, contains, right, left)
        else:
            result = self.apply(node, operate, OPERATORS[type(kind)], left, right)
        result = negate(result) if isinstance(kind, ast.IsNot | ast.NotIn) else result
        if position + 1 == len(node.ops):
            return result
        return branch(truth(result), lambda: self.compare(node, right, position + 1), lambda: result)

    def items(self, nodes: Sequence[ast.expr]) -> list[object]:
        found: list[object] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                found += self.apply(node, containers.items_of, self.evaluate(node.value))
            else:
                found.append(self.evaluate(node))
        return found

    def entries(self, keys: Sequence[ast.expr | None], values: Sequence[ast.expr]) -> dict[object, object]:
        found: dict[object, object] = {}
        for key, value in zip(keys, values, strict=True):
            if key is None:
                found.update(self.apply(value, containers.entries_of, self.evaluate(value)))
            else:
                found.update({containers.hashable(self.evaluate(key)): self.evaluate(value)})
        return found

    def call(self, node: ast.Call) -> object:
        function, args, kwargs = self.evaluate(node.func), self.items(node.args), self.keywords(node)
        self.at(node)
        if function is super:
            return objects.Super(*(args or self._implicit_super()))
        if (function is globals or function is locals or function is vars) and not (args or kwargs):
            return self._globals() if function is globals else self._locals()
        return call(function, *args, **kwargs)

    def _globals(self) -> object:
        namespace = self.frame.outside.function.__globals__
        if getattr(module := sys.modules.get(namespace.get("__name__", "")), "__dict__", None) is not namespace:
            raise unsupported("globals() of a function that belongs to no module", "use the variables by name")
        return objects.get_attribute(module, "__dict__")

    def _locals(self) -> dict[str, object]:
        """In the order in which Python numbers the variables, which is known only of a function from outside."""
        frame, code = self.frame, self.frame.outside.function.__code__
        if frame.parent is not None or code.co_freevars:
            raise unsupported("locals() of an inner function or a comprehension", "write out the dict")
        names = [name for name in dict.fromkeys((*code.co_varnames, *code.co_cellvars)) if name in frame.variables]
        return session().made({name: frame.lookup(name) for name in names if frame.is_bound(name)})

    def keywords(self, node: ast.Call) -> dict[str, object]:
        kwargs: dict[str, object] = {}
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            given = {keyword.arg: value} if keyword.arg else self.apply(keyword.value, containers.entries_of, value)
            if repeated := kwargs.keys() & given.keys():
                raise TypeError(f"got multiple values for keyword argument {repeated.pop()!r}")
            kwargs.update(given)
        return kwargs

    def _implicit_super(self) -> tuple[Any, object]:
        receiver = self.frame.outside.function.__code__.co_varnames[0]
        return self.frame.lookup("__class__"), self.frame.lookup(receiver)

    def closure(self, node: Definition) -> Closure:
        self.frame.capture()
        defaults = {name: self.evaluate(default) for name, default in default_nodes(node.args).items()}
        return Closure(node, self.frame.outside, self.frame, defaults)

    def generator(self, node: Comprehension) -> StagedGenerator:
        """The items of a comprehension. As in Python, only its first iterable is evaluated at once."""
        clauses, first = node.generators, self.evaluate(node.generators[0].iter)
        element = ast.Tuple([node.key, node.value]) if isinstance(node, ast.DictComp) else node.elt

        def new_scope() -> ExpressionInterpreter:
            names = [name for clause in clauses for name in assigned_names(clause.target)]
            return ExpressionInterpreter(Frame(names, self.frame.name, self.frame.outside, self.frame), self.callers)

        def drive(frame: Frame, visit: Visit) -> None:
            inner = new_scope()

            def go_on(position: int, conditions: Sequence[ast.expr]) -> None:
                if conditions:
                    branch(inner.test(conditions[0]), lambda: go_on(position, conditions[1:]), lambda: None, frame)
                elif position < len(clauses):
                    iterable = inner.evaluate(clauses[position].iter) if position else first
                    self.apply(
                        node, loops.for_each, frame, iterable, partial(take, position), len(clauses) - 1 - position
                    )
                else:
                    visit(inner.evaluate(element))

            def take(position: int, item: object) -> None:
                inner.assign(clauses[position].target, item)
                go_on(position + 1, clauses[position].ifs)

            go_on(0, ())

        def items(inner: ExpressionInterpreter, position: int) -> Iterator[object]:
            if position == len(clauses):
                yield inner.evaluate(element)
                return
            clause = clauses[position]
            for item in counted(containers.items_of(inner.evaluate(clause.iter) if position else first)):
                inner.assign(clause.target, item)
                if all(operator.index(inner.test(condition)) for condition in clause.ifs):
                    yield from items(inner, position + 1)

        return StagedGenerator(drive, items(new_scope(), 0), any(clause.ifs for clause in clauses))

    def comprehension(self, node: ast.ListComp | ast.SetComp | ast.DictComp) -> object:
        items, frame = self.generator(node), Frame((), self.frame.name, self.frame.outside, None)
        frame.may_leave_loop = False
        if isinstance(node, ast.DictComp):
            entries = session().journal.created(dict[object, object]())
            items.drive(frame, lambda entry: containers.set_item(entries, *entry))
            return entries
        found = session().journal.created(list[object]())
        items.drive(frame, partial(call, found.append))
        return call(set, found) if isinstance(node, ast.SetComp) else found

    def assign(self, target: ast.expr, value: object) -> None:
        match target:
            case ast.Name():
                self.apply(target, self.frame.assign, target.id, value)
                self.name(value, target)
            case ast.Attribute():
                self.apply(target, objects.set_attribute, self.evaluate(target.value), target.attr, value)
            case ast.Subscript():
                owner = self.evaluate(target.value)
                self.apply(target, containers.set_item, owner, self.evaluate(target.slice), value)
                self.name(owner, target.value)
            case ast.Tuple() | ast.List():
                self.at(target)
                items = _unpacked(target.elts, _items_for(target.elts, value))
                for part, item in zip(target.elts, items, strict=True):
                    self.assign(part.value if isinstance(part, ast.Starred) else part, item)

    def name(self, thing: object, variable: ast.expr) -> None:
        """Let the IR show the user's name for a value."""
        if (
            not isinstance(thing, Numeric)
            or (isinstance(thing, Array) and thing.steps)
            or self.frame.outside.is_library
        ):
            return
        value = thing.cell.value if isinstance(thing, Array) else thing.value
        is_nameless = isinstance(value, Value) and value.name_hint is None and value.constant is None
        if is_nameless and isinstance(variable, ast.Name) and variable.id.isascii():
            value.name_hint = variable.id


def _items_for(targets: Sequence[ast.expr], value: object) -> list[object]:
    """An array of run-time length must have a row for each target."""
    has_star = any(isinstance(target, ast.Starred) for target in targets)
    if has_star or not (isinstance(value, Array) and value.ndim and isinstance(length := value.lengths[0], Value)):
        return list(containers.items_of(value))
    count = len(targets)
    ensure(length >= count, ValueError, "not enough values to unpack (expected {}, got {})", count, length)
    ensure(length <= count, ValueError, "too many values to unpack (expected {})", count)
    return [value.row(k) for k in range(count)]


def _unpacked(targets: Sequence[ast.expr], items: list[object]) -> list[object]:
    star = next((k for k, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
    needed = len(targets) - (star is not None)
    if len(items) < needed:
        raise ValueError(f"not enough values to unpack (expected {needed}, got {len(items)})")
    if star is None:
        if len(items) > needed:
            raise ValueError(f"too many values to unpack (expected {needed})")
        return items
    end = star + len(items) - needed
    return [*items[:star], session().journal.created(items[star:end]), *items[end:]]


def _is_set_of_constants(node: ast.expr) -> TypeGuard[ast.Set]:
    return isinstance(node, ast.Set) and all(isinstance(item, ast.Constant) for item in node.elts)
