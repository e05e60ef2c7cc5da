"""`custom_jvp`, `custom_vjp` and `checkpoint`. Where no derivative is being taken, each is a plain call.

A rule usually calls its own function, so it cannot be staged without end. It is staged with one derivative fewer
around it than its function has, which is exactly as deep as the enclosing transforms will go.
"""

from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from wengert.compiler import custom
from wengert.compiler.frontend.control.regions import enclose
from wengert.compiler.frontend.core.scopes import Closure, signature_of
from wengert.compiler.frontend.core.session import call, changed, session
from wengert.compiler.frontend.core.source import has_source
from wengert.compiler.frontend.core.values import Arguments, Keywords, dtype_of, is_numeric, wrap
from wengert.compiler.frontend.transforms.regions import (
    Pytree,
    forbid_changes,
    models_of,
    results_of,
    scope_on,
    standing_for,
)
from wengert.dialects.builder import Scope, emit
from wengert.dialects.derivatives import Adjoint, Checkpoint, Custom
from wengert.dialects.ir import Body, Value, types_of
from wengert.dialects.shapes import assume_shape, conform, sizes
from wengert.errors import CompileError
from wengert.origins import is_trusted


def call_annotated(annotated: custom.Annotated, args: Arguments, kwargs: Keywords) -> Any:
    if session().handler_context is not None and is_trusted(annotated.function):
        with changed(handler_context=None):  # the library raises outside its rules, so the checks inside never fail
            return call_annotated(annotated, args, kwargs)
    if not session().derivatives:
        return call(annotated.function, *args, **kwargs)
    if isinstance(annotated, custom.Checkpointed):
        return enclose(Checkpoint, lambda: call(annotated.function, *args, **kwargs))
    if not annotated.rules:
        method = "defjvp" if isinstance(annotated, custom.CustomJvp) else "defvjp"
        raise CompileError("this function has no custom rule yet", f"give it one with its method {method}")
    return _CustomCall(annotated, _positional(annotated.function, args, kwargs)).stage()


def _positional(function: Any, args: Arguments, kwargs: Keywords) -> Sequence[Any]:
    """Rules get keyword arguments and defaults by position."""
    closure = Closure.of(function) if isinstance(function, FunctionType) and has_source(function) else function
    parameters = signature_of(closure.node).parameters.values() if isinstance(closure, Closure) else None
    if parameters is not None and all(p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters):
        variables = closure.frame(args, kwargs).variables
        return [variables[parameter.name].value for parameter in parameters]
    if kwargs:
        raise TypeError("a function with a custom rule takes only arguments that can be passed by position")
    return args


def _is_float(leaf: object) -> bool:
    return is_numeric(leaf) and dtype_of(leaf).kind in "fc"


def _tied(values: Sequence[Value], models: Sequence[Value]) -> list[Value]:
    return [assume_shape(value, sizes(model)) for value, model in zip(values, models, strict=True)]


class _CustomCall:
    def __init__(self, annotated: custom.Annotated, args: Arguments) -> None:
        self.annotated = annotated
        self.args = args
        fixed = {k % len(args) for k in annotated.nondiff_argnums}
        self.fixed = [value for k, value in enumerate(args) if k in fixed]
        self.positions = [k for k in range(len(args)) if k not in fixed]
        self.inputs = Pytree(tuple(args[k] for k in self.positions), _is_float)
        self.primals = self.inputs.values()

    def stage(self) -> Any:
        with scope_on(self.primals) as scope:
            primal = self.region(scope, self.primals, self.function)
        with changed(derivatives=session().derivatives - 1), Scope(types_of(self.primals * 2)) as scope:
            rule = self.region(scope, self.primals * 2, self.rule)
        results = emit(Custom, self.primals, types_of(primal.yielded), bodies=[primal, rule])
        return self.outputs.holding(map(standing_for, self.outputs.leaves, results))

    def region(
        self, scope: Scope, models: Sequence[Value], build: Callable[[Sequence[Value]], Sequence[Value]]
    ) -> Body:
        with session().journal.trial() as changes:
            body = scope.close(build(_tied(scope.arguments, models)))
        forbid_changes(changes, "a function with a custom rule, or its rule,")
        return body

    def nest_of(self, values: Sequence[Value]) -> Any:
        return self.inputs.holding(map(standing_for, self.inputs.leaves, values))

    def arguments(self, values: Sequence[Value]) -> list[Any]:
        given = dict(zip(self.positions, self.nest_of(values), strict=True))
        return [given.get(k, value) for k, value in enumerate(self.args)]

    def function(self, values: Sequence[Value]) -> list[Value]:
        self.outputs = results_of(call(self.annotated.function, *self.arguments(values)))
        self.types = types_of(self.outputs.values())
        return self.outputs.values()

    def rule(self, values: Sequence[Value]) -> list[Value]:
        primals, tangents = values[: len(self.primals)], values[len(self.primals) :]
        is_jvp = isinstance(self.annotated, custom.CustomJvp)
        if is_jvp:
            pair = call(self.annotated.rules[0], *self.fixed, self.nest_of(primals), self.tangent_nest(tangents))
        else:
            pair = call(self.annotated.rules[0], *self.arguments(primals))
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError(f"the rule must return a pair: the result, and its {'tangent' if is_jvp else 'residuals'}")
        results = self.outputs.typed(pair[0], self.types, "the rule's result")
        if is_jvp:
            moved = self.outputs.matching(pair[1], models_of(results), "the rule's tangent")
        else:
            moved = self.adjoint(results, pair[1], tangents)
        return [conform(value, ty.shape) for value, ty in zip([*results, *moved], self.types * 2, strict=True)]

    def tangent_nest(self, tangents: Sequence[Value]) -> Any:
        rest = iter(tangents)
        numbers = Pytree(self.inputs.tree.build(self.inputs.all_leaves))
        return numbers.holding(
            wrap(next(rest)) if _is_float(leaf) else call(np.zeros_like, leaf) for leaf in numbers.leaves
        )

    def adjoint(self, results: Sequence[Value], residuals: Any, tangents: Sequence[Value]) -> list[Value]:
        with Scope(types_of(results)) as scope:
            cotangent = self.outputs.of_values(_tied(scope.arguments, results))
            given = call(self.annotated.rules[1], *self.fixed, residuals, cotangent)
            if not isinstance(given, tuple | list) or len(given) != len(self.positions):
                raise TypeError(f"the backward rule must return a tuple of {len(self.positions)} cotangents")
            models = models_of(self.primals)
            body = scope.close(self.inputs.matching(tuple(given), models, "the rule's cotangents", none_is_zero=True))
        return _tied(emit(Adjoint, tangents, types_of(results), bodies=[body]), results)
