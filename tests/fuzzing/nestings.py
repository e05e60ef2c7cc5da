"""Nestings of transforms. Each layer is a function around the one below, with a meaning in plain NumPy.

A layer takes the parameters of `f` and gives a sequence of arrays. It contracts its derivatives with fixed directions,
so that differences can check them in a few evaluations. The outermost layer runs as Python, as a user's call does.
"""

import functools
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

import wengert as wg
from fuzzing.grammar import FLOATS, PARAMETERS


@functools.cache  # so that compiled code sees a constant
def _wave(shape, dtype, phase):
    return np.cos(np.arange(np.prod(shape, dtype=int)) * 1.7 + phase).astype(np.float32).astype(dtype).reshape(shape)


def direction(x, level):
    return _wave(x.shape, x.dtype, level)


def weighed(ys):
    return sum([np.sum(y * direction(y, k / 3)) for k, y in enumerate(ys)])


def applied(matrix, x, level, batch=0):
    """A Jacobian by `x` times the direction. The first `batch` axes of both are those of samples."""
    along = _wave(x.shape[batch:], x.dtype, level)
    return np.sum(matrix * along, axis=tuple(range(-along.ndim, 0)))


def dotted(gradients, level):
    return sum([np.sum(gradient * direction(gradient, level)) for gradient in gradients])


def looped(function, in_axes, out_axis=0):
    def mapped(*args):
        axes = list(zip(args, in_axes, strict=True))
        count = next(x.shape[axis] for x, axis in axes if axis is not None)
        rows = [[x if axis is None else np.moveaxis(x, axis, 0)[k] for x, axis in axes] for k in range(count)]
        return [np.stack(ys, out_axis) for ys in zip(*[function(*row) for row in rows], strict=True)]

    return mapped


SCOPE = {"wg": wg, **{each.__name__: each for each in (direction, weighed, applied, dotted, looped)}}


class Kind(NamedTuple):
    body: str
    meaning: tuple[str, ...] = ()
    """Steps of the reference, innermost first."""
    twin: str | None = None
    """A kind that must give the same, even where differences say nothing."""


_WEIGHED = "lambda {by}: weighed({call})"
_FIRST = "lambda {one}: {call}[0]"
_BY_ONE = "lambda {one}: weighed({call})"
_REVERSE, _JACOBIAN = ("weighed", "slope"), ("first", "slope by one")
_HESSIAN = ("weighed", "slope by one", "slope by one")
_BATCHED = "wg.batched_jacobian(lambda {all}: {call}[0], in_axes={axes}[1:], mode='MODE')({all})"

KINDS = {
    "jit": Kind("return wg.jit({inner})({all})"),
    "grad": Kind(
        "return [dotted(wg.grad(lambda {all}: weighed({call}), {positions})({all}), {level})]", _REVERSE, "forward"
    ),
    "vmap": Kind("return wg.vmap({inner}, {axes}, {axis})({all})", ("loop",)),
    "jvp": Kind("return wg.jvp(lambda {by}: {call}, ({by},), {directions})[1]", ("slope",)),
    "jvp and value": Kind(
        "ys, slopes = wg.jvp(lambda {by}: {call}, ({by},), {directions}); return [*ys, *slopes]", ("slope", "and value")
    ),
    "grad and value": Kind(
        "gradients, ys = wg.grad(lambda {all}: (weighed(ys := {call}), ys), {positions}, has_aux=True)({all}); "
        "return [*ys, dotted(gradients, {level})]",
        (*_REVERSE, "and value"),
    ),
    "vjp": Kind(
        "ys, pull = wg.vjp(lambda {by}: list({call}), {by}); "
        "return [dotted(pull([direction(y, k / 3) for k, y in enumerate(ys)]), {level})]",
        _REVERSE,
        "forward",
    ),
    "forward": Kind(f"return [wg.jvp({_WEIGHED}, ({{by}},), {{directions}})[1]]", _REVERSE, "grad"),
    "linearize": Kind("return wg.linearize(lambda {by}: {call}, {by})[1](*{directions})", ("slope",), "jvp"),
    "jacfwd": Kind(f"return [applied(wg.jacfwd({_FIRST})({{one}}), {{one}}, {{level}})]", _JACOBIAN, "jacrev"),
    "jacrev": Kind(f"return [applied(wg.jacrev({_FIRST})({{one}}), {{one}}, {{level}})]", _JACOBIAN, "jacfwd"),
    "hessian": Kind(
        f"return [applied(applied(wg.hessian({_BY_ONE})({{one}}), {{one}}, {{level}}), {{one}}, {{level}})]",
        _HESSIAN,
        "hvp",
    ),
    "hvp": Kind(f"return [dotted([wg.hvp({_BY_ONE})({{one}}, direction({{one}}, {{level}}))], {{level}})]", _HESSIAN),
    "checkpoint": Kind("return wg.checkpoint(lambda {all}: {inner}({copies}))({all})", ("copies",)),
    **{
        f"batched {mode}": Kind(
            f"return [applied({_BATCHED.replace('MODE', mode)}, x, {{level}}, 1)]",
            (*_JACOBIAN, "loop"),
            f"batched {other}",
        )
        for mode, other in (("forward", "reverse"), ("reverse", "forward"))
    },
    # These run only as the outermost layer.
    "sparse_jacobian": Kind(
        f"return [(wg.sparse_jacobian({_FIRST})({{one}}) @ direction({{one}}, {{level}}).ravel())]",
        (*_JACOBIAN, "flat"),
    ),
    "sparse_hessian": Kind(
        f"d = direction({{one}}, {{level}}).ravel(); return [wg.sparse_hessian({_BY_ONE})({{one}}) @ d @ d]",
        _HESSIAN,
        "hvp",
    ),
    "loop": Kind("return looped({inner}, {axes}, {axis})({all})", ("loop",)),
}
SPARSE = ("sparse_jacobian", "sparse_hessian")
_COMMON = ("jit", "grad", "vmap") * 5 + ("jvp", "grad and value", "jvp and value")
INNER = _COMMON + tuple(kind for kind in KINDS if kind not in (*SPARSE, "loop"))
OUTERMOST = tuple(kind for kind in INNER + SPARSE if kind != "checkpoint")  # by itself, that compiles nothing


def order(kinds):
    """How many derivatives they take."""
    return sum(step.startswith("slope") for kind in kinds for step in KINDS[kind].meaning)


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
        body = KINDS[self.kind].body.format(
            inner=inner,
            all=everything,
            call=f"{inner}({everything})",
            copies=", ".join("+y" if name == "y" else name for name in parameters),
            by=", ".join(self.by),
            one=self.by[0],
            positions=tuple(map(parameters.index, self.by)),
            directions=f"({''.join(f'direction({name}, {level}), ' for name in self.by).strip()})",
            axes=self.axes(parameters),
            axis=self.axis,
            level=level,
        )
        return f"def f{level}({everything}):\n" + "".join(f"    {line}\n" for line in body.split("; "))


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
