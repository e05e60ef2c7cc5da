# An xDSL pattern rewrites a clone of a module with `create`, and one of Wengert's passes goes on from there.
# RUN: python %s | filecheck %s

from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern

from wengert.dialects.primitives import add, log, log1p
from wengert.dialects.text import from_text, functions_of, to_text
from wengert.passes.common.simplify import simplify


class UseLog1p(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: log.op, rewriter: PatternRewriter) -> None:
        if (terms := add.operands_of(op.inputs[0])) and terms[1].constant == 1:
            rewriter.replace(op, log1p.op.create(operands=terms[:1], result_types=op.result_types))


original = from_text("""
wg.func @helper(%x: f64) {
  %one = wg.constant(value=1.0) : f64
  %sum = wg.add(%x, %one) : f64
  %y = wg.log(%sum) : f64
  wg.yield(%y)
}
wg.func @main(%x: f64) {
  %y = wg.call(%x, callee=@helper) : f64
  wg.yield(%y)
}
""")
original.verify()
clone = original.clone()
PatternRewriteWalker(UseLog1p()).rewrite_module(clone)

# The clone's call goes to the clone's helper.
# CHECK-LABEL: @main
# CHECK-NEXT:    wg.log1p(%x)
print(to_text(simplify(clone.ops.last)))

# CHECK-LABEL: @main
# CHECK:         wg.log(%sum)
print(to_text(simplify(functions_of(original)[-1])))
