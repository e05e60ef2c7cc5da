"""Functions and calls. There is no recursion, so a function is always defined before its callers."""

from collections.abc import Callable, Hashable, Iterable, Sequence, Set
from functools import cached_property
from typing import Any, Self, TypeVar, cast

from xdsl.dialects.builtin import LocationAttr, ModuleOp, StringAttr, SymbolRefAttr, UnitAttr
from xdsl.ir import Block, Operation, OpTraits, SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import EffectInstance, IsolatedFromAbove, SymbolOpInterface
from xdsl.utils.exceptions import VerifyException

from wengert.dialects import syntax
from wengert.dialects.builder import Builder, emit, region
from wengert.dialects.dataflow import Dataflow
from wengert.dialects.ir import Body, Effect, Op, Parameter, Value, expect, types_of
from wengert.dialects.parameters import ParameterAttr
from wengert.dialects.traits import ORDERED, IsCallable
from wengert.dialects.types import Type

T = TypeVar("T")


class FuncOp(Op):
    name = "wg.func"
    traits = OpTraits(lambda: (IsolatedFromAbove(), SymbolOpInterface(), IsCallable()))
    region_count = 1

    @classmethod
    def of(cls, symbol: str, body: Body, location: LocationAttr | None = None) -> Self:
        op = cls.make((), (), {}, [body], location)
        op.symbol = symbol
        return op

    @property
    def symbol(self) -> str:
        return cast(StringAttr, self.properties["sym_name"]).data

    @symbol.setter
    def symbol(self, symbol: str) -> None:
        self.properties["sym_name"] = StringAttr(symbol)

    @property
    def is_subroutine(self) -> bool:
        """Whether it takes and gives whole tensors in memory, and has lanes and threads of its own as a program has."""
        return "subroutine" in self.attributes

    def as_subroutine(self) -> Self:
        self.attributes["subroutine"] = UnitAttr()
        return self

    def variant(self, key: Hashable, build: Callable[[], T]) -> T:
        """Something derived from this function, such as its derivative, built once for all its callers."""
        if key not in self._variants:
            made = self._variants[key] = build()
            for each in made if isinstance(made, tuple) else [made]:
                if self.is_subroutine and isinstance(each, FuncOp):
                    each.as_subroutine()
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

    def check_properties(self) -> None:
        expect("the properties", ["sym_name"], list(self.properties))
        SymbolOpInterface().verify(self)

    def clone(self, value_mapper: dict[SSAValue, SSAValue] | None = None, *rest: Any, **options: Any) -> Self:
        """A function depends on nothing around it, so what is known of its values holds for those of the clone."""
        copies: dict[Any, Any] = {} if value_mapper is None else value_mapper
        op = super().clone(copies, *rest, **options)
        for inner in self.walk():
            for old in (*inner.results, *(v for body in inner.regions for v in body.block.args)):
                if isinstance(old, Value):
                    new = copies[old]
                    new.depth, new.bounds, new.limit = old.depth, old.bounds, copies.get(old.limit)
        return op

    def forget(self) -> None:
        super().forget()
        for name in ("_variants", "dependencies"):
            vars(self).pop(name, None)

    def print(self, printer: Printer) -> None:
        if not isinstance(self.properties.get("sym_name"), StringAttr) or [len(r.blocks) for r in self.regions] != [1]:
            return printer.print_op_with_default_format(self)  # for the report that it does not verify
        printer.print_string(" ")
        printer.print_symbol_name(self.symbol)
        printer.print_string("" if self.body.args else " ")
        syntax.print_region(printer, self.body)
        printer.print_op_attributes(self.attributes, print_keyword=True)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties, regions = {"sym_name": parser.parse_symbol_name()}, [syntax.parse_region(parser)]
        return cls(properties=properties, regions=regions, attributes=syntax.parse_attributes(parser))


def function(
    symbol: str,
    types: Sequence[Type],
    build: Callable[[Sequence[Value]], Sequence[Value]],
    location: LocationAttr | None = None,
) -> FuncOp:
    with Builder(location):
        return FuncOp.of(symbol, region(types, build), location)


def _defined_above(user: Operation, symbol: SymbolRefAttr) -> FuncOp:
    while not isinstance(user, FuncOp) and (parent := user.parent_op()):
        user = parent
    found = user.prev_op
    while found is not None:
        if isinstance(found, FuncOp) and found.properties.get("sym_name") == symbol.root_reference:
            return found
        found = found.prev_op
    raise VerifyException(f"expected a callee that is defined above, got {symbol}")


class Call(Op):
    name = "wg.call"
    callee = Parameter[FuncOp]()
    """The function itself, since passes work on functions that are in no module."""

    def read_properties(self) -> dict[str, Any]:
        """A symbol is looked up once."""
        if isinstance(symbol := super().read_properties().get("callee"), SymbolRefAttr):
            self.properties["callee"] = ParameterAttr(_defined_above(self, symbol))
        return super().read_properties()

    @cached_property
    def effect(self) -> Effect:
        return self.callee.effect

    def check(self) -> None:
        expect("operands of type", types_of(self.callee.body.arguments), types_of(self.inputs))
        expect("results of type", types_of(self.callee.body.yielded), types_of(self.outputs))

    def flows(self) -> Iterable[tuple[Value, Value]]:
        inputs, outputs = self.inputs, self.outputs
        return [(inputs[i], outputs[j]) for i, j in self.callee.dependencies]

    def adopt(self) -> None:
        super().adopt()
        if isinstance(symbol := self.properties.get("callee"), SymbolRefAttr):
            self.properties["callee"] = ParameterAttr(symbol)

    def clone(self, value_mapper: Any = None, block_mapper: dict[Block, Block] | None = None, **options: Any) -> Self:
        """It calls the clone of its callee, if the two are cloned together."""
        op, callee = super().clone(value_mapper, block_mapper, **options), super().read_properties()["callee"]
        if block_mapper and isinstance(callee, FuncOp) and callee.body in block_mapper:
            op.properties["callee"] = ParameterAttr(block_mapper[callee.body].parent_op())
        return op

    def forget(self) -> None:
        """Another function may have taken the callee's place."""
        super().forget()
        vars(self).pop("effect", None)
        if isinstance(callee := super().read_properties().get("callee"), FuncOp):
            self.properties["callee"] = ParameterAttr(SymbolRefAttr(callee.symbol))

    def memory_effects(self) -> Set[EffectInstance] | None:
        return ORDERED if self.own_effect is Effect.ORDERED else self.callee.memory_effects()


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
        if symbol != found.symbol:
            found.symbol = symbol
    return list(ordered)


def module_of(roots: Iterable[FuncOp]) -> ModuleOp:
    """An xDSL module of these functions and their callees, which leave any module that they were in."""
    members = reachable(roots)
    for member in members:
        if member.parent is not None:
            member.parent.detach_op(member)
    return ModuleOp(list(members))
