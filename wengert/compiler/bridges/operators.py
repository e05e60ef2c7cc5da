"""One call of a function, as an operator on the arrays of another framework. See `library.derivatives.operators`."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from wengert.compiler import trees
from wengert.compiler.function import Function, Outline, Spec
from wengert.compiler.transforms import Driven
from wengert.library.derivatives import operators
from wengert.library.support.types import Array, Pytree


class Operators:
    """The compiled code that all the calls of one function share."""

    def __init__(self, f: Callable[..., Pytree]) -> None:
        self.applied = Function(f, Driven(operators.applied))
        self.outline = Function(f, Driven(operators.outline))

    def of_call(self, given: Pytree, is_operand: Callable[[object], bool]) -> tuple["Operator", list[Pytree]]:
        """The operator for a call with these `(args, kwargs)`, and its operands."""
        leaves, tree = trees.flatten(given)
        template = tree.build(operators.Slot.OPERAND if is_operand(leaf) else leaf for leaf in leaves)
        return Operator(self, template), list(filter(is_operand, leaves))


@dataclass(frozen=True, eq=False, repr=False)
class Operator:
    code: Operators
    template: Pytree
    steps: tuple[operators.Step, ...] = ()

    def __repr__(self) -> str:
        name = Function(self.code.applied.target).label
        return functools.reduce(lambda inner, step: f"{step[0]}({inner})", self.steps, name)

    def __call__(self, operands: Iterable[Array]) -> list[Array]:
        return self.code.applied(self.template, self.steps, list(operands))

    def compile(self, specs: Iterable[Spec]) -> None:
        self.code.applied.compile(self.template, self.steps, list(specs))

    def outline(self, specs: Sequence[Spec]) -> Outline:
        """That of `(result, changed operands)`, before any step."""
        return self.code.outline(self.template, [np.zeros(spec.shape, spec.dtype) for spec in specs])

    def then(self, kind: str, flags: Iterable[bool]) -> Self:
        return replace(self, steps=(*self.steps, (kind, tuple(flags))))

    def without_last_step(self) -> Self:
        return replace(self, steps=self.steps[:-1])
