"""Make kernels of ops, and launch them: a parallel loop nest over a grid, or any ops on one thread."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from wengert.dialects.builder import current, emit, emit_one, index
from wengert.dialects.contraction import identity
from wengert.dialects.device import Address, Launch
from wengert.dialects.elementwise import PRIMITIVES
from wengert.dialects.functions import FuncOp, contains, function
from wengert.dialects.ir import Op, Size, Value, types_of
from wengert.dialects.loop import Alloc, Parallel, alloc, load, store
from wengert.dialects.primitives import maximum, minimum, where
from wengert.dialects.ranges import interval
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import ceil_divide, product
from wengert.dialects.types import INDEX, DType
from wengert.passes.dce import eliminate_dead_code
from wengert.passes.gpu import grids
from wengert.passes.gpu.frames import with_frame
from wengert.passes.gpu.residence import with_rematerialised
from wengert.passes.thresholds import thresholds

THREADS = 64
"""In a block. Few, because a sample may take all the registers that a thread can have."""
LIGHT_THREADS = 256
"""The same for a wide grid of light iterations. A device would take longer to start its blocks than to run them."""

Iteration = Callable[[Rewriter, Value, Sequence[Value], Sequence[Value]], Sequence[Value]]
"""Builds a kernel's body from a rewriter, the index, the totals and the extra operands. It gives the next totals."""


class DeviceSlot(NamedTuple):
    """The place of a scalar that is on the device."""

    memory: Value
    offset: Value


def new_slots(dtypes: Sequence[DType], length: Size = 1) -> list[DeviceSlot]:
    """One buffer for each dtype. Each slot is the first of so many elements."""
    buffers = {dtype: alloc(dtypes.count(dtype) * length, dtype) for dtype in dict.fromkeys(dtypes)}
    return [DeviceSlot(buffers[dtype], index(dtypes[:k].count(dtype) * length)) for k, dtype in enumerate(dtypes)]


