"""What xDSL's own passes ask of an op. Each trait passes the question on, since the answer may depend on the op."""

from collections.abc import Set
from typing import TYPE_CHECKING, cast

from xdsl.ir import Attribute, Operation, Region
from xdsl.traits import CallableOpInterface, ConditionallySpeculatable, EffectInstance, MemoryEffect, MemoryEffectKind

if TYPE_CHECKING:
    from wengert.dialects.ir import Op

READS = frozenset([EffectInstance(MemoryEffectKind.READ)])
ORDERED = READS | {EffectInstance(MemoryEffectKind.WRITE)}
"""As in MLIR, whatever must stay where it is counts as a write: a check and a host call, as well as a store."""


class HasEffects(MemoryEffect):
    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance] | None:
        return cast("Op", op).memory_effects()


class MayBeSpeculatable(ConditionallySpeculatable):
    @classmethod
    def is_speculatable(cls, op: Operation) -> bool:
        return cast("Op", op).speculatable


class IsCallable(CallableOpInterface):
    @classmethod
    def get_callable_region(cls, op: Operation) -> Region:
        return op.regions[0]

    @classmethod
    def get_argument_types(cls, op: Operation) -> tuple[Attribute, ...]:
        return tuple(cast("Op", op).body.arg_types)

    @classmethod
    def get_result_types(cls, op: Operation) -> tuple[Attribute, ...]:
        return tuple(cast("Op", op).body.terminator.operand_types)
