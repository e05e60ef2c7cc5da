"""A function of the loop dialect as a CUDA device function.

It takes its arguments, and then references to its results. One that may fail also takes the thread's state, and gives
whether it ran to its end.
"""

from collections.abc import Mapping, Sequence

from wengert.compiler.backends.cuda.expressions import arithmetic, combiner, element_type, elementwise, literal, type_of
from wengert.compiler.backends.cuda.rows import Row
from wengert.compiler.backends.cuda.text import Text
from wengert.dialects import loop as low
from wengert.dialects.builder import Builder, Constant, region
from wengert.dialects.contraction import identity
from wengert.dialects.control import For, If, Loop, While
from wengert.dialects.device import WARP, Address, Combine, Local
from wengert.dialects.effects import Check, can_fail
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.functions import Call, FuncOp, contains
from wengert.dialects.ir import Body, Op, Value
from wengert.dialects.parameters import Literal
from wengert.dialects.types import BOOL, DType
from wengert.passes.gpu.grids import is_independent

LONGEST_UNROLLED = 32
"""NVRTC would unroll a loop over hundreds of elements in the hope of registers, and take minutes."""


def uses_heap(function: FuncOp) -> bool:
    return contains(function.body, lambda op: isinstance(op, low.Alloc | low.Grow))


def may_fail(function: FuncOp) -> bool:
    return uses_heap(function) or can_fail(function)


def neutral(name: str, dtype: DType) -> str:
    with Builder():
        return literal(region((), lambda _: [identity(name, dtype)]).yielded[0].constant, dtype)


class Module:
    def __init__(self, may_have_failed: bool) -> None:
        self.may_have_failed = may_have_failed
        """Whether any kernel may fail, so that each must first see whether an earlier one has."""
        self.parts: list[str] = []
        self.checks: list[Check] = []
        self.symbols: dict[FuncOp, str] = {}
        self.tables: dict[Literal, str] = {}
        self.naming = Text("")

    def symbol(self, function: FuncOp, rows: Mapping[Value, Row] = {}, team: int = 1) -> str:
        """The name of the device function, which is written now if it has not been."""
        if function not in self.symbols:
            self.symbols[function] = self.naming.fresh(f"{function.symbol}_device")
            self.parts.append(_Writer(self, function, rows, team).write())
        return self.symbols[function]

    def table(self, op: low.Table) -> str:
        if op.contents not in self.tables:
            name, dtype = self.tables.setdefault(op.contents, f"table{len(self.tables)}"), op.result.dtype
            items = ", ".join(literal(item, dtype) for item in op.contents.array.flat)
            self.parts.append(f"static __device__ {element_type(dtype)} {name}[] = {{{items}}};\n")
        return self.tables[op.contents]

    def state(self, function: FuncOp) -> list[str]:
        """What a call of `function` passes before its arguments."""
        return ["thread"] * may_fail(function) + ["heap"] * uses_heap(function)


