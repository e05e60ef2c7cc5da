"""How an elementwise primitive is declared, built and simplified. `primitives.py` is the table of them.

Operands have one dtype and one shape (or number of lanes), except that a scalar may stand beside anything.
No identity here changes a result's bits: `x + 0.0` and `x * 0.0` stay as they are.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from wengert.dialects import ranges
from wengert.dialects.builder import constant, current
from wengert.dialects.ir import OPERATORS, Extent, Op, Operand, Size, Value, expect, require
from wengert.dialects.shapes import broadcast_like, splat_of
from wengert.dialects.types import BOOL, F64, INDEX, DType, Type

Partials = Sequence[Callable[..., Operand] | None]

PRIMITIVES: dict[str, "Primitive"] = {}
_NO_PARAMETERS: Mapping[str, Any] = {}


class Elementwise(Op):
    primitive: ClassVar["Primitive"]

    def check(self) -> None:
        primitive, data = self.primitive, self.inputs[self.primitive.conditions :]
        expect("an operand count of", primitive.arity, len(self.inputs))
        expect("conditions of dtype", [BOOL] * primitive.conditions, [v.dtype for v in self.inputs[: -len(data)]])
        require(len({value.dtype for value in data}) == 1, "operands of one dtype", [v.ty for v in data])
        require(data[0].dtype.kind in primitive.kinds, f"a dtype of kind {primitive.kinds!r}", data[0].ty)
        forms = {value.ty.of(BOOL) for value in self.inputs if value.shape or value.ty.lanes}
        require(len(forms) <= 1, "operands of one shape, or scalars", [v.ty for v in self.inputs])
        dtype = self.result.dtype if primitive.converts else None
        expect("the result type", primitive.result_type(self.inputs, dtype), self.result.ty)

    def fold(self) -> Sequence[Value] | None:
        result, name = self.result, self.primitive.name
        operands: Sequence[Value] = self.inputs
        is_plain = not result.shape and operands[0].constant is None is operands[-1].constant
        if is_plain and result.dtype.kind == "f" and name not in _FOLD_WITHOUT_CONSTANTS:
            return None
        scalars = [splat_of(value) for value in operands] if result.shape else ()
        if scalars and any(scalar not in (None, value) for scalar, value in zip(scalars, operands, strict=True)):
            operands = [scalar or value for scalar, value in zip(scalars, operands, strict=True)]
            simpler: Operand | None = self.primitive(*operands, dtype=result.dtype)
        elif name in _IDENTITIES and operands[0].dtype.kind != "c":  # even `z * 1` may change the sign of a zero
            simpler = _IDENTITIES[name](*operands)
        else:
            simpler = None
        if simpler is None:
            if result.dtype.kind in "iu":
                result.bounds = ranges.result_bounds(name, operands, result.dtype)
            return None
        value = simpler if isinstance(simpler, Value) else constant(simpler, result.dtype)
        if value.ty is result.ty:
            return [value]
        return [broadcast_like(value, result)] if result.shape else None

    @property
    def computation(self) -> Callable[..., Any] | None:
        return (self.result.dtype.kind == "f" and self.primitive.emulate) or self.primitive.compute

    def evaluate(self, *operands: Any) -> NDArray[Any] | None:
        compute = self.computation
        return None if compute is None else np.asarray(compute(*operands)).astype(self.result.dtype)

    def extents_of(self, result: Value) -> Sequence[Size | Extent]:
        return next(value.extents for value in self.inputs if value.shape)

    @property
    def speculatable(self) -> bool:
        """`deferred` stays beside the branch that it decides."""
        return None not in self.result.shape and self.primitive.name != "deferred"

    @property
    def cost(self) -> int:
        by_products = self.primitive.name == "power" and not self.inputs[1].shape
        return 4 if by_products and self.inputs[1].constant in range(-16, 17) else self.primitive.cost


@dataclass(eq=False)
class Primitive:
    """One row of the table. Calling it emits the op."""

    name: str
    kinds: str
    """The NumPy kinds of dtype that it takes."""
    partials: Partials = ()
    """For each operand, the derivative as a function of the operands and the result. `None` is a derivative of zero."""
    cost: int = 1
    libm: str | None = None
    """The C function, for a primitive that no instruction computes."""
    compute: Callable[..., Any] | None = None
    """What it means, in NumPy. By default the ufunc of its name."""
    arity: int = 0
    conditions: int = 0
    """How many leading operands are booleans whatever the dtype."""
    compares: bool = False
    converts: bool = False
    """Whether the caller chooses the result's dtype."""
    gives: Callable[[DType], DType] | None = None
    """The result's dtype from that of the operands, where the two may differ."""
    dialect: str = "wg"
    op: type[Elementwise] = field(init=False)
    emulate: Callable[..., Any] | None = field(default=None, init=False)
    """What compiled code gives for floats, to the last bit. `passes.elementary` sets it for those that it expands."""

    def __post_init__(self) -> None:
        if self.compute is None and isinstance(ufunc := getattr(np, self.name, None), np.ufunc):
            self.compute = ufunc
        self.arity = self.arity or len(self.partials)
        members = {"name": f"{self.dialect}.{self.name}", "primitive": self}
        self.op = type(self.name.title().replace("_", ""), (Elementwise,), members)
        PRIMITIVES[self.name] = OPERATORS[self.name] = self

    def __call__(self, *operands: Operand, dtype: DType | None = None) -> Value:
        values: Any = operands
        if not all(map(isinstance, operands, repeat(Value))):
            beside = next((x.dtype for x in operands[self.conditions :] if isinstance(x, Value)), dtype or F64)
            values = [x if isinstance(x, Value) else constant(x, beside) for x in operands]
        return current().add(self.op, values, (self.result_type(values, dtype),), _NO_PARAMETERS, ())[0]

    def result_type(self, operands: Sequence[Value], dtype: DType | None) -> Type:
        widest = operands[0].ty
        for value in operands:
            if not (widest.shape or widest.lanes) and (value.shape or value.ty.lanes):
                widest = value.ty
        wanted = dtype if self.converts and dtype else BOOL if self.compares else operands[-1].dtype
        wanted = self.gives(wanted) if self.gives else wanted
        return widest if widest.dtype == wanted else widest.of(wanted)

    def operands_of(self, value: Value) -> tuple[Value, ...] | None:
        """The operands of `value`, if this primitive made it."""
        return value.producer.inputs if isinstance(value.producer, self.op) else None


