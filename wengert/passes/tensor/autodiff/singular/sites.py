"""The ops of a function at which a convention may hide its derivative, and the flags that say when it does.

There are two kinds of flag.

- A *tie*: an operand is exactly at a jump, a pole or a branch point, or the sides of a comparison are equal.
- A *guard*: a quantity has vanished against a tolerance, as in `if angle < 1e-8` or a loop that starts converged.

A lone kink of `abs`, `maximum`, `minimum` or a norm is neither. Its convention is the mean of the two sides, so if
several such kinks cancel, their conventions cancel too. That fails only where one kink feeds another.

Only first derivatives are considered. A higher one is the first derivative of a function that has the lower one's
formulas in it, with their own jumps and poles.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import reduce as fold_left
from itertools import compress
from typing import NamedTuple, Self, TypeGuard

from wengert.dialects import primitives as p
from wengert.dialects.builder import constant
from wengert.dialects.contraction import Reduce, reduce
from wengert.dialects.control import For, If, While
from wengert.dialects.dataflow import Dataflow, reach
from wengert.dialects.derivatives import Checkpoint, Custom, Frozen, SelfAdjoint
from wengert.dialects.elementwise import Elementwise, Primitive
from wengert.dialects.functions import Call, FuncOp, contains
from wengert.dialects.ir import Body, Op, Value
from wengert.dialects.linalg import SolveTriangular
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import AssumeShape, Broadcast, Reshape, broadcast, sizes
from wengert.dialects.types import BOOL, I64
from wengert.passes.tensor.autodiff.forward import is_differentiable
from wengert.passes.tensor.autodiff.singular.diagonals import Diagonals
from wengert.passes.tensor.autodiff.singular.signs import Sign, Signs

GUARD = 2.0**-13
"""The largest threshold that is taken for a guard around a singular point, and not for a part of the model."""
TOLERANCE = 2.0**-9
"""The same, for the test that ends a loop."""
VANISHED = 2.0**-6
"""A quantity has vanished if it is at most this share of its threshold."""


def _at(point: float) -> Callable[..., Value]:
    return lambda x: p.equal(x, point)


def _at_origin(a: Value, b: Value) -> Value:
    return p.equal(a, 0) & p.equal(b, 0)


def _is_whole(x: Value) -> Value:
    return p.equal(p.floor(x), x)


def _is_cut_off(x: Value) -> Value:
    return _is_whole(x) & p.not_equal(x, 0)


_POINTS: dict[Primitive, Callable[..., Value]] = {
    **{primitive: _at(0) for primitive in (p.sqrt, p.cbrt, p.log, p.log2, p.log10, p.sign)},
    **{primitive: lambda x: p.equal(abs(x), 1) for primitive in (p.arcsin, p.arccos, p.arctanh)},
    **{primitive: lambda x: (x <= 0) & _is_whole(x) for primitive in (p.gamma, p.gammaln)},
    p.floor: _is_whole,
    p.ceil: _is_whole,
    p.log1p: _at(-1),
    p.arccosh: _at(1),
    p.arctan2: _at_origin,
}
"""Where each of these has a jump, a pole or a branch point."""
_KINKS: dict[Primitive, Callable[..., Value]] = {
    p.absolute: _at(0),
    p.sqrt: _at(0),
    p.maximum: p.equal,
    p.minimum: p.equal,
    p.hypot: _at_origin,
}
"""That of `sqrt` is a kink only where its operand cannot be negative, as a sum of squares cannot."""
_ONE_SIDED: dict[Primitive, Callable[..., Value]] = {
    p.trunc: _is_cut_off,
    p.convert: _is_cut_off,
    p.rint: lambda x: p.equal(abs(x - p.rint(x)), 0.5),
    p.floor_divide: lambda a, b: p.equal(p.remainder(a, b), 0),
    p.remainder: lambda a, b: p.equal(p.remainder(a, b), 0),
    p.fmod: lambda a, b: p.equal(p.fmod(a, b), 0) & p.not_equal(a, 0),
    p.arctan2: lambda y, x: p.equal(y, 0) & (x <= 0),
    p.one_sided_where: lambda condition, _: condition,
}
"""Each has a jump or a kink there, and goes with one of its sides. That misleads beside a kink that goes with both."""
_POLES = p.divide, p.log, p.log2, p.log10, p.log1p, p.arctanh, p.gamma, p.gammaln
_AT_ZERO = p.divide, p.log, p.log2, p.log10, p.sqrt, p.cbrt, p.power, p.absolute, p.sign
"""Regular while their operand, divisor or base is positive."""
_KEEP_INFINITIES = {
    p.add,
    p.accumulate,
    p.subtract,
    p.multiply,
    p.fusible_multiply,
    p.negative,
    p.square,
    p.sqrt,
    p.absolute,
    p.log,
    p.log1p,
    p.sin,
    p.cos,
    p.where,
    p.straight_through,
}


def _absorbed_by(op: Op) -> Sequence[Value]:
    """The operands that may be infinite or NaN while the result is not, or that may decide what is."""
    if isinstance(op, Elementwise):
        return () if op.primitive in _KEEP_INFINITIES else op.inputs[op.primitive is p.divide :]
    return op.inputs if _is_extremum(op) or isinstance(op, Call | Custom | SolveTriangular) else ()


class Flags(NamedTuple):
    """Each is a scalar or a tensor of booleans, or `None` if it cannot be set."""

    tie: Value | None = None
    guard: Value | None = None
    kink: Value | None = None
    """No reason to seek a limit by itself."""
    within: Value | None = None
    """For a probe: a quantity is under its tolerance, so that a longer step may take it out. Zero does not count."""


def has_sites(body: Body) -> bool:
    """A quick look, which says no for most smooth functions."""
    others = p.singular_where, p.singular_within, p.nearby, p.convert, p.copysign, p.power, p.divide

    def is_candidate(op: Op) -> bool:
        if not isinstance(op, Elementwise) or op.inputs[-1].dtype.kind != "f":
            return _is_extremum(op)
        if op.primitive is p.divide:
            return op.inputs[1].constant is None
        return op.primitive.compares or op.primitive in _POINTS or op.primitive in _KINKS or op.primitive in others

    return contains(body, is_candidate)


def any_of(flags: Value) -> Value:
    return reduce(flags, combiner="bitwise_or") if flags.shape else flags


def every(flags: Value) -> Value:
    return reduce(flags, combiner="bitwise_and") if flags.shape else flags


def union(flags: Iterable[Value | None]) -> Value | None:
    present = [each for each in flags if each is not None]
    return fold_left(p.bitwise_or, present) if present else None


class Sites:
    """The analysis of one function, whose `results` are differentiated by its `arguments`. Inner points move too.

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
        inner = [op.result for op in body.nested() if isinstance(op, p.inner_point.op)]
        self.active = flow.dependents([*arguments, *inner])
        self.is_probed, self.nesting = is_probed, nesting
        sources: defaultdict[Value, list[Value]] = defaultdict(list)
        loops: list[While] = []
        for op in body.nested():
            loops += [op] if isinstance(op, While) else []
            for source, target in () if isinstance(op, Frozen) else op.flows():
                if not isinstance(op, p.straight_through.op) or source is op.inputs[1]:
                    sources[target].append(source)
        self._ends: dict[Value, While | None] = {}
        """The tests that end a loop. One that can do so after the first iteration has that loop."""
        harmless = {test for loop in loops for test in self._find_exit_tests(loop, sources)}
        causes = defaultdict(list, {value: its for value, its in sources.items() if value not in harmless})
        self._relevant = reach([result for result in results if result.dtype.kind == "f"], causes) - harmless
        floats = {value: [x for x in its if x.dtype.kind == "f"] for value, its in sources.items()}
        self._sloped = reach([result for result in results if result.dtype.kind == "f"], floats)
        """The values whose derivatives reach the results. A kink that is only compared is continuous, so harmless."""
        self._diagonals, self._signs = Diagonals(), Signs()
        self._absorbed = reach([x for op in body.nested() for x in _absorbed_by(op)] + list(escaping), sources)
        """The values whose being infinite or NaN need not show in the results."""
        self._kinked: dict[Value, Value] = {}
        """Where a value has come through a kink."""
        kinks = [y for op in body.nested() if _may_kink(op) for y in op.outputs if y in self.active]
        self._may_be_kinked = flow.dependents([*kinks, *(arguments if escaping else ())])
        """Across the boundary of a region or a call, that is all that is known."""
        self._has_corners = any(_is_corner(y.producer) for y in kinks)

    @classmethod
    def of_callee(cls, callee: FuncOp, moving: Sequence[bool], is_probed: bool = False, nesting: int = 0) -> Self:
        body = callee.body
        return cls(body, list(compress(body.arguments, moving)), body.yielded, is_probed, body.yielded, nesting)

    def _find_exit_tests(self, loop: While, sources: dict[Value, list[Value]]) -> set[Value]:
        """Gives those that cannot mislead, since the loop has then run. Nor can an error that is exactly zero there."""

        def tests(flag: Value) -> set[Value]:
            found, pending = {flag}, [flag]
            while pending:
                earlier = [v for v in sources.get(pending.pop(), ()) if v.dtype == BOOL and v not in found]
                earlier = [v for v in earlier if v.producer is not None and v.depth >= flag.depth]
                found.update(earlier)
                pending += earlier
            return {v for v in found if _is_comparison(op := v.producer) and not self.active.isdisjoint(op.inputs)}

        before, after = tests(loop.carries[0].start), tests(loop.carries[0].yielded)
        # Where the loop ends at `error == 0`, a test of `error < 0` ties just when that one does.
        exact = [op.inputs for v in after if isinstance(op := v.producer, p.equal.op)]
        twins = [
            op.result
            for op in loop.body.nested()
            if _is_comparison(op) and any(b is op.inputs[1] and _may_be(op.inputs[0], a) for a, b in exact)
        ]
        self._ends |= dict.fromkeys([*after, *twins], loop) | dict.fromkeys(before)
        return after - before if before and not self.nesting else set()

    def enters(self, op: Op) -> bool:
        """Whether the ops inside count. A custom rule is taken at its word."""
        is_container = isinstance(op, Call) or (bool(op.regions) and not isinstance(op, Custom | Frozen | SelfAdjoint))
        is_container &= not (isinstance(op, Checkpoint) and op.by_conventions)
        return is_container and not self._relevant.isdisjoint(op.outputs) and not self.active.isdisjoint(op.needs())

    def ends_loop(self, op: Op) -> bool:
        return any(result in self._ends for result in op.outputs)

    def flags(self, op: Op, new: Rewriter) -> Flags:
        if len(op.outputs) != 1 or (op.regions and not _is_root(op)):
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
        if flags.tie is not None and (is_still := self._is_still(moving, new)) is not None:
            flags = flags._replace(tie=flags.tie & ~is_still)
        return flags if moves is None else Flags(*(None if each is None else each & moves for each in flags))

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
        has_crossed = op is None or isinstance(op, Call) or (bool(op.regions) and not _is_root(op))
        return constant(True, BOOL) if has_crossed and value in self._may_be_kinked else self._kinked.get(value)

    def _through(self, op: Op, new: Rewriter) -> Flags:
        """An op that moves or combines elements. Which of them came through a kink is lost."""
        if op.result not in self.active:
            return Flags()
        earlier = union(any_of(flags) for x in op.inputs if (flags := self._earlier(x)) is not None)
        here = None
        if isinstance(op, Reduce) and _is_extremum(op):
            source = p.stop_gradient(new[op.source])
            extremum = broadcast(reduce(source, op.axes, op.combiner), sizes(source), op.kept)
            here = reduce(p.cast(p.equal(source, extremum), I64), op.axes) > 1
        elif _is_root(op):
            inside = Rewriter({value: new[value] for value in op.body.captures()})
            here = p.equal(*inside.inline(op.body, [p.stop_gradient(x) for x in new.each(op.inputs)]), 0)
            here = here if (moves := self._diagonals.elsewhere([op.result], here)) is None else here & moves
        if (kinked := union([earlier, here])) is not None:
            self._kinked[op.result] = kinked
        return Flags(None if earlier is None or here is None else earlier & here, kink=here)

    def _elementwise(self, op: Elementwise, operands: Sequence[Value], new: Rewriter, moves: Value | None) -> Flags:
        primitive, first = op.primitive, operands[0]
        earlier = union(map(self._earlier, op.inputs))
        if primitive is p.sqrt and (clipped := p.maximum.operands_of(op.inputs[0])):
            earlier = union(map(self._earlier, clipped))  # the clip only keeps rounding from giving a NaN
        is_regular = self._is_regular(op)
        is_kink = primitive in _KINKS and not is_regular
        is_kink &= primitive is not p.sqrt or self._signs[op.inputs[0]] is Sign.NONNEGATIVE
        here = _KINKS[primitive](*operands) if is_kink else None
        here = here if here is None or moves is None else here & moves
        if op.result in self.active and (kinked := union([earlier, here])) is not None:
            self._kinked[op.result] = kinked
        if here is not None:
            return Flags(None if earlier is None else earlier & here, kink=here)
        if is_regular and primitive is not p.divide:
            return Flags()
        if self._has_corners and _is_one_sided(op):
            return Flags(_ONE_SIDED[primitive](*operands))
        if primitive in _POINTS:
            return Flags(_POINTS[primitive](*operands))
        if primitive.compares:
            return self._comparison(op, operands, new)
        if primitive is p.convert and op.result.dtype == BOOL:
            return Flags(p.equal(first, 0))
        if primitive is p.singular_where:
            return Flags(first)
        if primitive is p.singular_within:
            return Flags(first, within=first)
        if primitive is p.nearby:
            return Flags(constant(True, BOOL))
        if primitive is p.copysign:
            return Flags(union(p.equal(x, 0) for old, x in zip(op.inputs, operands, strict=True) if old in self.active))
        if primitive is p.power and op.inputs[0] in self.active:
            return Flags(_both(operands[1] < 1, p.equal(first, 0)))
        if primitive is p.divide and op.inputs[1] in self.active:
            flags = self._padded_quotient(op, first, operands[1], new)
            return flags if is_regular else flags._replace(tie=p.equal(operands[1], 0))
        return Flags()

    def _is_regular(self, op: Elementwise) -> bool:
        """Whether it cannot be at its singular point, or only at a pole that leaves the function without a value."""
        if op.primitive in _POLES and op.result not in self._absorbed:
            return True
        at_zero = op.inputs[op.primitive is p.divide]
        return op.primitive in _AT_ZERO and self._signs[at_zero] is Sign.POSITIVE

    def _padded_quotient(self, op: Op, numerator: Value, divisor: Value, new: Rewriter) -> Flags:
        """`0 / 0`, kept at bay as in `w / (norm(w) + 1e-12)` or `w / max(norm(w), 1e-12)`."""
        padded = _elements_of(op.inputs[1]).producer
        if op.inputs[0] not in self.active or not isinstance(padded, p.add.op | p.maximum.op):
            return Flags()
        if self.active.issuperset(padded.inputs):
            return Flags()
        is_small, is_zero = abs(divisor) <= GUARD, p.equal(numerator, 0)
        if not self.is_probed:
            return Flags(guard=is_small & is_zero)
        (pad,) = (x for x in padded.inputs if x not in self.active)
        is_felt = VANISHED * abs(divisor) <= reduce(abs(new[pad]), combiner="maximum")
        return Flags(guard=is_small & is_zero, within=is_small & is_felt & ~is_zero)

    def _comparison(self, op: Op, operands: Sequence[Value], new: Rewriter) -> Flags:
        a, b = op.inputs
        if a is b or any(x.constant is not None and not (abs(x.constant) < float("inf")).any() for x in (a, b)):
            return Flags()
        are_finite = a.constant is not None or b.constant is not None
        tie = p.equal(*operands) if are_finite else p.equal(operands[0] - operands[1], 0)  # infinities do not tie
        for whole, extremum in ((a, _elements_of(b).producer), (b, _elements_of(a).producer)):
            if isinstance(extremum, Reduce) and _is_extremum(extremum) and extremum.source is whole:
                return Flags(reduce(p.cast(tie, I64), extremum.axes) > 1)
        if _is_of_whole_arrays(op):  # one element that differs decides it
            return Flags(every(tie))
        ends = self.ends_loop(op)
        sides = [
            self._inside(quantity, threshold, op.inputs[1 - side], new, ends)
            for side, (quantity, threshold) in enumerate((operands, operands[::-1]))
            if op.inputs[side] in self.active
        ]
        flags = Flags(*map(union, zip(Flags(tie), *sides, strict=True)))
        if not ends or (loop := self._ends[op.result]) is None or not loop.is_ancestor(op):
            return flags
        return Flags(*(None if each is None else each & (new[loop.index] < max(self.nesting, 1)) for each in flags))

    def _inside(self, quantity: Value, threshold: Value, old: Value, new: Rewriter, ends: bool) -> Flags:
        """A loop ends only if all the elements are inside."""
        if (is_small := self._is_small(old, new, TOLERANCE if ends else GUARD)) is None:
            return Flags()
        if (guard := _both(is_small, abs(quantity) < (1 if ends else VANISHED) * abs(threshold))) is None:
            return Flags()
        guard = every(guard) if ends else guard
        if not self.is_probed:
            return Flags(guard=guard)
        moves = p.not_equal(quantity, 0)
        within = guard & any_of(moves) if ends else is_small & (abs(quantity) < abs(threshold)) & moves
        return Flags(guard=guard, within=within)

    def _is_small(self, threshold: Value, new: Rewriter, limit: float, depth: int = 2) -> Value | None:
        """Whether it is a tolerance: a small constant, or as in `atol + rtol * abs(x)`, made of small constants."""
        if threshold not in self.active:
            size = abs(p.stop_gradient(new[threshold]))
            return (size > 0) & (size <= limit)
        op = threshold.producer
        if not depth or not isinstance(op, p.add.op | p.multiply.op):
            return None
        if isinstance(op, p.multiply.op):
            return union(self._is_small(x, new, limit) for x in op.inputs if x not in self.active)
        first, second = (self._is_small(x, new, limit, depth - 1) for x in op.inputs)
        return None if first is None or second is None else _both(first, second)


