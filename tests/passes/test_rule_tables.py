"""Each table of rules covers the whole tensor dialect, and raises for an op that it has not heard of."""

import pytest

from wengert.dialects.ir import Op
from wengert.dialects.text import TENSOR
from wengert.errors import CompileError
from wengert.passes.tensor.autodiff.jvp_rules import JVP_RULES
from wengert.passes.tensor.autodiff.transpose_rules import TRANSPOSE_RULES
from wengert.passes.tensor.axis_rules import AXIS_RULES
from wengert.passes.tensor.batching.rules import BATCH_RULES

pytestmark = pytest.mark.parametrize(
    "table", [JVP_RULES, TRANSPOSE_RULES, BATCH_RULES, AXIS_RULES], ids=lambda table: table.kind
)


def test_every_op_has_a_rule_or_a_reason_to_have_none(table):
    assert [op.name for op in TENSOR.operations if op not in table] == []
    assert [op for ops in table.without_rule.values() for op in ops if op in table.rules] == []


def test_a_missing_rule_raises(table):
    with pytest.raises(CompileError, match=f"loop.free is missing from the table of {table.kind} rules"):
        table.rule_for(Op.registry["loop.free"].make((), (), {}))
