"""Legalized functions as MLIR's text, op by op."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count

import numpy as np
from numpy.typing import ArrayLike
from xdsl.dialects.builtin import StringAttr, SymbolRefAttr

from wengert.compiler.backends.upstream.arithmetic import MATH, conversion, literal, opcode, stored_type, type_of
from wengert.dialects import loop as low
from wengert.dialects.builder import Constant
from wengert.dialects.control import If, Loop, While
from wengert.dialects.effects import Check
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.functions import Call, FuncOp
from wengert.dialects.ir import Body, Op, Value
from wengert.dialects.types import BOOL, I64, INDEX, U64, Type, scalar, vector

_BYTE = np.dtype(np.uint8)


def _types(values: Iterable[Value]) -> str:
    return ", ".join(type_of(value.ty) for value in values)


def _in_memory(ty: Type) -> Type:
    return ty.of(_BYTE) if ty.dtype == BOOL else ty


class ModuleWriter:
    def __init__(self) -> None:
        self.tables: list[str] = []
        self.lines: list[str] = []
        self.names: dict[Value, str] = {}
        self.serial = count()
        self.depth = 1

    def __str__(self) -> str:
        return "\n".join(["builtin.module {", *self.tables, *self.lines, "}"])

    # Text.

    def do(self, text: str) -> None:
        self.lines.append("  " * self.depth + text)

    def let(self, text: str) -> str:
        name = f"%{next(self.serial)}"
        self.do(f"{name} = {text}")
        return name

    def define(self, values: Iterable[Value]) -> list[str]:
        """New names for these values."""
        names = {value: f"%{value.name_hint or 'v'}_{next(self.serial)}" for value in values}
        self.names.update(names)
        return list(names.values())

    def results(self, op: Op) -> str:
        return f"{', '.join(self.define(op.outputs))} = " if op.outputs else ""

    def each(self, values: Iterable[Value]) -> list[str]:
        return [self.names[value] for value in values]

    @contextmanager
    def block(self, opening: str, closes: bool = True) -> Iterator[None]:
        self.do(opening + " {")
        self.depth += 1
        yield
        self.depth -= 1
        if closes:
            self.do("}")

    def constant(self, value: ArrayLike, ty: Type) -> str:
        number = literal(value, ty.dtype)
        if ty.dtype == BOOL:
            number = "true" if value else "false"
            if not ty.lanes:
                return self.let(f"arith.constant {number}")
        return self.let(f"arith.constant {f'dense<{number}>' if ty.lanes else number} : {type_of(ty)}")

    def index(self, value: Value | int) -> str:
        if isinstance(value, int):
            return self.let(f"arith.constant {value} : index")
        return self.let(f"arith.index_cast {self.names[value]} : i64 to index")

    # Functions and control flow.

    def function(self, function: FuncOp, is_public: bool) -> None:
        body = function.body
        self.serial = count()
        names = self.define(body.arguments)
        arguments = ", ".join(f"{name}: {type_of(value.ty)}" for name, value in zip(names, body.arguments, strict=True))
        symbol = f"{'' if is_public else 'private '}{SymbolRefAttr(function.symbol)}"
        with self.block(f"func.func {symbol}({arguments}) -> ({_types(body.yielded)})"):
            self.body(body, "func.return")

    def ops(self, body: Body) -> None:
        for op in body:
            if (result := self.op(op)) is not None:
                self.names[op.result] = result

    def body(self, body: Body, terminator: str = "scf.yield") -> None:
        self.ops(body)
        self.do(
            f"{terminator} {', '.join(self.each(body.yielded))} : {_types(body.yielded)}"
            if body.yielded
            else terminator
        )

    def op(self, op: Op) -> str | None:
        """The name of its one result, unless it has defined its results itself."""
        match op:
            case Constant():
                return self.constant(op.value.array, op.result.ty)
            case Elementwise():
                return self.elementwise(op)
            case low.Libm():
                return self.let(f"{MATH[op.function]} {', '.join(self.spread(op))} : {type_of(op.result.ty)}")
            case low.Splat():
                return self.spread(op)[0]
            case low.LaneIndex():
                return self.let(f"arith.constant dense<{list(range(op.result.ty.lanes))}> : {type_of(op.result.ty)}")
            case low.AcrossLanes():
                return self.across_lanes(op)
            case low.Load():
                return self.load(op)
            case low.Alloc():
                return self.let(f"memref.alloc({self.index(op.length)}) : {type_of(op.result.ty)}")
            case low.Grow():
                return self.grow(op)
            case low.Table():
                return self.table(op)
            case low.Store():
                self.store(op)
            case low.Free():
                self.do(f"memref.dealloc {self.names[op.source]} : {type_of(op.source.ty)}")
            case Check():
                self.do(f"cf.assert {self.names[op.condition]}, {StringAttr(str(op.error))}")
            case Call():
                call = f"func.call {SymbolRefAttr(op.callee.symbol)}({', '.join(self.each(op.inputs))})"
                self.do(f"{self.results(op)}{call} : ({_types(op.inputs)}) -> ({_types(op.outputs)})")
            case If():
                self.branch(op)
            case While():
                self.while_loop(op)
            case low.Tasks():
                self.tasks(op)
            case _:
                assert isinstance(op, Loop), f"{op.name} should have been legalized"
                self.for_loop(op)
        return None

    def branch(self, op: If) -> None:
        gives = f" -> ({_types(op.outputs)})" if op.outputs else ""
        with self.block(f"{self.results(op)}scf.if {self.names[op.condition]}{gives}", closes=False):
            self.body(op.bodies[0])
        with self.block("} else"):
            self.body(op.bodies[1])

    def for_loop(self, op: Loop) -> None:
        zero, one, (stop, *starts) = self.constant(0, INDEX), self.constant(1, INDEX), self.each(op.inputs)
        index, *carried = self.define(op.body.arguments)
        carries = f" iter_args({_assignments(carried, starts)}) -> ({_types(op.outputs)})" if carried else ""
        with self.block(f"{self.results(op)}scf.for {index} = {zero} to {stop} step {one}{carries} : i64"):
            self.body(op.body)

    def while_loop(self, op: While) -> None:
        """Its state is the index and then the carries, of which the first says whether to go on."""
        zero, one, (stop, *starts) = self.constant(0, INDEX), self.constant(1, INDEX), self.each(op.inputs)
        arguments, types = op.body.arguments, _types(op.body.arguments)
        results, state = ", ".join(self.define([op.index, *op.outputs])), self.define(arguments)
        with self.block(
            f"{results} = scf.while ({_assignments(state, [zero, *starts])}) : ({types}) -> ({types})", False
        ):
            remains = self.let(f"arith.cmpi slt, {state[0]}, {stop} : i64")
            self.do(f"scf.condition({self.let(f'arith.andi {remains}, {state[1]} : i1')}) {', '.join(state)} : {types}")
        with self.block("} do"):
            typed = (f"{name}: {type_of(v.ty)}" for name, v in zip(self.define(arguments), arguments, strict=True))
            self.do(f"^bb0({', '.join(typed)}):")
            self.ops(op.body)
            following = self.let(f"arith.addi {self.names[op.index]}, {one} : i64")
            self.do(f"scf.yield {', '.join([following, *self.each(op.body.yielded)])} : {types}")

    def tasks(self, op: low.Tasks) -> None:
        bounds = f"({self.index(0)}) to ({self.index(op.count)}) step ({self.index(1)})"
        (task,) = self.define([op.index])
        with self.block(f"scf.parallel ({task}) = {bounds}"):
            self.names[op.index] = self.let(f"arith.index_cast {task} : index to i64")
            self.body(op.body, "scf.reduce")

    # Arithmetic.

    def spread(self, op: Op) -> list[str]:
        """The operands, with scalars widened to the result's lanes."""
        lanes = op.result.ty.lanes
        return [
            name
            if value.ty.lanes == lanes
            else self.let(f"vector.broadcast {name} : {type_of(value.ty)} to {type_of(vector(value.dtype, lanes))}")
            for name, value in zip(self.each(op.inputs), op.inputs, strict=True)
        ]

    def elementwise(self, op: Elementwise) -> str:
        name, operands, result = op.primitive.name, self.spread(op), op.result.ty
        ty = result.of(op.inputs[-1].dtype)
        match name, ty.dtype.kind:
            case "where", _:
                condition = f"{type_of(ty.of(BOOL))}, " if ty.lanes else ""
                return self.let(f"arith.select {', '.join(operands)} : {condition}{type_of(ty)}")
            case "bitcast", _:
                return self.let(f"arith.bitcast {operands[0]} : {type_of(ty)} to {type_of(result)}")
            case "convert", _:
                return self.convert(operands[0], ty, result)
            case "absolute", "u":
                return operands[0]
            case "negative", "i" | "u":
                name, operands = "subtract", [self.constant(0, ty), *operands]
            case "invert", _:
                name, operands = "bitwise_xor", [*operands, self.constant(-1, ty)]
        return self.let(f"{opcode(name, ty.dtype)} {', '.join(operands)} : {type_of(ty)}")

    def convert(self, name: str, source: Type, target: Type) -> str:
        if source.dtype.kind == "f" and target.dtype.kind != "f" and target.dtype not in (I64, U64):
            name, source = self.convert(name, source, source.of(I64)), source.of(I64)  # so that a narrow type wraps
        cast = None if source is target else conversion(source.dtype, target.dtype)
        return self.let(f"{cast} {name} : {type_of(source)} to {type_of(target)}") if cast else name

    def across_lanes(self, op: low.AcrossLanes) -> str:
        """By halves, since `vector.reduction` would add floats in another order."""
        name, ty = self.names[op.source], op.source.ty
        while ty.lanes > 1:
            whole, ty = type_of(ty), vector(ty.dtype, ty.lanes // 2)
            picks = (list(range(start, start + ty.lanes)) for start in (0, ty.lanes))
            halves = [self.let(f"vector.shuffle {name}, {name} {pick} : {whole}, {whole}") for pick in picks]
            name = self.let(f"{opcode(op.combiner, ty.dtype)} {', '.join(halves)} : {type_of(ty)}")
        return self.lane(name, ty, "0")

    def lane(self, name: str, ty: Type, position: str) -> str:
        return self.let(f"vector.extract {name}[{position}] : {type_of(scalar(ty.dtype))} from {type_of(ty)}")

    # Memory.

    def load(self, op: low.Load) -> str:
        ty = _in_memory(op.result.ty)
        memory, buffer, data = self.names[op.memory], type_of(op.memory.ty), type_of(ty)
        if not ty.lanes:
            name = self.let(f"memref.load {memory}[{self.index(op.offset)}] : {buffer}")
        elif op.strided and not op.masked:
            name = self.let(f"vector.load {memory}[{self.index(op.offset)}] : {buffer}, {data}")
        else:
            mask = self.names[op.mask] if op.mask else self.constant(True, ty.of(BOOL))
            rest, types = f"{mask}, {self.constant(0, ty)} : {buffer}", f"{type_of(ty.of(BOOL))}, {data} into {data}"
            if op.strided:
                name = self.let(f"vector.maskedload {memory}[{self.index(op.offset)}], {rest}, {types}")
            else:
                place = f"{memory}[{self.index(0)}] [{self.names[op.offset]}]"
                name = self.let(f"vector.gather {place}, {rest}, {type_of(op.offset.ty)}, {types}")
        return name if ty is op.result.ty else self.let(f"arith.cmpi ne, {name}, {self.constant(0, ty)} : {data}")

    def store(self, op: low.Store) -> None:
        ty = _in_memory(op.stored.ty)
        value, buffer = self.convert(self.names[op.stored], op.stored.ty, ty), type_of(op.memory.ty)
        if ty.lanes and not op.strided:
            return self.scatter(op, value, ty)
        place = f"{self.names[op.memory]}[{self.index(op.offset)}]"
        if not ty.lanes:
            self.do(f"memref.store {value}, {place} : {buffer}")
        elif op.mask:
            types = f"{buffer}, {type_of(op.mask.ty)}, {type_of(ty)}"
            self.do(f"vector.maskedstore {place}, {self.names[op.mask]}, {value} : {types}")
        else:
            self.do(f"vector.store {value}, {place} : {buffer}, {type_of(ty)}")

    def scatter(self, op: low.Store, value: str, ty: Type) -> None:
        """Lane by lane, since `vector.scatter` is undefined where two lanes have one offset."""
        k = f"%lane_{next(self.serial)}"
        with self.block(f"scf.for {k} = {self.index(0)} to {self.index(ty.lanes)} step {self.index(1)}"):
            offset = self.let(f"arith.index_cast {self.lane(self.names[op.offset], op.offset.ty, k)} : i64 to index")
            store = (
                f"memref.store {self.lane(value, ty, k)}, {self.names[op.memory]}[{offset}] : {type_of(op.memory.ty)}"
            )
            if op.mask:
                with self.block(f"scf.if {self.lane(self.names[op.mask], op.mask.ty, k)}"):
                    self.do(store)
            else:
                self.do(store)

    def grow(self, op: low.Grow) -> str:
        """It takes twice what is asked for, so that appending costs constant time on average."""
        source, buffer, length = self.names[op.source], type_of(op.source.ty), self.index(op.length)
        capacity = self.let(f"memref.dim {source}, {self.index(0)} : {buffer}")
        is_full, (result,) = self.let(f"arith.cmpi slt, {capacity}, {length} : index"), self.define(op.outputs)
        with self.block(f"{result} = scf.if {is_full} -> ({buffer})", closes=False):
            doubled = self.let(f"arith.addi {length}, {length} : index")
            self.do(f"scf.yield {self.let(f'memref.realloc {source}({doubled}) : {buffer} to {buffer}')} : {buffer}")
        with self.block("} else"):
            self.do(f"scf.yield {source} : {buffer}")
        return result

    def table(self, op: low.Table) -> str:
        array, symbol = op.contents.array, f"@table.{len(self.tables)}"
        ty, numbers = f"memref<{array.size}x{stored_type(array.dtype)}>", (literal(x, array.dtype) for x in array.flat)
        self.tables.append(f'  memref.global "private" constant {symbol} : {ty} = dense<[{", ".join(numbers)}]>')
        return self.let(
            f"memref.cast {self.let(f'memref.get_global {symbol} : {ty}')} : {ty} to {type_of(op.result.ty)}"
        )


def _assignments(names: Sequence[str], values: Sequence[str]) -> str:
    return ", ".join(map("{} = {}".format, names, values))
