"""The ops of a function at which a convention may hide its derivative, and the flags that say when it does.

Only first derivatives are considered. A higher one is the first derivative of a function that has the lower one's
formulas in it, with their own jumps and poles.
"""

import math
from collections.abc import Sequence
from functools import reduce as fold_left
from itertools import compress
from typing import Self

from wengert.dialects import primitives as p
from wengert.dialects.builder import constant
from wengert.dialects.contraction import Reduce, reduce
from wengert.dialects.control import For, Loop, While
from wengert.dialects.dataflow import Dataflow, reach
from wengert.dialects.derivatives import Checkpoint, Custom, Frozen, SelfAdjoint
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.functions import Call, FuncOp
from wengert.dialects.ir import Body, Op, Value
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import broadcast, sizes
from wengert.dialects.types import BOOL, I64
from wengert.passes.tensor.autodiff.forward import is_differentiable
from wengert.passes.tensor.autodiff.singular.diagonals import Diagonals, is_clipped_gram, off_diagonal
from wengert.passes.tensor.autodiff.singular.exits import Exits
from wengert.passes.tensor.autodiff.singular.flags import Flags, any_of, both, every, merged, union
from wengert.passes.tensor.autodiff.singular.guards import Guards
from wengert.passes.tensor.autodiff.singular.points import (
    AT_ZERO,
    KINKS,
    POLES,
    TIES,
    absorbed_by,
    elements_of,
    is_extremum,
    is_root,
    may_kink,
)
from wengert.passes.tensor.autodiff.singular.signs import Sign, Signs


def variables(body: Body, arguments: Sequence[Value]) -> list[Value]:
    """What a probe moves: the arguments, and the points of the derivatives inside."""
    return [*arguments, *(op.result for op in body.nested() if isinstance(op, p.inner_point.op))]


def _decides(op: Op, source: Value, _: Value) -> bool:
    """Whether it has a say in the derivatives of the result."""
    return source is op.inputs[-1] if isinstance(op, p.straight_through.op | p.leap.op) else not isinstance(op, Frozen)