class Launcher(Rewriter):
    """`self[old]` is the host's value. A scalar on the device has a slot, and a rematerialised one may have neither."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        self.slots: dict[Value, DeviceSlot] = {}

    def launch_single(self, ops: Sequence[Op], slots: Mapping[Value, DeviceSlot]) -> None:
        """Launch one thread that runs these ops, and fills these slots. A buffer's slot gets its address."""
        ordered, needed = with_rematerialised(ops, slots)

        def run(rewriter: Rewriter, _: Value, __: Sequence[Value], places: Sequence[Value]) -> Sequence[Value]:
            rewriter.walk(ordered)
            for value, memory, offset in zip(rewriter.each(slots), places[::2], places[1::2], strict=True):
                store(memory, offset, emit_one(Address, [value], INDEX) if value.ty.is_buffer else value)
            return ()

        kernel, arguments = self._kernel(needed, [part for slot in slots.values() for part in slot], (), run)
        kernel = with_frame(kernel, thresholds().frame_bytes)
        if any(True for _ in kernel.body):
            emit(Launch, [index(1), index(1), *arguments], (), {"callee": kernel})

    def launch_grid(self, nest: Sequence[Parallel], counts: Sequence[Value]) -> None:
        """Launch a thread or a warp for each iteration of the nest. `counts` are the host's."""
        op, lengths = nest[0], [maximum(count, 0) for count in counts]
        count, team = index(product(lengths)), grids.team_for(nest[-1].body)
        combiners = tuple(op.combiner(k) for k in range(op.carried))

        def iteration(
            rewriter: Rewriter, flat: Value, totals: Sequence[Value], lengths: Sequence[Value]
        ) -> Sequence[Value]:
            flat.bounds = 0, max(interval(count)[1] - 1, 0)
            for depth, each in enumerate(nest):
                position = flat // maximum(index(product(lengths[depth + 1 :])), 1)
                position = position % maximum(lengths[depth], 1) if depth else position
                rewriter.bind(each.body.arguments, [position, *totals])
                rewriter.walk(inner for inner in each.body if inner not in nest)
            return rewriter.each(nest[-1].body.yielded)

        kernel, arguments = self._kernel(op.body.captures(), lengths, op.outputs, iteration)
        kernel = with_frame(kernel, thresholds().frame_bytes) if team == 1 else kernel
        has_state = combiners or contains(kernel.body, lambda inner: isinstance(inner, Alloc))
        most = thresholds().most_stateful_blocks if has_state else thresholds().most_blocks
        threads = LIGHT_THREADS if grids.is_wide_and_light(nest) else THREADS
        blocks = maximum(minimum(index(ceil_divide(count, threads // team)), most), 1)
        partials = new_slots([total.dtype for total in op.outputs], blocks)
        parameters = {"callee": kernel, "threads": threads, "team": team, "combiners": combiners}
        emit(Launch, [count, blocks, *(slot.memory for slot in partials), *arguments], (), parameters)
        if combiners:
            self._finish(op, combiners, blocks, partials)

    def _finish(self, op: Parallel, combiners: tuple[str, ...], count: Value, partials: Sequence[DeviceSlot]) -> None:
        """One block combines the totals of all. The first iteration also brings in where the loop's own started."""
        starts = [carry.start for carry in op.carries]

        def iteration(rewriter: Rewriter, i: Value, totals: Sequence[Value], places: Sequence[Value]) -> list[Value]:
            found, terms = (
                [],
                [load(memory, offset + i) for memory, offset in zip(places[::2], places[1::2], strict=True)],
            )
            for name, total, start, term in zip(combiners, totals, rewriter.each(starts), terms, strict=True):
                combine, first = PRIMITIVES[name], where(i < 1, start, identity(name, start.dtype))
                found.append(combine(total, combine(first, term)))
            return found

        kernel, arguments = self._kernel(starts, [part for slot in partials for part in slot], starts, iteration)
        results = new_slots([start.dtype for start in starts])
        parameters = {"callee": kernel, "threads": THREADS, "combiners": combiners}
        emit(Launch, [count, index(1), *(slot.memory for slot in results), *arguments], (), parameters)
        self.slots.update(zip(op.outputs, results, strict=True))

    def _kernel(
        self, needed: Iterable[Value], extra: Sequence[Value], totals: Sequence[Value], iteration: Iteration
    ) -> tuple[FuncOp, list[Value]]:
        """A kernel and its arguments. It has at hand the old values `needed`, and the host's values `extra`."""
        taken, remade = self._sources(needed)
        operands = dict.fromkeys([*(part for parts in taken.values() for part in parts), *extra])
        passed = [value for value in operands if value.constant is None]

        def build(arguments: Sequence[Value]) -> Sequence[Value]:
            from_host, rewriter = Rewriter(), Rewriter()
            from_host.bind(passed, arguments[1 + len(totals) :])
            from_host.walk(value.producer for value in operands if value.constant is not None and value.producer)
            for old, parts in taken.items():
                rewriter.bind([old], [load(*from_host.each(parts)) if old in self.slots else from_host[parts[0]]])
            rewriter.walk(remade)
            return iteration(rewriter, arguments[0], arguments[1 : 1 + len(totals)], from_host.each(extra))

        kernel = function(f"{self.name}_kernel", [INDEX, *types_of([*totals, *passed])], build, current().location)
        eliminate_dead_code(kernel.body)
        return kernel, passed

    def _sources(self, needed: Iterable[Value]) -> tuple[dict[Value, Sequence[Value]], list[Op]]:
        """The slot or the host's value of each that has one, and the rematerialised ops that make the rest."""
        taken: dict[Value, Sequence[Value]] = {}
        remade: dict[Op, None] = {}

        def need(old: Value) -> None:
            op = old.producer
            if old in self.slots or (old in self.values and old.constant is None):
                taken[old] = self.slots.get(old) or [self[old]]
            elif op is not None and op not in remade:
                for operand in op.inputs:
                    need(operand)
                remade[op] = None

        for old in needed:
            need(old)
        return taken, list(remade)
