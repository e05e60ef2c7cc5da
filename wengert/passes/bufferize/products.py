"""A matrix product on views, as a call to BLAS."""

from wengert.dialects.builder import emit, index, known
from wengert.dialects.contraction import Dot
from wengert.dialects.ir import Value
from wengert.dialects.loop import Gemm
from wengert.dialects.primitives import maximum
from wengert.dialects.ranges import interval
from wengert.passes.bufferize.ownership import Frame
from wengert.passes.bufferize.views import View


def has_rows(view: View) -> bool:
    """Whether BLAS can take `view` as a row-major matrix."""
    apart, step = view.strides
    if not view.storage.pointer.ty.is_buffer or known(step) != 1:
        return False
    return known(apart) == known(view.lengths[1]) or interval(apart)[0] >= interval(view.lengths[1])[1]


def gemm(op: Dot, left: View, right: View, out: View, frame: Frame) -> None:
    """`out` must have rows. An operand that has neither rows nor columns is copied."""
    terms = list(zip(op.labels, (left, right), strict=False))
    rows, columns = list(op.labels[2])
    (a_labels, a), (b_labels, b) = terms if rows in terms[0][0] else terms[::-1]
    a = a if a_labels[0] == rows else a.transposed([1, 0])
    b = b if b_labels[1] == columns else b.transposed([1, 0])
    operands = [index(length) for length in (*out.lengths, a.lengths[1])]
    flags = []
    for view in (a, b):
        flipped = not has_rows(view) and has_rows(view.transposed([1, 0]))
        laid_out = view.transposed([1, 0]) if flipped else view if has_rows(view) else frame.writable(view)
        operands += _matrix(laid_out)
        flags.append(flipped)
    emit(Gemm, operands + _matrix(out), (), {"transposed": tuple(flags)})


def _matrix(view: View) -> list[Value]:
    return [view.storage.pointer, index(view.offset), maximum(index(view.strides[0]), 1)]
