"""A product on views, as a call: to BLAS, or to loops that similar products share."""

from collections.abc import Hashable, Sequence

from wengert.dialects.builder import constant, current, emit, index, known
from wengert.dialects.contraction import Dot
from wengert.dialects.control import For, loop
from wengert.dialects.functions import FuncOp, call, function
from wengert.dialects.ir import Value, types_of
from wengert.dialects.loop import Gemm
from wengert.dialects.primitives import accumulate, chain, fusible_multiply, maximum, minimum
from wengert.dialects.ranges import interval
from wengert.passes.loops.bufferize.ownership import Ownership
from wengert.passes.loops.bufferize.views import Storage, View
from wengert.passes.thresholds import thresholds


def has_rows(view: View) -> bool:
    """Whether BLAS can take `view` as a row-major matrix."""
    apart, step = view.strides
    if not view.storage.pointer.ty.is_buffer or known(step) != 1:
        return False
    return known(apart) == known(view.lengths[1]) or interval(apart)[0] >= interval(view.lengths[1])[1]


def gemm(op: Dot, left: View, right: View, out: View, owner: Ownership) -> None:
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
        laid_out = view.transposed([1, 0]) if flipped else view if has_rows(view) else owner.writable(view)
        operands += _matrix(laid_out)
        flags.append(flipped)
    emit(Gemm, operands + _matrix(out), (), {"transposed": tuple(flags)})


def _matrix(view: View) -> list[Value]:
    return [view.storage.pointer, index(view.offset), maximum(index(view.strides[0]), 1)]


def shared_product(op: Dot, views: Sequence[View], owner: Ownership, functions: dict[Hashable, FuncOp]) -> None:
    """`views` are the operands and the result. The callee takes every length and stride as an argument."""
    views = [view if view.storage.pointer.ty.is_buffer else owner.writable(view) for view in views]
    terms = list(zip(op.labels, views, strict=True))
    lengths = {label: length for term, view in terms[::-1] for label, length in zip(term, view.lengths, strict=True)}
    operands = [index(length) for length in lengths.values()]
    for term, view in terms:
        strides = [view.strides[term.index(label)] if label in term else 0 for label in lengths]
        operands += [view.storage.pointer, *map(index, [view.offset, *strides])]
    is_short = all(interval(length)[1] <= thresholds().long_axis for length in lengths.values())
    form = len(lengths), op.result.ndim, op.chain, is_short
    if (key := (*form, op.result.dtype)) not in functions:
        functions[key] = function(
            "product", types_of(operands), lambda given: _loop_nest(given, *form), current().location
        )
    call(functions[key], operands)


def _loop_nest(arguments: Sequence[Value], depth: int, kept: int, is_chain: bool, is_short: bool) -> list[Value]:
    """The first `kept` of the `depth` axes are the result's, and the others are summed over."""
    # Loops that are known to be short need not look for Ctrl-C.
    lengths = tuple(minimum(length, thresholds().long_axis) if is_short else length for length in arguments[:depth])
    groups = (arguments[start : start + depth + 2] for start in range(depth, len(arguments), depth + 2))
    a, b, out = (View(Storage(pointer), lengths, tuple(strides), offset) for pointer, offset, *strides in groups)
    times = chain if is_chain else fusible_multiply

    def add(total: Value, at: list[Value]) -> Value:
        if len(at) == depth:
            return accumulate(total, times(a.load(at), b.load(at)))
        return loop(For, lengths[len(at)], [total], (), lambda i, carried, _: [add(carried[0], [*at, i])])[0]

    def fill(at: list[Value]) -> list[Value]:
        if len(at) < kept:
            return loop(For, lengths[len(at)], (), (), lambda i, *_: fill([*at, i]))
        out.store([*at, *[0] * (depth - kept)], add(constant(0, out.storage.pointer.dtype), at))
        return []

    return fill([])
