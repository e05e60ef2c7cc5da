"""The `__global__` function of a launch: it deals out the trips, and does what the threads of a block do together."""

from pathlib import Path
from typing import NamedTuple

from wengert.compiler.backends.cuda.expressions import combiner, element_type, type_of
from wengert.compiler.backends.cuda.functions import Module, may_fail, neutral, uses_heap
from wengert.compiler.backends.cuda.rows import find_rows
from wengert.compiler.backends.cuda.text import Text
from wengert.dialects.gpu import Launch
from wengert.dialects.ir import Value
from wengert.dialects.locations import sites_of
from wengert.errors import CompileError
from wengert.passes.lower_math import lower_math
from wengert.runtime.cuda.calling import Kernel

MOST_PARAMETERS = 4096 // 8
"""A kernel's parameters may take 4 KiB."""


class Written(NamedTuple):
    kernel: Kernel
    sized: list[Value]
    """The buffers whose lengths it takes, after the operands of the launch."""


def write_kernel(module: Module, op: Launch) -> Written:
    """Its parameters are the count, the partials, the arguments, the lengths, and then any state that it needs."""
    function = lower_math(op.callee)
    body, text, carried = function.body, Text("  "), len(op.combiners)
    rows = find_rows(body, op.threads) if op.threads > 1 and op.team == 1 else {}
    callee, name = module.symbol(function, rows, op.team), module.naming.fresh(function.symbol)
    totals, given = body.arguments[1 : 1 + carried], body.arguments[1 + carried :]
    kinds = [(kind, total.dtype) for kind, total in zip(op.combiners, totals, strict=True)]
    partials = [text.fresh("partials") for _ in totals]
    lengths = {memory: text.fresh("length") for memory, row in rows.items() if not row.is_stored}
    parameters = [
        "i64 count",
        *(f"{type_of(value.ty)} {partial}" for value, partial in zip(op.partials, partials, strict=True)),
        *(f"{type_of(value.ty)} {text.declare(value)}" for value in given),
        *(f"i64 {length}" for length in lengths.values()),
        *["wg::Status* status", "u64 launch"] * module.may_have_failed,
        *["u8* memory", "u64 size"] * uses_heap(function),
    ]
    if len(parameters) > MOST_PARAMETERS:
        cause = f"a GPU kernel would need {len(parameters)} separate values, and can take {MOST_PARAMETERS}"
        raise CompileError(cause, "put long lists of numbers or arrays in one array", sites_of(op.location))
    for site in sites_of(op.location)[-1:]:
        text.line(f"// {Path(site.file).name!a}, line {site.line}")
    step, own = op.threads // op.team, {memory: text.fresh("row") for memory in rows}
    with text.indented(
        f'extern "C" __global__ void __launch_bounds__({op.threads}) {name}({", ".join(parameters)}) {{', "}"
    ):
        if module.may_have_failed:
            text.line("if (status->launch < launch) return;")
        if uses_heap(function):
            text.line("wg::Heap heap = {memory, size, {}};")
        if rows:
            text.line(f"__shared__ u64 tile[{max(row.tile_bytes(v, op.threads) for v, row in rows.items()) // 8}];")
        for total, kind in zip(totals, kinds, strict=True):
            text.line(f"{type_of(total.ty)} {text.declare(total)} = {neutral(*kind)};")
        with text.indented(
            f"for (i64 first = (i64)blockIdx.x * {step}; first < count; first += (i64)gridDim.x * {step}) {{", "}"
        ):
            text.line(f"const i64 trip = first + threadIdx.x{f' / {op.team}' * (op.team > 1)};")
            for memory, row in rows.items():
                text.line(f"{element_type(memory.dtype)} {own[memory]}[{row.length}] = {{}};")
                if not row.is_stored:
                    start = f"first * {row.length}"
                    source = f"{text.names[memory]} + {start}, {lengths[memory]} - {start}"
                    text.line(f"wg::load_rows<{op.threads}>({own[memory]}, {source}, tile);")
            state = ["{status, launch, trip}" if each == "thread" else each for each in module.state(function)]
            sums = [text.names[total] for total in totals]
            arguments = [*state, "trip", *sums, *(own.get(value) or text.names[value] for value in given), *sums]
            text.line(f"if (trip < count) {callee}({', '.join(arguments)});")
            for memory, row in rows.items():
                if row.is_stored:
                    target = f"{text.names[memory]} + first * {row.length}, (count - first) * {row.length}"
                    text.line(f"wg::store_rows<{op.threads}>({own[memory]}, {target}, tile);")
        for partial, total, kind in zip(partials, totals, kinds, strict=True):
            value = text.names[total]
            if op.team > 1:  # all the threads of a team have the same total
                value = f"threadIdx.x % {op.team} ? {neutral(*kind)} : {value}"
            text.line(
                f"wg::store_block_total<{op.threads}, {type_of(total.ty)}>({partial}, {value}, {combiner(*kind)});"
            )
    module.parts.append(str(text))
    kernel = Kernel(name, op.threads, module.may_have_failed, may_fail(function), uses_heap(function))
    return Written(kernel, [op.arguments[given.index(memory)] for memory in lengths])