def _both(first: Value, second: Value) -> Value | None:
    return None if first.constant is not None and not first.constant.any() else first & second


def _is_comparison(op: Op | None) -> TypeGuard[Elementwise]:
    return isinstance(op, Elementwise) and op.primitive.compares


def _is_of_whole_arrays(op: Op) -> bool:
    """Whether it is the comparison in `all(a == b)`."""
    users = list(op.result.users)
    are_all = all(
        isinstance(user, Reduce) and user.combiner == "bitwise_and" and not user.result.shape for user in users
    )
    return isinstance(op, p.equal.op) and bool(users) and are_all


def _may_be(value: Value, other: Value) -> bool:
    """Whether it is the other, or a branch's choice between that and something else."""
    if value is other or not isinstance(op := value.producer, If):
        return value is other
    return any(_may_be(body.yielded[op.outputs.index(value)], other) for body in op.bodies)


def _is_extremum(op: Op) -> bool:
    return isinstance(op, Reduce) and op.combiner in ("maximum", "minimum")


def _is_root(op: Op) -> bool:
    """Whether it is a norm with a rule of its own, which has a kink at zero."""
    is_single = isinstance(op, Custom) and len(op.outputs) == 1
    return is_single and isinstance(_elements_of(op.body.yielded[0]).producer, p.sqrt.op | p.power.op)


def _is_one_sided(op: Elementwise) -> bool:
    is_exact = op.primitive is p.convert and op.result.dtype.kind not in "iu"
    return op.primitive in _ONE_SIDED and op.inputs[-1].dtype.kind == "f" and not is_exact


def _is_corner(op: Op | None) -> bool:
    """Whether it may have a kink that is not that of a root."""
    if isinstance(op, Call):
        return contains(op.callee.body, _is_corner)
    return op is not None and (_is_extremum(op) or isinstance(op, p.absolute.op | p.maximum.op | p.minimum.op))


def _may_kink(op: Op) -> bool:
    if isinstance(op, Call):
        return contains(op.callee.body, _may_kink)
    return _is_extremum(op) or _is_root(op) or (isinstance(op, Elementwise) and op.primitive in _KINKS)


def _elements_of(value: Value) -> Value:
    """What a value only repeats or reshapes."""
    while isinstance(value.producer, AssumeShape | Broadcast | Reshape):
        value = value.producer.inputs[0]
    return value
