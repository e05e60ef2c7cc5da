"""Closure conversion: a function is staged once, and what the derivatives around it move becomes an argument."""

from collections.abc import Callable, Sequence

from wengert.compiler.frontend.core.journal import Changes
from wengert.compiler.frontend.core.registry import intrinsic
from wengert.compiler.frontend.core.session import call, changed, session
from wengert.compiler.frontend.core.values import Cell, Numeric, Operand, like, value_of, wrap
from wengert.compiler.frontend.transforms.regions import Pytree, forbid_draws, results_of, scope_on
from wengert.dialects.builder import Scope, region
from wengert.dialects.control import For, Loop
from wengert.dialects.dataflow import content_dependents
from wengert.dialects.derivatives import Application, DerivativeOp, Frozen, TransformOp
from wengert.dialects.effects import HostCall
from wengert.dialects.functions import Call, FuncOp, contains
from wengert.dialects.indexing import Scatter, Update
from wengert.dialects.ir import Body, Op, Value, types_of
from wengert.dialects.primitives import stop_gradient
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import assume_shape, sizes
from wengert.errors import CompileError
from wengert.library.support import differentiation
from wengert.passes.dce import eliminate_dead_code
from wengert.passes.tensor.autodiff.singular.failures import WithoutEffects
from wengert.passes.tensor.autodiff.singular.points import may_kink
from wengert.passes.tensor.autodiff.singular.watching import is_watch, watched
from wengert.passes.tensor.autodiff.switches import switches

MOST_RECOMPUTED = 200


@intrinsic(differentiation.is_active)
def _is_active(operand: Operand) -> bool:
    return bool(_active([value_of(operand)]))


def _active(values: Sequence[Value]) -> list[Value]:
    """Those that a derivative around here may move. The argument of any region inside that derivative is taken to."""
    found = _activity(values)
    return [value for value in values if found.get(value)]


def _activity(values: Sequence[Value]) -> dict[Value, bool]:
    """Whether each of them, and of what they are computed from, is active."""
    state, found = session(), dict[Value, bool]()
    pending = list(values) if state.derivatives else []
    while pending:
        value = pending[-1]
        op = value.producer
        if value.dtype.kind not in "fc" or isinstance(op, Frozen | stop_gradient.op):
            found[pending.pop()] = False
        elif op is None:
            found[pending.pop()] = value.owner not in state.undifferentiated
        elif missing := [x for x in op.needs() if x not in found]:
            pending += missing
        else:
            found[pending.pop()] = any(found[x] for x in op.needs())
    return found


@intrinsic(differentiation.upstream)
def _upstream(operands: Sequence[Operand]) -> tuple[list[Operand], Callable[[Sequence[Operand]], list[Operand]]]:
    values = list(map(value_of, operands))
    is_active, chosen, sources = _activity(values), set[Op](), dict[Value, None]()
    reached = list(values)
    for value in reached:  # breadth first, so that what is nearest is taken
        if is_active.get(value) and (op := value.producer) not in chosen:
            if op is not None and len(chosen) < MOST_RECOMPUTED and _is_cheap(op):
                chosen.add(op)
                reached += op.needs()
            else:
                sources[value] = None

    def recompute(moved: Sequence[Operand]) -> list[Operand]:
        rewriter = Rewriter({v: assume_shape(value_of(new), sizes(v)) for v, new in zip(sources, moved, strict=True)})

        def need(value: Value) -> Value:
            if value not in rewriter.values and (op := value.producer) in chosen:
                for operand in op.needs():
                    need(operand)
                rewriter.walk([op])
            return rewriter[value]

        return list(map(like, operands, map(need, values)))

    return list(map(wrap, sources)), recompute


def _is_cheap(op: Op) -> bool:
    def is_dear(inner: Op) -> bool:
        return isinstance(inner, Loop | HostCall | Call | TransformOp | Application)

    return not is_dear(op) and not any(contains(body, is_dear) for body in op.bodies)


@intrinsic(differentiation.closure_convert)
def _closure_convert(function: Callable[..., object], examples: Sequence[object], order: int) -> "Converted":
    body, results = staged_region(function, examples, order)
    return Converted(body, results, _active(body.captures()))


@intrinsic(differentiation.may_kink)
def _may_kink(function: Callable[..., object], example: Operand) -> bool:
    body, *_ = _staged(function, [example], session().derivatives)
    varying = content_dependents(body, body.arguments)
    found = any(may_kink(op) and not varying.isdisjoint(op.inputs) for op in body.nested()) or _has_switches(body, {})
    body.drop_all_references()
    return found


