"""Conditions in installed packages whose two sides do not join. One side is staged: see `compiler.guessing`.

A condition is known by the chain of calls that leads to it.
"""

from collections import deque
from collections.abc import Hashable

from wengert.compiler.frontend.core.session import call, session
from wengert.compiler.frontend.core.values import Flag, Scalar
from wengert.dialects import primitives as p
from wengert.dialects.effects import check
from wengert.dialects.ir import Value
from wengert.dialects.parameters import Host
from wengert.errors import CompileError, WrongGuessError, is_installed
from wengert.library.support.differentiation import is_active
from wengert.passes.tensor.autodiff.singular.guards import GUARD, VANISHED

_MOST_SEARCHED = 64


def tested(holds: Flag) -> Flag:
    """The truth of a condition that the program is about to branch on, or the guess at it if it is one to guess."""
    state = session()
    if isinstance(holds, bool) or state.in_library or not is_installed(state.sites[-1].file):
        return holds
    if state.sites in state.to_guess or state.sites in state.false_guesses:
        return guess(holds)
    state.conditions[holds.value] = state.sites
    return holds


def guess(holds: Flag) -> bool:
    if isinstance(holds, bool):
        return holds
    state = session()
    condition, outcome = state.sites, state.sites not in state.false_guesses

    def failure() -> WrongGuessError:
        error = WrongGuessError(
            "the two sides of this condition give different types, and this call takes both, or has printed by then",
            "give them the same type, as by adding `0j` to a real operand of np.emath",
        )
        error.condition = condition
        return error

    state.inputs.signature.has_guesses = True
    check(holds.value if outcome else ~holds.value, Host("CompileError", failure))
    refuse_shortcut(holds.value, outcome)
    return outcome


_SHORTCUT = Host(
    "CompileError",
    lambda: CompileError(
        "this is a special case for one value, and its derivative needs the general case, which is not compiled",
        "take the derivative at a point nearby",
    ),
)


def refuse_shortcut(condition: Value, side: bool) -> None:
    """Only one side of a condition is compiled. If that is for `x == 0` or `x < 1e-8`, it says nothing of the slope."""
    op = condition.producer
    if isinstance(op, p.invert.op):
        refuse_shortcut(op.inputs[0], not side)
    elif isinstance(op, p.equal.op if side else p.not_equal.op | p.convert.op):
        floats = [Scalar(x) for x in op.inputs if x.dtype.kind in "fc"]
        if any(call(is_active, x) for x in floats):
            check(~condition if side else condition, _SHORTCUT)
    elif isinstance(op, p.less.op | p.less_equal.op) and op.inputs[0].dtype.kind == "f":
        for quantity, threshold in (op.inputs, op.inputs[::-1]):
            if call(is_active, Scalar(quantity)) and not call(is_active, Scalar(threshold)):
                check(~((abs(threshold) <= GUARD) & (abs(quantity) < VANISHED * abs(threshold))), _SHORTCUT)


def condition_behind(flag: Value) -> Hashable | None:
    """The nearest one that a flag was computed from. A `return` inside a branch makes such a flag."""
    conditions, pending = session().conditions, deque([flag])
    for _ in range(_MOST_SEARCHED if conditions else 0):
        if not pending:
            break
        if (value := pending.popleft()) in conditions:
            return conditions[value]
        if value.producer is not None and value.dtype.kind == "b":
            pending += value.producer.inputs
    return None
