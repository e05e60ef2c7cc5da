"""Conditions in installed packages whose two sides do not join. One side is staged: see `compiler.guessing`.

A condition is known by the chain of calls that leads to it.
"""

from collections import deque
from collections.abc import Hashable

from wengert.compiler.frontend.core.session import session
from wengert.compiler.frontend.core.values import Flag
from wengert.dialects.effects import check
from wengert.dialects.ir import Value
from wengert.dialects.parameters import Host
from wengert.errors import WrongGuessError, is_installed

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
    return outcome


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
