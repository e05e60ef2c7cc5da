"""`einsum`, and `@` in its terms. Every other product is one of the two."""

import operator
import string
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from wengert.compiler.frontend.arrays.contraction_order import ContractionTree, contraction_order
from wengert.compiler.frontend.arrays.operands import (
    array_of,
    common_length,
    converted,
    deliver,
    ensure_castable,
    ensure_shapes,
    promoted,
    result_layout,
    same,
    stretched,
    with_lengths,
)
from wengert.compiler.frontend.core.registry import intrinsic
from wengert.compiler.frontend.core.values import Array, Layout, Operand, checked_dtype
from wengert.dialects.contraction import dot, reduce
from wengert.dialects.indexing import gather
from wengert.dialects.ir import Size, Value
from wengert.dialects.primitives import cast
from wengert.dialects.shapes import estimate, iota, reshape, sizes, transpose
from wengert.dialects.types import BOOL, I64


class _Term(NamedTuple):
    labels: str
    value: Value

    def ordered(self, labels: str) -> "_Term":
        return _Term(labels, transpose(self.value, [self.labels.index(label) for label in labels]))

    def keeping(self, wanted: str) -> "_Term":
        """Summed over its other labels."""
        summed = [axis for axis, label in enumerate(self.labels) if label not in wanted]
        return _Term("".join(label for label in self.labels if label in wanted), reduce(self.value, summed))

    def diagonal(self) -> "_Term":
        """With each repeated label once."""
        label = next((label for label in self.labels if self.labels.count(label) > 1), None)
        if label is None:
            return self
        axes = [axis for axis, other in enumerate(self.labels) if other == label]
        rest = [axis for axis in range(len(self.labels)) if axis not in axes]
        taken = gather(transpose(self.value, axes + rest), [iota(sizes(self.value)[axes[0]])] * len(axes))
        return _Term(label + self.labels.replace(label, ""), taken).diagonal()


def _parse(subscripts: str, ranks: Sequence[int]) -> tuple[list[str], str]:
    """The labels of each operand and of the result, with letters in place of ellipses."""
    inputs, arrow, out = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if len(terms) != len(ranks):
        raise ValueError(f"einsum has subscripts for {len(terms)} operands, but was given {len(ranks)}")
    hidden = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    spare = "".join(letter for letter in string.ascii_letters if letter not in subscripts)[: max(0, *hidden)]
    if not arrow:
        out = "..." + "".join(sorted(label for label in inputs if label.isalpha() and inputs.count(label) == 1))
    terms = [term.replace("...", spare[len(spare) - n :]) for term, n in zip(terms, hidden, strict=True)]
    out = out.replace("...", spare)
    if [len(term) for term in terms] != list(ranks) or not all(map(str.isalpha, "".join(terms))):
        raise ValueError(f"the einsum subscripts {subscripts!r} do not fit operands with {list(ranks)} dimensions")
    if len(set(out)) < len(out) or not set(spare) <= set(out) <= set("".join(terms)):
        raise ValueError(f"the einsum subscripts {subscripts!r} have an invalid output")
    return terms, out


def _label_lengths(name: str, labels: Sequence[str], arrays: Sequence[Array]) -> dict[str, Size]:
    """An axis of length 1 broadcasts against those of other operands, but not against one of its own."""
    shapes = [array.lengths for array in arrays]
    message = f"{name}: the shapes {' and '.join('{}' for _ in shapes)} are not aligned"
    found: dict[str, list[Size]] = {}
    for term, shape in zip(labels, shapes, strict=True):
        for label, size in zip(term, shape, strict=True):
            ensure_shapes(same(size, shape[term.index(label)]), message, *shapes)
            found.setdefault(label, []).append(size)
    return {label: common_length(each, message, *shapes) for label, each in found.items()}


def _term(labels: str, value: Value, lengths: Mapping[str, Size]) -> _Term:
    """An operand without the axes that it broadcasts along."""
    own = sizes(value)
    kept = [axis for axis, size in enumerate(own) if size != 1 or lengths[labels[axis]] == 1]
    value = stretched(reshape(value, [own[k] for k in kept]), [lengths[labels[k]] for k in kept])
    return _Term("".join(labels[k] for k in kept), value).diagonal()