def _is(value: Value, number: float) -> bool:
    return value.constant is not None and not value.shape and bool(value.constant == number)


def _is_neutral(value: Value, sign: float) -> bool:
    """Whether `value` is an integer zero, or a float zero of this sign."""
    return _is(value, 0) and (value.dtype.kind != "f" or math.copysign(1, value.constant) == sign)


def _commutative(rule: Callable[[Value, Value], Operand | None]) -> Callable[[Value, Value], Operand | None]:
    return lambda a, b: found if (found := rule(a, b)) is not None else rule(b, a)


def _multiply(a: Value, b: Value) -> Operand | None:
    if _is(b, 0) and b.dtype.kind != "f":
        return 0
    return a if _is(b, 1) else -a if _is(b, -1) else None


def _chain(a: Value, b: Value) -> Operand | None:
    if _is(b, 0):
        return 0
    choice = PRIMITIVES["where"].operands_of(b)
    if choice and all(_is(arm, 0) or _is(arm, 1) for arm in choice[1:]):  # a mask, which needs no guard
        return OPERATORS["where"](choice[0], *(a if _is(arm, 1) else constant(0, a.dtype) for arm in choice[1:]))
    ordinary = b.constant is not None and np.all(np.isfinite(b.constant) & (b.constant != 0))
    return OPERATORS["fusible_multiply"](a, b) if ordinary else None


def _divide(a: Value, b: Value) -> Operand | None:
    if b.constant is None or b.shape or not 1e-30 < abs(b.constant) < 1e30:
        return None
    return a * (1 / float(b.constant)) if abs(math.frexp(b.constant)[0]) == 0.5 else None


def _offset(value: Value) -> tuple[Value, int]:
    """An index as some value plus a constant."""
    terms = PRIMITIVES["add"].operands_of(value)
    if terms and _is_small_index(terms[1]):
        return terms[0], int(terms[1].constant)
    return value, 0


