"""A backward rule's cotangent for a shared operand, which is the sum of what the rule gives for each sample alone.

That holds only if the rule is linear from its sum over the batch on, which one that clips the sum is not. The Jacobians
never need this cotangent, so it is no error until a derivative around them does.
"""

from wengert.dialects.contraction import Dot, Reduce
from wengert.dialects.control import If, Loop
from wengert.dialects.dataflow import content_dependents
from wengert.dialects.derivatives import Adjoint
from wengert.dialects.effects import HostCall, pure_host_call
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.indexing import Gather, Scatter, Update
from wengert.dialects.ir import Op, Value
from wengert.dialects.linalg import RowOperation
from wengert.dialects.lines import Fourier
from wengert.dialects.locations import sites_of
from wengert.dialects.parameters import Host
from wengert.dialects.shapes import Barrier, Dim, Empty, Pack, Sized, Transpose, is_zero, without_assumptions
from wengert.dialects.types import scalar
from wengert.errors import CompileError
from wengert.passes.tensor.unbatching.axes import Kind, States

_ADDITIVE = {"add", "accumulate", "subtract", "negative", "where", "convert"}


def nonlinear_steps(op: Adjoint, states: States) -> dict[int, Op]:
    """By the position of each shared operand whose cotangent is no such sum, the first op that is to blame."""
    body = op.body
    sums = {v for v in content_dependents(body, body.arguments) if states[v] in (Kind.SHARED, Kind.TERM)}
    shared = {k: value for k, value in enumerate(body.yielded) if states[op.inputs[k]] is Kind.SHARED}
    found: dict[int, Op] = {}
    for inner in body.nested():
        if nonlinear := _nonlinear_results(inner, sums):
            reached = content_dependents(body, nonlinear)
            found = {k: inner for k, value in shared.items() if value in reached} | found
    return {k: value.producer or op for k, value in shared.items() if _is_offset(value, sums)} | found


def _is_offset(value: Value, sums: set[Value]) -> bool:
    """Whether it is a nonzero float that is no sum over the batch, and so would be added once for each sample."""
    is_nothing = is_zero(without_assumptions(value)) or isinstance(without_assumptions(value).producer, Empty)
    return value.dtype.kind == "f" and value not in sums and not is_nothing


def _nonlinear_results(op: Op, sums: set[Value]) -> list[Value]:
    """The values that `op` makes of `sums`, other than linearly."""
    if isinstance(op, If | Loop):
        return [target for source, target in op.flows() if target in sums and _is_offset(source, sums)]
    return [] if op.regions or sums.isdisjoint(op.inputs) or _is_linear(op, sums) else list(op.outputs)


def _is_linear(op: Op, sums: set[Value]) -> bool:
    positions = [k for k, value in enumerate(op.inputs) if value in sums]
    name = op.primitive.name if isinstance(op, Elementwise) else None
    if isinstance(op, Dot | Dim) or name in ("multiply", "fusible_multiply", "chain"):
        return len(positions) == 1
    if isinstance(op, RowOperation | Fourier) or (isinstance(op, HostCall) and op.transposed is not None):
        return positions == [len(op.inputs) - 1]
    if name == "divide":
        return positions == [0]
    moves = isinstance(op, Barrier | Gather | Pack | Scatter | Sized | Transpose | Update)
    adds = name in _ADDITIVE or (isinstance(op, Reduce) and op.combiner == "accumulate")
    return (moves or adds) and op.result.dtype.kind == "f" and not any(_is_offset(v, sums) for v in op.inputs)


def refused(cotangent: Value, step: Op) -> Value:
    """`cotangent`, made to raise if it is ever computed. A check would stay even where nothing needs it."""
    sites = sites_of(step.location)

    def refuse() -> None:
        raise CompileError(
            "with vectorized=True a backward rule runs for each sample, so it must be linear in what it sums over "
            "the batch for a shared argument, and this step is not",
            "apply the step to the finished gradient, or write the function for one sample",
            sites,
        )

    return cotangent * pure_host_call(Host("nonlinear_sum", refuse), (), [scalar(cotangent.dtype)])[0]
