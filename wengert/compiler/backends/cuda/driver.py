"""The host's function as Python source. It calls a `Call` of the runtime for all that touches the device.

Its scalars are NumPy's, so its arithmetic is NumPy's and each reaches a kernel with the right width.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wengert.compiler.backends.cuda.functions import Module, may_fail
from wengert.compiler.backends.cuda.kernels import write_kernel
from wengert.compiler.backends.cuda.text import PythonText
from wengert.compiler.backends.hooks import callback_hook, check_hook
from wengert.dialects import loop as low
from wengert.dialects.builder import Constant
from wengert.dialects.control import For, If, Loop, While
from wengert.dialects.device import Adopt, Launch, Library
from wengert.dialects.effects import Check
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.functions import FuncOp
from wengert.dialects.ir import Body, Op, Value
from wengert.dialects.types import INDEX

_OPERATORS = {"add": "+", "subtract": "-", "multiply": "*", "less": "<", "less_equal": "<=", "equal": "=="}
_OF_LENGTHS = {"maximum": "max({}, {})", "minimum": "min({}, {})", "floor_divide": "{} // {}", "remainder": "{} % {}"}
"""A ufunc takes ten times as long on scalars."""


class Driver(PythonText):
    """Writing it also writes the kernels that it launches, into its `module`."""

    def __init__(self, function: FuncOp) -> None:
        self.module = Module(any(map(may_fail, function.callees())))
        super().__init__(self.module.naming)
        self.hooks: dict[str, Check | low.Callback] = {}
        """More globals of the source, which only IR that never was text can give."""
        with self.indented(f"def main({', '.join(['call', *map(self.declare, function.body.arguments)])}):"):
            self.walk(function.body)
            self.line(f"return [{self.listed(function.body.yielded)}]")

    def listed(self, values: Sequence[Value]) -> str:
        return ", ".join(self.names[value] for value in values)

    def hook(self, hint: str, op: Check | low.Callback) -> str:
        name = self.fresh(hint)
        self.hooks[name] = op
        return name

    def loaded(self) -> Callable[..., list[Any]]:
        hooks = {
            name: check_hook(op) if isinstance(op, Check) else callback_hook(op) for name, op in self.hooks.items()
        }
        return self.load(np=np, **hooks)

    def let(self, values: Sequence[Value], expression: str) -> None:
        self.line(f"{', '.join(map(self.declare, values))} = {expression}" if values else expression)

    def assign(self, variables: Sequence[Value], values: Sequence[Value]) -> None:
        self.line(f"{self.listed(variables)} = {self.listed(values)}" if variables else "pass")

    def walk(self, body: Body) -> None:
        for op in body:
            self.op(op)

    def op(self, op: Op) -> None:
        operands = self.listed(op.inputs)
        match op:
            case Constant():
                self.names[op.result] = self.named(op.result.name_hint or "constant", op.result.constant)
            case Elementwise():
                self.let(op.outputs, self.arithmetic(op))
            case If():
                self.branch(op)
            case Loop():
                self.loop(op)
            case Launch():
                kernel, sized = write_kernel(self.module, op)
                lengths = "".join(f", np.int64({self.names[memory]}.size)" for memory in sized)
                self.objects[kernel.name] = kernel
                self.line(f"call.launch({kernel.name}, {operands}{lengths})")
            case Check():
                with self.indented(f"if not {self.names[op.condition]}:"):
                    self.line(f"call.fail({self.hook('check', op)}, {self.listed(op.details)})")
            case low.Callback():
                method = "library" if isinstance(op.function, Library) else "host"
                hook = self.hook(str(op.function), op)
                self.let(op.outputs, f"call.{method}({hook}, {operands}){'[0]' * (len(op.outputs) == 1)}")
            case low.Gemm():
                self.line(f"call.gemm({op.transposed}, {operands})")
            case low.Free():
                self.line(f"{operands} = None")
            case low.Table():
                self.let(op.outputs, f"call.table({self.named('table', op.contents.array)})")
            case low.Alloc():
                self.let(op.outputs, f"call.alloc({operands}, np.{op.result.dtype})")
            case Adopt():
                self.let(op.outputs, f"call.adopt(np.{op.result.dtype}, {operands})")
            case low.Load():
                self.let(op.outputs, f"call.fetch({operands})")
            case low.Grow():
                self.let(op.outputs, f"call.grow({operands})")
            case _:
                raise ValueError(f"a GPU's host cannot run {op.name}: the function needs outline-kernels first")

    def arithmetic(self, op: Elementwise) -> str:
        name, operands = op.primitive.name, [self.names[value] for value in op.inputs]
        if name == "where":
            return "{1} if {0} else {2}".format(*operands)
        if name in _OPERATORS:
            return f"{operands[0]} {_OPERATORS[name]} {operands[1]}"
        if name in _OF_LENGTHS and op.result.ty is INDEX:
            return _OF_LENGTHS[name].format(*operands)
        if name == "convert" and op.inputs[0].ty is INDEX and op.result.dtype == np.float64:
            return f"np.float64({operands[0]})"
        if op.primitive.compute is getattr(np, name, None):
            return f"np.{name}({', '.join(operands)})"
        return f"{self.named(name, op.primitive.compute)}({', '.join(operands)}).astype(np.{op.result.dtype})[()]"

    def branch(self, op: If) -> None:
        for result in op.outputs:
            self.declare(result)
        for opening, body in zip((f"if {self.names[op.condition]}:", "else:"), op.bodies, strict=True):
            with self.indented(opening):
                self.walk(body)
                self.assign(op.outputs, body.yielded)

    def loop(self, op: Loop) -> None:
        for carry in op.carries:
            self.names[carry.result] = self.declare(carry.argument)
        self.assign(op.outputs, op.inputs[1:])
        order = "[::-1]" if isinstance(op, For) and op.reverse else ""
        with self.indented(f"for {self.declare(op.index)} in map(np.int64, range({self.names[op.count]}){order}):"):
            if isinstance(op, While):
                with self.indented(f"if not {self.names[op.outputs[0]]}:"):
                    self.line("break")
            self.walk(op.body)
            self.assign(op.outputs, op.body.yielded)
