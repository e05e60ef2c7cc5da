"""`jvp`, `vjp`, `linearize`, `grad`, `hvp` and `stop_gradient`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from wengert.compiler import api, trees
from wengert.compiler import transforms as kinds
from wengert.compiler.frontend.control.regions import among
from wengert.compiler.frontend.core.choices import Choice
from wengert.compiler.frontend.core.registry import intrinsic
from wengert.compiler.frontend.core.values import Arguments, Array, Keywords, Numeric, Staged, like
from wengert.compiler.frontend.transforms.complex_numbers import conjugated, require_one_number
from wengert.compiler.frontend.transforms.long_lists import packed
from wengert.compiler.frontend.transforms.regions import Callee, Pytree, TangentShape, Traced, models_of, positions_of
from wengert.dialects import derivatives as ops
from wengert.dialects.builder import constant, emit
from wengert.dialects.ir import Value
from wengert.dialects.primitives import stop_gradient
from wengert.dialects.shapes import assume_shape, shape_of, sizes
from wengert.dialects.types import tensor


class Side(NamedTuple):
    """The arguments or the results of a linear map."""

    pytree: Pytree
    models: Sequence[TangentShape]


class LinearMap(Staged):
    """The `push` of `linearize`, or if `transposed`, the `pullback` of `vjp`."""

    def __init__(self, value: Value, inputs: Side, outputs: Side, transposed: bool) -> None:
        self.value = value
        self.inputs = inputs
        self.outputs = outputs
        self.transposed = transposed

    def apply(self, values: Sequence[Value]) -> list[Value]:
        models = (self.inputs if self.transposed else self.outputs).models
        types = [tensor(model.dtype, shape_of(model.lengths)) for model in models]
        results = emit(ops.Pull if self.transposed else ops.Push, [self.value, *values], types)
        return [assume_shape(result, model.lengths) for result, model in zip(results, models, strict=True)]

    def __call__(self, *given: object) -> Any:
        if not self.transposed:
            tangents = self.inputs.pytree.matching(given, self.inputs.models, "the tangents")
            return self.outputs.pytree.of_values(self.apply(tangents))
        if len(given) != 1:
            raise TypeError(f"a pullback takes one cotangent, with the structure of the result, but got {len(given)}")
        cotangents = self.outputs.pytree.matching(given[0], self.outputs.models, "the cotangent")
        return self.inputs.pytree.of_values(self.apply(cotangents))


def linearized(traced: Traced, transposed: bool) -> tuple[list[Value], LinearMap]:
    *results, linear_map = ops.linearize(traced.region(), traced.primals, traced.auxiliary)
    results = traced.named(results)
    inputs = Side(traced.inputs, models_of(traced.primals))
    outputs = Side(traced.outputs, models_of(results[: traced.count]))
    return results, LinearMap(linear_map, inputs, outputs, transposed)


def pushed(traced: Traced, tangents: Sequence[Value]) -> tuple[list[Value], list[Value]]:
    """The region's results, and the tangents of those that are not auxiliary."""
    both = ops.jvp(traced.region(), traced.primals, tangents, traced.auxiliary)
    results = traced.named(both)
    pairs = zip(both[len(results) :], results[: traced.count], strict=True)
    return results, [assume_shape(tangent, sizes(result)) for tangent, result in pairs]


def linearize(options: kinds.Linearize, callee: Callee, args: Arguments, kwargs: Keywords) -> Any:
    traced = Traced(callee, args, kwargs, range(len(args)), options.has_aux)
    results, linear_map = linearized(traced, options.transposed)
    value, aux = traced.unpack(results)
    return (value, linear_map, aux) if options.has_aux else (value, linear_map)