def _is_small_index(value: Value) -> bool:
    return value.ty is INDEX and value.constant is not None and abs(int(value.constant)) < 2**32


def _add(a: Value, b: Value) -> Operand | None:
    if _is_neutral(a, -1) or _is_neutral(b, -1):
        return a if _is_neutral(b, -1) else b
    if _is_small_index(a) and b.constant is None:
        return b + a
    base, shift = _offset(a)
    return base + (shift + int(b.constant)) if shift and _is_small_index(b) else None


def _subtract(a: Value, b: Value) -> Operand | None:
    if _is_neutral(b, 1):
        return a
    if a.ty is not INDEX or b.ty is not INDEX:
        return None
    if _is_small_index(b):
        return a + -int(b.constant)
    if _is(a, 0):
        return -b
    (x, x_shift), (y, y_shift) = _offset(a), _offset(b)
    if x is y:
        return x_shift - y_shift
    terms = PRIMITIVES["add"].operands_of(a)
    return terms[terms[0] is b] if terms and b in terms else None


def _less(a: Value, b: Value) -> Operand | None:
    if a.dtype.kind == "f":
        return None
    return True if ranges.below(a, b) else False if _at_most(b, a) else None


def _less_equal(a: Value, b: Value) -> Operand | None:
    return None if (reverse := _less(b, a)) is None else not reverse


def _at_most(a: Value, b: Value) -> bool:
    if a.dtype.kind == "f":
        return False
    return a is b or ranges.interval(a)[1] <= ranges.interval(b)[0] or ranges.below(a, b)


def _equal(a: Value, b: Value) -> bool | None:
    if a.dtype.kind == "f":
        return None
    return True if a is b else False if ranges.below(a, b) or ranges.below(b, a) else None


def _where(condition: Value, a: Value, b: Value) -> Operand | None:
    if a.dtype == BOOL and a is not b and a.constant is not None and b.constant is not None and not a.shape + b.shape:
        return condition if a.constant else ~condition
    if a.ty is INDEX and (compared := PRIMITIVES["less"].operands_of(condition)) in ((a, b), (b, a)):
        return OPERATORS["minimum" if compared == (a, b) else "maximum"](a, b)  # which has tighter bounds
    return a if a is b or _is(condition, True) else b if _is(condition, False) else None


def _involution(name: str) -> Callable[[Value], Operand | None]:
    return lambda a: inner[0] if (inner := PRIMITIVES[name].operands_of(a)) else None


def _connective(neutral: bool) -> Callable[[Value, Value], Operand | None]:
    def rule(a: Value, b: Value) -> Operand | None:
        if a.dtype != BOOL:
            return None
        return a if a is b or _is(b, neutral) else b if _is(b, not neutral) else None

    return _commutative(rule)


_IDENTITIES: dict[str, Callable[..., Operand | None]] = {
    "add": _add,
    "accumulate": _commutative(lambda a, b: a if _is(b, 0) else None),
    "subtract": _subtract,
    "multiply": _commutative(_multiply),
    "fusible_multiply": lambda a, b: _commutative(_multiply)(a, b) if a.dtype.kind == "f" else a * b,
    "chain": _commutative(_chain),
    "divide": _divide,
    "floor_divide": lambda a, b: a if a.dtype.kind != "f" and _is(b, 1) else None,
    "power": lambda a, b: 1 if _is(b, 0) else a if _is(b, 1) else OPERATORS["square"](a) if _is(b, 2) else None,
    "negative": _involution("negative"),
    "invert": _involution("invert"),
    "bitwise_and": _connective(True),
    "bitwise_or": _connective(False),
    "maximum": _commutative(lambda a, b: a if _at_most(b, a) else None),
    "minimum": _commutative(lambda a, b: a if _at_most(a, b) else None),
    "less": _less,
    "less_equal": _less_equal,
    "equal": _equal,
    "not_equal": lambda a, b: None if (same := _equal(a, b)) is None else not same,
    "where": _where,
}
_FOLD_WITHOUT_CONSTANTS = {"chain", "negative", "where"}
"""Those whose identities may apply to floats of which none is a constant."""
