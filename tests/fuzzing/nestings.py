"""Nestings of transforms. Each layer is a function around the one below, with a meaning in plain NumPy.

A layer takes the parameters of `f` and gives a sequence of arrays. It contracts its derivatives with fixed directions,
so that differences can check them in a few evaluations. The outermost layer runs as Python, as a user's call does.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

import wengert as wg
from fuzzing.grammar import FLOATS, PARAMETERS


@functools.cache  # so that compiled code sees a constant
def _wave(shape, dtype, phase):
    return np.cos(np.arange(math.prod(shape)) * 1.7 + phase).astype(np.float32).astype(dtype).reshape(shape)


def along(xs, phase):
    """A direction for each array. It is the same in every precision."""
    return tuple([_wave(x.shape, x.dtype, phase + k / 7) for k, x in enumerate(xs)])


def weighed(ys, phase=0):
    return sum([np.sum(y * weights) for y, weights in zip(ys, along(ys, phase), strict=True)])


def applied(matrix, x, phase):
    """A Jacobian by `x`, times the direction."""
    return np.sum(matrix * along([x], phase)[0], axis=tuple(range(-x.ndim, 0)))


def looped(function, in_axes, out_axis=0):
    def mapped(*args):
        axes = list(zip(args, in_axes, strict=True))
        count = next(x.shape[axis] for x, axis in axes if axis is not None)
        rows = [[x if axis is None else np.moveaxis(x, axis, 0)[k] for x, axis in axes] for k in range(count)]
        return [np.stack(ys, out_axis) for ys in zip(*[function(*row) for row in rows], strict=True)]

    return mapped


SCOPE = {"wg": wg, **{each.__name__: each for each in (along, weighed, applied, looped)}}


class Kind(NamedTuple):
    body: tuple[str, ...]
    meaning: tuple[str, ...] = ()
    """Steps of the reference, innermost first."""
    twin: str | None = None
    """A kind that must give the same, even where differences say nothing."""


_REVERSE, _JACOBIAN = ("weighed", "slope"), ("first", "slope by one")
_HESSIAN = ("weighed", "slope by one", "slope by one again")


def _batched(mode):
    return (
        f"matrix = wg.batched_jacobian(lambda {{all}}: {{call}}[0], in_axes={{axes}}[1:], mode='{mode}')({{all}})",
        "return [applied(matrix, x[0], {level})]",
    )


KINDS = {
    "jit": Kind(("return wg.jit({inner})({all})",)),
    "vmap": Kind(("return wg.vmap({inner}, {axes}, {axis})({all})",), ("loop",)),
    "checkpoint": Kind(("return wg.checkpoint(lambda {all}: {inner}({copies}))({all})",), ("copies",)),
    "grad": Kind(
        ("return [weighed(wg.grad(lambda {all}: weighed({call}), {positions})({all}), {level})]",), _REVERSE, "forward"
    ),
    "grad and value": Kind(
        (
            "gradients, ys = wg.grad(lambda {all}: (weighed(ys := {call}), ys), {positions}, has_aux=True)({all})",
            "return [*ys, weighed(gradients, {level})]",
        ),
        (*_REVERSE, "and value"),
    ),
    "vjp": Kind(
        ("ys, pull = wg.vjp(lambda {by}: tuple({call}), {by})", "return [weighed(pull(along(ys, 0)), {level})]"),
        _REVERSE,
        "forward",
    ),
    "forward": Kind(("return [wg.jvp(lambda {by}: weighed({call}), ({by},), {along})[1]]",), _REVERSE, "grad"),
    "jvp": Kind(("return wg.jvp(lambda {by}: {call}, ({by},), {along})[1]",), ("slope",), "linearize"),
    "jvp and value": Kind(
        ("ys, slopes = wg.jvp(lambda {by}: {call}, ({by},), {along})", "return [*ys, *slopes]"), ("slope", "and value")
    ),
    "linearize": Kind(("return wg.linearize(lambda {by}: {call}, {by})[1](*{along})",), ("slope",), "jvp"),
    "jacfwd": Kind(("return [applied(wg.jacfwd({first})({one}), {one}, {level})]",), _JACOBIAN, "jacrev"),
    "jacrev": Kind(("return [applied(wg.jacrev({first})({one}), {one}, {level})]",), _JACOBIAN, "jacfwd"),
    "batched forward": Kind(_batched("forward"), (*_JACOBIAN, "loop"), "batched reverse"),
    "batched reverse": Kind(_batched("reverse"), (*_JACOBIAN, "loop"), "batched forward"),
    "hessian": Kind(
        ("return [weighed([applied(wg.hessian({total})({one}), {one}, {level})], -{level})]",), _HESSIAN, "hvp"
    ),
    "hvp": Kind(("return [weighed([wg.hvp({total})({one}, *along([{one}], {level}))], -{level})]",), _HESSIAN),
    # These run only as the outermost layer.
    "sparse_jacobian": Kind(
        ("return [wg.sparse_jacobian({first})({one}) @ along([{one}], {level})[0].ravel()]",), (*_JACOBIAN, "flat")
    ),
    "sparse_hessian": Kind(
        ("return [weighed([wg.sparse_hessian({total})({one}) @ along([{one}], {level})[0].ravel()], -{level})]",),
        _HESSIAN,
        "hvp",
    ),
    "loop": Kind(("return looped({inner}, {axes}, {axis})({all})",), ("loop",)),
}
SPARSE = ("sparse_jacobian", "sparse_hessian")
_COMMON = ("jit", "grad", "vmap") * 5 + ("jvp", "grad and value", "jvp and value")
INNER = _COMMON + tuple(kind for kind in KINDS if kind not in (*SPARSE, "loop"))
OUTERMOST = tuple(kind for kind in INNER + SPARSE if kind != "checkpoint")  # by itself, that compiles nothing


def order(kinds):
    """How many derivatives they take."""
    return sum(step.startswith("slope") for kind in kinds for step in KINDS[kind].meaning)


def gives_values(kinds):
    """Whether the function's own results come out of them, and not only derivatives."""
    return all(not order([kind]) or "and value" in KINDS[kind].meaning for kind in kinds)


