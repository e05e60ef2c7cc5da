"""A function's blocks and instructions, as the text of LLVM IR."""

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from wengert.compiler.backends.llvm.module import Module
from wengert.dialects.types import DType, Type

UNLIKELY = ', !prof !{!"branch_weights", i32 1, i32 2000}'
LIKELY = ', !prof !{!"branch_weights", i32 2000, i32 1}'


class Term(NamedTuple):
    """An LLVM value. As text it is its type and then its name."""

    type: str
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def i64(number: int) -> Term:
    return Term("i64", str(number))


def i32(number: int) -> Term:
    return Term("i32", str(number))


NULL = Term("ptr", "null")


def element_type(dtype: DType) -> str:
    if dtype.kind == "f":
        return "float" if dtype.itemsize == 4 else "double"
    return "i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}"


def stored_type(dtype: DType) -> str:
    """In memory a boolean is a byte."""
    return "i8" if dtype.kind == "b" else element_type(dtype)


def widened(element: str, lanes: int) -> str:
    return f"<{lanes} x {element}>" if lanes else element


def type_of(ty: Type) -> str:
    return "ptr" if ty.is_buffer else widened(element_type(ty.dtype), ty.lanes)


def suffix(type_text: str) -> str:
    """A type as it appears in the name of an intrinsic."""
    text = type_text.replace("double", "f64").replace("float", "f32").replace("ptr", "p0")
    return text.replace("<", "v").replace(" x ", "").replace(">", "")


def literal(number: Any, dtype: DType, lanes: int = 0) -> Term:
    if dtype.kind == "f":
        text = "0x" + struct.pack(">d", float(number)).hex()
    else:
        text = (
            str(bool(number)).lower() if dtype.kind == "b" else str(np.array(number, dtype).view(f"i{dtype.itemsize}"))
        )
    element = element_type(dtype)
    return Term(widened(element, lanes), f"splat ({element} {text})" if lanes else text)


def lane_positions(lanes: int) -> Term:
    return Term(widened("i64", lanes), "<" + ", ".join(f"i64 {k}" for k in range(lanes)) + ">")


