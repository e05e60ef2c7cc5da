"""A table of one kind of rule, by the class of the op.

A table is total: each op of the tensor dialect has a rule, or is listed with the reason why it has none. Looking up any
other op raises, so a new op cannot fall into a default that happens to be wrong for it.
"""

from collections.abc import Iterable, Mapping
from typing import Generic, TypeVar

from wengert.dialects.batches import Sample
from wengert.dialects.derivatives import Application, TransformOp
from wengert.dialects.functions import FuncOp
from wengert.dialects.ir import Op, Yield
from wengert.dialects.locations import sites_of
from wengert.errors import CompileError

Rule = TypeVar("Rule")

_NEVER_LOOKED_UP: dict[str, Iterable[type[Op]]] = {
    "it is part of a function's structure, and computes nothing": (FuncOp, Yield),
    "transforms are expanded innermost first, so no rule meets one": (TransformOp, Application, Sample),
}


class RuleTable(Generic[Rule]):
    """An entry for a class also serves its subclasses, unless they have their own."""

    def __init__(
        self, kind: str, rules: Mapping[type[Op], Rule], without_rule: Mapping[str, Iterable[type[Op]]]
    ) -> None:
        """`without_rule` lists the other ops, under the reason why they have none."""
        self.kind = kind
        self.rules = rules
        self.without_rule = without_rule
        excluded = {each: None for ops in (*_NEVER_LOOKED_UP.values(), *without_rule.values()) for each in ops}
        self._entries: dict[type, Rule | None] = {**excluded, **rules}

    def __contains__(self, op_class: type[Op]) -> bool:
        return any(base in self._entries for base in op_class.__mro__)

    def rule_for(self, op: Op) -> Rule | None:
        """`None` for an op that is listed as having no rule."""
        for base in type(op).__mro__:
            if base in self._entries:
                return self._entries[base]
        raise CompileError(
            f"{op.name} is missing from the table of {self.kind} rules",
            "give it a rule there, or list it with the reason why it has none",
            sites_of(op.location),
        )

    def overridden(self, rules: Mapping[type[Op], Rule]) -> "RuleTable[Rule]":
        return RuleTable(self.kind, {**self.rules, **rules}, self.without_rule)
