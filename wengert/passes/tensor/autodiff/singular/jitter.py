"""A copy of a function that rounds differently, so that its distance from the plain one measures the noise of both.

Repeating a plain evaluation at other points cannot do that. `1 - cos(x)` is exactly 0 all around `x = 1e-9`, which
looks perfectly steady. So each result that may be rounded is moved by a few ulp, ten times as far as by rounding.

Like rounding, that depends only on the operation and its operands. So equal values stay equal, zeros stay zero, and
arithmetic on small whole numbers stays exact.
"""

import zlib
from collections.abc import Sequence
from functools import reduce as fold_left
from itertools import compress

from wengert.dialects import primitives as p
from wengert.dialects.contraction import Dot, Reduce
from wengert.dialects.control import Unordered, While
from wengert.dialects.dataflow import Dataflow
from wengert.dialects.derivatives import Frozen
from wengert.dialects.effects import HostCall
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.functions import Call, FuncOp, call
from wengert.dialects.ir import Body, Op, Value, types_of
from wengert.dialects.linalg import Factorization, Routine, SolveTriangular
from wengert.dialects.lines import Fourier
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.types import F32, F64, tensor
from wengert.passes.base import rebuilt
from wengert.passes.tensor.autodiff.singular.landings import clocks

_PRODUCTS = {p.multiply, p.fusible_multiply, p.chain, p.square, p.divide}
"""No operand of these can be too small to matter, so the result stands for them all."""
_SUMS = {p.add, p.subtract, p.accumulate}
_STEPS = {p.sign, p.floor, p.ceil, p.trunc, p.rint, p.floor_divide}
_WHOLE_TENSORS = Dot, Factorization, Fourier, Frozen, HostCall, Routine, SolveTriangular
"""Only their results are moved. A solver in a frozen region might otherwise never converge."""


def jittered(body: Body, arguments: Sequence[Value], moving: Sequence[Value], seed: Value) -> list[Value]:
    """Emit `body`. What depends on the `moving` values is jittered, unless the `seed` is 0."""
    return _Jittering(body, moving, seed).inline(body, arguments)


def _carries_noise(op: Op, source: Value, target: Value) -> bool:
    is_step = isinstance(op, Elementwise) and op.primitive in _STEPS
    return source.dtype.kind == "f" == target.dtype.kind and not is_step


class _Jittering(Rewriter):
    def __init__(self, body: Body, moving: Sequence[Value], seed: Value) -> None:
        super().__init__()
        self.moving, self.seed = Dataflow(body, _carries_noise).dependents(moving), seed
        self.totals: set[Value] = set()
        """The accumulators of unordered loops, at which an iteration may not look."""
        self.clocks: set[Value] = set()
        """The times of loops that land on a bound. With jitter, they might never get there."""

    def rewrite(self, op: Op) -> Sequence[Value]:
        if self.moving.isdisjoint(op.outputs) or (not op.regions and not self.totals.isdisjoint(op.outputs)):
            return Rewriter(self.values).copy(op)
        if isinstance(op, Unordered):
            self.totals |= Dataflow(op.body).dependents(carry.argument for carry in op.carries)
        if isinstance(op, While):
            self.clocks |= clocks(op)
        if isinstance(op, p.add.op | p.subtract.op) and not self.clocks.isdisjoint(op.inputs):
            return self.copy(op)
        if isinstance(op, Call):
            moving = tuple(operand in self.moving for operand in op.inputs)
            callee = op.callee.variant((jittered, moving), lambda: _function(op.callee, moving))
            return call(callee, [self.seed, *self.each(op.inputs)])
        if isinstance(op, _WHOLE_TENSORS) or _is_sum_or_product(op):
            pairs = zip(op.outputs, Rewriter(self.values).copy(op), strict=True)
            # Even a round result may have absorbed something, so the key is never round.
            return [self._moved(op, y, y * 0.7) if old in self.moving else y for old, y in pairs]
        results = self.copy(op)
        if isinstance(op, Elementwise) and (key := self._key(op, results[0])) is not None:
            return [self._moved(op, results[0], key)]
        return results

    def _key(self, op: Elementwise, result: Value) -> Value | None:
        """What its rounding depends on, if it rounds."""
        if op.primitive in _PRODUCTS or (op.primitive is p.convert and result.dtype == F32):
            return result
        if op.primitive in _SUMS or op.primitive.cost >= p.sqrt.cost:
            return fold_left(p.multiply, self.each(op.inputs))
        return None

    def _moved(self, op: Op, result: Value, key: Value) -> Value:
        """Two functions of one operand must not move together, as in `cos(x) - exp(x)`."""
        is_function = isinstance(op, Elementwise) and op.primitive not in _PRODUCTS | _SUMS
        salt = 1 + zlib.crc32(op.name.encode()) / 2**32 if is_function else 1
        return p.jitter(result, key, p.cast(self.seed * salt, result.dtype))


def _is_sum_or_product(op: Op) -> bool:
    return isinstance(op, Reduce) and op.combiner not in ("maximum", "minimum")


def _function(callee: FuncOp, moving: Sequence[bool]) -> FuncOp:
    def build(arguments: Sequence[Value]) -> list[Value]:
        return jittered(callee.body, arguments[1:], list(compress(callee.body.arguments, moving)), arguments[0])

    return rebuilt(callee, build, [tensor(F64, ()), *types_of(callee.body.arguments)])
