"""The two dialects as xDSL knows them, and IR to and from text."""

from io import StringIO

from xdsl.context import Context
from xdsl.dialects.builtin import Builtin, ModuleOp
from xdsl.ir import Dialect
from xdsl.parser import Parser
from xdsl.printer import Printer

from wengert.dialects import derivatives, effects, indexing, loop  # noqa: F401 (importing registers their ops)
from wengert.dialects.functions import Function, module_of
from wengert.dialects.ir import Op
from wengert.dialects.parameters import ParameterAttr
from wengert.dialects.types import LinearMapType

TENSOR = Dialect("wg", [op for op in Op.registry.values() if op.dialect_name() == "wg"], [ParameterAttr, LinearMapType])
LOOP = Dialect("loop", [op for op in Op.registry.values() if op.dialect_name() == "loop"])
DIALECTS = (Builtin, TENSOR, LOOP)


def to_text(function: Function, locations: bool = False) -> str:
    stream = StringIO()
    Printer(stream=stream, print_debuginfo=locations).print_op(module_of([function]))
    return stream.getvalue() + "\n"


def from_text(text: str) -> ModuleOp:
    context = Context()
    for dialect in DIALECTS:
        context.load_dialect(dialect)
    return Parser(context, text).parse_module()
