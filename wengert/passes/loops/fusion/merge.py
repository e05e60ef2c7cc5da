"""Loop fusion: join maps that run over the same index and share data, so that rows pass between them unstored.

A map may join a group if it reads the group's stacks only at its own index, and needs nothing else that depends
on the group. Joined bodies are merged in turn, so a row-wise softmax ends as one loop over rows.

A group has at most one map with effects. The search for its members passes over at most `LOOKAHEAD` other ops.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache

from wengert.dialects.builder import Nesting, region
from wengert.dialects.control import Loop, Map, combining, loop, trip_count
from wengert.dialects.indexing import Slice, Span, Update, read
from wengert.dialects.ir import Effect, Op, Value, types_of
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import splat_of
from wengert.dialects.types import INDEX
from wengert.passes.analysis.aliasing import base, consumed
from wengert.passes.analysis.cost import ELEMENTARY, iterations, work
from wengert.passes.base import FunctionPass
from wengert.passes.thresholds import thresholds

LOOKAHEAD = 256
"""How many ops after a map are searched for others to join it."""


class _Group:
    """Maps that are to be joined. `data` has the memory that they read and write."""

    def __init__(self) -> None:
        self.maps: list[Map] = []
        self.results: set[Value] = set()
        self.stacks: set[Value] = set()
        self.data: set[Value] = set()
        self.has_effects = False

    def add(self, op: Map, needs: Sequence[Value]) -> None:
        self.maps.append(op)
        self.results.update(op.outputs)
        self.stacks.update(stack.result for stack in op.stacks)
        self.data.update(base(value) for value in (*needs, *op.outputs) if value.shape)
        self.has_effects |= op.effect is Effect.ORDERED

    def would_lose_lanes(self, op: Map) -> bool:
        """Whether fusing would make costly work on one number for each row scalar, since the lanes go along the row."""
        if iterations(op) < thresholds().unfused_rows or any(stack.ndim > 1 for stack in self.stacks):
            return False
        flat, nested = sorted(([op], self.maps), key=_longest_loop)
        if _longest_loop(flat) > 0 or _longest_loop(nested) < thresholds().long_axis:
            return False
        once_a_row, along_a_row = (sum(work(each.body) for each in maps) for maps in (flat, nested))
        return once_a_row >= ELEMENTARY and once_a_row > along_a_row // 8

    def admits(self, op: Op, needs: Sequence[Value]) -> bool:
        if not isinstance(op, Map) or op.count is not self.maps[0].count or _added_to(op) or _added_to(self.maps[0]):
            return False
        if (self.has_effects and op.effect is Effect.ORDERED) or self.data.isdisjoint(map(base, needs)):
            return False
        if any(carry.start in self.results for carry in op.carries) or self.would_lose_lanes(op):
            return False
        if any(rows.tensor in self.results and rows.tensor not in self.stacks for rows in op.rows):
            return False
        return all(
            value in self.stacks and isinstance(inner, Slice) and inner.window[0] == Span(op.index)
            for inner in op.body.nested_with_yields()
            for value in inner.inputs
            if value in self.results
        )


def _longest_loop(maps: Sequence[Map]) -> int:
    return max((iterations(inner) for op in maps for inner in op.body if isinstance(inner, Loop)), default=0)


def _added_to(op: Op) -> Update | None:
    """The update that adds a matrix which this map makes from vectors, as in the gradient of a product with one.

    Joined with other maps, it could not add each element as it goes.
    """
    if not isinstance(op, Map) or len(op.outputs) > 1 or op.effect is Effect.ORDERED or op.result.ndim < 2:
        return None
    user = op.result.users[0] if op.result.has_one_use() else None
    is_added = isinstance(user, Update) and user.add and user.piece is op.result and user.parent is op.parent
    is_own = is_added and not any(isinstance(value.producer, Map) and value.ndim > 1 for value in op.needs())
    return user if isinstance(user, Update) and is_own else None


def _sunk(ops: Sequence[Op]) -> list[Op]:
    """With each such map just before its update, or before whatever first overwrites an operand of it."""
    ordered: list[Op] = []
    waiting: dict[Op, set[Value]] = {}
    for op in ops:
        due = [each for each, data in waiting.items() if _added_to(each) is op or not data.isdisjoint(consumed(op))]
        ordered += due
        waiting = {each: data for each, data in waiting.items() if each not in due}
        if _added_to(op):
            waiting[op] = set(map(base, op.needs()))
        else:
            ordered.append(op)
    return ordered + list(waiting)


Needs = Callable[[Op], Sequence[Value]]


def _schedule(ops: Sequence[Op], needs_of: Needs) -> list[Op | _Group]:
    """An order for `ops`, in which maps to be joined stand together."""
    ordered: list[Op | _Group] = []
    pending, positions = list(reversed(ops)), {op: position for position, op in enumerate(ops)}
    while pending:
        first = pending.pop()
        if not isinstance(first, Map):
            ordered.append(first)
            continue
        group, before, after = _gather(first, pending, needs_of)
        if len(group.maps) == 1:
            ordered.append(first)
            pending.extend(sorted(before + after, key=positions.__getitem__, reverse=True))
        else:
            ordered += [*_schedule(before, needs_of), group]
            pending.extend(reversed(after))
    return ordered


def _gather(first: Map, pending: list[Op], needs_of: Needs) -> tuple[_Group, list[Op], list[Op]]:
    """Take the next ops off the end of `pending`. Each joins `first`, moves ahead of it, or waits until after it."""
    group, before, after = _Group(), list[Op](), list[Op]()
    group.add(first, needs_of(first))
    delayed: set[Value] = set()
    read_later: set[Value] = set()
    while pending and len(before) + len(after) < LOOKAHEAD:
        op = pending[-1]
        needs = needs_of(op)
        is_ready = delayed.isdisjoint(needs)
        joins = is_ready and group.admits(op, needs)
        waits = not joins and not (is_ready and group.results.isdisjoint(needs))
        if op.effect is Effect.ORDERED and not joins and (waits or group.has_effects):
            break
        taken = (value for value in consumed(op) if splat_of(value) is None)
        if not waits and any(value in group.data or value in read_later for value in taken):
            break  # moved ahead of a read, an update could no longer be in place
        pending.pop()
        if joins and isinstance(op, Map):
            group.add(op, needs)
        elif waits:
            after.append(op)
            delayed.update(op.outputs)
            read_later.update(base(value) for value in needs if value.shape)
        else:
            before.append(op)
    return group, before, after


class _ForwardRows(Rewriter):
    """Copies the bodies of a group. A read of a stack's row becomes the value that an earlier body yielded for it."""

    def __init__(self, values: dict[Value, Value]) -> None:
        super().__init__(values)
        self.rows: dict[Value, Value] = {}

    def rewrite(self, op: Op) -> Sequence[Value]:
        if isinstance(op, Slice) and op.source in self.rows:
            return [read(self.rows[op.source], self.window(op.window[1:]))]
        return self.copy(op)


