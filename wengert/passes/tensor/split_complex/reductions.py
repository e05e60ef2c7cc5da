"""The reductions of complex numbers that do not act on each part alone."""

from wengert.dialects import shapes
from wengert.dialects.contraction import Reduce, identity, reduce
from wengert.dialects.control import For, loop
from wengert.dialects.ir import Value
from wengert.dialects.primitives import equal, where
from wengert.dialects.shapes import broadcast, full, reshape, sizes, transpose
from wengert.passes.tensor.split_complex.arithmetic import Complex
from wengert.passes.tensor.split_complex.functions import has_nan, is_same


def product(op: Reduce, z: Complex) -> Complex:
    lengths = sizes(z.re)
    count, kept = shapes.product([lengths[axis] for axis in op.axes]), [lengths[axis] for axis in op.kept]
    factors = [reshape(transpose(part, [*op.axes, *op.kept]), [count, *kept]) for part in z]

    def iteration(_: Value, total: list[Value], factor: list[Value]) -> list[Value]:
        return [*Complex(total[0], total[1]) * Complex(factor[0], factor[1])]

    re, im = loop(For, count, [full(kept, 1, z.re.dtype), full(kept, 0, z.re.dtype)], factors, iteration)
    return Complex(re, im)


def extremum(op: Reduce, z: Complex) -> Complex:
    """By the real parts, and then by the imaginary ones. Only the winners have a share in the derivative."""

    def among(candidates: Value, part: Value) -> Value:
        return reduce(where(candidates, part, identity(op.combiner, part.dtype)), op.axes, op.combiner)

    def spread(value: Value) -> Value:
        return broadcast(value, sizes(z.re), op.kept)

    re = spread(reduce(z.re, op.axes, op.combiner))
    best = Complex(re, spread(among(equal(z.re, re), z.im)))
    winners = where(spread(reduce(has_nan(z), op.axes, "bitwise_or")), has_nan(z), is_same(z, best))
    return Complex(among(winners, z.re), among(winners, z.im))