def _product(a: _Term, b: _Term, labels: str) -> _Term:
    a, b = a.keeping(labels + b.labels), b.keeping(labels + a.labels)
    if a.labels and b.labels:
        return _Term(labels, dot(a.value, b.value, [a.labels, b.labels, labels]))
    return _Term(a.labels + b.labels, a.value * b.value)


def _contract(name: str, subscripts: str, arrays: Sequence[Array]) -> Value:
    labels, out = _parse(subscripts, [array.ndim for array in arrays])
    lengths, dtype = _label_lengths(name, labels, arrays), promoted(arrays)
    working = I64 if dtype == BOOL else dtype
    terms = [_term(own, converted(array, working), lengths) for own, array in zip(labels, arrays, strict=True)]

    def labels_in(tree: ContractionTree) -> str:
        return terms[tree].labels if isinstance(tree, int) else "".join(map(labels_in, tree))

    def evaluate(tree: ContractionTree, needed: str) -> _Term:
        if isinstance(tree, int):
            return terms[tree]
        a, b = evaluate(tree[0], needed + labels_in(tree[1])), evaluate(tree[1], needed + labels_in(tree[0]))
        own = a.labels + b.labels
        return _product(a, b, "".join(label for label in dict.fromkeys(out + own) if label in own and label in needed))

    order = contraction_order([term.labels for term in terms], out, {k: estimate(n) for k, n in lengths.items()})
    return cast(evaluate(order, out).keeping(out).ordered(out).value, dtype)


def _letters(sublist: Any) -> str:
    """NumPy's own letters for numbered axes, so that an implicit output comes in the same order."""
    letters, numbers = string.ascii_uppercase + string.ascii_lowercase, list(sublist)
    if any(k is not ... and not 0 <= operator.index(k) < len(letters) for k in numbers):
        raise ValueError(f"subscript is not within the valid range [0, {len(letters)})")
    return "".join("..." if k is ... else letters[k] for k in numbers)


def _subscripts_and_operands(arguments: Sequence[object]) -> tuple[str, Sequence[object]]:
    """If there is no string of subscripts, each operand is followed by its axes, and the result's may come last."""
    if len(arguments) < 2:
        raise ValueError("einsum needs subscripts and at least one operand")
    if isinstance(arguments[0], str):
        return arguments[0], arguments[1:]
    inputs = ",".join(map(_letters, arguments[1::2]))
    return f"{inputs}->{_letters(arguments[-1])}" if len(arguments) % 2 else inputs, arguments[:-1:2]


@intrinsic(np.einsum)
def _einsum(
    *arguments: object, out: Any = None, optimize: object = False, dtype: object = None, casting: object = "safe"
) -> Operand:
    """`optimize` only picks an order, and we always take the best that we find."""
    subscripts, operands = _subscripts_and_operands(arguments)
    arrays = [array_of(x) for x in operands]
    if dtype is not None or out is not None:
        wanted = promoted([*arrays, out]) if dtype is None else checked_dtype(dtype)
        for array in arrays:
            ensure_castable(array.dtype, wanted, casting)
        arrays = [array if array.dtype == wanted else Array.of(converted(array, wanted)) for array in arrays]
    result = _contract("einsum", subscripts, arrays)
    if out is None and len(arrays) == 1 and result.shape:
        return arrays[0].lookalike(result, Layout.UNKNOWN)
    return deliver(result, out, Layout.UNKNOWN, casting)


@intrinsic(np.matmul)
def matmul(x1: object, x2: object, out: object = None) -> Operand:
    a, b = array_of(x1), array_of(x2)
    message = "matmul: the shapes {} and {} are not aligned"
    ensure_shapes(a.ndim > 0 and b.ndim > 0, message, a.lengths, b.lengths)
    inner = max(b.ndim - 2, 0)
    ensure_shapes(same(a.lengths[-1], b.lengths[inner]), message, a.lengths, b.lengths)
    layout = result_layout([x for x in (a, b) if x.ndim > 2])
    b = Array.of(with_lengths(b.value, [a.lengths[-1] if k == inner else n for k, n in enumerate(b.lengths)]))
    rows, columns = "i" * (a.ndim > 1), "j" * (b.ndim > 1)
    return deliver(_contract("matmul", f"...{rows}k,...k{columns}->...{rows}{columns}", [a, b]), out, layout)
