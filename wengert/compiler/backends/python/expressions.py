"""An op with no regions and no effect, as a NumPy expression."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from wengert.compiler.backends.python.module import Module, literal
from wengert.dialects import ranges
from wengert.dialects.builder import Constant
from wengert.dialects.contraction import Dot, Reduce
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.indexing import Gather, Slice, Span, Window
from wengert.dialects.ir import Extent, Op, Size, Value
from wengert.dialects.linalg import Factorization, SolveTriangular, SwapRows
from wengert.dialects.lines import LineOperation
from wengert.dialects.shapes import (
    AssumeShape,
    Barrier,
    Broadcast,
    Concatenate,
    Dim,
    Empty,
    Iota,
    Pack,
    Reshape,
    Sized,
    Transpose,
)
from wengert.dialects.types import BOOL, F32, F64, I64, DType

LONGEST_CONSTANT = 40
"""In characters. A longer one gets a name at the top of the module."""


class Binding(IntEnum):
    """Python's precedence."""

    CHOICE, NOT, COMPARISON, OR, XOR, AND, SUM, PRODUCT, SIGN, POWER, ATOM = range(11)


class Expression(NamedTuple):
    text: str
    binding: Binding = Binding.ATOM

    def __str__(self) -> str:
        return self.text

    def at_least(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


_INFIX = {
    **dict.fromkeys(("add", "accumulate"), ("+", Binding.SUM)),
    "subtract": ("-", Binding.SUM),
    **dict.fromkeys(("multiply", "fusible_multiply"), ("*", Binding.PRODUCT)),
    "divide": ("/", Binding.PRODUCT),
    "less": ("<", Binding.COMPARISON),
    "less_equal": ("<=", Binding.COMPARISON),
    "equal": ("==", Binding.COMPARISON),
    "not_equal": ("!=", Binding.COMPARISON),
    "bitwise_and": ("&", Binding.AND),
    "bitwise_or": ("|", Binding.OR),
    "bitwise_xor": ("^", Binding.XOR),
}
_DIVISIONS = {"floor_divide": ("//", Binding.PRODUCT), "remainder": ("%", Binding.PRODUCT)}
_REDUCTIONS = {"accumulate": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}
_PRODUCTS = {(1, 1): "a,a->", (2, 1): "ab,b->a", (1, 2): "a,ab->b", (2, 2): "ab,bc->ac"}


def _call(function: str, *arguments: object) -> Expression:
    return Expression(f"{function}({', '.join(str(argument) for argument in arguments if argument is not None)})")


def _dtype(dtype: DType, implied: DType | None = F64) -> str | None:
    return None if implied is not None and dtype == implied else f"np.{dtype.name}"


def _tuple(items: Sequence[object]) -> str:
    return str(items[0]) if len(items) == 1 else f"({', '.join(map(str, items))})"


def _number(text: str) -> Expression:
    return Expression(text, Binding.SIGN if text[0] == "-" else Binding.ATOM)


def _fixed_span(indices: range, extent: Size | Extent) -> str:
    if len(indices) <= 1:
        return f"{indices[0] or ''}:{indices[0] + 1}" if indices else ":0"
    step, beyond = indices.step, indices[-1] + indices.step
    is_open = beyond < 0 or (isinstance(extent, int) and beyond >= extent)
    stop = "" if is_open else indices[-1] + (1 if step > 0 else -1)
    return f"{indices[0] or ''}:{stop}" + f":{step}" * (step != 1)


class Expressions:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.known: dict[Value, Expression] = {}
        self.python_ints: set[Value] = set()
        """Those that Python holds as its own, such as a loop's index. Their arithmetic would never wrap around."""

    def __getitem__(self, value: Size) -> Expression:
        """A scalar constant is a Python number, so it must stand beside something that has the dtype."""
        if not isinstance(value, Value):
            return _number(str(value))
        if value.constant is not None and not value.shape:
            return _number(literal(value.constant.item()))
        if value not in self.known and value.producer is not None:  # it is free, and is made wherever it is used
            return self.of(value.producer)
        return self.known[value]

    def typed(self, value: Value) -> Expression:
        """With NumPy's arithmetic: a Python float would raise where that gives infinity."""
        if value.constant is not None and not value.shape:
            return Expression(literal(value.constant))
        return _call("np.int64", self[value]) if value in self.python_ints else self[value]

    def shape(self, op: Sized) -> str:
        return _tuple([self[length] for length in op.sizes]) if op.sizes else "()"

    def of(self, op: Op) -> Expression:
        match op:
            case Elementwise():
                return self.elementwise(op)
            case Constant():
                text = literal(op.value.array)
                return Expression(
                    text if len(text) <= LONGEST_CONSTANT else self.module.constant("TABLE", op.value.array)
                )
            case Empty():
                return _call("np.empty", self.shape(op), _dtype(op.result.dtype))
            case Iota():
                return _call("np.arange", self.shape(op))
            case Broadcast():
                return self.broadcast(op)
            case Pack():
                array = _call("np.array", f"[{', '.join(str(self[x]) for x in op.inputs)}]", _dtype(op.result.dtype))
                return array if op.result.ndim == 1 else Expression(f"{array}.reshape{op.result.shape}")
            case Concatenate():
                return _call("np.concatenate", f"[{', '.join(str(self[x]) for x in op.arguments)}]", op.axis or None)
            case Reduce():
                return self.reduce(op)
            case Dot():
                return self.dot(op)
            case Factorization() | SolveTriangular() | SwapRows() | LineOperation():
                options = (
                    f"{'chained' if name == 'chain' else name}={value!r}" for name, value in op.parameters.items()
                )
                return _call(self.module.helper(op.name.removeprefix("wg.")), *(self[x] for x in op.inputs), *options)
        return self.view(op, self.typed(op.inputs[0]))

    def view(self, op: Op, source: Expression) -> Expression:
        owner = source.at_least(Binding.ATOM)
        match op:
            case AssumeShape() | Barrier():
                return source
            case Dim():
                self.python_ints.add(op.result)
                return Expression(f"{owner}.shape[{op.axis}]" if op.axis else f"len({source})")
            case Reshape():
                return Expression(f"np.reshape({source}, {self.shape(op)})" + "[()]" * (not op.result.shape))
            case Transpose():
                is_reversal = list(op.order) == sorted(op.order, reverse=True)
                return Expression(f"{owner}.T" if is_reversal else f"{owner}.transpose{op.order}")
            case Slice():
                return Expression(f"{owner}[{self.window(op.window, op.source)}]")
        assert isinstance(op, Gather), f"{op.name} has no NumPy form"
        return Expression(f"{owner}[{', '.join(str(self[x]) for x in op.indices)}]")

    def window(self, window: Window, source: Value) -> str:
        parts = [self.span(span, extent) for span, extent in zip(window, source.extents, strict=True)]
        while len(parts) > 1 and parts[-1] == ":":
            parts.pop()
        return ", ".join(parts)

    def span(self, span: Span, extent: Size | Extent) -> str:
        start, step, length = span
        if step is None:
            return str(self[start])
        if isinstance(start, int) and isinstance(length, int):
            return _fixed_span(range(start, start + length * step, step), extent)
        if step < 0:
            return str(_call(self.module.helper("backwards"), self[start], self[length], step))
        stop = self[length].at_least(Binding.PRODUCT) + f" * {step}" * (step > 1)
        if start:
            stop = f"{self[start].at_least(Binding.SUM)} + {stop}"
        return f"{self[start] if start else ''}:{stop if start or length != extent else ''}" + f":{step}" * (step > 1)

    def broadcast(self, op: Broadcast) -> Expression:
        if not op.axes:
            if op.source.constant is not None and literal(op.source.constant.item()) in ("0", "0.0", "1", "1.0"):
                return _call("np.ones" if op.source.constant else "np.zeros", self.shape(op), _dtype(op.result.dtype))
            return _call("np.full", self.shape(op), self[op.source], _dtype(op.result.dtype))
        if op.repeats_elements:
            return _call("np.broadcast_to", self.aligned(op, min(op.axes)), self.shape(op))
        return self.aligned(op, 0)

    def aligned(self, op: Broadcast, first: int) -> Expression:
        """The operand with new axes of length 1, from the result's axis `first` on."""
        parts = [":" if axis in op.axes else "None" for axis in range(first, op.result.ndim)]
        while parts and parts[-1] == ":":
            parts.pop()
        return Expression(f"{self[op.source].at_least(Binding.ATOM)}[{', '.join(parts)}]") if parts else self[op.source]

    def operands(self, op: Elementwise) -> list[Expression]:
        """NumPy broadcasts by itself, provided that between them the operands have every axis."""
        stretched = {x: x.producer for x in op.inputs if isinstance(x.producer, Broadcast) and x.producer.axes}
        axes = {axis for x in op.inputs for axis in (stretched[x].axes if x in stretched else range(x.ndim))}
        if len(axes) < op.result.ndim:
            stretched = {}
        data = op.inputs[op.primitive.conditions :]
        is_default = bool(op.result.shape) and data[0].dtype in (BOOL, F64, I64)
        has_dtype = is_default or any(x.constant is None or x.shape for x in data)
        are_pythons = all(x in self.python_ints or x.constant is not None for x in data)
        if are_pythons and op.result.dtype == I64 and not op.result.shape:
            if op.result.bounds is None:  # it may wrap around
                has_dtype = False
            else:
                self.python_ints.add(op.result)

        def operand(x: Value) -> Expression:
            if x in stretched and x not in self.known:
                return self.aligned(stretched[x], min(stretched[x].axes))
            return self[x] if has_dtype else self.typed(x)

        return list(map(operand, op.inputs))

    def elementwise(self, op: Elementwise) -> Expression:
        name, result, operands = op.primitive.name, op.result, self.operands(op)
        first, last = operands[0], operands[-1]
        if name == "not_equal" and op.inputs[0] is op.inputs[1]:
            return _call("np.isnan", first)
        if name in _INFIX or (name in _DIVISIONS and result.dtype.kind != "f" and ranges.interval(op.inputs[1])[0] > 0):
            symbol, binding = (_INFIX | _DIVISIONS)[name]
            is_negated = last.text[0] == "-" and last.binding is Binding.SIGN
            if symbol == "+" and is_negated and result.dtype in (F32, F64, I64):
                symbol, last = "-", Expression(last.text[1:])
            if binding is Binding.COMPARISON and op.inputs[0].constant is not None:
                symbol, first, last = symbol.replace("<", ">"), last, first
            # Arithmetic associates to the left. Under anything looser, only arithmetic goes without brackets.
            left, right = (binding, binding + 1) if binding >= Binding.SUM else (Binding.SUM, Binding.SUM)
            return Expression(f"{first.at_least(left)} {symbol} {last.at_least(right)}", binding)
        match name:
            case "negative" | "invert":
                if result.dtype == BOOL and not result.shape:
                    return Expression(f"not {first.at_least(Binding.NOT)}", Binding.NOT)
                return Expression(("-" if name == "negative" else "~") + first.at_least(Binding.POWER), Binding.SIGN)
            case "square" | "power":
                exponent = "2" if name == "square" else last.at_least(Binding.SIGN)
                return Expression(f"{first.at_least(Binding.ATOM)} ** {exponent}", Binding.POWER)
            case "where" if not result.shape:
                condition, a, b = (self.typed(x).at_least(Binding.NOT) for x in op.inputs)
                return Expression(f"{a} if {condition} else {b}", Binding.CHOICE)
            case "convert":
                if result.shape:
                    return Expression(f"{first.at_least(Binding.ATOM)}.astype(np.{result.dtype.name})")
                if result.dtype.kind in "iu" and op.inputs[0].dtype != BOOL:  # a scalar type would not wrap around
                    return Expression(f"np.asarray({first}).astype(np.{result.dtype.name})[()]")
                return _call(f"np.{result.dtype.name}", first)
            case "stop_gradient":
                return Expression(f"+{first.at_least(Binding.POWER)}", Binding.SIGN)
            case "sech_squared":
                return Expression(f"np.cosh({first}) ** -2", Binding.POWER)
            case "chain" | "jitter":
                return _call(self.module.helper(name), *operands)
        if hasattr(np, name):
            return _call("abs" if name == "absolute" else f"np.{name}", *operands)
        self.module.imports.add("import scipy.special")
        return _call(f"scipy.special.{name}", *operands)

    def reduce(self, op: Reduce) -> Expression:
        dtype, axes = op.result.dtype, _tuple(op.axes) if op.kept else None
        if dtype == BOOL:
            return _call("np.any" if op.combiner == "bitwise_or" else "np.all", self[op.source], axes)
        if op.combiner not in _REDUCTIONS:
            return _call(f"np.{op.combiner}.reduce", self[op.source], str(axes))
        option = None
        if op.combiner in ("maximum", "minimum") and not all(op.source.shape[axis] for axis in op.axes):
            extremes = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
            option = f"initial={literal(extremes[op.combiner == 'minimum'])}"
        elif op.combiner in ("accumulate", "multiply") and dtype.kind != "f" and dtype.itemsize < 8:
            option = f"dtype=np.{dtype.name}"
        return _call(f"np.{_REDUCTIONS[op.combiner]}", self[op.source], axes, option)

    def dot(self, op: Dot) -> Expression:
        letters = dict(zip(dict.fromkeys("".join(op.labels)), "abcdefghijklmnopqrstuvwxyz", strict=False))
        if not op.chain and op.spec.translate(str.maketrans(letters)) == _PRODUCTS.get((op.left.ndim, op.right.ndim)):
            left, right = self[op.left].at_least(Binding.PRODUCT), self[op.right].at_least(Binding.SIGN)
            return Expression(f"{left} @ {right}", Binding.PRODUCT)
        return _call(
            self.module.helper("chain_einsum") if op.chain else "np.einsum",
            repr(op.spec),
            self[op.left],
            self[op.right],
        )
