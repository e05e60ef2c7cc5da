"""The ops of linear algebra and on lines, for the library, which has checked the shapes and chosen the dtype."""

from collections.abc import Sequence

from wengert.compiler.frontend.arrays.operands import operand, with_lengths
from wengert.compiler.frontend.core.placement import is_for_gpu
from wengert.compiler.frontend.core.registry import intrinsic
from wengert.compiler.frontend.core.values import Array, Operand, value_of, wrap
from wengert.dialects import linalg, lines
from wengert.dialects.builder import index, known
from wengert.dialects.ir import Size, Value
from wengert.dialects.primitives import minimum
from wengert.dialects.ranges import interval
from wengert.dialects.shapes import estimated_size, sizes
from wengert.library.linalg import primitives
from wengert.library.support import lines as on_lines
from wengert.passes.thresholds import thresholds

_KINDS = {kind.name: kind for kind in (linalg.LU, linalg.Cholesky, linalg.QR, linalg.SVD, linalg.Eigh, linalg.Eig)}


def _common(*lengths: Size) -> Size:
    """Of lengths that are equal at run time, the one that most is known about."""
    return min(lengths, key=lambda length: (isinstance(length, Value), interval(length)[1]))


def _with_sides(array: Array, sides: Sequence[Size]) -> Value:
    return with_lengths(array.value, [*sides, *array.lengths[len(sides) :]])


@intrinsic(primitives.solve_triangular)
def _solve_triangular(matrix: Array, sides: Array, lower: bool, unit: bool) -> Operand:
    n = _common(*matrix.lengths, sides.lengths[0])
    return wrap(linalg.solve_triangular(_with_sides(matrix, [n, n]), _with_sides(sides, [n]), bool(lower), bool(unit)))


@intrinsic(primitives.swap_rows)
def _swap_rows(pivots: Array, sides: Array, reverse: bool) -> Operand:
    return wrap(linalg.swap_rows(pivots.value, sides.value, bool(reverse)))


@intrinsic(primitives.factorize)
def _factorize(name: str, matrix: Array, complete: bool = False, **options: bool | str) -> tuple[Operand, ...]:
    m, n = sizes(matrix.value)[:2]
    inner = m if complete or m is n else known(minimum(index(m), index(n)))
    flags = {option: flag if isinstance(flag, str) else bool(flag) for option, flag in options.items()}
    return tuple(map(wrap, linalg.factorize(_KINDS[f"wg.{name}"], matrix.value, inner, **flags)))


@intrinsic(primitives.as_square)
def _as_square(matrix: Array) -> Operand:
    *stack, m, n = matrix.lengths
    return wrap(with_lengths(matrix.value, [*stack, *[_common(m, n)] * 2]))


@intrinsic(primitives.longest)
def _longest(array: Array) -> int:
    return max(interval(length)[1] for length in array.lengths)


@intrinsic(on_lines.sort)
def _sort(array: Operand, order: bool = False) -> Operand:
    return wrap(lines.sort(value_of(operand(array)), bool(order)))


@intrinsic(on_lines.has_fast_sort)
def _has_fast_sort(array: Operand) -> bool:
    least = thresholds().library_elements
    return not is_for_gpu() or estimated_size(value_of(operand(array)), least) >= least


@intrinsic(on_lines.fourier)
def _fourier(array: Operand, points: int, backward: bool = False, real: bool = False, columns: bool = False) -> Operand:
    return wrap(
        lines.fourier(value_of(operand(array)), points, bool(backward), bool(real), bool(columns), is_split=False)
    )
