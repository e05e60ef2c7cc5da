"""Dead code elimination, through branches and loops. Unlike the other passes it works in place.

A value is live if a result or an ordered effect depends on it, so a carry that feeds only itself is dead. One worklist
marks the live values and one sweep removes the rest.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import compress
from typing import cast

from xdsl.ir import SSAValues

from wengert.dialects.control import If, Loop
from wengert.dialects.derivatives import Linear
from wengert.dialects.ir import Body, Effect, Op, Result, Value
from wengert.dialects.shapes import shape_assumption


def eliminate_dead_code(body: Body, keep_shapes: bool = False) -> None:
    """Remove the ops, results and carries that nothing needs.

    Transposition reads the lengths of a linear value off its `wg.assume_shape`, even one whose result is unused. Those
    ops are kept with `keep_shapes`, and wherever a linear map may yet be transposed.
    """
    _sweep(body, _Liveness(body, keep_shapes).live)


class _Liveness:
    def __init__(self, body: Body, keep_shapes: bool) -> None:
        self.live: set[Value] = set()
        self._keep_shapes = keep_shapes
        self._pending: list[Value] = []
        self._sources: defaultdict[Value, list[Value]] = defaultdict(list)
        self._entered: set[Op] = set()
        inside, live, pending = set(body.nested()), self.live, self._pending
        pending += [*body.arguments, *body.yielded]
        self._mark_effects(body)
        while pending:
            if (value := pending.pop()) in live:
                continue
            live.add(value)
            if (op := value.producer) in inside:
                if op.regions:
                    self._enter(op)
                else:
                    pending += op.inputs
            if value in self._sources:
                pending += self._sources[value]
            if self._keep_shapes and None in value.shape and (named := shape_assumption(value)):
                pending += named.outputs

    def _mark_effects(self, body: Body) -> None:
        for op in body:
            if op.effect is not Effect.ORDERED:
                continue
            if op.regions:
                self._enter(op)
            else:
                self._pending += op.inputs

    def _enter(self, op: Op) -> None:
        if op in self._entered:
            return
        self._entered.add(op)
        self._keep_shapes |= isinstance(op, Linear)
        for source, target in op.flows():
            self._sources[target].append(source)
        if self._keep_shapes and isinstance(op, Loop):
            for carry in op.carries:
                self._sources[carry.argument].append(carry.result)
        self._pending += _essentials(op)
        for body in op.bodies:
            self._mark_effects(body)


def _essentials(op: Op) -> Sequence[Value]:
    """What an op with regions needs whichever of its results are used."""
    if isinstance(op, Loop):
        return [op.count, *(carry.argument for k, carry in enumerate(op.carries) if op.is_pinned(k))]
    return op.inputs if isinstance(op, If) else [*op.inputs, *(v for body in op.bodies for v in body.yielded)]


def _sweep(body: Body, live: set[Value]) -> None:
    for op in list(body):
        if live.isdisjoint(op.results) and op.effect is not Effect.ORDERED:
            body.detach_op(op).drop_all_references()
        elif isinstance(op, Loop):
            _narrow_loop(op, live)
        elif op.regions:
            if isinstance(op, If):
                _keep_results(op, [result in live for result in op.outputs])
            for inner in op.bodies:
                _sweep(inner, live)


def _narrow_loop(op: Loop, live: set[Value]) -> None:
    body, carried = op.body, op.carried
    arguments = body.arguments[1:]
    carries = [k for k in range(carried) if arguments[k] in live]
    kept = [k in carries if k < carried else result in live for k, result in enumerate(op.outputs)]
    _keep_results(op, kept)
    _sweep(body, live)
    if not live.issuperset(arguments):
        op.operands = [op.count, *compress(op.inputs[1:], (argument in live for argument in arguments))]
        op.set_parameters(op.parameters_for(carries))
        for argument in arguments:
            if argument not in live:
                body.erase_arg(body.args[body.arguments.index(argument)], safe_erase=False)


def _keep_results(op: Op, kept: Sequence[bool]) -> None:
    if all(kept):
        return
    for body in op.bodies:
        body.terminator.operands = list(compress(body.yielded, kept))
    results = [cast(Result, result) for result in compress(op.results, kept)]
    for position, result in enumerate(results):
        result.index = position
    op.results = SSAValues(results)
