"""The user's own loops become parallel where their iterations are independent, and so get lanes and threads as maps do.

It runs on buffers, where a loop that updates an array in place needs no copy to become parallel. The user's own sum
of floats must round as it does in Python, so its terms are stored a block at a time, and then added in order.
"""

from collections.abc import Iterator, Sequence

from wengert.dialects.builder import index, known
from wengert.dialects.contraction import identity
from wengert.dialects.control import For, Loop, combining, loop
from wengert.dialects.functions import Call, FuncOp, call
from wengert.dialects.ir import Body, Op, Size, Value
from wengert.dialects.loop import Parallel, Tasks, alloc, free, load, store
from wengert.dialects.primitives import maximum, minimum
from wengert.dialects.shapes import ceil_divide
from wengert.passes.analysis.cost import UNKNOWN_LENGTH, iterations, op_work, work
from wengert.passes.base import FunctionPass
from wengert.passes.cpu.parallelize.independence import combiners_of, ordered_sums
from wengert.passes.loops.bufferize.tasks import in_tasks, is_threaded
from wengert.passes.loops.bufferize.views import View, scalar_view
from wengert.passes.thresholds import thresholds


def parallelize(source: FuncOp) -> FuncOp:
    chosen: dict[Op, list[str]] = {}
    _choose(source.body, 1, chosen)
    is_changed = chosen or any(callee.is_subroutine for callee in source.callees())
    return _Parallelize.run(source, chosen) if is_changed else source


def _choose(body: Body, runs: int, chosen: dict[Op, list[str]]) -> None:
    for op in body:
        if isinstance(op, For) and _is_worth_it(op, runs) and (combiners := combiners_of(op)) is not None:
            is_outermost = not any(isinstance(outer, Parallel) or outer in chosen for outer in _loops_around(op))
            if not ordered_sums(op, combiners) or (is_outermost and work(op.body) >= thresholds().stored_term_work):
                chosen[op] = combiners
        for inner in op.bodies if op.regions else ():
            _choose(inner, runs * iterations(op) if isinstance(op, Loop) else runs, chosen)


def _is_worth_it(op: For, runs: int) -> bool:
    if iterations(op) < thresholds().parallel_iterations:
        return False
    return op.count.constant is None or runs * op_work(op) >= thresholds().parallel_work


def _loops_around(op: Op) -> Iterator[Loop]:
    while isinstance(parent := op.parent_op(), Op):
        op = parent
        if isinstance(op, Loop):
            yield op


class _Parallelize(FunctionPass):
    def __init__(self, source: FuncOp, chosen: dict[Op, list[str]]) -> None:
        super().__init__(source)
        self.chosen = chosen
        self.in_tasks: set[Op] = set()

    def rewrite(self, op: Op) -> Sequence[Value]:
        if isinstance(op, Call):
            callee = op.callee
            callee = callee.variant(parallelize, lambda: parallelize(op.callee)) if callee.is_subroutine else callee
            return call(callee, self.each(op.inputs))
        if not isinstance(op, For) or op not in self.chosen:
            return self.copy(op)
        count, starts = known(self[op.count]), self.each(carry.start for carry in op.carries)
        if not (ordered := ordered_sums(op, self.chosen[op])):
            return self.block(op, 0, count, starts, {})
        size = known(minimum(index(count), thresholds().stored_terms))
        terms = {k: alloc(maximum(index(size), 0), starts[k].dtype) for k in ordered}

        def block(number: Value, totals: list[Value], _: list[Value]) -> list[Value]:
            first = number * thresholds().stored_terms
            return self.block(op, first, known(minimum(count - first, size)), totals, terms)

        finals = loop(For, ceil_divide(count, thresholds().stored_terms), starts, (), block)
        for memory in terms.values():
            free(memory)
        return finals

    def block(self, op: For, first: Size, count: Size, starts: Sequence[Value], terms: dict[int, Value]) -> list[Value]:
        """Some of the iterations.

        For the carries that have a buffer of `terms`, each iteration gives its term alone.
        """
        others = [k for k in range(op.carried) if k not in terms]
        combiners = [self.chosen[op][k] for k in others]

        def run(offset: Size, length: Size, totals: Sequence[View]) -> list[View]:
            def iteration(i: Value, carried: list[Value], _: list[Value]) -> list[Value]:
                given = {k: identity("add", starts[k].dtype) for k in terms} | dict(zip(others, carried, strict=True))
                results = self.inline(op.body, [i + offset + first, *(given[k] for k in range(op.carried))])
                for k, memory in terms.items():
                    store(memory, i + offset, results[k])
                return [results[k] for k in others]

            carried = [total.load(()) for total in totals]
            return list(map(scalar_view, loop(Parallel, length, carried, (), iteration, **combining(combiners))))

        def add_terms(i: Value, sums: list[Value], _: list[Value]) -> list[Value]:
            return [total + load(memory, i) for total, memory in zip(sums, terms.values(), strict=True)]

        around, totals = list(_loops_around(op)), [scalar_view(starts[k]) for k in others]
        is_free = not any(isinstance(outer, Parallel | Tasks) or outer in self.in_tasks for outer in around)
        if is_free and is_threaded(op, UNKNOWN_LENGTH if around else None):
            self.in_tasks.add(op)
            totals = in_tasks(op, combiners, count, totals, run)
        else:
            totals = run(0, count, totals)
        finals = {k: total.load(()) for k, total in zip(others, totals, strict=True)}
        if terms:
            finals |= zip(terms, loop(For, count, [starts[k] for k in terms], (), add_terms), strict=True)
        return [finals[k] for k in range(op.carried)]
