"""The `__global__` function of a launch: it deals out the iterations, and does a block's shared work."""

from pathlib import Path
from typing import NamedTuple

from wengert.compiler.backends.cuda.expressions import combiner, element_type, type_of
from wengert.compiler.backends.cuda.functions import Module, may_fail, neutral, uses_heap
from wengert.compiler.backends.cuda.rows import find_rows
from wengert.compiler.backends.cuda.text import Text
from wengert.dialects.device import Launch
from wengert.dialects.ir import Value
from wengert.dialects.locations import sites_of
from wengert.errors import CompileError
from wengert.passes.cpu.lower_math import lower_math
from wengert.runtime.cuda.calling import Kernel

MOST_PARAMETERS = 32764 // 8
"""A kernel's parameters may take so many bytes, from CUDA 12.1 on."""


class Written(NamedTuple):
    kernel: Kernel
    sized: list[Value]
    """The buffers whose lengths it takes, after the operands of the launch."""


def write_kernel(module: Module, op: Launch) -> Written:
    writer = _Writer(module, op)
    module.parts.append(writer.write())
    function = writer.function
    kernel = Kernel(writer.name, op.threads, module.may_have_failed, may_fail(function), uses_heap(function))
    return Written(kernel, [op.arguments[writer.given.index(memory)] for memory in writer.lengths])


class _Writer(Text):
    def __init__(self, module: Module, op: Launch) -> None:
        super().__init__("  ")
        self.module, self.op, self.function = module, op, lower_math(op.callee)
        body, carried = self.function.body, len(op.combiners)
        self.totals, self.given = body.arguments[1 : 1 + carried], body.arguments[1 + carried :]
        self.rows = find_rows(body, op.threads) if op.threads > 1 and op.team == 1 else {}
        self.callee = module.symbol(self.function, self.rows, op.team)
        self.name = module.naming.fresh(self.function.symbol)
        self.partials = [self.fresh("partials") for _ in self.totals]
        self.lengths = {memory: self.fresh("length") for memory, row in self.rows.items() if not row.is_stored}

    def write(self) -> str:
        op, step = self.op, self.op.threads // self.op.team
        for site in sites_of(op.location)[-1:]:
            self.line(f"// {Path(site.file).name!a}, line {site.line}")
        signature = f"__launch_bounds__({op.threads}) {self.name}({', '.join(self.parameters())})"
        iterations = f"i64 first = (i64)blockIdx.x * {step}; first < count; first += (i64)gridDim.x * {step}"
        with self.indented(f'extern "C" __global__ void {signature} {{', "}"):
            self.start()
            with self.indented(f"for ({iterations}) {{", "}"):
                self.iteration()
            self.store_totals()
        return str(self)

    def parameters(self) -> list[str]:
        """The count, the partials, the arguments, the lengths, and then any state that it needs."""
        parameters = [
            "i64 count",
            *(f"{type_of(total.ty)}* {name}" for total, name in zip(self.totals, self.partials, strict=True)),
            *(f"{type_of(value.ty)} {self.declare(value)}" for value in self.given),
            *(f"i64 {length}" for length in self.lengths.values()),
            *["wg::Status* status", "u64 launch"] * self.module.may_have_failed,
            *["u8* memory", "u64 size"] * uses_heap(self.function),
        ]
        if len(parameters) > MOST_PARAMETERS:
            cause = f"a GPU kernel would need {len(parameters)} separate values, and can take {MOST_PARAMETERS}"
            raise CompileError(cause, "put long lists of numbers or arrays in one array", sites_of(self.op.location))
        return parameters

    def start(self) -> None:
        if self.module.may_have_failed:
            self.line("if (wg::follows_failure(status, launch)) return;")
        if uses_heap(self.function):
            self.line("wg::Heap heap = {memory, size, {}};")
        if self.rows:
            size = max(row.tile_bytes(memory, self.op.threads) for memory, row in self.rows.items())
            self.line(f"__shared__ u64 tile[{size // 8}];")
        for total, kind in zip(self.totals, self.op.combiners, strict=True):
            self.line(f"{type_of(total.ty)} {self.declare(total)} = {neutral(kind, total.dtype)};")

    def iteration(self) -> None:
        """A thread past the count has none, but still helps to move the others' rows."""
        threads, team, own = self.op.threads, self.op.team, {memory: self.fresh("row") for memory in self.rows}
        self.line(f"const i64 iteration = first + threadIdx.x{f' / {team}' * (team > 1)};")
        for memory, row in self.rows.items():
            self.line(f"{element_type(memory.dtype)} {own[memory]}[{row.length}] = {{}};")
            if not row.is_stored:
                source = f"{self.names[memory]} + first * {row.length}, {self.lengths[memory]} - first * {row.length}"
                self.line(f"wg::load_rows<{threads}>({own[memory]}, {source}, tile);")
        state = [
            "{status, launch, iteration}" if each == "thread" else each for each in self.module.state(self.function)
        ]
        totals = [self.names[total] for total in self.totals]
        arguments = [
            *state,
            "iteration",
            *totals,
            *(own.get(value) or self.names[value] for value in self.given),
            *totals,
        ]
        self.line(f"if (iteration < count) {self.callee}({', '.join(arguments)});")
        for memory, row in self.rows.items():
            if row.is_stored:
                target = f"{self.names[memory]} + first * {row.length}, (count - first) * {row.length}"
                self.line(f"wg::store_rows<{threads}>({own[memory]}, {target}, tile);")

    def store_totals(self) -> None:
        buffers = self.op.partials
        for k, (total, kind) in enumerate(zip(self.totals, self.op.combiners, strict=True)):
            earlier, value = buffers[:k].count(buffers[k]), self.names[total]
            partial = self.partials[k] + f" + {earlier} * (i64)gridDim.x" * bool(earlier)
            if self.op.team > 1:  # all the threads of a team have the same total
                value = f"threadIdx.x % {self.op.team} ? {neutral(kind, total.dtype)} : {value}"
            routine = f"wg::store_block_total<{self.op.threads}, {type_of(total.ty)}>"
            self.line(f"{routine}({partial}, {value}, {combiner(kind, total.dtype)});")