def _has_switches(body: Body, parameters: dict[Value, Value], kinks: bool = True) -> bool:
    with Scope(types_of(body.arguments)) as scope:
        found = switches(body, scope.arguments, parameters, kinks)
    scope.body.drop_all_references()
    return bool(found.length)


def _staged(function: object, examples: Sequence[object], order: int) -> tuple[Body, Pytree, Changes]:
    inputs = Pytree(tuple(examples))
    values = inputs.values()
    with (
        changed(derivatives=order, handler_context=None),
        scope_on(values) as scope,
        session().journal.trial() as changes,
    ):
        tied = map(assume_shape, scope.arguments, map(sizes, values))
        results = results_of(
            call(function, *inputs.holding(map(like, inputs.leaves, tied))), lambda leaf: isinstance(leaf, Numeric)
        )
        body = scope.close(results.values())
    eliminate_dead_code(body)
    return body, results, changes


def staged_region(function: object, examples: Sequence[object], order: int) -> tuple[Body, Pytree]:
    """A function that a solver calls, and its results. No `try` sees into it."""
    body, results, changes = _staged(function, examples, order)
    forbid_draws(changes, "a function that a solver calls")
    if not _writes_only_scratch(body, changes):
        raise CompileError(
            "a function that a solver calls keeps something from one call to the next",
            "compute it from the arguments, or make it a part of the state; make work arrays inside the function",
        )
    return body, results


def _writes_only_scratch(body: Body, changes: Changes) -> bool:
    """Whether each call fills the same places of its work arrays, and reads them only then."""
    varying, captures = content_dependents(body, body.arguments), body.captures()

    def overwrites(last: Value, first: Value) -> bool:
        while last is not first:
            op = last.producer
            if isinstance(op, For) and op.count not in varying and op.outputs.index(last) < op.carried:
                last, argument, yielded, _ = op.carries[op.outputs.index(last)]
                is_fixed = overwrites(yielded, argument)
            elif isinstance(op, Update | Scatter) and not op.add:
                last, is_fixed = op.inputs[0], not any(x in varying and x.dtype.kind == "i" for x in op.inputs)
            else:
                return False
            if not is_fixed or (len(last.users) > 1 and sum(map(body.is_ancestor, last.users)) > 1):
                return False
        return True

    def is_scratch(slot: object, last: object) -> bool:
        if not (isinstance(slot, Cell) and isinstance(last, Value)):
            return False
        return slot.value not in captures or overwrites(last, slot.value)

    return all(is_scratch(slot, last) for slot, last in changes.items())


class Converted:
    """See `differentiation.Converted`."""

    def __init__(self, body: Body, results: Pytree, captured: Sequence[Value]) -> None:
        self._loud, self._body, self._results, self._captured = body, body, results, captured
        if contains(body, WithoutEffects.concerns):
            quiet = WithoutEffects(FuncOp.of("converted", region((), lambda _: [])))
            self._body = region(types_of(body.arguments), lambda arguments: quiet.inline(body, arguments))

    def parameters(self) -> list[Operand]:
        return list(map(wrap, self._captured))

    def _bound(self, parameters: Sequence[Operand]) -> dict[Value, Value]:
        return {
            old: assume_shape(value_of(new), sizes(old)) for old, new in zip(self._captured, parameters, strict=True)
        }

    def value(self, parameters: Sequence[Operand], *arguments: object, effects: bool = False) -> object:
        body = self._loud if effects else self._body
        values = Rewriter(self._bound(parameters)).inline(body, Pytree(arguments).values())
        return self._results.holding(map(like, self._results.leaves, values))

    def has_switches(self, kinks: bool) -> bool:
        return _has_switches(self._body, self._bound(self.parameters()), kinks)

    def is_smooth(self) -> bool:
        """A derivative inside may turn a kink into a jump, and the sites of complex numbers are not known yet."""

        def is_doubtful(op: Op) -> bool:
            return is_watch(op) or isinstance(op, DerivativeOp) or any(x.dtype.kind == "c" for x in op.outputs)

        count, everything = len(self._body.arguments), [*self._body.arguments, *self._captured]
        whole = region(
            types_of(everything),
            lambda values: Rewriter(self._bound(list(map(wrap, values[count:])))).inline(self._body, values[:count]),
        )
        return not contains(whole, is_doubtful) and not contains(watched(whole, len(whole.yielded)), is_doubtful)

    def switches(self, parameters: Sequence[Operand], *arguments: Operand, kinks: bool) -> list[Operand]:
        return list(map(wrap, switches(self._body, list(map(value_of, arguments)), self._bound(parameters), kinks)))
