"""Replace each `wg.vectorized` by its copy for the whole batch, and each `wg.sample` by the copy for one."""

from collections.abc import Sequence
from typing import Any

from wengert.dialects.batches import Sample, Vectorized
from wengert.dialects.control import For
from wengert.dialects.derivatives import Application, DerivativeOp
from wengert.dialects.functions import Call, FuncOp, contains
from wengert.dialects.ir import Body, Effect, Op, Value
from wengert.dialects.locations import sites_of
from wengert.dialects.rewriter import Rewriter
from wengert.errors import CompileError, locate
from wengert.passes.base import FunctionPass
from wengert.passes.dce import eliminate_dead_code
from wengert.passes.tensor.unbatching.analysis import MixingAnalysis
from wengert.passes.tensor.unbatching.idioms import with_stacks
from wengert.passes.tensor.unbatching.sample import one_sample
from wengert.passes.tensor.unbatching.whole import WholeCopy


def unbatch(source: FuncOp) -> FuncOp:
    return Unbatching.run(source)


class Unbatching(FunctionPass):
    """A region with a derivative in it is left until that is expanded: the gradient of a batch's sum does not mix."""

    def __init__(self, source: FuncOp, *options: Any) -> None:
        super().__init__(source, *options)
        self.samples: dict[Value, Body] = {}

    @staticmethod
    def concerns(op: Op) -> bool:
        return isinstance(op, Vectorized)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if isinstance(op, Sample) and op.function in self.samples:
            return Rewriter().inline(self.samples[op.function], self.each(op.inputs[1:]))
        if not isinstance(op, Vectorized):
            return self.copy(op)
        inputs = self.each(op.inputs)
        body = _Flattened().copy_region(op, inputs, self.copy_region(op, inputs, op.body))
        if contains(body, lambda inner: isinstance(inner, DerivativeOp | Application)):
            return self.copy(op)
        eliminate_dead_code(body)
        function, count = op.outputs[0], len(body.yielded) - len(op.lengths)
        try:
            whole = WholeCopy(MixingAnalysis(op, body, body.yielded[:count]))
        except CompileError as error:  # a view that is returned is read after the function ends, on no line
            raise locate(error, sites_of(op.location) or sites_of(self.source.location)) from None
        lengths = whole.inline(body, inputs)[count:]
        self.samples[function] = one_sample(body, whole)
        return [function, *lengths]  # nothing that is emitted uses the function


class _Flattened(Rewriter):
    """Inlines the calls that could see a batch or have an effect, and turns lists into stacks."""

    def rewrite(self, op: Op) -> Sequence[Value]:
        if isinstance(op, Call) and (op.effect is not Effect.NONE or any(v.shape for v in (*op.inputs, *op.outputs))):
            return self.inline(op.callee.body, self.each(op.inputs))
        if type(op) is For and (results := with_stacks(op, self)) is not None:
            return results
        return self.copy(op)
