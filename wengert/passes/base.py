"""What a pass over whole functions adds to a `Rewriter`."""

from collections.abc import Callable, Sequence
from typing import Any

from wengert.dialects.builder import index
from wengert.dialects.functions import Call, FuncOp, call, contains, function
from wengert.dialects.ir import Op, Value, types_of
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import full
from wengert.dialects.types import Type
from wengert.passes.dce import eliminate_dead_code


def rebuilt(
    source: FuncOp,
    build: Callable[[Sequence[Value]], Sequence[Value]],
    types: Sequence[Type] | None = None,
    keep_shapes: bool = False,
) -> FuncOp:
    """A function to take the place of `source`, without dead code. Its arguments keep their types by default."""
    types = types_of(source.body.arguments) if types is None else types
    result = function(source.symbol, types, build, source.location)
    eliminate_dead_code(result.body, keep_shapes)
    return result


def placeholder(value: Value) -> Value:
    """Zeros of the type of `value`, for a place that needs a value which will never be read."""
    return full([index(0) if length is None else length for length in value.shape], 0, value.dtype)


class FunctionPass(Rewriter):
    """Rebuilds a function, and each of its callees once. `options` are the arguments of the subclass's constructor."""

    def __init__(self, source: FuncOp, *options: Any) -> None:
        super().__init__()
        self.source = source
        self.options = options

    @staticmethod
    def concerns(op: Op) -> bool:
        """Whether the pass may change `op`. A function with no such op is not rebuilt."""
        return True

    @classmethod
    def run(cls, source: FuncOp, *options: Any) -> FuncOp:
        if not contains(source.body, cls.concerns):
            return source
        return rebuilt(source, lambda arguments: cls(source, *options).inline(source.body, arguments))

    def rewritten(self, callee: FuncOp) -> FuncOp:
        key: Any = type(self), self.options
        return callee.variant(key, lambda: self.run(callee, *self.options))

    def copy(self, op: Op) -> Sequence[Value]:
        if isinstance(op, Call):
            return call(self.rewritten(op.callee), self.each(op.inputs))
        return Rewriter.copy(self, op)
