"""Which loops look for Ctrl-C, and how often: all but those that are provably short."""

from collections.abc import Sequence

from wengert.dialects.control import Loop
from wengert.dialects.functions import Call, FuncOp
from wengert.dialects.ir import Body, Op
from wengert.dialects.loop import Callback, ForeignCall, Gemm, Lanes, Tasks
from wengert.dialects.ranges import interval
from wengert.passes.thresholds import thresholds

TIGHT = 200
"""Even one load would show in an iteration with less work than this. So it polls between strips of iterations."""


def polling_periods(functions: Sequence[FuncOp]) -> dict[Body, int]:
    """The iterations from one poll to the next, for the body of each loop that polls.

    `functions` come callees first.
    """
    periods: dict[Body, int] = {}
    of_call: dict[FuncOp, int] = {}
    short, strip = thresholds().unpolled_work, thresholds().strip_iterations

    def unpolled(body: Body) -> int:
        """A bound on the work that can pass with no poll. Unlike `work`, it is never a guess."""
        return sum(map(of_op, body))

    def of_op(op: Op) -> int:
        match op:
            case Loop():
                iteration = 1 + unpolled(op.body)
                iterations = -(-max(interval(op.count)[1], 0) // (op.width if isinstance(op, Lanes) else 1))
                if iterations > 1 and iterations * iteration > short:
                    iterations = periods[op.body] = 1 if iteration >= TIGHT or isinstance(op, Lanes | Tasks) else strip
                return iterations * iteration
            case Call():
                return of_call[op.callee]
            case Gemm():
                m, n, k = (max(interval(length)[1], 1) for length in op.inputs[:3])
                return m * n * k
            case ForeignCall() | Callback():
                return short
        return max(map(unpolled, op.bodies), default=op.cost)

    for function in functions:
        of_call[function] = unpolled(function.body)
    return periods
