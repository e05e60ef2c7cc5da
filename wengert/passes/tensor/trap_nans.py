"""For `WENGERT_DEBUG_NANS`: raise where the user's code, or its derivative, makes a NaN from operands that have none.

The ops that one of the user's operations stands for share its location. Only what leaves such a group is looked at, so
the NaN that a composite or a derivative makes on purpose, and then masks, goes unremarked.
"""

from collections.abc import Sequence
from functools import partial
from functools import reduce as fold_left

from wengert.dialects.contraction import any_nan
from wengert.dialects.control import If, branch
from wengert.dialects.effects import check
from wengert.dialects.functions import FuncOp
from wengert.dialects.ir import Op, Value, Yield
from wengert.dialects.parameters import Host
from wengert.dialects.primitives import bitwise_or
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import Broadcast, Empty
from wengert.passes.base import FunctionPass

ERROR = Host(
    "FloatingPointError", lambda: FloatingPointError("invalid value: this makes a NaN, or its derivative does")
)


def trap_nans(source: FuncOp) -> FuncOp:
    return _Trap.run(source)


def _is_same_operation(a: Op, b: Op | None) -> bool:
    return b is not None and a.location == b.location


def _leaves_its_operation(value: Value, op: Op) -> bool:
    def is_inside(user: Op) -> bool:
        parent = user.parent_op()
        if isinstance(user, Yield):
            return isinstance(parent, Op) and not isinstance(parent, FuncOp) and _is_same_operation(op, parent)
        return _is_same_operation(op, user)

    return not all(map(is_inside, value.users))


def _is_filler(value: Value) -> bool:
    """A constant cannot be blamed on the input, even if it is a NaN."""
    op = value.producer
    return value.constant is not None or (isinstance(op, Broadcast) and _is_filler(op.source))


def _sources(op: Op) -> list[Value]:
    """The floats that the operation of `op` takes from outside on the way to it."""
    found: dict[Value, None] = {}
    pending, seen = [op], {op}
    while pending:
        for value in pending.pop().needs():
            if value.dtype.kind != "f" or _is_filler(value):
                continue
            if value.producer is None or not _is_same_operation(op, value.producer):
                found[value] = None
            elif value.producer not in seen:
                seen.add(value.producer)
                pending.append(value.producer)
    return list(found)


class _Trap(FunctionPass):
    def rewrite(self, op: Op) -> Sequence[Value]:
        if isinstance(op, If) and op.rare:  # the probes of a solver or of a limit may well leave a function's domain
            then, otherwise = op.bodies
            unwatched = partial(Rewriter(self.values).inline, then, ())
            return branch(self[op.condition], unwatched, lambda: self.inline(otherwise, ()), rare=True)
        results = self.copy(op)
        for old, new in zip(op.outputs, results, strict=True):
            is_computed = old.dtype.kind == "f" and not _is_filler(old) and not isinstance(op, Empty)
            if is_computed and _leaves_its_operation(old, op):
                check(fold_left(bitwise_or, map(any_nan, self.each(_sources(op))), ~any_nan(new)), ERROR)
        return results
