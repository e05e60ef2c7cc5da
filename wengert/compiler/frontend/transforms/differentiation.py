"""Staging `library.support.differentiation` and `library.support.pytrees`, which the solvers are built on."""

from collections.abc import Callable, Sequence
from typing import Any

from wengert.compiler.frontend.control.regions import branch, enclose
from wengert.compiler.frontend.core.registry import intrinsic
from wengert.compiler.frontend.core.session import call, changed, session
from wengert.compiler.frontend.core.values import Array, Operand, is_numeric, like, value_of
from wengert.compiler.frontend.datamodel.operators import truth
from wengert.compiler.frontend.transforms.regions import Pytree
from wengert.dialects.builder import Scope, constant, current, emit, once, outermost, region
from wengert.dialects.derivatives import (
    Adjoint,
    Checkpoint,
    Custom,
    Frozen,
    Pull,
    SelfAdjoint,
    Undifferentiable,
    linearize,
)
from wengert.dialects.ir import Body, Value, types_of
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import assume_shape, conform, sizes
from wengert.library.derivatives import pullbacks
from wengert.library.support import differentiation, hints, pytrees
from wengert.library.support.stand_ins import Structure
from wengert.passes.dce import eliminate_dead_code


@intrinsic(pytrees.leaves)
def _leaves(pytree: object) -> list[Any]:
    return session().made(Pytree(pytree).leaves)


@intrinsic(pytrees.with_leaves)
def _with_leaves(pytree: object, others: Sequence[Any]) -> Any:
    return Pytree(pytree).holding(others)


def _by_parts(pytree: object) -> Pytree:
    return Pytree(pytree, lambda part: is_numeric(part) or isinstance(part, Structure), (Structure,))


@intrinsic(pytrees.parts)
def _parts(pytree: object) -> list[Any]:
    return session().made(_by_parts(pytree).leaves)


@intrinsic(pytrees.with_parts)
def _with_parts(pytree: object, others: Sequence[Any]) -> Any:
    return _by_parts(pytree).holding(others)


@intrinsic(differentiation.derivative_order)
def _derivative_order() -> int:
    return session().derivatives


def _underived(compute: Callable[[], Any]) -> Any:
    with changed(derivatives=0):
        return call(compute)


@intrinsic(differentiation.frozen)
def _frozen(compute: Callable[[], Any]) -> Any:
    return enclose(Frozen, lambda: _underived(compute)) if session().derivatives else call(compute)


@intrinsic(differentiation.unwatched)
def _unwatched(compute: Callable[[], Any]) -> Any:
    return enclose(Checkpoint, lambda: call(compute), by_conventions=True)


@intrinsic(differentiation.by_conventions)
def _by_conventions(compute: Callable[[], Any]) -> Any:
    return enclose(Frozen, lambda: _underived(compute), by_conventions=True)


@intrinsic(differentiation.tentatively)
def _tentatively(compute: Callable[[], Any]) -> Any:
    with changed(handler_context=None):
        return enclose(Frozen, lambda: _underived(compute), by_conventions=True, is_tentative=True)


@intrinsic(differentiation.undifferentiable)
def _undifferentiable(x: Operand, cause: str, remedy: str) -> Operand:
    value = value_of(x)
    if not session().derivatives or value.dtype.kind not in "fc" or value.constant is not None:
        return x
    parameters = {"cause": cause, "remedy": remedy}
    (result,) = emit(Undifferentiable, [value], [value.ty], parameters, [region([value.ty], list)])
    return like(x, assume_shape(result, sizes(value)))


@intrinsic(differentiation.self_adjoint)
def _self_adjoint(apply: Callable[[Any], Any], x: Array, arbitrary: bool = False) -> Array:
    if not session().derivatives and not arbitrary:
        return call(apply, x)
    value = x.value
    with changed(handler_context=None), Scope([value.ty]) as scope, session().journal.trial():
        image = _underived(lambda: call(apply, Array.of(assume_shape(scope.arguments[0], sizes(value)))))
        body = scope.close([conform(value_of(image), value.shape)])
    return Array.of(emit(SelfAdjoint, [value], [value.ty], {"arbitrary": arbitrary}, [body])[0])


@intrinsic(hints.in_bounds)
def _in_bounds(compute: Callable[[], Any]) -> Any:
    with changed(checks_indices=False):
        return call(compute)


@intrinsic(hints.hoisted)
def _hoisted(f: Callable[..., Any], *args: Array | int) -> tuple[Array, ...]:
    operands = [x.value if isinstance(x, Array) else x for x in args]
    if not all(isinstance(x, int) or (isinstance(x, Value) and x.depth == 0) for x in operands):
        return call(f, *args)
    with outermost(), changed(handler_context=None), session().journal.trial():
        values = once((f, *operands), lambda: list(map(value_of, call(f, *args))))
    return tuple(map(Array.of, values))


@intrinsic(hints.in_loop)
def _in_loop() -> bool:
    return any(scope.floor < scope.depth for scope in current().scopes)


@intrinsic(hints.rarely)
def _rarely(condition: object, compute: Callable[[], Any], otherwise: Any) -> Any:
    return branch(truth(condition), lambda: call(compute), lambda: otherwise, rare=True)


@intrinsic(differentiation.with_gradient)
def _with_gradient(array: Array, objective: Callable[[Any], Any]) -> Array:
    """A custom rule whose operands are what `objective` turns out to capture."""
    value = array.value
    with Scope([value.ty]) as scope, session().journal.trial():
        body = scope.close([value_of(call(objective, Array.of(assume_shape(scope.arguments[0], sizes(value)))))])
    eliminate_dead_code(body)
    data = [each for each in body.captures() if each.dtype.kind == "f" and each.constant is None and each is not value]
    types = types_of(data)

    def named(values: Sequence[Value]) -> list[Value]:
        return [assume_shape(new, sizes(old)) for new, old in zip(values, data, strict=True)]

    def backward(primals: Sequence[Value], cotangents: Sequence[Value]) -> list[Value]:
        def at(moved: Sequence[Value]) -> list[Value]:
            return Rewriter(dict(zip(data, named(moved), strict=True))).inline(body, cotangents)

        total, linear_map = linearize(region(types, at), primals)
        return named(emit(Pull, [linear_map, constant(1, total.dtype)], types))

    def rule(both: Sequence[Value]) -> list[Value]:
        primals, tangents = named(both[: len(data)]), named(both[len(data) :])
        transposed: Body = region([value.ty], lambda cotangents: backward(primals, cotangents))
        return [value, assume_shape(emit(Adjoint, tangents, [value.ty], bodies=[transposed])[0], sizes(value))]

    (result,) = emit(Custom, data, [value.ty], bodies=[region(types, lambda _: [value]), region(types * 2, rule)])
    return Array.of(assume_shape(result, sizes(value)))


@intrinsic(pullbacks.is_unchanged)
def _is_unchanged(array: Array, copy: Array) -> bool:
    """By this a caller with a tape of its own learns of a function's writes."""
    return array.value is copy.value
