"""`a[key]` and `a[key] = value`. Basic indexing gives views, and advanced indexing gathers and scatters."""

import operator
from contextlib import suppress
from types import EllipsisType
from typing import NamedTuple, TypeGuard

import numpy as np

from wengert.compiler.frontend.arrays.operands import (
    array_of,
    broadcast_lengths,
    broadcast_to,
    converted,
    ensure_shapes,
    integer,
    length,
    lengths_of,
    operand,
    result_layout,
    same,
    stored,
    stretched,
)
from wengert.compiler.frontend.arrays.shapes import transpose
from wengert.compiler.frontend.core.session import call, ensure, session
from wengert.compiler.frontend.core.values import (
    Array,
    Layout,
    Operand,
    Staged,
    Window,
    dtype_of,
    is_numeric,
    unwrapped,
    value_of,
    wrap,
)
from wengert.dialects import ranges, shapes
from wengert.dialects.builder import constant, index, known
from wengert.dialects.contraction import reduce
from wengert.dialects.indexing import Span, gather, scatter, whole
from wengert.dialects.ir import Size, Value
from wengert.dialects.primitives import maximum, minimum, where
from wengert.dialects.types import BOOL, I64
from wengert.errors import CompileError
from wengert.origins import is_fixed

_MISMATCH = "could not broadcast input array from shape {} into shape {}"
_INVALID = "only integers, slices, ellipsis, None and integer or boolean arrays are valid indices"


Index = Operand | slice | EllipsisType | None
"""One part of a key, once it has been checked."""


def position_in(given: Size, size: Size, axis: int) -> Value:
    """Indices with the negative ones wrapped, after checking that all are in range."""
    value, limit = index(given), index(size)
    least, greatest = ranges.interval(value)
    if not session().checks_indices and greatest >= 0:
        return value
    if value.ty.size != 0 and not (least >= 0 and ranges.below(greatest, limit)):
        low, high = (reduce(value, combiner=combiner) for combiner in ("minimum", "maximum"))
        message = f"index {{}} is out of bounds for axis {axis} with size {{}}"
        ensure((low >= -limit) & (high < limit), IndexError, message, where(high < limit, low, high), limit)
    return value if least >= 0 else where(value < 0, value + limit, value)


