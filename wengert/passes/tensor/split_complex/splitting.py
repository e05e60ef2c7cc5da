"""The walk that gives each complex value its two parts, through regions, calls and the boundary with Python."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from wengert.dialects import indexing, shapes
from wengert.dialects.batches import Sample, Vectorized
from wengert.dialects.builder import Constant, Nesting, emit, region
from wengert.dialects.contraction import Dot, Reduce, dot
from wengert.dialects.control import Loop
from wengert.dialects.derivatives import Application, Custom, DerivativeOp, TransformOp
from wengert.dialects.effects import HostCall
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.functions import Call, FuncOp, call, contains
from wengert.dialects.indexing import Slice, Span, along, read
from wengert.dialects.ir import Body, Op, Value
from wengert.dialects.lines import Fourier, fourier
from wengert.dialects.locations import sites_of
from wengert.dialects.parameters import Host
from wengert.dialects.primitives import absolute, square
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import array_constant, concatenate, reshape, sizes, stack
from wengert.dialects.types import DType, Type, packed, real_dtype
from wengert.errors import CompileError
from wengert.passes.base import rebuilt
from wengert.passes.tensor.split_complex import reductions
from wengert.passes.tensor.split_complex.arithmetic import Complex, at_order, order, partwise, summed_product
from wengert.passes.tensor.split_complex.functions import FORMULAS, converted

_REARRANGEMENTS = (
    *(shapes.AssumeShape, shapes.Barrier, shapes.Empty, shapes.Broadcast, shapes.Reshape, shapes.Transpose),
    *(shapes.Concatenate, shapes.Pack, indexing.Slice, indexing.Update, indexing.Gather, indexing.Scatter),
)


def split_complex(source: FuncOp) -> FuncOp:
    if not _has_complex(source):
        return source
    body = source.body

    def build(arguments: Sequence[Value]) -> list[Value]:
        rewriter = _SplitComplex()
        rewriter.assign_packed(body.arguments, arguments)
        rewriter.walk(body)
        return list(map(rewriter.pack, body.yielded))

    return rebuilt(source, build, [packed(argument.ty) for argument in body.arguments], keep_shapes=True)


def _is_complex(value: Value) -> bool:
    return value.dtype.kind == "c"


def _has_complex(source: FuncOp) -> bool:
    def touches(op: Op) -> bool:
        return any(map(_is_complex, op.inputs + op.outputs))

    return any(map(_is_complex, source.body.arguments)) or contains(source.body, touches)


def _unpacked(value: Value) -> Complex:
    re, im = (read(value, along(value, value.ndim - 1, Span(k))) for k in range(2))
    return Complex(re, im)


def _are_parts(z: Complex, whole: Value) -> bool:
    """Whether `z` is `whole`, unpacked."""
    return all(part is own for part, own in zip(z, _unpacked(whole), strict=True))


def _part_types(values: Iterable[Value]) -> list[Type]:
    return [ty for v in values for ty in ([v.ty.of(real_dtype(v.dtype))] * 2 if _is_complex(v) else [v.ty])]


class _SplitComplex(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.pairs: dict[Value, Complex] = {}

    def get(self, old: Value) -> Any:
        return self.pairs[old] if _is_complex(old) else self[old]

    def assign(self, old: Value, new: Complex | Value) -> None:
        if isinstance(new, Value):
            self.bind([old], [new])
            return
        self.pairs[old] = new
        for part, suffix in zip(new, ("re", "im"), strict=True):
            if old.name_hint and not part.name_hint and part.constant is None:
                part.name_hint = f"{old.name_hint}_{suffix}"

    def each(self, old: Iterable[Value]) -> list[Value]:
        return [part for value in old for part in (self.pairs[value] if _is_complex(value) else [self[value]])]

    def assign_parts(self, old: Iterable[Value], parts: Iterable[Value]) -> None:
        rest = iter(parts)
        for value in old:
            self.assign(value, Complex(next(rest), next(rest)) if _is_complex(value) else next(rest))

    def assign_packed(self, old: Iterable[Value], new: Iterable[Value]) -> None:
        for before, after in zip(old, new, strict=True):
            after.name_hint = before.name_hint
            self.assign(before, _unpacked(after) if _is_complex(before) else after)

    def pack(self, old: Value) -> Value:
        if not _is_complex(old):
            return self[old]
        z = self.pairs[old]
        whole = z.re.producer.source if isinstance(z.re.producer, Slice) else None
        if whole is not None and whole.shape[z.re.ndim :] == (2,) and _are_parts(z, whole):
            return whole
        return concatenate([reshape(part, [*sizes(z.re), 1]) for part in z], old.ndim) if old.shape else stack([*z])

    def inline(self, body: Body, arguments: Sequence[Value]) -> list[Value]:
        self.assign_parts(body.arguments, arguments)
        self.walk(body)
        return self.each(body.yielded)

    def visit(self, op: Op) -> None:
        if op.regions or isinstance(op, Call | Application | Sample):
            self.assign_parts(op.outputs, self.control(op))
        elif (z := _under_squared_size(op)) is not None:
            self.assign(op.result, square(self.pairs[z].re) + square(self.pairs[z].im))
        elif not any(map(_is_complex, op.inputs + op.outputs)):
            super().visit(op)
        elif isinstance(op, HostCall):
            self.assign_packed(op.outputs, self.host_call(op))
        elif isinstance(op, Fourier):
            self.assign_packed(op.outputs, [fourier(self.pack(op.source), op.points, op.backward, op.real, op.columns)])
        else:
            self.assign(op.result, self.result(op))

    def result(self, op: Op) -> Complex | Value:
        operands = [self.get(value) for value in op.inputs]
        match op:
            case Constant():
                return Complex.of(array_constant(op.value.array.real), array_constant(op.value.array.imag))
            case Elementwise():
                formula = partial(converted, op.result.dtype) if op.primitive.converts else FORMULAS[op.primitive.name]
                found = formula(*operands)
                return found.spread(self.each(op.inputs)) if isinstance(found, Complex) else found
            case Dot():
                return summed_product(lambda a, b: dot(a, b, op.labels, op.chain), *operands)
            case Reduce(combiner="multiply"):
                return reductions.product(op, operands[0])
            case Reduce(combiner="maximum" | "minimum"):
                return reductions.extremum(op, operands[0])
            case shapes.Dim():
                return emit(shapes.Dim, [operands[0].re], [op.result.ty], op.parameters)[0]
        if not isinstance(op, (Reduce, *_REARRANGEMENTS)):
            raise CompileError(
                "this is not supported for complex numbers", "apply it to `.real` and `.imag`", sites_of(op.location)
            )

        def of_parts(*parts: Value) -> Value:
            rest = iter(parts)
            inputs = [next(rest) if isinstance(x, Complex) else x for x in operands]
            return emit(type(op), inputs, _part_types(op.outputs)[:1], op.parameters)[0]

        return partwise(of_parts, *(x for x in operands if isinstance(x, Complex)))

    def control(self, op: Op) -> Sequence[Value]:
        inputs, parameters = self.each(op.inputs), dict(op.parameters)
        match op:
            case Call():
                return call(op.callee.variant((split_complex, order()), partial(_callee, op.callee)), inputs)
            case Loop():
                positions = [k for k, carry in enumerate(op.carries) for _ in _part_types([carry.start])]
                parameters = op.parameters_for(positions)
            case Vectorized():
                pairs = zip(op.in_axes, op.batches, strict=True)
                parameters["in_axes"] = tuple(axis for axis, batch in pairs for _ in _part_types([batch]))
            case DerivativeOp():
                parameters["auxiliary"] = len(_part_types(op.body.yielded[len(op.differentiated) :]))
        bodies = [self.copy_region(op, inputs, body) for body in op.bodies]
        return emit(type(op), inputs, _part_types(op.outputs), parameters, bodies)

    def copy_region(self, op: Op, inputs: Sequence[Value], body: Body) -> Body:
        def build(arguments: Sequence[Value]) -> Sequence[Value]:
            op.describe_arguments(inputs, arguments)
            return self.inline(body, arguments)

        is_rule = isinstance(op, Custom) and body is op.bodies[1]
        with at_order(order() + isinstance(op, TransformOp) - is_rule):
            return region(_part_types(body.arguments), build, Nesting.LOOP if op.repeats else Nesting.ONCE)

    def host_call(self, op: HostCall) -> Sequence[Value]:
        """The transpose of a packed map is the packed adjoint."""
        parameters, dtypes = dict(op.parameters), [[x.dtype for x in values] for values in (op.inputs, op.outputs)]
        for role in ("function", "transposed"):
            if isinstance(host := parameters.get(role), Host):  # in text it is only a description
                parameters[role] = type(host)(host.description, partial(_call_packed, host.function, *dtypes))
        return emit(HostCall, list(map(self.pack, op.inputs)), [packed(y.ty) for y in op.outputs], parameters)


def _callee(source: FuncOp) -> FuncOp:
    if not _has_complex(source):
        return source
    return rebuilt(
        source, partial(_SplitComplex().inline, source.body), _part_types(source.body.arguments), keep_shapes=True
    )


def _call_packed(run: Callable[..., Any], takes: Sequence[DType], gives: Sequence[DType], *operands: Any) -> Any:
    """Call a function of complex arrays on packed ones, and pack its results."""
    found = run(*(x.view(t)[..., 0][()] if t.kind == "c" else x for x, t in zip(operands, takes, strict=True)))
    pairs = zip(found if gives else (), gives, strict=True)
    return [np.asarray(y, t)[..., None].view(real_dtype(t)) if t.kind == "c" else y for y, t in pairs]


def _under_squared_size(op: Op) -> Value | None:
    """The `z` of `abs(z) ** 2`, which needs no root, and without one has its second derivative at 0."""
    inner = absolute.operands_of(op.inputs[0]) if isinstance(op, square.op) else None
    return inner[0] if inner and _is_complex(inner[0]) else None
