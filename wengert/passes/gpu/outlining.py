"""Cut loop IR into kernels, and leave the host what it must do itself.

A parallel loop nest with enough work is one launch. Whatever lies between two launches is gathered into a kernel for a
single thread, so a scalar that the device computed stays there, in a *slot* of a buffer. The host keeps allocation,
library calls and the control flow around launches. It waits for the device only when one of those needs a slot's value.
"""

from collections.abc import Collection, Iterable, Sequence

from wengert.dialects.builder import Constant, emit, emit_one, index, once
from wengert.dialects.control import For, If, Loop, Unordered, branch, loop
from wengert.dialects.device import Adopt
from wengert.dialects.effects import Check
from wengert.dialects.functions import Call, FuncOp
from wengert.dialects.ir import Body, Op, Value, types_of
from wengert.dialects.loop import Alloc, Callback, Free, Gemm, Grow, Parallel, Table, load
from wengert.dialects.types import I64, buffer
from wengert.passes.base import FunctionPass, rebuilt
from wengert.passes.gpu import grids
from wengert.passes.gpu.launches import DeviceSlot, Launcher, new_slots
from wengert.passes.gpu.residence import device_values, escaping, host_can_compute, is_rematerialised, stays_on_host


def outline_kernels(source: FuncOp, on_device: Collection[int] = ()) -> FuncOp:
    """The scalar arguments at the positions `on_device` become buffers of one element.

    A scalar result that is on the device becomes two: a buffer and an offset.
    """
    body = _InlineForHost.run(source).body
    given = [body.arguments[position] for position in on_device]

    def build(arguments: Sequence[Value]) -> list[Value]:
        outliner = _Outliner(body, source.symbol, given)
        for old, new in zip(body.arguments, arguments, strict=True):
            if old in given:
                outliner.slots[old], new.name_hint = DeviceSlot(new, index(0)), old.name_hint
            else:
                outliner.bind([old], [new])
        return outliner.region(body, body.yielded)

    types = [buffer(value.dtype) if value in given else value.ty for value in body.arguments]
    return rebuilt(source, build, types)


class _InlineForHost(FunctionPass):
    @staticmethod
    def concerns(op: Op) -> bool:
        return isinstance(op, Call) and grids.needs_the_host(op)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if isinstance(op, Call) and self.concerns(op):
            return self.inline(op.callee.body, self.each(op.inputs))
        return self.copy(op)


class _Outliner(Launcher):
    def __init__(self, body: Body, name: str, given: Iterable[Value]) -> None:
        super().__init__(name)
        self.on_device = device_values(body, given)
        self.pending: list[Op] = []
        """The ops of the next kernel for a single thread."""
        self.unfreed: list[Op] = []
        """The frees that wait for it."""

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
                self.slots[value] = DeviceSlot(next(rest), next(rest))
            else:
                self.bind([value], [next(rest)])

    def host(self, old: Value) -> Value:
        if old in self.values:
            return self[old]
        if (op := old.producer) is not None and is_rematerialised(op):
            return emit(type(op), list(map(self.host, op.inputs)), [old.ty])[0]
        self.flush()
        return self[old] if old in self.values else once((DeviceSlot, *self.slots[old]), lambda: load(*self.slots[old]))

    def visit(self, op: Op) -> None:
        is_at_hand = all(value in self.values for value in op.inputs)
        if isinstance(op, Free) and self.pending:
            self.unfreed.append(op)
        elif isinstance(op, Alloc | Constant | Table) or (is_at_hand and host_can_compute(op)):
            self.on_host(op)
        elif stays_on_host(op) or (isinstance(op, Check) and is_at_hand and not self.pending):
            self.flush()
            if isinstance(op, Parallel) and grids.fills_a_grid(op):
                nest = grids.loop_nest_of(op)
                self.launch_grid(nest, [self.host(each.count) for each in nest])
            elif isinstance(op, If | Loop):
                self.control(op)
            else:
                assert isinstance(op, Callback | Check | Free | Gemm | Grow), f"{op.name} cannot run on a GPU"
                self.on_host(op)
        elif not is_rematerialised(op):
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

        def iteration(i: Value, carries: list[Value], _: list[Value]) -> list[Value]:
            self.arrived(op.body.arguments, [i, *carries])
            return self.region(op.body, carried)

        kind, parameters = (For, {}) if isinstance(op, Unordered) else (type(op), op.parameters)
        self.arrived(op.outputs, loop(kind, first, self.leaving(op.inputs[1:], carried), (), iteration, **parameters))

    def flush(self, wanted: Sequence[Value] = ()) -> dict[Value, DeviceSlot]:
        """Launch what is pending. Gives slots for `wanted`, which may be known only in the current region."""
        ops, unfreed, self.pending, self.unfreed = self.pending, self.unfreed, [], []
        results = escaping(ops)
        stored = list(dict.fromkeys([*results, *(value for value in wanted if value not in self.slots)]))
        found = dict(zip(stored, new_slots([I64 if v.ty.is_buffer else v.dtype for v in stored]), strict=True))
        if ops or stored:
            with self.at(ops[0] if ops else stored[0].producer or stored[0].users[0]):
                self.launch_single(ops, found)
        given = dict.fromkeys(self[value] for op in ops for value in op.needs() if value in self.values)
        for value in results:
            if value.ty.is_buffer:
                candidates = [memory for memory in given if memory.ty is value.ty]
                self.bind([value], [emit_one(Adopt, [load(*found[value]), *candidates], value.ty)])
            else:
                self.slots[value] = found[value]
        self.walk(op for op in unfreed if op.inputs[0] in self.values)
        return {value: found.get(value) or self.slots[value] for value in wanted}