def _span(part: slice, size: Size) -> Span:
    step = 1 if part.step is None else operator.index(part.step)
    start, stop = (None if bound is None else length(bound) for bound in (part.start, part.stop))
    if not (isinstance(start, Value) or isinstance(stop, Value) or isinstance(size, Value)):
        taken = range(size)[start:stop:step]
        return Span(taken.start if taken else 0, step if len(taken) > 1 else 1, len(taken))
    if step == 0:
        raise ValueError("slice step cannot be zero")
    low, high = (index(0), index(size)) if step > 0 else (index(-1), index(size) - 1)

    def clamped(bound: Size | None, default: Value) -> Value:
        if bound is None:
            return default
        value = index(bound)
        from_end = minimum(value, -1) + size  # the clamp gives it an upper bound
        return where(value < 0, maximum(from_end, low), minimum(value, high))

    first, last = clamped(start, low if step > 0 else high), clamped(stop, high if step > 0 else low)
    distance = last - first if step > 0 else first - last
    return Span(known(first), step, known(maximum((distance + (abs(step) - 1)) // abs(step), 0)))


class Selection(NamedTuple):
    """What a key selects: a view, and for advanced indexing, index tensors over the view's leading axes."""

    view: Array
    indices: list[Value]
    order: list[int]
    """Where the axes of the gathered elements go in NumPy's result."""
    is_element: bool
    arrays: list[Array]
    """The arrays in the key. With any at all, even of rank 0, NumPy reads a copy."""

    @property
    def lengths(self) -> list[Size]:
        return [*shapes.sizes(self.indices[0]), *self.view.lengths[len(self.indices) :]]


def _parts(source: Array, key: object) -> list[Index]:
    """The key with masks as index arrays, and its ellipsis followed by the slices that it stands for."""
    parts = [_part(unwrapped(part)) for part in (key if isinstance(key, tuple) else (key,))]
    used = sum(map(_axes_taken, parts))
    if used > source.ndim:
        raise IndexError(f"too many indices for array: array is {source.ndim}-dimensional, but {used} were indexed")
    ellipses = sum(part is ... for part in parts)
    if ellipses > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    rest = [slice(None)] * (source.ndim - used)
    expanded: list[Index] = []
    for part in parts:
        if _is_mask(part):
            _check_mask(source, part, sum(map(_axes_taken, expanded)))
            expanded += call(np.nonzero, part)
        else:
            expanded += [..., *rest] if part is ... else [part]
    return expanded if ellipses else expanded + rest


def _part(part: object) -> Index:
    if part is None or part is ... or isinstance(part, slice):
        return part
    if isinstance(part, str | bytes):
        raise IndexError(_INVALID)
    if not is_fixed(type(part)) and call(hasattr, type(part), "__index__"):
        with suppress(TypeError):  # NumPy then tries it as an array
            part = call(operator.index, part)
    found = operand(part, I64 if isinstance(part, list | tuple) and not part else None)
    if dtype_of(found).kind in "fc":
        raise IndexError(_INVALID)
    if dtype_of(found).kind == "b" and not lengths_of(found):
        raise CompileError(
            "a single boolean is supported only as the first index", "use an `if`, or convert it with int()"
        )
    return found


def _axes_taken(part: Index) -> int:
    return 0 if part is None or part is ... else part.ndim if _is_mask(part) else 1


def _check_mask(source: Array, mask: Array, first: int) -> None:
    for axis, size in enumerate(mask.lengths, first):
        message = (
            f"boolean index did not match indexed array along axis {axis}; "
            "size of axis is {} but size of corresponding boolean axis is {}"
        )
        ensure(same(size, source.lengths[axis]), IndexError, message, source.lengths[axis], size)


def _is_mask(part: object) -> TypeGuard[Array]:
    return isinstance(part, Array) and part.dtype.kind == "b"


def select(source: Array, key: object) -> Selection:
    parts = _parts(source, key)
    arrays = [part for part in parts if isinstance(part, Array)]
    advanced = any(array.ndim for array in arrays)
    spans: list[Span] = []
    lengths: list[Size] = []
    indices: dict[int, Value] = {}
    for part in parts:
        if part is None:
            lengths.append(1)
        elif part is not ...:
            size = source.lengths[len(spans)]
            if isinstance(part, slice):
                spans.append(_span(part, size))
            elif advanced:
                indices[len(lengths)] = position_in(converted(part, I64), size, len(spans))
                spans.append(whole(size))
            else:
                spans.append(Span(known(position_in(integer(part), size, len(spans)))))
            if spans[-1].step is not None:
                lengths.append(spans[-1].length)
    window = source.view(Window(tuple(spans)), [span.length for span in spans if span.step], _layout(source, spans))
    view = window.reshaped(lengths)
    if not advanced:
        return Selection(view, [], [], not lengths and not any(part is ... for part in parts), arrays)
    others = [axis for axis in range(len(lengths)) if axis not in indices]
    try:
        common = broadcast_lengths([shapes.sizes(value) for value in indices.values()])
    except ValueError as error:
        raise IndexError(f"shape mismatch: indexing {error}") from None
    # The gathered axes stay where the index arrays were if those are adjacent, and otherwise come first.
    places = [k for k, part in enumerate(parts) if part is not None and part is not ... and not isinstance(part, slice)]
    first = min(indices) if places[-1] - places[0] + 1 == len(places) else 0
    order = [
        *range(len(common), len(common) + first),
        *range(len(common)),
        *range(len(common) + first, len(common) + len(others)),
    ]
    return Selection(
        transpose(view, [*indices, *others]), [stretched(v, common) for v in indices.values()], order, False, arrays
    )


def _layout(source: Array, spans: list[Span]) -> Layout:
    """A window is contiguous if it takes single indices, then one unbroken run, then whole axes."""
    rest = list(zip(spans, source.lengths, strict=True))
    while rest and rest[0][0].length == 1:
        rest.pop(0)
    unbroken = all(span.step == 1 for span, _ in rest[:1]) and all(span == whole(size) for span, size in rest[1:])
    return source.layout if unbroken else min(source.layout, Layout.ORDERED)


def _with_single_mask(source: Array, key: object) -> tuple[Array, object]:
    """A mask of rank 0 adds an axis, and keeps or drops its one row."""
    mask, *rest = key if isinstance(key, tuple) and key else (key,)
    if not is_numeric(mask) or dtype_of(mask) != BOOL or lengths_of(mask):
        return source, key
    flag = constant(True, BOOL) if value_of(mask) in session().holding else value_of(mask)  # as after `if np.any(mask)`
    row = Array.of(shapes.reshape(flag, [1]))
    return source.reshaped([1, *source.lengths]), (row, *rest) if rest else row


def _is_lone_mask(source: Array, key: Array) -> bool:
    """Its positions need no check. A vectorized function needs to see which axis each position is on."""
    if not 0 < key.ndim <= source.ndim or session().vectorized:
        return False
    _check_mask(source, key, 0)
    return True


def _flat(source: Array, axes: int) -> Value:
    """With its first axes as one."""
    return shapes.reshape(source.value, [shapes.product(source.lengths[:axes]), *source.lengths[axes:]])


def get_item(source: Array, key: object) -> Operand:
    if type(key) is int and source.ndim == 1 and isinstance(size := source.lengths[0], int) and -size <= key < size:
        return source.row(key % size)
    source, key = _with_single_mask(source, key)
    if _is_mask(key) and _is_lone_mask(source, key):
        taken = gather(_flat(source, key.ndim), [call(np.flatnonzero, key).value])
        return Array.of(taken, result_layout([source]) if taken.ndim > 1 else Layout.CONTIGUOUS)
    view, indices, order, is_element, arrays = select(source, key)
    if is_element:
        return wrap(view.value)
    if not arrays:
        return view
    taken = shapes.transpose(gather(view.value, indices), order) if indices else view.value
    return Array.of(taken, result_layout([view, *arrays]) if order == sorted(order) else Layout.UNKNOWN)


def set_item(target: Array, key: object, new: object, add: bool = False) -> None:
    """With `add`, it is `np.add.at`."""
    target, key = _with_single_mask(target, key)
    given = operand(new, target.dtype)
    if _is_mask(key) and not lengths_of(given) and not add and key.lengths == target.lengths[: key.ndim]:
        mask = shapes.broadcast(key.value, target.lengths, range(key.ndim))
        target.assign(where(mask, converted(given, target.dtype), target.value))
        return
    if _is_mask(key) and _is_lone_mask(target, key):
        rows, positions = _flat(target, key.ndim), call(np.flatnonzero, key).value
        pieces = broadcast_to(
            converted(given, target.dtype), [*shapes.sizes(positions), *target.lengths[key.ndim :]], _MISMATCH
        )
        target.assign(shapes.reshape(scatter(rows, [positions], pieces, add), target.lengths))
        return
    view, indices, order, is_element, _ = selection = select(target, key)
    if indices:
        pieces = broadcast_to(converted(given, target.dtype), [selection.lengths[axis] for axis in order], _MISMATCH)
        view.assign(scatter(view.value, indices, shapes.transpose(pieces, shapes.inverse_order(order)), add))
        return
    if is_element:
        ensure_shapes(not lengths_of(given), "setting an array element with a sequence of shape {}", lengths_of(given))
    value = broadcast_to(stored(given, target.dtype), view.lengths, _MISMATCH)
    view.assign(view.value + value if add else value)


class Flat(Staged):
    """`a.flat`."""

    def __init__(self, source: object) -> None:
        self.source = array_of(source)

    def as_array(self) -> Array:
        return Array.of(shapes.reshape(self.source.value, [shapes.product(self.source.lengths)]))

    def assign(self, key: object, new: object) -> None:
        flat, given = self.as_array(), operand(new, self.source.dtype)
        if lengths_of(given) and (lengths := lengths_of(get_item(flat, key))):
            # Here NumPy does not broadcast: it takes the values in turn, and starts again if they run out.
            turns = shapes.iota(shapes.product(lengths)) % shapes.product(lengths_of(given))
            given = get_item(Flat(given).as_array(), Array.of(shapes.reshape(turns, lengths)))
        set_item(flat, key, given)
        self.source.assign(shapes.reshape(flat.value, self.source.lengths))
