"""A function with constants in place of some of its arguments. It still takes them, so its callers need not change."""

from collections.abc import Mapping, Sequence
from typing import Any

from wengert.dialects.builder import constant
from wengert.dialects.functions import FuncOp
from wengert.dialects.ir import Value
from wengert.dialects.rewriter import Rewriter
from wengert.passes.base import rebuilt


def specialised(source: FuncOp, fixed: Mapping[Value, Any]) -> FuncOp:
    def build(arguments: Sequence[Value]) -> list[Value]:
        pairs = zip(source.body.arguments, arguments, strict=True)
        given = [constant(fixed[old], old.dtype) if old in fixed else new for old, new in pairs]
        return Rewriter().inline(source.body, given)

    return rebuilt(source, build)