def jvp(options: kinds.Jvp, callee: Callee, args: Arguments, kwargs: Keywords) -> Any:
    primals, tangents = args
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp takes the primals and the tangents as tuples, with one item for each argument")
    traced = Traced(callee, primals, kwargs, range(len(primals)), options.has_aux)
    results, moved = pushed(traced, traced.inputs.matching(tuple(tangents), models_of(traced.primals), "the tangents"))
    value, aux = traced.unpack(results)
    tangent = traced.outputs.of_values(moved)
    return (value, tangent, aux) if options.has_aux else (value, tangent)


def package(options: kinds.Derivative, value: object, aux: object, derivative: object) -> Any:
    """The result, with the value and the auxiliary one where the options ask for them."""
    if options.primal:
        return ((value, aux) if options.has_aux else value), derivative
    return (derivative, aux) if options.has_aux else derivative


def by_argnums(options: kinds.Derivative, derivatives: tuple[Any, ...]) -> Any:
    return derivatives if isinstance(options.argnums, tuple) else derivatives[0]


def grad(options: kinds.Grad, callee: Callee, args: Arguments, kwargs: Keywords) -> Any:
    positions = positions_of(options.argnums, len(args))
    by_columns, unpack = packed(tuple(args[k] for k in positions))

    def run(*given: object, **keywords: object) -> object:
        return callee.run(*_with(given, positions, unpack(tuple(given[k] for k in positions), False)), **keywords)

    traced = Traced(callee._replace(run=run), _with(args, positions, by_columns), kwargs, positions, options.has_aux)
    _require_scalar(traced, options.holomorphic)
    results, pullback = linearized(traced, transposed=True)
    pull = conjugated(pullback.apply) if options.holomorphic else pullback.apply
    gradients = traced.inputs.of_values(pull([constant(1, results[0].dtype)]))
    return package(options, *traced.unpack(results), by_argnums(options, unpack(gradients, True)))


def _with(args: Arguments, positions: Sequence[int], others: Arguments) -> Arguments:
    given = dict(zip(positions, others, strict=True))
    return [given.get(k, value) for k, value in enumerate(args)]


def _require_scalar(traced: Traced, holomorphic: bool) -> None:
    node, leaves = traced.outputs.tree.node, traced.outputs.all_leaves
    if node is not None or not traced.count:
        found = (node.cls if node else type(leaves[0])).__name__
        hint = ": pass has_aux=True if the rest is auxiliary" if node else ""
        raise TypeError(f"grad needs a function that returns one float, but it returns {found}{hint}")
    result = traced.body.yielded[0]
    if result.shape:
        shape = str(result.shape).replace("None", "?")
        raise TypeError(f"grad needs a scalar result, but it has shape {shape}: take its sum, or use jacobian")
    if holomorphic:
        require_one_number(traced.primals, [result], holomorphic)
    elif result.dtype.kind != "f":
        for_complex = (
            ": take its `.real` or its abs(), use jacobian, or pass holomorphic=True. "
            "In compiled code eig and eigvals give complex numbers even for real eigenvalues"
        )
        hint = for_complex if result.dtype.kind == "c" else ""
        raise TypeError(f"grad needs a function that returns a float, but it returns {result.dtype}{hint}")


def hvp(_: kinds.Hvp, callee: Callee, args: Arguments, kwargs: Keywords) -> Any:
    if len(args) < 2:
        raise TypeError("hvp(f) takes the point, then the vector, then f's other arguments")
    point, vector, *rest = args
    gradient = Callee(lambda x: grad(kinds.Grad(), callee, (x, *rest), kwargs), callee.names)
    return jvp(kinds.Jvp(), gradient, ((point,), (vector,)), {})[1]


@intrinsic(api.stop_gradient)
def _stop_gradient(x: object) -> Any:
    def stopped(leaf: object) -> Any:
        if isinstance(leaf, Choice) and leaf.has_families:
            return among(leaf, _stop_gradient)
        if not isinstance(leaf, Numeric) or leaf.dtype.kind not in "fc":
            return leaf
        value = stop_gradient(leaf.value)
        return leaf.lookalike(value, leaf.layout) if isinstance(leaf, Array) else like(leaf, value)

    return trees.map_leaves(stopped, x)
