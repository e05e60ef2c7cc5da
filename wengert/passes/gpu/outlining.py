"""Cut loop IR into kernels, and leave the host what it must do itself.

A parallel nest with enough work is one launch. Whatever lies between two launches is gathered into a kernel for a
single thread, so a scalar that the device computed stays there, in a *slot* of a buffer. The host keeps allocation,
library calls and the control flow around launches. It waits for the device only when one of those needs a slot's value.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from wengert.dialects.builder import Constant, current, emit, emit_one, index, once
from wengert.dialects.contraction import identity
from wengert.dialects.control import For, If, Loop, Unordered, While, branch, loop
from wengert.dialects.dataflow import Dataflow
from wengert.dialects.effects import Check
from wengert.dialects.elementwise import PRIMITIVES, Elementwise
from wengert.dialects.functions import Call, Function, contains, function
from wengert.dialects.gpu import Address, Adopt, Launch
from wengert.dialects.ir import Body, Op, Size, Value, types_of
from wengert.dialects.loop import Alloc, Callback, Free, Gemm, Grow, Parallel, Table, alloc, load, store
from wengert.dialects.primitives import maximum, minimum
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import ceil_divide, product
from wengert.dialects.types import I64, INDEX, DType, buffer
from wengert.passes.base import FunctionPass
from wengert.passes.gpu import grids
from wengert.passes.prune import prune

THREADS = 64
"""In a block. Few, because a sample may take all the registers that a thread can have."""
MOST_BLOCKS, MOST_BLOCKS_WITH_STATE = 1 << 20, 1024
"""Beyond these a thread takes several trips. A reduction leaves a total for each block, and a heap grows with them."""
HOST_COST = 6
"""The host does arithmetic on its own scalars up to this cost, which is that of a division."""


def outline_kernels(source: Function, on_device: Collection[int] = ()) -> Function:
    """The scalar arguments at the positions `on_device` become buffers of one element.

    A scalar result that is on the device becomes two: a buffer and an offset.
    """
    body = _InlineForHost.run(source).body
    given = [body.arguments[position] for position in on_device]

    def build(arguments: Sequence[Value]) -> list[Value]:
        outliner = _Outliner(body, source.symbol, given)
        for old, new in zip(body.arguments, arguments, strict=True):
            if old in given:
                outliner.slots[old], new.name_hint = _Slot(new, index(0)), old.name_hint
            else:
                outliner.bind([old], [new])
        return outliner.region(body, body.yielded)

    types = [buffer(value.dtype) if value in given else value.ty for value in body.arguments]
    result = function(source.symbol, types, build, source.location)
    prune(result.body)
    return result


class _InlineForHost(FunctionPass):
    @staticmethod
    def concerns(op: Op) -> bool:
        return isinstance(op, Call) and grids.needs_the_host(op)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if isinstance(op, Call) and self.concerns(op):
            return self.inline(op.callee.body, self.each(op.inputs))
        return self.copy(op)


class _Slot(NamedTuple):
    memory: Value
    offset: Value


def _is_lazy(op: Op | None) -> bool:
    """Index arithmetic is done wherever it is needed, by the host and by kernels alike."""
    return isinstance(op, Elementwise) and all(value.dtype.kind != "f" for value in (*op.inputs, op.result))


def _host_can_compute(op: Op) -> bool:
    return isinstance(op, Elementwise) and op.primitive.compute is not None and op.primitive.cost <= HOST_COST


def _stays_on_host(op: Op) -> bool:
    return isinstance(op, Alloc | Constant | Free | Grow | Table) or grids.needs_the_host(op)


def _device_values(body: Body, given: Iterable[Value]) -> set[Value]:
    """The scalars that kernels compute, and those that follow from them other than by deciding a path."""
    seeds = list(given)

    def visit(inside: Body) -> None:
        for op in inside:
            if _stays_on_host(op) and not grids.fills_a_grid(op):
                for inner in op.bodies:
                    visit(inner)
            elif not (_is_lazy(op) or _host_can_compute(op)):
                seeds.extend(op.outputs)

    def follows(op: Op, source: Value, target: Value) -> bool:
        if isinstance(op, If | Loop):
            return (source, target) in set(_passed_on(op))
        return isinstance(op, Elementwise)

    visit(body)
    return {value for value in Dataflow(body, follows).dependents(seeds) if not value.ty.is_buffer}


def _passed_on(op: If | Loop) -> list[tuple[Value, Value]]:
    if isinstance(op, If):
        return [pair for body in op.bodies for pair in zip(body.yielded, op.outputs, strict=True)]
    carries = op.carries[isinstance(op, While) :]  # the host must know whether to go on
    return [pair for c in carries for pair in ((c.start, c.argument), (c.yielded, c.argument), (c.argument, c.result))]


class _Outliner(Rewriter):
    """`self[old]` is the host's value. A scalar on the device has a slot instead, or is lazy, or is still `pending`."""

    def __init__(self, body: Body, name: str, given: Iterable[Value]) -> None:
        super().__init__()
        self.name = name
        self.on_device = _device_values(body, given)
        self.slots: dict[Value, _Slot] = {}
        self.pending: list[Op] = []
        """The ops of the next kernel for a single thread."""
        self.unfreed: list[Op] = []

    # The host's side.

    def region(self, body: Body, models: Sequence[Value]) -> list[Value]:
        """Emit `body`. Gives what it yields, in the form that flows into `models`."""
        self.walk(body)
        return self.leaving(body.yielded, models)

    def leaving(self, old: Sequence[Value], models: Sequence[Value]) -> list[Value]:
        pairs = list(zip(old, models, strict=True))
        slots = self.flush([value for value, model in pairs if model in self.on_device])
        return [
            part for value, model in pairs for part in (slots[value] if model in self.on_device else [self.host(value)])
        ]

    def arrived(self, old: Sequence[Value], new: Iterable[Value]) -> None:
        rest = iter(new)
        for value in old:
            if value in self.on_device:
                self.slots[value] = _Slot(next(rest), next(rest))
            else:
                self.bind([value], [next(rest)])

    def host(self, old: Value) -> Value:
        if old in self.values:
            return self[old]
        if (op := old.producer) is not None and _is_lazy(op):
            return emit(type(op), list(map(self.host, op.inputs)), [old.ty])[0]
        self.flush()
        return self[old] if old in self.values else once((_Slot, *self.slots[old]), lambda: load(*self.slots[old]))

    def visit(self, op: Op) -> None:
        is_at_hand = all(value in self.values for value in op.inputs)
        if isinstance(op, Free) and self.pending:
            self.unfreed.append(op)
        elif isinstance(op, Alloc | Constant | Table) or (is_at_hand and (_is_lazy(op) or _host_can_compute(op))):
            self.on_host(op)
        elif _stays_on_host(op) or (isinstance(op, Check) and is_at_hand and not self.pending):
            self.flush()
            if isinstance(op, Parallel) and grids.fills_a_grid(op):
                self.spread(op)
            elif isinstance(op, If | Loop):
                self.control(op)
            else:
                assert isinstance(op, Callback | Check | Free | Gemm | Grow), f"{op.name} cannot run on a GPU"
                self.on_host(op)
        elif not _is_lazy(op):
            self.pending.append(op)

    def on_host(self, op: Op) -> None:
        self.bind(op.outputs, emit(type(op), list(map(self.host, op.inputs)), types_of(op.outputs), op.parameters))

    def control(self, op: If | Loop) -> None:
        first = self.host(op.inputs[0])
        if isinstance(op, If):
            then, otherwise = op.bodies
            results = branch(first, lambda: self.region(then, op.outputs), lambda: self.region(otherwise, op.outputs))
            self.arrived(op.outputs, results)
            return
        carried = op.body.arguments[1:]

        def trip(i: Value, carries: list[Value], _: list[Value]) -> list[Value]:
            self.arrived(op.body.arguments, [i, *carries])
            return self.region(op.body, carried)

        kind, parameters = (For, {}) if isinstance(op, Unordered) else (type(op), op.parameters)
        self.arrived(op.outputs, loop(kind, first, self.leaving(op.inputs[1:], carried), (), trip, **parameters))

    # The device's side.

    def kernel(
        self,
        needed: Iterable[Value],
        extra: Sequence[Value],
        totals: Sequence[Value],
        build: Callable[[Rewriter, Value, Sequence[Value], Sequence[Value]], Sequence[Value]],
    ) -> tuple[Function, list[Value]]:
        """A kernel and its arguments. `build(rewriter, index, totals, extra)` has the old values `needed` at hand."""
        remade: dict[Op, None] = {}
        taken: dict[Value, Sequence[Value]] = {}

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
        everything = dict.fromkeys([*(part for parts in taken.values() for part in parts), *extra])
        passed = [value for value in everything if value.constant is None]

        def body(arguments: Sequence[Value]) -> Sequence[Value]:
            outer = Rewriter()
            outer.bind(passed, arguments[1 + len(totals) :])
            outer.walk(value.producer for value in everything if value.constant is not None and value.producer)
            rewriter = Rewriter()
            for old, parts in taken.items():
                rewriter.bind([old], [load(*outer.each(parts)) if old in self.slots else outer[parts[0]]])
            rewriter.walk(remade)
            return build(rewriter, arguments[0], arguments[1 : 1 + len(totals)], outer.each(extra))

        made = function(f"{self.name}_kernel", [INDEX, *types_of([*totals, *passed])], body, current().location)
        prune(made.body)
        return made, passed

    def flush(self, wanted: Sequence[Value] = ()) -> dict[Value, _Slot]:
        """Launch what is pending. Gives slots for `wanted`, which may be known only in the current region."""
        ops, self.pending = self.pending, []
        inside = {each for op in ops for each in (op, *(inner for body in op.bodies for inner in _ops_of(body)))}
        made = dict.fromkeys(value for op in ops for value in op.outputs)
        results = [value for value in made if _is_used_outside(value, inside)]
        stored = list(dict.fromkeys([*results, *(value for value in wanted if value not in self.slots)]))
        slots = _new_slots([I64 if value.ty.is_buffer else value.dtype for value in stored])
        if ops or stored:
            with self.at(ops[0] if ops else _any_op(stored[0])):
                self.alone(ops, dict(zip(stored, slots, strict=True)))
        found = dict(zip(stored, slots, strict=True))
        for value in results:
            if value.ty.is_buffer:
                given = [self[v] for op in ops for v in op.needs() if v.ty is value.ty and v not in made]
                self.bind([value], [emit_one(Adopt, [load(*found[value]), *dict.fromkeys(given)], value.ty)])
            else:
                self.slots[value] = found[value]
        unfreed, self.unfreed = self.unfreed, []
        self.walk(op for op in unfreed if op.inputs[0] in self.values)
        return {value: found.get(value) or self.slots[value] for value in wanted}

    def alone(self, ops: Sequence[Op], slots: dict[Value, _Slot]) -> None:
        """Launch one thread that runs these ops, and fills these slots."""
        ordered, needed = _with_lazy_ops(ops, slots)

        def build(rewriter: Rewriter, _: Value, __: Sequence[Value], places: Sequence[Value]) -> Sequence[Value]:
            rewriter.walk(ordered)
            for value, memory, offset in zip(rewriter.each(slots), places[::2], places[1::2], strict=True):
                store(memory, offset, emit_one(Address, [value], INDEX) if value.ty.is_buffer else value)
            return ()

        kernel, arguments = self.kernel(needed, [part for slot in slots.values() for part in slot], (), build)
        if any(True for _ in kernel.body):
            emit(Launch, [index(1), index(1), *arguments], (), {"callee": kernel})

    def spread(self, op: Parallel) -> None:
        nest = grids.nest_of(op)
        counts = [maximum(self.host(each.count), 0) for each in nest]
        combiners = tuple(op.combiner(k) for k in range(op.carried))

        def trip(rewriter: Rewriter, flat: Value, totals: Sequence[Value], lengths: Sequence[Value]) -> Sequence[Value]:
            for depth, each in enumerate(nest):
                flat.bounds = 0, max(_greatest(product(counts)) - 1, 0)
                position = flat // maximum(index(product(lengths[depth + 1 :])), 1)
                position = position % maximum(lengths[depth], 1) if depth else position
                rewriter.bind(each.body.arguments, [position, *totals])
                rewriter.walk(inner for inner in each.body if inner not in nest)
            return rewriter.each(nest[-1].body.yielded)

        starts = [carry.start for carry in op.carries]
        kernel, arguments = self.kernel(op.body.captures(), counts, starts, trip)
        team, count = grids.team_for(nest[-1].body), index(product(counts))
        has_state = combiners or contains(kernel.body, lambda inner: isinstance(inner, Alloc))
        blocks = index(ceil_divide(count, THREADS // team))
        blocks = maximum(minimum(blocks, MOST_BLOCKS_WITH_STATE if has_state else MOST_BLOCKS), 1)
        partials = [alloc(blocks, start.dtype) for start in starts]
        parameters = {"callee": kernel, "threads": THREADS, "team": team, "combiners": combiners}
        emit(Launch, [count, blocks, *partials, *arguments], (), parameters)
        if combiners:
            self.finish(op, combiners, blocks, partials)

    def finish(self, op: Parallel, combiners: tuple[str, ...], count: Value, partials: Sequence[Value]) -> None:
        """One block combines the totals of all. The first trip also brings in where the loop's own started."""
        starts = [carry.start for carry in op.carries]

        def trip(rewriter: Rewriter, i: Value, totals: Sequence[Value], buffers: Sequence[Value]) -> list[Value]:
            found = []
            for name, total, start, memory in zip(combiners, totals, rewriter.each(starts), buffers, strict=True):
                first = PRIMITIVES["where"](i < 1, start, identity(name, start.dtype))
                found.append(PRIMITIVES[name](total, PRIMITIVES[name](first, load(memory, i))))
            return found

        kernel, arguments = self.kernel(starts, partials, starts, trip)
        results = [alloc(1, start.dtype) for start in starts]
        parameters = {"callee": kernel, "threads": THREADS, "combiners": combiners}
        emit(Launch, [count, index(1), *results, *arguments], (), parameters)
        self.slots.update((value, _Slot(memory, index(0))) for value, memory in zip(op.outputs, results, strict=True))


def _greatest(size: Size) -> int:
    return size if isinstance(size, int) else (size.bounds or (0, 2**62))[1]


def _any_op(value: Value) -> Op:
    return value.producer or value.users[0]


def _ops_of(body: Body) -> list[Op]:
    ops = list(body.nested())
    return [*ops, body.terminator, *(inner.terminator for op in ops for inner in op.bodies)]


def _is_used_outside(value: Value, inside: set[Op]) -> bool:
    """By an op that is not lazy, directly or through lazy ones."""
    pending, seen = [value], set(inside)
    while pending:
        for user in pending.pop().users:
            if user not in seen:
                if not _is_lazy(user):
                    return True
                seen.add(user)
                pending.append(user.result)
    return False


def _new_slots(dtypes: Sequence[DType]) -> list[_Slot]:
    """One buffer for each dtype."""
    buffers = {dtype: alloc(dtypes.count(dtype), dtype) for dtype in dict.fromkeys(dtypes)}
    used: defaultdict[DType, int] = defaultdict(int)
    slots = []
    for dtype in dtypes:
        slots.append(_Slot(buffers[dtype], index(used[dtype])))
        used[dtype] += 1
    return slots


def _with_lazy_ops(ops: Sequence[Op], stored: Iterable[Value]) -> tuple[list[Op], list[Value]]:
    """`ops` with the lazy ones that use their results, in order, and what all of those need from before."""
    ordered: dict[Op, None] = {}
    needed: dict[Value, None] = {}
    follows: dict[Value, bool] = {}

    def is_new(value: Value) -> bool:
        if value not in follows:
            op = value.producer
            follows[value] = op is not None and _is_lazy(op) and any([is_new(operand) for operand in op.inputs])  # noqa: C419 (each is visited)
            if op is not None and follows[value]:
                needed.update(dict.fromkeys(operand for operand in op.inputs if not follows[operand]))
                ordered[op] = None
        return follows[value]

    for op in ops:
        needed.update(dict.fromkeys(value for value in op.needs() if not is_new(value)))
        ordered[op] = None
        follows.update(dict.fromkeys(op.outputs, True))
    needed.update(dict.fromkeys(value for value in stored if not is_new(value)))
    return list(ordered), list(needed)
