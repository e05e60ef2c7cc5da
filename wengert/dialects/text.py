"""The dialects as xDSL knows them, and IR to and from text."""

from io import StringIO

from xdsl.context import Context
from xdsl.dialects.builtin import Builtin, ModuleOp
from xdsl.ir import Dialect
from xdsl.parser import Parser
from xdsl.printer import Printer

from wengert.dialects import (
    batches,  # noqa: F401 (for their ops)
    derivatives,  # noqa: F401 (for their ops)
    device,  # noqa: F401 (for their ops)
    effects,  # noqa: F401 (for their ops)
    indexing,  # noqa: F401 (for their ops)
    linalg,  # noqa: F401 (for their ops)
    lines,  # noqa: F401 (for their ops)
    loop,  # noqa: F401 (for their ops)
)
from wengert.dialects.functions import FuncOp, module_of
from wengert.dialects.ir import Body, Op, require
from wengert.dialects.parameters import ParameterAttr
from wengert.dialects.types import LinearMapType, SampleFunctionType

TENSOR = Dialect(
    "wg",
    [op for op in Op.registry.values() if op.dialect_name() == "wg"],
    [ParameterAttr, LinearMapType, SampleFunctionType],
)
LOOP = Dialect("loop", [op for op in Op.registry.values() if op.dialect_name() == "loop"])
DEVICE = Dialect("device", [op for op in Op.registry.values() if op.dialect_name() == "device"])
DIALECTS = (Builtin, TENSOR, LOOP, DEVICE)


class _Printer(Printer):
    def print_string_literal(self, string: str) -> None:
        """xDSL escapes letters outside ASCII, which makes a name unreadable and a location impossible to parse."""
        if string.isprintable() and not {'"', "\\"} & set(string):
            self.print_string(f'"{string}"')
        else:
            super().print_string_literal(string)


def to_text(code: FuncOp | ModuleOp, locations: bool = False) -> str:
    """The text of a module, or of a function and its callees."""
    stream = StringIO()
    module = module_of([code]) if isinstance(code, FuncOp) else code
    _Printer(stream=stream, print_debuginfo=locations).print_op(module)
    return stream.getvalue() + "\n"


def from_text(text: str) -> ModuleOp:
    context = Context()
    for dialect in DIALECTS:
        context.load_dialect(dialect)
    return Parser(context, text).parse_module()


def functions_of(module: ModuleOp) -> list[FuncOp]:
    """The members of a module, verified and ready for Wengert's passes, whatever xDSL has done to them.

    Integers keep their bounds, which any rewrite that preserves meaning leaves true.
    """
    functions: dict[str, FuncOp] = {}
    for op in module.walk():
        if op.parent_op() is module:
            require(isinstance(op, FuncOp), "only functions in a module", op.name)
        if isinstance(op, FuncOp):
            op.check_properties()
            require(op.parent_op() is module, "functions only at the top of a module", f"a nested @{op.symbol}")
            require(op.symbol not in functions, "one function of each name", f"a second @{op.symbol}")
            functions[op.symbol] = op
        if isinstance(op, Op):
            op.forget()
    module.verify()
    for function in functions.values():
        _describe(function.body, 0)
    return list(functions.values())


def _describe(body: Body, depth: int) -> None:
    """Record what the builder does as it inserts ops."""
    for argument in body.arguments:
        argument.depth = depth
    for op in body:
        for inner in op.bodies:
            _describe(inner, depth + 1)
        for result in op.outputs:
            result.depth, _ = depth, result.extents
