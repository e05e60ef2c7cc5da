"""Integer arithmetic as a sum of values with constant factors, so that two indices can be compared."""

from collections import Counter

from wengert.dialects.elementwise import Elementwise
from wengert.dialects.ir import Size, Value

DEEPEST = 12
"""How far arithmetic is looked into. Shared terms would make the walk exponential."""

Terms = dict[Value | None, int]
"""The factor of each value, with the constant under `None`. None of them is zero."""


def terms_of(position: Size, origin: Size = 0) -> Terms:
    """Of `position - origin`."""
    found: Counter[Value | None] = Counter()

    def add(factor: int, value: Size, depth: int) -> None:
        if not isinstance(value, Value):
            found[None] += factor * value
            return
        op = value.producer
        name = op.primitive.name if isinstance(op, Elementwise) and depth < DEEPEST else None
        if value.constant is not None:
            found[None] += factor * int(value.constant)
        elif op and name in ("add", "subtract", "negative"):
            for position, operand in enumerate(op.inputs):
                add(factor if name == "add" or position < len(op.inputs) - 1 else -factor, operand, depth + 1)
        elif op and name == "multiply" and any(operand.constant is not None for operand in op.inputs):
            other, scale = sorted(op.inputs, key=lambda operand: operand.constant is not None)
            add(factor * int(scale.constant), other, depth + 1)
        else:
            found[value] += factor

    add(1, position, 0)
    add(-1, origin, 0)
    return {value: factor for value, factor in found.items() if factor}
