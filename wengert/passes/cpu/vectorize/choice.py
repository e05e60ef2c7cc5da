"""Which loops to vectorize, and with how many lanes.

For each parallel loop it compares two estimates: the loop in lanes, and the loop as it is, with the best choice for
those inside it. Accesses decide most cases, since neighbouring elements are one load and scattered ones are many.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from wengert.dialects.control import If, Loop
from wengert.dialects.functions import Call
from wengert.dialects.ir import Body, Op, Value
from wengert.dialects.loop import Access, Parallel
from wengert.dialects.ranges import interval
from wengert.passes.analysis.cost import iterations, op_count, op_work, parallel_loops, work
from wengert.passes.cpu.vectorize.retry import fails_alike_again
from wengert.passes.cpu.vectorize.variance import diverges, fits_lanes, is_affine, stride_of, varying_values
from wengert.passes.thresholds import thresholds

LOOP_COST = 4
"""Of starting a loop, in additions."""
SCATTERED_COST, GATHER_COST, LOOKUP_COST = 1.5, 4, 7
"""For each lane of an access whose lanes are not neighbours: evenly spaced, under a mask, and wherever the data say."""
MOST_SUMS = 12
"""How many registers a loop's carries may take, of the 16 that the smallest machines have."""


@dataclass(frozen=True)
class Choice:
    width: int
    varying: set[Value]
    peels: bool
    """Whether the body is small enough to have a second copy, which serves only full vectors."""


def _is_scattered(op: Access, index: Value, varying: set[Value]) -> bool:
    """Whether its lanes are not neighbours. In a private buffer they are if they share an offset."""
    return stride_of(op.offset, index, varying) not in ((0,) if op.memory in varying else (-1, 0, 1))


def _registers(op: Parallel, loops: Sequence[Loop], varying: set[Value], size: int) -> int:
    """How many registers' worth of iterations to take at once.

    `loops` are those inside, and `size` is an iteration's work.
    """
    if any(diverges(inner, varying) for inner in loops):
        return 1
    if loops:
        size = op_count(op.body)
    wanted = 4 if size <= thresholds().short_body else 2 if size <= thresholds().medium_body else 1
    sums = max(loop.carried for loop in (op, *loops))
    while wanted > 1 and wanted * sums > MOST_SUMS:
        wanted //= 2
    return wanted


def _widest_filled(op: Parallel, loops: Sequence[Loop], native: int, registers: int) -> int:
    """The most lanes, in up to this many registers, that the iterations fill several times over."""
    is_exact = bool(loops) and op.count.constant is not None  # then even a single vector may be full
    width = native * registers
    while width > native and iterations(op) < 4 * width and not (is_exact and iterations(op) % width == 0):
        width //= 2
    return width


class Choices:
    """The decisions for one function. Each loop is estimated once, with those inside it first."""

    def __init__(self, function: Body, vector_bytes: int) -> None:
        self.vector_bytes = vector_bytes
        self.has_many_loops = parallel_loops(function) > thresholds().many_loops
        self.is_incidental = any(isinstance(op, Call) and op.callee.is_subroutine for op in function.nested())
        """Whether its time goes to the subroutines that it calls, so that its own loops had better be little code."""
        self._best: dict[Op, tuple[float, Choice | None]] = {}

    def of(self, op: Parallel) -> Choice | None:
        return self._decide(op)[1]

    def _decide(self, op: Parallel) -> tuple[float, Choice | None]:
        if op not in self._best:
            self._best[op] = self._cheaper_form(op)
        return self._best[op]

    def _cheaper_form(self, op: Parallel) -> tuple[float, Choice | None]:
        plain = LOOP_COST + iterations(op) * (1 + self._as_it_is(op.body))
        varying, native = varying_values(op.body, op.body.arguments), self._native_width(op.body)
        if native <= 1 or iterations(op) <= 1 or self._is_left_alone(op, varying) or not fits_lanes(op.body, varying):
            return plain, None
        iteration = 1 + self._in_lanes(op.body, op.index, varying, native)
        vectorized = LOOP_COST * (2 + op.carried) + -(-iterations(op) // native) * iteration
        if vectorized < plain and fails_alike_again(op.body):
            return vectorized, self._choice(op, varying, native)
        return plain, None

    def _is_short(self, op: Parallel) -> bool:
        return self.has_many_loops and interval(op.count)[1] <= thresholds().short_loop

    def _is_left_alone(self, op: Parallel, varying: set[Value]) -> bool:
        """Masks and scattered accesses are the most code, and gain the least in a short loop that is soon done."""
        if not self._is_short(op) or work(op.body) > thresholds().medium_body:
            return False
        accesses = (inner for inner in op.body.nested() if isinstance(inner, Access))
        return iterations(op) <= thresholds().scalar_loop or any(
            _is_scattered(inner, op.index, varying) for inner in accesses
        )

    def _native_width(self, body: Body) -> int:
        data = [value.dtype for op in body.nested() if isinstance(op, Access) for value in op.inputs[:1]]
        floats = [value.dtype for op in body.nested() for value in op.outputs if value.dtype.kind == "f"]
        return self.vector_bytes // max([4, *(dtype.itemsize for dtype in floats or data)])

    def _choice(self, op: Parallel, varying: set[Value], native: int) -> Choice:
        size = work(op.body) - sum(value.dtype.kind == "i" for inner in op.body for value in inner.outputs)
        loops = [inner for inner in op.body.nested() if isinstance(inner, Loop)]
        scatters = any(isinstance(inner, Access) and _is_scattered(inner, op.index, varying) for inner in op.body)
        only_moves = scatters and size <= thresholds().short_body  # single elements, so more lanes gain nothing
        if not loops and (self._is_short(op) or only_moves or self.is_incidental):
            return Choice(native, varying, peels=False)
        width = _widest_filled(op, loops, native, _registers(op, loops, varying, size))
        size = op_count(op.body) if loops else size
        return Choice(width, varying, peels=size <= thresholds().short_body and interval(op.count)[1] > width)

    def _as_it_is(self, body: Body) -> float:
        def cost(op: Op) -> float:
            if isinstance(op, Parallel):
                return self._decide(op)[0]
            if isinstance(op, Loop):
                return LOOP_COST + iterations(op) * (1 + self._as_it_is(op.body))
            return max(map(self._as_it_is, op.bodies[op.rare :])) if isinstance(op, If) else op_work(op)

        return sum(map(cost, body))

    def _in_lanes(self, body: Body, index: Value, varying: set[Value], width: int, masked: bool = False) -> float:
        def cost(op: Op) -> float:
            is_masked = masked or diverges(op, varying)
            inner = [self._in_lanes(region, index, varying, width, is_masked) for region in op.bodies]
            match op:
                case Loop():
                    return LOOP_COST + iterations(op) * (1 + inner[0]) * (1.5 if diverges(op, varying) else 1)
                case If():
                    return (sum if diverges(op, varying) else max)(inner[op.rare :])
                case Access():
                    is_looked_up = op.memory not in varying and not is_affine(op.offset, index, varying)
                    each_lane = LOOKUP_COST if is_looked_up else GATHER_COST if masked else SCATTERED_COST
                    return each_lane * width if _is_scattered(op, index, varying) else 1
            return op_work(op)

        return sum(map(cost, body))