class Merge(FunctionPass):
    @staticmethod
    def concerns(op: Op) -> bool:
        return isinstance(op, Map)

    def walk(self, ops: Iterable[Op]) -> None:
        for step in _schedule(_sunk(list(ops)), cache(Op.needs)):
            if isinstance(step, _Group):
                with self.at(step.maps[0]):
                    self.join(step)
            else:
                super().walk([step])

    def join(self, group: _Group) -> None:
        carries = [carry for op in group.maps for carry in op.carries]
        stacks = [stack for op in group.maps for stack in op.stacks]
        outside = [rows for op in group.maps for rows in op.rows if rows.tensor not in group.stacks]
        arguments = [carry.argument for carry in carries] + [rows.argument for rows in outside]
        first = group.maps[0]

        def joined(new: Sequence[Value]) -> list[Value]:
            first.describe_arguments([self[first.count]], new)
            rewriter = _ForwardRows(self.values)
            rewriter.bind(arguments, new[1:])
            for op in group.maps:
                rewriter.bind([op.index], new[:1])
                for source, argument in op.rows:
                    if source in group.stacks:
                        rewriter.bind([argument], [rewriter.rows[source]])
                rewriter.walk(op.body)
                rewriter.rows.update((result, rewriter[piece]) for piece, result in op.stacks)
            return rewriter.each([carry.yielded for carry in carries] + [stack.yielded for stack in stacks])

        draft = region([INDEX, *types_of(arguments)], joined, Nesting.LOOP)
        results = loop(
            Map,
            trip_count(max(group.maps, key=lambda op: len(op.stacks)), self),
            self.each(carry.start for carry in carries),
            self.each(rows.tensor for rows in outside),
            lambda position, carried, rows: self.inline(draft, [position, *carried, *rows]),
            resizes=True,
            **combining([op.combiner(k) for op in group.maps for k in range(op.carried)]),
        )
        self.bind([carry.result for carry in carries] + [stack.result for stack in stacks], results)