class Sites:
    """The analysis of one function, whose `results` are differentiated by its `arguments`.

    `flags` is called for each op in order, as a rewriter copies it. Only if it `is_probed` does it give
    `Flags.within`. `escaping` values go on to code that is not seen.
    `nesting` is the order of the derivatives inside it. A loop that ends after so few iterations is a guard too.
    """

    def __init__(
        self,
        body: Body,
        arguments: Sequence[Value],
        results: Sequence[Value],
        is_probed: bool = False,
        escaping: Sequence[Value] = (),
        nesting: int = 0,
    ) -> None:
        flow = Dataflow(body, is_differentiable)
        self.active = flow.dependents(variables(body, arguments))
        self._body, self.is_probed, self.nesting = body, is_probed, nesting
        sources = Dataflow(body, _decides).sources
        self._exits = Exits(body, sources, self.active, nesting)
        harmless = self._exits.harmless
        causes = {value: its for value, its in sources.items() if value not in harmless}
        self._relevant = reach([result for result in results if result.dtype.kind == "f"], causes) - harmless
        floats = {value: [x for x in its if x.dtype.kind == "f"] for value, its in sources.items()}
        self._sloped = reach([result for result in results if result.dtype.kind == "f"], floats)
        """The values whose derivatives reach the results. A kink that is only compared is continuous, so harmless."""
        self._diagonals, self._signs, self._guards = Diagonals(), Signs(), Guards(self.active, is_probed)
        self._absorbed = reach([x for op in body.nested() for x in absorbed_by(op)] + list(escaping), sources)
        """The values whose being infinite or NaN need not show in the results."""
        self._kinked: dict[Value, Value] = {}
        """Where a value has come through a kink."""
        kinks = [y for op in body.nested() if may_kink(op) for y in op.outputs if y in self.active]
        self._may_be_kinked = flow.dependents([*kinks, *(arguments if escaping else ())])
        """Across the boundary of a region or a call, that is all that is known."""
        is_alone = len(kinks) == 1 and not escaping and not kinks[0].shape and kinks[0].owner.parent is body
        self._only_kink = kinks[0] if is_alone else None

    @classmethod
    def of_callee(cls, callee: FuncOp, moving: Sequence[bool], is_probed: bool = False, nesting: int = 0) -> Self:
        body = callee.body
        return cls(body, list(compress(body.arguments, moving)), body.yielded, is_probed, body.yielded, nesting)

    def enters(self, op: Op) -> bool:
        """Whether the ops inside count. A custom rule is taken at its word."""
        is_container = isinstance(op, Call) or (bool(op.regions) and not isinstance(op, Custom | Frozen | SelfAdjoint))
        is_container &= not (isinstance(op, Checkpoint) and op.by_conventions)
        return is_container and not self._relevant.isdisjoint(op.outputs) and not self.active.isdisjoint(op.needs())

    def ends_loop(self, op: Op) -> bool:
        return any(result in self._exits.loops for result in op.outputs)

    def flags(self, op: Op, new: Rewriter) -> Flags:
        if len(op.outputs) != 1 or (op.regions and not is_root(op)):
            return Flags()
        self._signs.follow(op)
        if op.result not in self._relevant or self.active.isdisjoint(op.inputs):
            return Flags()
        self._diagonals.follow(op)
        flags = self._off_diagonals(op, new) if isinstance(op, Elementwise) else self._through(op, new)
        return flags if flags.kink is None or op.result in self._sloped else Flags()

    def _off_diagonals(self, op: Elementwise, new: Rewriter) -> Flags:
        operands = [p.stop_gradient(x) if x.dtype.kind == "f" else x for x in new.each(op.inputs)]
        moving = [x for x in op.inputs if x in self.active]
        moves = self._diagonals.elsewhere(moving, new[moving[0]])
        flags = self._elementwise(op, operands, new, moves)
        if (bound := self._exits.clips.get(op)) is not None:
            flags = merged([flags, self._guards.whole_steps(operands[0], operands[1], new[bound])])
        if flags.tie is not None and (is_still := self._is_still(moving, new)) is not None:
            flags = flags._replace(tie=flags.tie & ~is_still)
        return flags if moves is None else flags.where(moves)

    def _is_still(self, values: Sequence[Value], new: Rewriter, depth: int = 6) -> Value | None:
        """When none of these scalars depends on the arguments yet, as a step size does not in the first iteration."""
        flags = [constant(True, BOOL)]
        for value in (value for value in values if value in self.active):
            op, owner = value.producer, value.owner.parent_op()
            if value.shape or not depth or isinstance(op, p.inner_point.op):
                return None
            if isinstance(op, Elementwise):
                sources = op.inputs
            elif op is None and isinstance(owner, While | For) and not owner.parameters.get("reverse"):
                sources = tuple(carry.start for carry in owner.carries if carry.argument is value)
                flags.append(p.equal(new[owner.index], 0))
            else:
                return None
            if not sources or (flag := self._is_still(sources, new, depth - 1)) is None:
                return None
            flags.append(flag)
        return fold_left(p.bitwise_and, flags)

    def _earlier(self, value: Value) -> Value | None:
        """Where it has come through a kink."""
        op = value.producer
        has_crossed = op is None or isinstance(op, Call) or (bool(op.regions) and not is_root(op))
        return constant(True, BOOL) if has_crossed and value in self._may_be_kinked else self._kinked.get(value)

    def _through(self, op: Op, new: Rewriter) -> Flags:
        """An op that moves or combines elements. Which of them came through a kink is lost."""
        if op.result not in self.active:
            return Flags()
        earlier = union(any_of(flags) for x in op.inputs if (flags := self._earlier(x)) is not None)
        here = crowded = None
        if isinstance(op, Reduce) and is_extremum(op):
            source = p.stop_gradient(new[op.source])
            extremum = reduce(source, op.axes, op.combiner)
            tied = reduce(p.cast(p.equal(source, broadcast(extremum, sizes(source), op.kept)), I64), op.axes)
            here, crowded = tied > 1, self._is_crowded(op, extremum, tied)
        elif is_root(op):
            inside = Rewriter({value: new[value] for value in op.body.captures()})
            here = p.equal(*inside.inline(op.body, [p.stop_gradient(x) for x in new.each(op.inputs)]), 0)
            here = here if (moves := self._diagonals.elsewhere([op.result], here)) is None else here & moves
        if (kinked := union([earlier, here])) is not None:
            self._kinked[op.result] = kinked
        return Flags(union([None if earlier is None or here is None else earlier & here, crowded]), kink=here)

    def _is_crowded(self, op: Reduce, extremum: Value, tied: Value) -> Value | None:
        """The mean of three tied slopes is not that of the two sides, so it misleads if another kink cancels this one.

        Values that are at their lowest, as the zeros of a ReLU are, have no slope, unless they are at kinks themselves.
        """
        if op.result is self._only_kink:
            return None
        can_move = abs(extremum) < math.inf
        return (tied > 2) & (can_move & p.not_equal(extremum, 0) if self._signs[op.source] else can_move)

    def _elementwise(self, op: Elementwise, operands: Sequence[Value], new: Rewriter, moves: Value | None) -> Flags:
        primitive, first = op.primitive, operands[0]
        earlier = union(map(self._earlier, op.inputs))
        if primitive is p.sqrt and earlier is not None and is_clipped_gram(op.inputs[0]):
            earlier &= off_diagonal(first, (first.ndim - 2, first.ndim - 1))
        is_regular = self._is_regular(op)
        is_kink = primitive in KINKS and not is_regular
        is_kink &= primitive is not p.sqrt or self._signs[op.inputs[0]] is Sign.NONNEGATIVE
        here = KINKS[primitive](*operands) if is_kink else None
        here = here if here is None or moves is None else here & moves
        if op.result in self.active and (kinked := union([earlier, here])) is not None:
            self._kinked[op.result] = kinked
        if here is not None:
            return Flags(None if earlier is None else earlier & here, kink=here)
        if is_regular and primitive is not p.divide:
            return Flags()
        if primitive in TIES:
            return Flags(TIES[primitive](*operands))
        if primitive.compares:
            return self._comparison(op, operands, new)
        if primitive is p.convert and op.result.dtype.kind != "f":
            return Flags(p.equal(first, 0) if op.result.dtype == BOOL else TIES[p.trunc](first))
        if primitive is p.singular_within:
            return Flags(first, within=first)
        if primitive is p.leap:
            return self._guards.leap(op, new, is_lone=not self._loops_around(op))
        if primitive is p.nearby:
            return Flags(constant(True, BOOL))
        if primitive is p.copysign:
            return Flags(union(p.equal(x, 0) for old, x in zip(op.inputs, operands, strict=True) if old in self.active))
        if primitive is p.power and op.inputs[0] in self.active:
            return Flags(both(operands[1] < 1, p.equal(first, 0)))
        if primitive is p.divide and op.inputs[1] in self.active:
            flags = self._guards.padded_quotient(op, first, operands[1], new)
            return flags if is_regular else flags._replace(tie=_is_zero(operands[1]))
        return Flags()

    def _is_regular(self, op: Elementwise) -> bool:
        """Whether it cannot be at its singular point, or only at a pole that leaves the function without a value."""
        if op.primitive in POLES and op.result not in self._absorbed:
            return True
        at_zero = op.inputs[op.primitive is p.divide]
        return op.primitive in AT_ZERO and self._signs[at_zero] is Sign.POSITIVE

    def _comparison(self, op: Op, operands: Sequence[Value], new: Rewriter) -> Flags:
        a, b = op.inputs
        if a is b or any(x.constant is not None and not (abs(x.constant) < float("inf")).any() for x in (a, b)):
            return Flags()
        are_finite = a.constant is not None or b.constant is not None
        tie = p.equal(*operands) if are_finite else p.equal(operands[0] - operands[1], 0)  # infinities do not tie
        for whole, extremum in ((a, elements_of(b).producer), (b, elements_of(a).producer)):
            if isinstance(extremum, Reduce) and is_extremum(extremum) and extremum.source is whole:
                return Flags(reduce(p.cast(tie, I64), extremum.axes) > 1)
        if _is_of_whole_arrays(op):  # one element that differs decides it
            return Flags(every(tie))
        if op.result in self._exits.late:
            return Flags(tie)
        ends, loop = self.ends_loop(op), self._exits.loops.get(op.result)
        is_lone = (ends or not op.result.shape) and self._loops_around(op) <= {loop}
        sides = [self._guards.inside(op, side, new, ends, is_lone) for side in (0, 1) if op.inputs[side] in self.active]
        flags = merged([Flags(tie), *sides])
        if loop is None or not loop.is_ancestor(op):
            return flags
        flags = flags.where(new[loop.index] < max(self.nesting, 1))
        return flags._replace(tie=tie) if op.result in self._exits.thresholds else flags

    def _loops_around(self, op: Op) -> set[Op]:
        around = None if op.parent is self._body else op.parent_op()
        if not isinstance(around, Op):
            return set()
        return self._loops_around(around) | ({around} if isinstance(around, Loop) else set())


def _is_of_whole_arrays(op: Op) -> bool:
    """Whether it is the comparison in `all(a == b)`."""
    users = list(op.result.users)
    are_all = all(
        isinstance(user, Reduce) and user.combiner == "bitwise_and" and not user.result.shape for user in users
    )
    return isinstance(op, p.equal.op) and bool(users) and are_all


def _is_zero(x: Value) -> Value:
    """The test of a root is that of its operand, which is mostly made anyway."""
    (inner,) = p.stop_gradient.operands_of(x) or [x]
    return p.equal(*map(p.stop_gradient, p.sqrt.operands_of(inner) or [inner]), 0)
