"""Loops that shorten their last step to land on a bound, as `min(step, end - t)` does.

Their test, such as `end - t > 1e-12`, looks like one of convergence. But the step lands for every argument, so the
derivatives have arrived with the values. The slack in the test misleads only if a whole step lands.
"""

from collections.abc import Iterable

from wengert.dialects import primitives as p
from wengert.dialects.control import If, While
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.ir import Op, Value
from wengert.dialects.types import BOOL
from wengert.passes.tensor.autodiff.singular.guards import is_tolerance
from wengert.passes.tensor.autodiff.singular.points import is_ordering

_SUMS = p.add.op | p.subtract.op | p.negative.op | p.absolute.op


def comparisons(flag: Value) -> list[Op]:
    """The orderings of floats that decide a flag, in its own region and the branches there."""
    found: dict[Op, None] = {}
    pending, seen = [flag], {flag}
    while pending:
        value = pending.pop()
        if (op := value.producer) is None or value.depth < flag.depth or (op.regions and not isinstance(op, If)):
            continue
        if isinstance(op, Elementwise) and op.primitive in (p.less, p.less_equal) and op.inputs[0].dtype.kind == "f":
            found[op] = None
        earlier = [*op.inputs, *(body.yielded[op.outputs.index(value)] for body in op.bodies)]
        pending += (new := [x for x in earlier if x.dtype == BOOL and x not in seen])
        seen.update(new)
    return list(found)


def clocks(loop: While) -> set[Value]:
    """The carried values that land on a bound, as the loop's body takes them."""
    tests = [test for test in comparisons(loop.carries[0].yielded) if clips(loop, test)]
    return {x for test in tests for x in _times(loop, _terms(test.inputs, loop))}


def clips(loop: While, test: Op) -> dict[Op, Value]:
    """The ops that choose the step which ends the loop by this `test`, each with the bound."""
    terms = _terms(test.inputs, loop)
    bounds = [x for x in terms if _is_invariant(x, loop) and not x.shape and not is_tolerance(x)]
    times = _times(loop, terms)
    remainders = _remainders(loop, test)
    found: dict[Op, Value] = {}
    is_distance = all(_is_invariant(x, loop) or _is_carried(x, loop) or _is_linear(x.producer, loop) for x in terms)
    for op in loop.body.nested() if times and is_distance else ():
        is_choice = isinstance(op, p.minimum.op | p.maximum.op) or (is_ordering(op) and op is not test)
        if is_choice and not times.isdisjoint(own := _terms(op.inputs, loop)):
            for bound in (*(x for x in bounds if x in own), *(remainders[x] for x in op.inputs if x in remainders)):
                found[op] = bound
    return found


def has_slack(loop: While, test: Op, bound: Value) -> bool:
    """Whether the loop may end a little short of its bound."""
    return bound not in test.inputs or any(map(is_tolerance, _terms(test.inputs, loop)))


def _times(loop: While, terms: dict[Value, None]) -> set[Value]:
    return {carry.argument for carry in loop.carries if carry.yielded in terms or carry.argument in terms}


def _remainders(loop: While, test: Op) -> dict[Value, Value]:
    """What is counted down, as in `while left > 1e-12: left -= min(step, left)`, and from where."""
    return {
        argument: start
        for start, argument, yielded, _ in loop.carries
        if yielded in test.inputs and any(map(is_tolerance, test.inputs)) and not start.shape
        if isinstance(op := yielded.producer, p.subtract.op) and op.inputs[0] is argument
    }


def _is_linear(op: Op | None, loop: While) -> bool:
    return isinstance(op, _SUMS) or (isinstance(op, p.multiply.op) and any(_is_invariant(x, loop) for x in op.inputs))


def _is_carried(x: Value, loop: While) -> bool:
    return any(x is carry.argument or x is carry.yielded for carry in loop.carries)


def _is_invariant(x: Value, loop: While) -> bool:
    return x.depth < loop.index.depth


def _terms(values: Iterable[Value], loop: While, depth: int = 4) -> dict[Value, None]:
    """They, and what they are sums or products of. A carried value is not looked into."""
    terms = dict.fromkeys(values)
    for value in list(terms) if depth else ():
        if (op := value.producer) is None or _is_carried(value, loop):
            continue
        if isinstance(op, _SUMS):
            terms |= _terms(op.inputs, loop, depth - 1)
        elif isinstance(op, p.multiply.op):
            factors = [x for x in op.inputs if x.constant is None]
            terms |= _terms([x for x in factors if not _is_invariant(x, loop)] or factors, loop, depth - 1)
    return terms
