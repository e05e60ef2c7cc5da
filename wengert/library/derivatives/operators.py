"""A function as an operator from a list of arrays to another, for a framework with transforms of its own.

Each of its transforms is a *step*, which makes another such operator. So any nesting of them is one compiled function.

| step | its flags say which operands | the operator then takes | and gives |
| --- | --- | --- | --- |
| `"push"` | have tangents | those too | the tangent of each float result |
| `"pull"` | want cotangents | one for each float result too | those |
| `"map"` | have the batch as their first axis | the same | each result for the batch |
"""

from collections.abc import Callable, Sequence
from enum import Enum
from typing import TypeAlias

import numpy as np

from wengert.compiler.api import jvp, vjp, vmap
from wengert.library.derivatives.pullbacks import is_unchanged
from wengert.library.support.pytrees import leaves
from wengert.library.support.types import Array, Pytree

Step: TypeAlias = tuple[str, tuple[bool, ...]]


class Slot(Enum):
    OPERAND = 0
    """In a template, which is a call's `(args, kwargs)`: the place of the next operand."""


def filled(template: Pytree, operands: Sequence[Array]) -> Pytree:
    """The frontend stages this."""
    raise NotImplementedError


def described(compute: Callable[[], Pytree]) -> object:
    """The structure and the types of what `compute()` gives, which is staged but never runs. It may change nothing."""
    raise NotImplementedError


def _outcome(f: Callable[..., Pytree], template: Pytree, operands: Sequence[Array]) -> Pytree:
    """The result, and by their positions the new values of the operands that were written to."""
    before = [np.asarray(x) for x in operands]
    copies = [x.copy() for x in before]
    args, kwargs = filled(template, copies)
    return f(*args, **kwargs), {k: x for k, x in enumerate(copies) if not is_unchanged(x, before[k])}


def outline(f: Callable[..., Pytree], template: Pytree, operands: list[Array]) -> object:
    return described(lambda: _outcome(f, template, operands))


def applied(f: Callable[..., Pytree], template: Pytree, steps: tuple[Step, ...], operands: list[Array]) -> list[Array]:
    """With no steps, its results are the leaves of the outcome. They share no memory."""
    if not steps:
        return [np.array(y) for y in leaves(_outcome(f, template, operands))]
    kind, flags = steps[-1]
    primals, others = operands[: len(flags)], operands[len(flags) :]

    def inner(*arrays: Array) -> list[Array]:
        return applied(f, template, steps[:-1], list(arrays))

    def restricted(chosen: list[Array]) -> list[Array]:
        rest = iter(chosen)
        results = inner(*[next(rest) if flag else x for x, flag in zip(primals, flags, strict=True)])
        return [y for y in results if y.dtype.kind in "fc"]

    if kind == "map":
        return vmap(inner, in_axes=tuple([0 if flag else None for flag in flags]))(*operands)
    chosen = [x for x, flag in zip(primals, flags, strict=True) if flag]
    results = jvp(restricted, (chosen,), (others,))[1] if kind == "push" else vjp(restricted, chosen)[1](others)[0]
    return [np.array(y) for y in results]
