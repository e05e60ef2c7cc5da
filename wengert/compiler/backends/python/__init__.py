"""The NumPy backend: a function as a module that a person can read, and Python can run with no Wengert.

It starts from the tensor IR before anything has been tuned for a machine, so the user's loops and branches are there.
"""

from collections.abc import Sequence

from wengert.compiler.backends.python.interface import Interface
from wengert.compiler.backends.python.module import Module
from wengert.compiler.backends.python.statements import Statements
from wengert.dialects.functions import FuncOp, reachable
from wengert.dialects.types import Type
from wengert.errors import SingularPointError
from wengert.passes.common.specialise import specialised

__all__ = ["Interface", "generate"]

_QUIET = '@np.errstate(all="ignore")'
"""Compiled code never warns, and computes values that it then discards."""


def generate(
    function: FuncOp, with_limits: FuncOp | None, name: str, interface: Interface, results: Sequence[Type]
) -> str:
    """`with_limits` takes the calls at which `function` meets a singular point. It is long, so it stands apart."""
    module, decorators = Module(), _QUIET
    module.names.taken.update(interface.parameters)
    symbol = module.names.fresh(name)
    if with_limits is not None:
        other = module.names.fresh(f"{name}_with_limits")
        _define(module, with_limits, f"{_QUIET}\ndef {other}", interface, results)
        decorators += f"\n@{module.helper('falls_back')}({module.exception(SingularPointError)}, {other})"
    _define(module, function, f"{decorators}\ndef {symbol}", interface, results)
    return f'"""`{name}` in plain NumPy, written by Wengert for arguments like those that it asserts."""\n\n{module}'


def _define(module: Module, function: FuncOp, opening: str, interface: Interface, results: Sequence[Type]) -> None:
    function, symbols = specialised(function, interface.fixed(function.body)), dict[FuncOp, str]()
    for callee in reachable([function])[:-1]:
        symbols[callee] = module.names.fresh(callee.symbol)
        code = Statements(module, callee.body, symbols)
        parameters = ", ".join(map(code.declare, callee.body.arguments))
        code.run()
        code.line(f"return {', '.join(code.typed(value).text for value in callee.body.yielded)}")
        module.definitions.append(code.finished(f"def {symbols[callee]}({parameters}):"))
    code = Statements(module, function.body, symbols)
    interface.enter(code, function.body)
    code.run()
    interface.leave(code, function.body.yielded, results)
    module.definitions.append(code.finished(f"{opening}({', '.join(interface.parameters)}):"))
