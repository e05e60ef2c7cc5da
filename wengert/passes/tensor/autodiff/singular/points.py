"""Which ops have singular points, and where."""

from collections.abc import Callable, Sequence
from typing import TypeGuard

from wengert.dialects import primitives as p
from wengert.dialects.contraction import Reduce
from wengert.dialects.derivatives import Custom
from wengert.dialects.elementwise import Elementwise, Primitive
from wengert.dialects.functions import Call, contains
from wengert.dialects.ir import Body, Op, Value
from wengert.dialects.linalg import SolveTriangular
from wengert.dialects.shapes import AssumeShape, Broadcast, Reshape


def _at(point: float) -> Callable[..., Value]:
    return lambda x: p.equal(x, point)


def _is_whole(x: Value) -> Value:
    return p.equal(p.floor(x), x)


TIES: dict[Primitive, Callable[..., Value]] = {
    **dict.fromkeys((p.sqrt, p.cbrt, p.log, p.log2, p.log10, p.sign), _at(0)),
    **dict.fromkeys((p.arcsin, p.arccos, p.arctanh), lambda x: p.equal(abs(x), 1)),
    **dict.fromkeys((p.gamma, p.gammaln), lambda x: (x <= 0) & _is_whole(x)),
    **dict.fromkeys((p.floor, p.ceil), _is_whole),
    **dict.fromkeys((p.floor_divide, p.remainder), lambda a, b: p.equal(p.remainder(a, b), 0)),
    p.trunc: lambda x: _is_whole(x) & p.not_equal(x, 0),
    p.rint: lambda x: p.equal(abs(x - p.rint(x)), 0.5),
    p.fmod: lambda a, b: p.equal(p.fmod(a, b), 0) & p.not_equal(a, 0),
    p.log1p: _at(-1),
    p.arccosh: _at(1),
    p.arctan2: lambda y, x: p.equal(y, 0) & (x <= 0),
    p.singular_where: lambda condition, _: condition,
}
"""Where each of these has a jump, a pole or a branch point."""
KINKS: dict[Primitive, Callable[..., Value]] = {
    **dict.fromkeys((p.absolute, p.sqrt), _at(0)),
    p.maximum: p.equal,
    p.minimum: p.equal,
    p.hypot: lambda a, b: p.equal(a, 0) & p.equal(b, 0),
}
"""That of `sqrt` is a kink only where its operand cannot be negative, as a sum of squares cannot."""
POLES = p.divide, p.log, p.log2, p.log10, p.log1p, p.arctanh, p.gamma, p.gammaln
AT_ZERO = p.divide, p.log, p.log2, p.log10, p.sqrt, p.cbrt, p.power, p.absolute, p.sign
"""Regular while their operand, divisor or base is positive."""
_KEEP_INFINITIES = {
    p.add,
    p.accumulate,
    p.subtract,
    p.multiply,
    p.fusible_multiply,
    p.negative,
    p.square,
    p.sqrt,
    p.absolute,
    p.log,
    p.log1p,
    p.sin,
    p.cos,
    p.where,
    p.straight_through,
}


def absorbed_by(op: Op) -> Sequence[Value]:
    """The operands that may be infinite or NaN while the result is not, or that may decide what is."""
    if isinstance(op, Elementwise):
        return () if op.primitive in _KEEP_INFINITIES else op.inputs[op.primitive is p.divide :]
    return op.inputs if is_extremum(op) or isinstance(op, Call | Custom | SolveTriangular) else ()


def has_sites(body: Body) -> bool:
    """A quick look, which says no for most smooth functions."""
    others = p.singular_within, p.leap, p.nearby, p.convert, p.copysign, p.power, p.divide

    def is_candidate(op: Op) -> bool:
        if not isinstance(op, Elementwise) or op.inputs[-1].dtype.kind != "f":
            return is_extremum(op)
        if op.primitive is p.divide:
            return op.inputs[1].constant is None
        return op.primitive.compares or op.primitive in TIES or op.primitive in KINKS or op.primitive in others

    return contains(body, is_candidate)


def is_comparison(op: Op | None) -> TypeGuard[Elementwise]:
    return isinstance(op, Elementwise) and op.primitive.compares


def is_ordering(op: Op | None) -> TypeGuard[Elementwise]:
    return isinstance(op, p.less.op | p.less_equal.op)


def is_extremum(op: Op) -> bool:
    return isinstance(op, Reduce) and op.combiner in ("maximum", "minimum")


def is_root(op: Op) -> bool:
    """Whether it is a norm with a rule of its own, which has a kink at zero."""
    is_single = isinstance(op, Custom) and len(op.outputs) == 1
    return is_single and isinstance(elements_of(op.body.yielded[0]).producer, p.sqrt.op | p.power.op)


def may_kink(op: Op) -> bool:
    if isinstance(op, Call):
        return contains(op.callee.body, may_kink)
    return is_extremum(op) or is_root(op) or (isinstance(op, Elementwise) and op.primitive in KINKS)


def elements_of(value: Value) -> Value:
    """What a value only repeats or reshapes."""
    while isinstance(value.producer, AssumeShape | Broadcast | Reshape):
        value = value.producer.inputs[0]
    return value
