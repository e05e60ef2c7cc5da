"""The elementwise primitives that are instructions, with NumPy's results where LLVM leaves them undefined."""

from collections.abc import Sequence

from wengert.compiler.backends.llvm.writer import Term, Writer, element_type, literal, suffix, type_of, widened
from wengert.dialects import ranges
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.types import DType

_FLOAT = {"add": "fadd", "accumulate": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
_INTEGER = {
    "add": "add",
    "accumulate": "add",
    "subtract": "sub",
    "multiply": "mul",
    "bitwise_and": "and",
    "bitwise_or": "or",
    "bitwise_xor": "xor",
}
_INTRINSICS = {"absolute": "fabs"}
_PREDICATES = {"less": "lt", "less_equal": "le", "equal": "eq", "not_equal": "ne"}


def elementwise(writer: Writer, op: Elementwise, operands: Sequence[Term]) -> Term:
    """`operands` all have the result's number of lanes."""
    name, dtype, result = op.primitive.name, op.inputs[-1].dtype, op.result.ty
    match name:
        case "where" if not result.lanes and not isinstance(op.inputs[0].producer, Elementwise):
            return _without_a_branch(writer, result.dtype, *operands)
        case "where":
            return writer.select(*operands)
        case "bitcast":
            return writer.cast("bitcast", operands[0], type_of(result))
        case "convert":
            return _convert(writer, operands[0], dtype, result.dtype, result.lanes)
        case "floor_divide" | "remainder" | "fmod":
            return _divide(writer, op, *operands)
        case "left_shift" | "right_shift":
            return _shift(writer, op, *operands)
    return arithmetic(writer, name, dtype, result.lanes, *operands)


def arithmetic(writer: Writer, name: str, dtype: DType, lanes: int, *operands: Term) -> Term:
    sign = "s" if dtype.kind == "i" else "u"
    if name in _PREDICATES:
        predicate = _PREDICATES[name]
        if dtype.kind == "f":
            return writer.compare(("u" if predicate == "ne" else "o") + predicate, operands[0], operands[1], "fcmp")
        return writer.compare(predicate if predicate in ("eq", "ne") else sign + predicate, operands[0], operands[1])
    if name in (opcodes := _FLOAT if dtype.kind == "f" else _INTEGER):
        return writer.binary(opcodes[name], *operands)
    if dtype.kind == "f":
        if name == "negative":
            return writer.let(operands[0].type, f"fneg {operands[0]}")
        return writer.intrinsic(_INTRINSICS.get(name, name), *operands)
    match name:
        case "negative":
            return writer.binary("sub", literal(0, dtype, lanes), operands[0])
        case "invert":
            return writer.binary("xor", operands[0], _all_ones(dtype, lanes))
        case "absolute":
            return writer.intrinsic("abs", operands[0], Term("i1", "false")) if sign == "s" else operands[0]
    return writer.intrinsic(sign + {"maximum": "max", "minimum": "min"}[name], *operands)


def _all_ones(dtype: DType, lanes: int) -> Term:
    return literal(-1 if dtype.kind == "i" else 2 ** (8 * dtype.itemsize) - 1, dtype, lanes)


def _without_a_branch(writer: Writer, dtype: DType, condition: Term, a: Term, b: Term) -> Term:
    """x86 can choose between floats only by comparing floats, so the choice is made between their bits."""
    bits = f"i{8 * dtype.itemsize}" if dtype.kind == "f" else a.type
    choices = ", ".join(str(writer.cast("bitcast", term, bits)) for term in (a, b))
    return writer.cast("bitcast", writer.let(bits, f"select {condition}, {choices}, !unpredictable !{{}}"), a.type)


def _convert(writer: Writer, value: Term, source: DType, target: DType, lanes: int) -> Term:
    result = widened(element_type(target), lanes)
    if target.kind == "b":
        return arithmetic(writer, "not_equal", source, lanes, value, literal(0, source, lanes))
    if source.kind == "f" and target.kind == "f":
        return writer.cast("fpext" if target.itemsize > source.itemsize else "fptrunc", value, result)
    if target.kind == "f":
        return writer.cast("sitofp" if source.kind == "i" else "uitofp", value, result)
    if source.kind == "f":
        # `lower-math` replaces what is out of range, where LLVM's plain conversion would be poison. Narrow types wrap.
        wide, kind = widened("i64", lanes), "fptoui" if (target.kind, target.itemsize) == ("u", 8) else "fptosi"
        return writer.cast(
            "trunc", writer.call(wide, f"llvm.{kind}.sat.{suffix(wide)}.{suffix(value.type)}", value), result
        )
    grows = source.kind == "b" or target.itemsize > source.itemsize
    return writer.cast(("sext" if source.kind == "i" else "zext") if grows else "trunc", value, result)


def _divide(writer: Writer, op: Elementwise, a: Term, b: Term) -> Term:
    """Integer division. By zero it gives zero, and the least integer over -1 wraps: neither may trap."""
    name, dtype, lanes = op.primitive.name, op.result.dtype, op.result.ty.lanes
    zero, one = literal(0, dtype, lanes), literal(1, dtype, lanes)
    if (divisor := op.inputs[1].constant) is not None and name != "fmod" and divisor > 0 and divisor.bit_count() == 1:
        if name == "remainder":
            return writer.binary("and", a, literal(divisor - 1, dtype, lanes))
        places = literal(int(divisor).bit_length() - 1, dtype, lanes)
        return writer.binary("ashr" if dtype.kind == "i" else "lshr", a, places)
    least_a, least_b = (ranges.interval(operand)[0] for operand in op.inputs)
    opcode = "div" if name == "floor_divide" else "rem"
    if least_a >= 0 and least_b > 0:
        return writer.binary("u" + opcode, a, b)
    by_zero = writer.compare("eq", b, zero)
    if dtype.kind == "u":
        return writer.select(by_zero, zero, writer.binary("u" + opcode, a, writer.select(by_zero, one, b)))
    by_minus_one = writer.compare("eq", b, _all_ones(dtype, lanes))
    safe = b if least_b > 0 else writer.select(writer.binary("or", by_zero, by_minus_one), one, b)
    rest = writer.binary("srem", a, safe)
    opposite = writer.compare("slt", writer.binary("xor", rest, safe), zero)
    short = writer.binary("and", writer.compare("ne", rest, zero), opposite)
    if name != "floor_divide":
        return rest if name == "fmod" else writer.select(short, writer.binary("add", rest, safe), rest)
    quotient = writer.binary("sub", writer.binary("sdiv", a, safe), writer.cast("zext", short, a.type))
    return writer.select(by_zero, zero, writer.select(by_minus_one, writer.binary("sub", zero, a), quotient))


def _shift(writer: Writer, op: Elementwise, value: Term, amount: Term) -> Term:
    """A shift by the whole width or more shifts everything out."""
    dtype, lanes = op.result.dtype, op.result.ty.lanes
    most = literal(8 * dtype.itemsize - 1, dtype, lanes)
    opcode = "shl" if op.primitive.name == "left_shift" else "ashr" if dtype.kind == "i" else "lshr"
    least, greatest = ranges.interval(op.inputs[1])
    if least >= 0 and greatest < 8 * dtype.itemsize:
        return writer.binary(opcode, value, amount)
    shifted = writer.binary(opcode, value, writer.intrinsic("umin", amount, most))
    return (
        shifted
        if opcode == "ashr"
        else writer.select(writer.compare("ule", amount, most), shifted, literal(0, dtype, lanes))
    )


def across_lanes(writer: Writer, combiner: str, dtype: DType, lanes: int, value: Term) -> Term:
    if dtype.kind == "b":
        bits = writer.cast("bitcast", value, f"i{lanes}")
        return writer.compare("ne", bits, 0) if combiner == "bitwise_or" else writer.compare("eq", bits, -1)
    while lanes > 1:
        lanes //= 2
        halves = [writer.shuffle(value, value, range(start, start + lanes)) for start in (0, lanes)]
        value = arithmetic(writer, combiner, dtype, lanes, *halves)
    return writer.lane(value, 0)


def libm(writer: Writer, function: str, dtype: DType, lanes: int, operands: Sequence[Term]) -> Term:
    """In double precision, whatever the dtype, so that float32 results are rounded only once."""

    def scalar(arguments: Sequence[Term]) -> Term:
        result = writer.call("double", function, *(writer.cast("fpext", value, "double") for value in arguments))
        return writer.cast("fptrunc", result, element_type(dtype))

    if not lanes:
        return scalar(operands)
    return writer.vector([scalar([writer.lane(value, k) for value in operands]) for k in range(lanes)])
