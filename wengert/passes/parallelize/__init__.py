"""The user's own loops become parallel where their trips are independent, and so get lanes and threads as maps do.

It runs on buffers, where a loop that updates an array in place needs no copy to become parallel. A sum that such a
loop carries is a reduction like any other, and changes its order.
"""

from collections.abc import Iterator, Sequence
from functools import partial

from wengert.dialects.builder import known
from wengert.dialects.control import For, Loop, combining, loop
from wengert.dialects.functions import Call, Function, call
from wengert.dialects.ir import Body, Op, Size, Value
from wengert.dialects.loop import Parallel, Tasks
from wengert.passes.base import FunctionPass
from wengert.passes.bufferize.tasks import in_tasks, is_threaded
from wengert.passes.bufferize.views import View, scalar_view
from wengert.passes.parallelize.independence import combiners_of
from wengert.passes.thresholds import thresholds
from wengert.passes.work import UNKNOWN_LENGTH, op_work, trips


def parallelize(source: Function) -> Function:
    chosen: dict[Op, list[str]] = {}
    _choose(source.body, 1, chosen)
    return _Parallelize.run(source, chosen) if chosen else source


def _choose(body: Body, runs: int, chosen: dict[Op, list[str]]) -> None:
    for op in body:
        if isinstance(op, For) and _is_worth_it(op, runs) and (combiners := combiners_of(op)) is not None:
            chosen[op] = combiners
        for inner in op.bodies if op.regions else ():
            _choose(inner, runs * trips(op) if isinstance(op, Loop) else runs, chosen)


def _is_worth_it(op: For, runs: int) -> bool:
    if trips(op) < thresholds().parallel_trips:
        return False
    return op.count.constant is None or runs * op_work(op) >= thresholds().parallel_work


def _loops_around(op: Op) -> Iterator[Loop]:
    while isinstance(parent := op.parent_op(), Op):
        op = parent
        if isinstance(op, Loop):
            yield op


class _Parallelize(FunctionPass):
    def __init__(self, source: Function, chosen: dict[Op, list[str]]) -> None:
        super().__init__(source)
        self.chosen = chosen
        self.in_tasks: set[Op] = set()

    def rewrite(self, op: Op) -> Sequence[Value]:
        if isinstance(op, Call):
            return call(op.callee, self.each(op.inputs))
        if not isinstance(op, For) or op not in self.chosen:
            return self.copy(op)
        count, starts = known(self[op.count]), [scalar_view(self[carry.start]) for carry in op.carries]
        around = list(_loops_around(op))
        is_free = not any(isinstance(outer, Parallel | Tasks) or outer in self.in_tasks for outer in around)
        if is_free and is_threaded(op, UNKNOWN_LENGTH if around else None):
            self.in_tasks.add(op)
            finals = in_tasks(op, self.chosen[op], count, starts, partial(self.trips, op))
        else:
            finals = self.trips(op, 0, count, starts)
        return [final.load(()) for final in finals]

    def trips(self, op: For, first: Size, count: Size, starts: Sequence[View]) -> list[View]:
        def trip(i: Value, carried: list[Value], _: list[Value]) -> list[Value]:
            return self.inline(op.body, [i + first, *carried])

        totals = [start.load(()) for start in starts]
        return list(map(scalar_view, loop(Parallel, count, totals, (), trip, **combining(self.chosen[op]))))