def is_mapping(kind):
    return "loop" in KINDS[kind].meaning


class Layer(NamedTuple):
    kind: str
    by: tuple[str, ...]
    """The parameters that it differentiates by, if it does. A Jacobian takes the first."""
    mapped: tuple[str, ...] = ()
    axis: int = 0

    def axes(self, parameters):
        return tuple(self.axis if name in self.mapped else None for name in parameters)

    def text(self, level, parameters):
        inner, everything = f"f{level - 1}" if level > 1 else "f", ", ".join(parameters)
        call, by, one = f"{inner}({everything})", ", ".join(self.by), self.by[0]
        holes = {
            "inner": inner,
            "all": everything,
            "call": call,
            "copies": ", ".join("+y" if name == "y" else name for name in parameters),
            "by": by,
            "positions": tuple(map(parameters.index, self.by)),
            "along": f"along([{by}], {level})",
            "one": one,
            "first": f"lambda {one}: {call}[0]",
            "total": f"lambda {one}: weighed({call})",
            "axes": self.axes(parameters),
            "axis": self.axis,
            "level": level,
        }
        return f"def f{level}({everything}):\n" + "".join(f"    {line}\n" for line in KINDS[self.kind].body).format(
            **holes
        )


@st.composite
def nestings(draw, outermost):
    """The kinds of the layers, innermost first."""
    kinds = [draw(st.sampled_from(outermost))]
    while len(kinds) < 4 and draw(st.integers(0, 9)) > 6:
        if order([inner := draw(st.sampled_from(INNER)), *kinds]) <= 3:
            kinds.insert(0, inner)
    return kinds


@st.composite
def layers(draw, kind, parameters):
    def some(names):
        return tuple(name for name in names if not draw(st.booleans())) or ("x",)

    by = some([name for name in parameters if name in FLOATS])
    if not is_mapping(kind):
        return Layer(kind, by)
    # A write to an array that the samples share is refused.
    mapped = (*some([name for name in parameters if PARAMETERS[name]]), "y")
    if kind == "vmap":
        return Layer(kind, by, mapped, draw(st.sampled_from([0, 0, 0, -1])))
    return Layer(kind, ("x",), ("x", *mapped))
