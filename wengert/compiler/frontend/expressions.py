"""Evaluating expressions. What is known at compile time is computed, and the rest is staged."""

import ast
from collections.abc import Callable, Sequence
from typing import Any

from wengert.compiler.frontend import containers, loops, objects
from wengert.compiler.frontend.control import branch
from wengert.compiler.frontend.deferred import text
from wengert.compiler.frontend.operators import contains, identical, negate, operate, truth
from wengert.compiler.frontend.scopes import Closure, Frame, default_nodes
from wengert.compiler.frontend.session import call, session
from wengert.compiler.frontend.source import Comprehension, Definition, assigned_names
from wengert.compiler.frontend.values import Array, Scalar
from wengert.dialects.ir import Value
from wengert.errors import CompileError, Site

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

_CONVERSIONS: dict[int, Callable[[Any], Any]] = {
    -1: lambda x: x,
    ord("s"): str,
    ord("r"): repr,
    ord("a"): ascii,
}


def unsupported(what: str, remedy: str) -> CompileError:
    return CompileError(f"{what} is not supported in compiled code", remedy)


class Expressions:
    """`callers` are the user's calls that led to the frame. A library function adds no site of its own."""

    def __init__(self, frame: Frame, callers: tuple[Site, ...]) -> None:
        self.frame = frame
        self.callers = callers

    def at(self, node: ast.expr | ast.stmt | ast.pattern) -> None:
        outside = self.frame.outside
        here = Site(outside.function.__code__.co_filename, node.lineno, node.col_offset + 1, self.frame.name)
        session().move_to(self.callers if outside.is_library else (*self.callers, here))

    def evaluate(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant():
                return node.value
            case ast.Name():
                self.at(node)
                return self.frame.lookup(node.id)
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
            case ast.Call():
                return self.call(node)
            case ast.Compare():
                return self.compare(node, self.evaluate(node.left), 0)
            case ast.BoolOp():
                return self.connect(node, node.values, self.evaluate)
            case ast.IfExp():
                test = self.test(node.test)
                return self.apply(
                    node, branch, test, lambda: self.evaluate(node.body), lambda: self.evaluate(node.orelse)
                )
            case ast.Tuple():
                return tuple(self.items(node.elts))
            case ast.List():
                return session().journal.created(self.items(node.elts))
            case ast.Set():
                return session().journal.created(set(map(containers.hashable, self.items(node.elts))))
            case ast.Dict():
                return session().journal.created(self.entries(node.keys, node.values))
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                return self.comprehension(node)
            case ast.Lambda():
                return self.closure(node)
            case ast.NamedExpr():
                self.assign(node.target, value := self.evaluate(node.value))
                return value
            case ast.JoinedStr():
                return text(lambda *parts: "".join(parts), *map(self.evaluate, node.values))
            case ast.FormattedValue():
                spec, convert = (
                    self.evaluate(node.format_spec) if node.format_spec else "",
                    _CONVERSIONS[node.conversion],
                )
                return text(lambda value, spec: format(convert(value), spec), self.evaluate(node.value), spec)
        self.at(node)
        raise unsupported(
            "a generator function" if "Yield" in type(node).__name__ else "this expression",
            "build a list instead",
        )

    def apply(self, node: ast.expr | ast.stmt, function: Callable[..., Any], *operands: Any) -> Any:
        self.at(node)
        return function(*operands)

    def test(self, node: ast.expr) -> Any:
        """The truth of an expression. Where only that matters, the operands of `and` and `or` may differ in type."""
        if isinstance(node, ast.BoolOp):
            return self.connect(node, node.values, self.test)
        return self.apply(node, truth, self.evaluate(node))

    def connect(self, node: ast.BoolOp, operands: Sequence[ast.expr], evaluate: Callable[[ast.expr], Any]) -> Any:
        first = evaluate(operands[0])
        if len(operands) == 1:
            return first
        holds = self.apply(node, truth, first)
        goes_on = holds if isinstance(node.op, ast.And) else negate(holds)
        return branch(goes_on, lambda: self.connect(node, operands[1:], evaluate), lambda: first)

    def compare(self, node: ast.Compare, left: Any, position: int) -> Any:
        right, kind = self.evaluate(node.comparators[position]), node.ops[position]
        self.at(node)
        if isinstance(kind, ast.Is | ast.IsNot | ast.In | ast.NotIn):
            result = identical(left, right) if isinstance(kind, ast.Is | ast.IsNot) else contains(right, left)
            result = negate(result) if isinstance(kind, ast.IsNot | ast.NotIn) else result
        else:
            result = operate(OPERATORS[type(kind)], left, right)
        if position + 1 == len(node.ops):
            return result
        return branch(truth(result), lambda: self.compare(node, right, position + 1), lambda: result)

    def items(self, nodes: Sequence[ast.expr]) -> list[Any]:
        found: list[Any] = []
        for node in nodes:
            found += (
                containers.items_of(self.evaluate(node.value))
                if isinstance(node, ast.Starred)
                else [self.evaluate(node)]
            )
        return found

    def entries(self, keys: Sequence[ast.expr | None], values: Sequence[ast.expr]) -> dict[Any, Any]:
        found: dict[Any, Any] = {}
        for key, value in zip(keys, values, strict=True):
            found.update(
                {containers.hashable(self.evaluate(key)): self.evaluate(value)} if key else self.evaluate(value)
            )
        return found

    def call(self, node: ast.Call) -> Any:
        function, args = self.evaluate(node.func), self.items(node.args)
        kwargs: dict[str, Any] = {}
        for keyword in node.keywords:
            given = {keyword.arg: self.evaluate(keyword.value)} if keyword.arg else self.evaluate(keyword.value)
            if repeated := kwargs.keys() & given.keys():
                raise TypeError(f"got multiple values for keyword argument {repeated.pop()!r}")
            kwargs.update(given)
        if function is super:
            receiver = self.frame.outside.function.__code__.co_varnames[0]
            return objects.Super(*(args or (self.frame.lookup("__class__"), self.frame.lookup(receiver))))
        self.at(node)
        return call(function, *args, **kwargs)

    def closure(self, node: Definition) -> Closure:
        self.frame.is_captured = True
        defaults = {name: self.evaluate(default) for name, default in default_nodes(node.args).items()}
        return Closure(node, self.frame.outside, self.frame, defaults)

    def comprehension(self, node: Comprehension) -> Any:
        """A generator expression is evaluated at once, like the others."""
        names = [name for clause in node.generators for name in assigned_names(clause.target)]
        inner = Expressions(Frame(names, self.frame.name, self.frame.outside, self.frame), self.callers)
        found: Any = session().journal.created({} if isinstance(node, ast.DictComp) else [])

        def clause(position: int, conditions: Sequence[ast.expr]) -> None:
            if conditions:
                branch(inner.test(conditions[0]), lambda: clause(position, conditions[1:]), lambda: None)
            elif position < len(node.generators):
                generator = node.generators[position]

                def visit(item: Any) -> None:
                    inner.assign(generator.target, item)
                    clause(position + 1, generator.ifs)

                iterable = (inner if position else self).evaluate(generator.iter)
                self.apply(node, loops.for_each, inner.frame, iterable, visit)
            elif isinstance(node, ast.DictComp):
                containers.set_item(found, inner.evaluate(node.key), inner.evaluate(node.value))
            else:
                call(found.append, inner.evaluate(node.elt))

        clause(0, ())
        if isinstance(node, ast.SetComp):
            return call(set, found)
        return call(iter, found) if isinstance(node, ast.GeneratorExp) else found

    def assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name():
                self.apply(target, self.frame.assign, target.id, value)
                name_value(value, target.id if not self.frame.outside.is_library else None)
            case ast.Attribute():
                self.apply(target, objects.set_attribute, self.evaluate(target.value), target.attr, value)
            case ast.Subscript():
                self.apply(target, containers.set_item, self.evaluate(target.value), self.evaluate(target.slice), value)
            case ast.Tuple() | ast.List():
                self.at(target)
                for part, item in zip(
                    target.elts, _unpacked(target.elts, list(containers.items_of(value))), strict=True
                ):
                    self.assign(part.value if isinstance(part, ast.Starred) else part, item)


def name_value(thing: Any, name: str | None) -> None:
    """Let the IR show the user's name for a value."""
    value = (
        thing.cell.value
        if isinstance(thing, Array) and not thing.steps
        else thing.value
        if isinstance(thing, Scalar)
        else None
    )
    if isinstance(value, Value) and name and name.isascii() and value.name_hint is None and value.constant is None:
        value.name_hint = name


def _unpacked(targets: Sequence[ast.expr], items: list[Any]) -> list[Any]:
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
