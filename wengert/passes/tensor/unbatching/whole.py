"""The copy of a vectorized function that runs on the whole batch, for its effects and its shared values."""

from collections.abc import Sequence

from wengert.dialects.builder import index
from wengert.dialects.derivatives import Adjoint, Custom
from wengert.dialects.effects import Check, HostCall, check
from wengert.dialects.ir import Body, Effect, Op, Value
from wengert.dialects.parameters import Host
from wengert.dialects.primitives import equal
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import sizes, zeros_like
from wengert.passes.tensor.unbatching.analysis import MixingAnalysis

_MISFIT = "with vectorized=True, an axis that holds the batch should have length {}, but has length {}"
_LENGTH_ERROR = Host(f"ValueError: {_MISFIT}", lambda *lengths: ValueError(_MISFIT.format(*lengths)))


class WholeCopy(Rewriter):
    """The function as it was, with checks that what is taken for the batch has its length."""

    def __init__(self, analysis: MixingAnalysis) -> None:
        super().__init__()
        self.analysis = analysis
        loops = () if analysis.needs_all_checks else analysis.sample_loops
        self._left = {op for each in loops for op in each.body.nested() if isinstance(op, Check)}
        """The checks that are left to the samples, so that their work is not done twice."""

    def inline(self, body: Body, arguments: Sequence[Value]) -> list[Value]:
        results = super().inline(body, arguments)
        self._check_lengths(body.terminator)
        return results

    def rewrite(self, op: Op) -> Sequence[Value]:
        self._check_lengths(op)
        if share := self.analysis.measured(op):  # so that the tensor is not computed just to be measured
            return [self[self.analysis.count] * share]
        if op in self._left:
            return []
        results = self.copy(op)
        if isinstance(op, Custom):
            self._dry_run(op, results)
        return results

    def _dry_run(self, op: Custom, results: Sequence[Value]) -> None:
        rule, primals = op.bodies[1], self.each(op.inputs)
        is_own = any(each.is_ancestor(op) for each in self.analysis.sample_loops)
        has_checks = any(
            inner.effect is Effect.ORDERED or inner in self.analysis.length_checks for inner in rule.nested()
        )
        if has_checks and not is_own:
            _DryRun(self, results).inline(rule, [*primals, *map(zeros_like, primals)])

    def _check_lengths(self, op: Op) -> None:
        for (value, axis), share in self.analysis.length_checks.get(op, {}).items():
            wanted, length = self[self.analysis.count] * share, index(sizes(self[value])[axis])
            check(equal(length, wanted), _LENGTH_ERROR, [wanted, length])


class _DryRun(WholeCopy):
    """A custom rule on zero tangents, for its checks. Only the samples really run it, and they make no checks."""

    def __init__(self, whole: WholeCopy, results: Sequence[Value]) -> None:
        super().__init__(whole.analysis)
        self.values = dict(whole.values)
        self.results = results

    def rewrite(self, op: Op) -> Sequence[Value]:
        if isinstance(op, Adjoint):
            zeros = list(map(zeros_like, self.results))
            self.inline(op.body, zeros)
            return zeros
        if isinstance(op, Custom):  # its own rule is for a derivative of higher order
            results = self.inline(op.body, self.each(op.inputs))
            self._dry_run(op, results)
            return results
        return [] if isinstance(op, HostCall) and op.is_effect else super().rewrite(op)