class Writer:
    """Writes one function."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.lines: list[str] = []
        self.block = "start"
        self._stack: list[str] = []
        self._serial = 0
        self._in_block: dict[str, Term] = {}

    def fresh(self, hint: str = "v") -> str:
        self._serial += 1
        return f"{hint}.{self._serial}"

    def finish(self, result: str, symbol: str, parameters: Sequence[object], attributes: str, linkage: str) -> None:
        lines = [*self._stack, *self.lines]
        self.module.define(result, symbol, ", ".join(map(str, parameters)), attributes, lines, linkage)

    def table(self, contents: bytes) -> Term:
        return Term("ptr", self.module.table(contents))

    def do(self, instruction: str) -> None:
        self.lines.append(f"  {instruction}")

    def let(self, type_text: str, instruction: str) -> Term:
        self._serial += 1
        self.lines.append(f"  %v{self._serial} = {instruction}")
        return Term(type_text, f"%v{self._serial}")

    def pure(self, type_text: str, instruction: str) -> Term:
        """As `let`, but once in each block. Nothing else merges instructions before LLVM's slowest passes see them."""
        if (term := self._in_block.get(instruction)) is None:
            term = self._in_block[instruction] = self.let(type_text, instruction)
        return term

    def binary(self, opcode: str, a: Term, b: Term | int) -> Term:
        return self.pure(a.type, f"{opcode} {a}, {b.name if isinstance(b, Term) else b}")

    def compare(self, predicate: str, a: Term, b: Term | int, opcode: str = "icmp") -> Term:
        result = a.type.partition(" x ")[0] + " x i1>" if a.type[0] == "<" else "i1"
        return self.pure(result, f"{opcode} {predicate} {a}, {b.name if isinstance(b, Term) else b}")

    def select(self, condition: Term, a: Term, b: Term) -> Term:
        return self.let(a.type, f"select {condition}, {a}, {b}")

    def cast(self, opcode: str, value: Term, type_text: str) -> Term:
        return value if value.type == type_text else self.let(type_text, f"{opcode} {value} to {type_text}")

    def splat(self, value: Term, lanes: int) -> Term:
        vector = widened(value.type, lanes)
        if value.name[0] != "%":
            return Term(vector, f"splat ({value})")
        first = self.pure(vector, f"insertelement {vector} poison, {value}, i64 0")
        return self.pure(vector, f"shufflevector {first}, {vector} poison, <{lanes} x i32> zeroinitializer")

    def lane(self, vector: Term, position: int) -> Term:
        return self.let(vector.type[:-1].partition(" x ")[2], f"extractelement {vector}, i64 {position}")

    def vector(self, lanes: Sequence[Term]) -> Term:
        result = Term(widened(lanes[0].type, len(lanes)), "poison")
        for position, value in enumerate(lanes):
            result = self.let(result.type, f"insertelement {result}, {value}, i64 {position}")
        return result

    def shuffle(self, a: Term, b: Term, positions: Sequence[int]) -> Term:
        result = widened(a.type[:-1].partition(" x ")[2], len(positions))
        mask = ", ".join(f"i32 {position}" for position in positions)
        return self.let(result, f"shufflevector {a}, {b}, <{len(positions)} x i32> <{mask}>")

    def call(self, result: str, symbol: str, *arguments: Term, declare: bool = True) -> Term:
        if declare:
            self.module.declare(symbol, result, [argument.type for argument in arguments])
        instruction = f"call {result} @{symbol}({', '.join(map(str, arguments))})"
        if result == "void":
            self.do(instruction)
            return Term("void", "")
        return self.let(result, instruction)

    def intrinsic(self, name: str, *arguments: Term) -> Term:
        symbol = f"llvm.{name}.{suffix(result := arguments[0].type)}"
        self.module.declare(symbol, result, [argument.type for argument in arguments])
        return self.pure(result, f"call {result} @{symbol}({', '.join(map(str, arguments))})")

    # Memory.

    def slot(self, type_text: str, align: int = 8) -> Term:
        """Space in the function's frame."""
        name = f"%{self.fresh('slot')}"
        self._stack.append(f"  {name} = alloca {type_text}, align {align}")
        return Term("ptr", name)

    def offset(self, pointer: Term, by: Term | int, element: str = "i8") -> Term:
        amount = by if isinstance(by, Term) else i64(by)
        if amount == i64(0):
            return pointer
        return self.pure(amount.type.replace("i64", "ptr"), f"getelementptr {element}, {pointer}, {amount}")

    def load(self, type_text: str, pointer: Term, at: int = 0, align: int = 1) -> Term:
        return self.let(type_text, f"load {type_text}, {self.offset(pointer, at)}, align {align}")

    def store(self, value: Term, pointer: Term, at: int = 0, align: int = 1) -> None:
        self.do(f"store {value}, {self.offset(pointer, at)}, align {align}")

    def spill(self, values: Sequence[Term]) -> Term:
        """An array in the frame with one word for each value."""
        words = self.slot(f"[{max(len(values), 1)} x i64]")
        for position, value in enumerate(values):
            self.store(self.cast("zext", value, "i8") if value.type == "i1" else value, words, 8 * position)
        return words

    # Control.

    def start(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.block = label
        self._in_block.clear()

    def jump(self, label: str) -> None:
        self.do(f"br label %{label}")

    def branch(self, condition: Term, then: str, otherwise: str, weights: str = "") -> None:
        self.do(f"br {condition}, label %{then}, label %{otherwise}{weights}")

    def leave_unless(self, condition: Term, label: str) -> None:
        following = self.fresh("ok")
        self.branch(condition, following, label, LIKELY)
        self.start(following)

    def phi(self, arrivals: Sequence[tuple[Term, str]]) -> Term:
        type_text = arrivals[0][0].type
        return self.let(type_text, f"phi {type_text} " + ", ".join(f"[{v.name}, %{block}]" for v, block in arrivals))

    def either(
        self,
        condition: Term,
        then: Callable[[], Sequence[Term]],
        otherwise: Callable[[], Sequence[Term]],
        weights: str = "",
    ) -> list[Term]:
        labels, join = [self.fresh("then"), self.fresh("else")], self.fresh("join")
        self.branch(condition, labels[0], labels[1], weights)
        arrivals = []
        for label, arm in zip(labels, (then, otherwise), strict=True):
            self.start(label)
            arrivals.append([(value, self.block) for value in arm()])
            self.jump(join)
        self.start(join)
        return [self.phi(pair) for pair in zip(*arrivals, strict=True)]

    @contextmanager
    def when(self, condition: Term, weights: str = "") -> Iterator[None]:
        then, join = self.fresh("then"), self.fresh("join")
        self.branch(condition, then, join, weights)
        self.start(then)
        yield
        self.jump(join)
        self.start(join)


class Header:
    """The head of a loop, whose phis learn their later arrivals after they have been used."""

    def __init__(self, writer: Writer, starts: Sequence[Term]) -> None:
        self.writer = writer
        self.label = writer.fresh("loop")
        origin = writer.block
        writer.jump(self.label)
        writer.start(self.label)
        self._first_line = len(writer.lines)
        self.values = [writer.phi([(start, origin)]) for start in starts]

    def repeat(self, values: Sequence[Term]) -> None:
        for line, value in enumerate(values, self._first_line):
            self.writer.lines[line] += f", [{value.name}, %{self.writer.block}]"
        self.writer.jump(self.label)