class _Writer(Text):
    def __init__(self, module: Module, function: FuncOp, rows: Mapping[Value, Row], team: int) -> None:
        super().__init__("  ")
        self.module, self.function, self.rows, self.team = module, function, rows, team
        self.is_one_of_a_team = team > 1
        """Whether the other threads of the warp are running the same code on the same values."""

    def each(self, values: Sequence[Value]) -> list[str]:
        return [self.names[value] for value in values]

    def write(self) -> str:
        body, state = self.function.body, self.module.state(self.function)
        results = [self.fresh("result") for _ in body.yielded]
        parameters = [
            *({"thread": "const wg::Thread& thread", "heap": "wg::Heap& heap"}[name] for name in state),
            *(f"{type_of(value.ty)} {self.declare(value)}" for value in body.arguments),
            *(f"{type_of(value.ty)}& {name}" for value, name in zip(body.yielded, results, strict=True)),
        ]
        signature = f"{'bool' if state else 'void'} {self.module.symbols[self.function]}({', '.join(parameters)})"
        with self.indented(f"DEVICE {signature} {{", "}"):
            self.body(body, results)
            if state:
                self.line("return true;")
        return str(self)

    def body(self, body: Body, results: Sequence[str]) -> None:
        for op in body:
            self.op(op)
        for name, value in zip(results, body.yielded, strict=True):
            self.line(f"{name} = {self.names[value]};")

    def let(self, value: Value, expression: str) -> None:
        self.line(f"{type_of(value.ty)} const {self.declare(value)} = {expression};")

    def variables(self, values: Sequence[Value]) -> list[str]:
        for value in values:
            self.line(f"{type_of(value.ty)} {self.declare(value)};")
        return self.each(values)

    def op(self, op: Op) -> None:
        operands = self.each(op.inputs)
        match op:
            case Constant():
                self.names[op.result] = literal(op.result.constant, op.result.dtype)
            case Elementwise():
                self.let(op.result, elementwise(op, operands))
            case low.Libm():
                self.let(op.result, f"{op.function}({', '.join(f'(f64){operand}' for operand in operands)})")
            case low.Load():
                self.let(op.result, self.place(op))
            case low.Store() | Combine():
                self.change(op)
            case If():
                self.branch(op)
            case Loop():
                self.loop(op)
            case Call():
                state = self.module.state(op.callee)
                text = f"{self.module.symbol(op.callee)}({', '.join([*state, *operands, *self.variables(op.outputs)])})"
                self.line(f"if (!{text}) return false;" if state else f"{text};")
            case Check():
                self.module.checks.append(op)
                report = ", ".join(["thread", str(len(self.module.checks) - 1), *operands[1:]])
                self.line(f"if (!{operands[0]}) return wg::fail({report});")
            case _:
                self.memory(op, operands)

    def memory(self, op: Op, operands: Sequence[str]) -> None:
        match op:
            case Local():
                self.line(f"{element_type(op.result.dtype)} {self.declare(op.result)}[{op.length}];")
            case low.Alloc() | low.Grow():
                (memory,), routine = self.variables(op.outputs), "allocate" if isinstance(op, low.Alloc) else "grow"
                attempt = f"wg::{routine}(thread, heap, {', '.join([memory, *operands])})"
                if self.is_one_of_a_team:
                    attempt = f"wg::for_the_warp({memory}, [&] {{ return {attempt}; }})"
                self.line(f"if (!{attempt}) return false;")
            case low.Free():
                if uses_heap(self.function):
                    self.once(f"wg::free(heap, {operands[0]});")
            case low.Table():
                self.names[op.result] = self.module.table(op)
            case Address():
                self.let(op.result, f"(i64){operands[0]}")
            case _:
                assert isinstance(op, low.Gemm), f"{op.name} cannot run in a kernel"
                flips = [literal(flag, BOOL) for flag in op.transposed]
                matrices = ["{} + {}, {}".format(*operands[k : k + 3]) for k in (3, 6, 9)]
                self.line(f"wg::gemm({', '.join([*flips, *operands[:3], *matrices])});")

    def place(self, op: Op) -> str:
        memory, offset = op.inputs[:2]
        return f"{self.names[memory]}[{self.rows[memory].places[op] if memory in self.rows else self.names[offset]}]"

    def change(self, op: low.Store | Combine) -> None:
        place, value = self.place(op), op.inputs[-1]
        is_own = self.team == 1 and isinstance(op.memory.producer, Local | low.Alloc | low.Grow)
        if isinstance(op, low.Store):
            statement = f"{place} = {self.names[value]};"
        elif value.dtype.itemsize >= 4 and not is_own:
            statement = f"wg::atomic_{op.combiner}(&{place}, {self.names[value]});"
        else:
            statement = f"{place} = {arithmetic(op.combiner, value.dtype, [place, self.names[value]])};"
        self.once(statement)

    def once(self, statement: str) -> None:
        if self.is_one_of_a_team:
            statement = f"__syncwarp(); if (threadIdx.x % {WARP} == 0) {statement} __syncwarp();"
        self.line(statement)

    def branch(self, op: If) -> None:
        results, (then, otherwise) = self.variables(op.outputs), op.bodies
        has_else = bool(results) or any(True for _ in otherwise)
        with self.indented(f"if ({self.names[op.condition]}) {{", None if has_else else "}"):
            self.body(then, results)
        if has_else:
            with self.indented("} else {", "}"):
                self.body(otherwise, results)

    def loop(self, op: Loop) -> None:
        if self.is_one_of_a_team and isinstance(op, low.Parallel) and is_independent(op):
            self.shared_loop(op)
            return
        i, count, totals = self.declare(op.index), self.names[op.count], self.each(op.inputs[1:])
        if isinstance(op, For) and op.reverse:
            self.iterations(op, totals, f"i64 {i} = {count} - 1; {i} >= 0; {i}--")
        else:
            self.iterations(op, totals, f"i64 {i} = 0; {i} < {count}{' && {}' * isinstance(op, While)}; {i}++")

    def iterations(self, op: Loop, starts: Sequence[str], header: str) -> None:
        """`header` may have a `{}` for the first carry."""
        for result, start in zip(op.outputs, starts, strict=True):
            self.line(f"{type_of(result.ty)} {self.declare(result)} = {start};")
        if int(op.count.constant or 0) > LONGEST_UNROLLED:
            self.line("#pragma unroll 1")
        with self.indented(f"for ({header.format(*self.each(op.outputs))}) {{", "}"):
            for carry in op.carries:
                self.let(carry.argument, self.names[carry.result])
            self.body(op.body, self.each(op.outputs))

    def shared_loop(self, op: low.Parallel) -> None:
        i, kinds = self.declare(op.index), [(op.combiner(k), result.dtype) for k, result in enumerate(op.outputs)]
        self.line("__syncwarp();")
        self.is_one_of_a_team = False
        header = f"i64 {i} = threadIdx.x % {WARP}; {i} < {self.names[op.count]}; {i} += {WARP}"
        self.iterations(op, [neutral(*kind) for kind in kinds], header)
        self.is_one_of_a_team = True
        self.line("__syncwarp();")
        for kind, start, total in zip(kinds, self.each(op.inputs[1:]), self.each(op.outputs), strict=True):
            self.line(f"{total} = wg::warp_total({total}, {combiner(*kind)});")
            self.line(f"{total} = {arithmetic(*kind, [start, total])};")
