"""A check that is alike for all samples is made once, ahead of their map. A map with no effect can be batched."""

from collections.abc import Sequence
from itertools import takewhile

from wengert.dialects.control import If, Map, branch
from wengert.dialects.effects import Check, HostCall
from wengert.dialects.functions import FuncOp, contains
from wengert.dialects.ir import Effect, Op, Value
from wengert.passes.base import FunctionPass
from wengert.passes.tensor.batching.chunks import Product


def hoist_checks(source: FuncOp) -> FuncOp:
    return _Hoist.run(source)


def _shared_checks(op: Op) -> list[Op]:
    """Those that come before every other effect, so that the first sample's exception is still the one raised."""
    if not isinstance(op, Map) or not any(isinstance(inner, Product) for inner in op.body):
        return []
    outer = set(op.body.captures())

    def is_shared(inner: Op) -> bool:
        only_fails = isinstance(inner, Check | If) and not any(contains(body, _is_host_call) for body in inner.bodies)
        return only_fails and not inner.outputs and outer.issuperset(inner.needs())

    return list(takewhile(is_shared, (inner for inner in op.body if inner.effect is Effect.ORDERED)))


def _is_host_call(op: Op) -> bool:
    return isinstance(op, HostCall)


class _Hoist(FunctionPass):
    def __init__(self, source: FuncOp) -> None:
        super().__init__(source)
        self.hoisted: set[Op] = set()

    @staticmethod
    def concerns(op: Op) -> bool:
        return bool(_shared_checks(op))

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op in self.hoisted:
            return ()
        if checks := _shared_checks(op):

            def run() -> Sequence[Value]:
                self.walk(checks)
                return ()

            branch(self[op.inputs[0]] > 0, run, tuple)
            self.hoisted.update(checks)
        return self.copy(op)
