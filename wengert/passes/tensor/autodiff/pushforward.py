"""Running a function together with its derivative, forwards."""

from collections.abc import Sequence

from wengert.dialects.builder import region
from wengert.dialects.derivatives import (
    Adjoint,
    Custom,
)
from wengert.dialects.functions import Call, contains
from wengert.dialects.ir import Body, Op, Value, types_of
from wengert.dialects.rewriter import Rewriter
from wengert.passes.dce import eliminate_dead_code
from wengert.passes.tensor.autodiff.forward import forward
from wengert.passes.tensor.autodiff.jvp_rules import instantiate
from wengert.passes.tensor.autodiff.split import split
from wengert.passes.tensor.autodiff.transpose import transposed


def with_tangents(body: Body, count: int, primals: Sequence[Value], tangents: Sequence[Value]) -> list[Value]:
    """Emit `body`. Gives its results, and the tangents of the first `count`, in which a `wg.adjoint` may remain."""
    results, result_tangents = forward(body, primals, tangents)
    return results + list(map(instantiate, result_tangents[:count], results))


def of_tangents(body: Body, count: int, primals: Sequence[Value]) -> Body:
    """`with_tangents`, as a region that takes the tangents."""
    joint = region(types_of(primals), lambda tangents: with_tangents(body, count, primals, tangents))
    eliminate_dead_code(joint, keep_shapes=True)
    return joint


def pushforward(body: Body, count: int, primals: Sequence[Value], tangents: Sequence[Value]) -> list[Value]:
    if not _has_adjoint(body):
        return with_tangents(body, count, primals, tangents)
    return Pushed().inline(of_tangents(body, count, primals), tangents)


def _has_adjoint(body: Body) -> bool:
    return contains(body, lambda op: isinstance(op, Adjoint))


class Pushed(Rewriter):
    """Copies linear code, to run it forwards. A `wg.adjoint` has only its backward rule, which is transposed."""

    def rewrite(self, op: Op) -> Sequence[Value]:
        if isinstance(op, Custom):
            return Rewriter(self.values).copy(op)  # its rule is for a derivative that is yet to be taken
        if isinstance(op, Call) and _has_adjoint(op.callee.body):
            return self.inline(op.callee.body, self.each(op.inputs))
        if not isinstance(op, Adjoint):
            return self.copy(op)
        backward = region(types_of(op.body.arguments), lambda cotangents: self.inline(op.body, cotangents))
        eliminate_dead_code(backward, keep_shapes=True)
        linear = split(backward, 0)[1].producer
        assert linear is not None
        return transposed(linear.body, self.each(op.inputs))
