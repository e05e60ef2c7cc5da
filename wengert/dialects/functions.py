"""Functions and calls. There is no recursion, so a function is always defined before its callers."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any, Self, TypeVar

from xdsl.dialects.builtin import LocationAttr, ModuleOp
from xdsl.ir import OpTraits
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove

from wengert.dialects.builder import Builder, emit, region
from wengert.dialects.dataflow import Dataflow
from wengert.dialects.ir import Body, Effect, Op, Parameter, Value, expect, types_of
from wengert.dialects.parameters import ParameterAttr
from wengert.dialects.types import Type

T = TypeVar("T")


def _defined(parser: Parser) -> dict[str, "FuncOp"]:
    """The functions that a parser has read so far."""
    return vars(parser).setdefault("defined_functions", {})


class FuncOp(Op):
    name = "wg.func"
    traits = OpTraits(lambda: (IsolatedFromAbove(),))
    region_count = 1
    symbol = Parameter[str]()

    def variant(self, key: Hashable, build: Callable[[], T]) -> T:
        """Something derived from this function, such as its derivative, built once for all its callers."""
        if key not in self._variants:
            self._variants[key] = build()
        return self._variants[key]

    @cached_property
    def _variants(self) -> dict[Hashable, Any]:
        return {}

    @cached_property
    def dependencies(self) -> list[tuple[int, int]]:
        """Pairs of an argument's position and the position of a result that depends on it."""
        flow, body = Dataflow(self.body), self.body
        reached = [flow.dependents([argument]) for argument in body.arguments]
        return [(i, j) for i, found in enumerate(reached) for j, y in enumerate(body.yielded) if y in found]

    def callees(self) -> list["FuncOp"]:
        return [op.callee for op in self.body.nested() if isinstance(op, Call)]

    def check(self) -> None:
        expect("a function that captures", [], self.body.captures())

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_symbol_name(self.symbol)
        printer.print_string("" if self.body.args else " ")
        self.body.print(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        symbol = parser.parse_symbol_name().data
        op = _defined(parser)[symbol] = cls.make((), (), {"symbol": symbol}, [Body.parse(parser)])
        return op


def function(
    symbol: str,
    types: Sequence[Type],
    build: Callable[[Sequence[Value]], Sequence[Value]],
    location: LocationAttr | None = None,
) -> FuncOp:
    with Builder(location):
        return FuncOp.make((), (), {"symbol": symbol}, [region(types, build)], location)


class Call(Op):
    name = "wg.call"
    callee = Parameter[FuncOp]()

    @cached_property
    def effect(self) -> Effect:
        return self.callee.effect

    def check(self) -> None:
        expect("operands of type", types_of(self.callee.body.arguments), types_of(self.inputs))
        expect("results of type", types_of(self.callee.body.yielded), types_of(self.outputs))

    def flows(self) -> Iterable[tuple[Value, Value]]:
        inputs, outputs = self.inputs, self.outputs
        return [(inputs[i], outputs[j]) for i, j in self.callee.dependencies]

    @classmethod
    def parsed(
        cls,
        parser: Parser,
        inputs: list[Value],
        types: list[Type],
        parameters: dict[str, Any],
        bodies: list[Body],
    ) -> Self:
        callee = _defined(parser).get(parameters.get("callee", ""))
        if callee is None:
            parser.raise_error("expected a callee that is defined above")
        return cls.make(inputs, types, {**parameters, "callee": callee})


def call(callee: FuncOp, arguments: Sequence[Value]) -> Sequence[Value]:
    return emit(Call, arguments, types_of(callee.body.yielded), {"callee": callee})


def contains(body: Body, wanted: Callable[[Op], bool]) -> bool:
    """Whether such an op is inside `body`, or inside a function that it calls."""
    return any(wanted(op) or (isinstance(op, Call) and contains(op.callee.body, wanted)) for op in body.nested())


def reachable(roots: Iterable[FuncOp]) -> list[FuncOp]:
    """These functions and all that they call, callees first, each under a symbol of its own."""
    ordered: dict[FuncOp, None] = {}
    taken: set[str] = set()

    def visit(found: FuncOp) -> None:
        if found not in ordered:
            for callee in found.callees():
                visit(callee)
            ordered[found] = None

    for root in roots:
        visit(root)
    for found in reversed(ordered):
        symbol, serial = found.symbol, 1
        while symbol in taken:
            symbol, serial = f"{found.symbol}_{serial}", serial + 1
        taken.add(symbol)
        found.properties["symbol"] = ParameterAttr(symbol)
    return list(ordered)


def module_of(roots: Iterable[FuncOp]) -> ModuleOp:
    """An xDSL module of these functions and their callees, which leave any module that they were in."""
    members = reachable(roots)
    for member in members:
        if member.parent is not None:
            member.parent.detach_op(member)
    return ModuleOp(list(members))
