"""`staged_once` and `subroutine`: a function is staged once for each signature, and then copied or called."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from wengert.compiler.frontend.core.registry import intrinsic
from wengert.compiler.frontend.core.session import call, changed, session
from wengert.compiler.frontend.core.values import like
from wengert.compiler.frontend.transforms.regions import Pytree, results_of
from wengert.dialects import functions
from wengert.dialects.builder import Nesting, Scope, current, outermost
from wengert.dialects.ir import Body, Value, types_of
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import assume_shape, sizes
from wengert.dialects.types import LINEAR_MAP, Type
from wengert.library.support import hints
from wengert.passes.analysis.cost import op_work
from wengert.passes.dce import eliminate_dead_code
from wengert.passes.thresholds import thresholds

Emit = Callable[[Sequence[Value]], Sequence[Value]]


class _Staged(NamedTuple):
    emit: Emit
    results: Pytree


@intrinsic(hints.subroutine)
def _subroutine(f: object) -> object:
    """A function of a whole batch must be seen through."""
    return _staged_once(f, is_called=not session().vectorized)


@intrinsic(hints.staged_once)
def _staged_once(f: object, is_called: bool = False) -> object:
    """An exception cannot leave the region, so inside a `try` it is staged each time."""
    state = session()
    if state.handler_context is not None:
        return f
    depth, order = len(current().scopes), state.derivatives
    constants = state.undifferentiated if order else [scope.body for scope in current().scopes]
    staged: dict[Hashable, _Staged | None] = {}

    def run(*args: object) -> object:
        given = Pytree(args)
        values = given.values()
        # What is staged for more derivatives serves for fewer, so one copy serves most.
        derivatives = state.derivatives and max(state.derivatives, (order + 1) * is_called)
        if (key := (derivatives, *types_of(values))) not in staged:
            with outermost(depth), changed(derivatives=derivatives, undifferentiated=constants, holding=()):
                staged[key] = _stage(f, given, types_of(values), is_called)
        if (found := staged[key]) is None:
            return call(f, *args)
        return found.results.holding(map(like, found.results.leaves, found.emit(values)))

    return run


def _stage(f: object, given: Pytree, types: Sequence[Type], is_called: bool) -> _Staged | None:
    """`None` if it changes something."""
    with Scope(types, Nesting.LOOP) as scope, session().journal.trial() as changes:
        results = results_of(call(f, *given.holding(map(like, given.leaves, scope.arguments))))
        body = scope.close(results.values())
    if changes:
        return None
    eliminate_dead_code(body)
    is_large = is_called and sum(map(op_work, body.nested())) >= thresholds().subroutine_work
    if is_large and all(value.ty is not LINEAR_MAP for value in body.captures()):
        return _Staged(_outlined(getattr(f, "__name__", "subroutine").strip("<>_"), body), results)
    return _Staged(lambda arguments: Rewriter().inline(body, arguments), results)


def _outlined(symbol: str, body: Body) -> Emit:
    """What the region captures is passed too, with its run-time lengths."""
    lengths = {value: sizes(value) for value in body.captures()}
    captures = dict.fromkeys([*(n for each in lengths.values() for n in each if isinstance(n, Value)), *lengths])
    passed = [value for value in captures if value.constant is None]

    def build(arguments: Sequence[Value]) -> list[Value]:
        rewriter = Rewriter(dict(zip(passed, arguments, strict=False)))
        rewriter.walk(value.producer for value in captures if value.constant is not None and value.producer)
        rewriter.bind(lengths, [assume_shape(rewriter[v], list(map(rewriter.size, own))) for v, own in lengths.items()])
        return rewriter.inline(body, arguments[len(passed) :])

    callee = functions.function(symbol, types_of([*passed, *body.arguments]), build, current().location)
    return lambda arguments: functions.call(callee.as_subroutine(), [*passed, *arguments])
