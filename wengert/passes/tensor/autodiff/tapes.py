"""How a loop keeps its residuals from one iteration until the linear loop reaches the same iteration.

There is no tape type. A residual of fixed shape in a counted loop is one of its stacks. In a `while` it is
appended to a flat carried tensor, which becomes a stack afterwards. The small ones of a dtype share one.

A residual whose lengths vary is appended to a flat tensor too, and its offset and lengths are kept as residuals of
fixed shape. Each length is kept once, so those that were evidently equal still are. All of these are ordinary tensor
ops, so derivatives of any order need nothing more.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate

from wengert.dialects.builder import index
from wengert.dialects.control import For, Loop
from wengert.dialects.indexing import Slice, Span, Update, along, read
from wengert.dialects.ir import Body, Extent, Op, Size, Value
from wengert.dialects.shapes import concatenate, conform, empty, product, reshape, resolve, sizes
from wengert.dialects.types import I64, DType
from wengert.passes.analysis.affine import terms_of
from wengert.passes.thresholds import thresholds


def is_ragged(value: Value, depth: int) -> bool:
    """Whether the lengths of `value` are defined inside a region at this depth."""
    sources = [extent.tensor if isinstance(extent, Extent) else extent for extent in value.extents]
    return any(isinstance(source, Value) and source.depth >= depth for source in sources)


def settled_reads(op: Loop, body: Body, carries: Sequence[Value]) -> set[Op]:
    """The reads of parts of these carries that no later iteration writes, as of `x[:i]` where the loop sets `x[i]`.

    They need no tape, since the carry still holds them when the loop ends. `body` is that of `op`, or a copy.
    """
    position, found = body.arguments[0], set[Op]()
    for carry in carries if isinstance(op, For) and not op.reverse else ():
        state, writes = body.yielded[body.arguments.index(carry) - 1], list[Update]()
        while isinstance(write := state.producer, Update):
            state, writes = write.target, [*writes, write]
        is_plain = state is carry and None not in carry.shape and all(set(w.steps) <= {None, 1} for w in writes)
        for user in carry.users if is_plain else ():
            if isinstance(user, Slice) and user.result.shape and user.parent is body:
                spans = enumerate(user.window)
                if any(all(_ends_before(span, w.starts[axis], position) for w in writes) for axis, span in spans):
                    found.add(user)
    return found


def _ends_before(span: Span, start: Value, position: Value) -> bool:
    """Whether it ends before a place that is a loop's index plus a constant."""
    ahead, gap = terms_of(start), Counter(terms_of(start, span.start))
    gap.subtract(terms_of(span.length))
    is_before = span.step in (None, 1) and gap.pop(None, 0) >= 0 and not any(gap.values())
    return is_before and ahead.pop(position, 0) == 1 and set(ahead) <= {None}


def _appended(flat: Value, *values: Value) -> Value:
    return concatenate([flat, *(reshape(value, [product(sizes(value))]) for value in values)])


class Tape:
    """The residuals of one loop, whose body is at `depth`.

    Unless the loop is `counted`, it also counts the iterations.
    """

    def __init__(self, residuals: Sequence[Value], depth: int, counted: bool) -> None:
        self.residuals = residuals
        self.counted = counted
        self.ragged = [value for value in residuals if is_ragged(value, depth)]
        extents = (extent for value in self.ragged for extent in value.extents if not isinstance(extent, int))
        self.lengths = [extent for extent in dict.fromkeys(extents) if extent not in residuals]
        """The run-time lengths of the ragged ones, but for those that are residuals themselves."""
        self.records: list[tuple[DType, list[Size]]] = []
        """The dtype and lengths of each thing of fixed shape that an iteration leaves."""
        for value in residuals:
            fixed = value not in self.ragged
            self.records.append((value.dtype, [resolve(extent) for extent in value.extents]) if fixed else (I64, []))
        self.records += [(I64, [])] * len(self.lengths)
        groups: dict[DType | int, list[int]] = {}
        for position, (dtype, lengths) in enumerate(self.records):
            is_small = isinstance(size := product(lengths), int) and size <= thresholds().scalar_sizes[0]
            groups.setdefault(dtype if is_small else position, []).append(position)
        self.groups = [] if counted else list(groups.values())
        """The positions of the records that share each flat tensor."""

    def starts(self) -> list[Value]:
        """The carries that recording adds to the loop."""
        dtypes = [value.dtype for value in self.ragged] + [self.records[group[0]][0] for group in self.groups]
        flats = [empty([index(0)], dtype) for dtype in dtypes]
        return flats if self.counted else [*flats, index(0)]

    def record(
        self, iteration: Value, values: Sequence[Value], carried: Sequence[Value]
    ) -> tuple[list[Value], list[Value]]:
        """Keep one iteration's residuals. Gives the next carries, and the rows to stack."""
        flats = iter(carried)
        following: list[Value] = []
        records: list[Value] = []
        lengths: dict[Size | Extent, Size] = {}
        for residual, value in zip(self.residuals, values, strict=True):
            if residual in self.ragged:
                flat = next(flats)
                records.append(index(sizes(flat)[0]))
                lengths.update(zip(residual.extents, sizes(value), strict=True))
                following.append(_appended(flat, value))
            else:
                records.append(value)
        records += [index(lengths[extent]) for extent in self.lengths]
        if self.counted:
            return following, records
        following += [_appended(next(flats), *(records[k] for k in group)) for group in self.groups]
        return [*following, iteration + 1], []

    def finish(self, carried: Sequence[Value], stacks: Sequence[Value], count: Size) -> tuple[Size, list[Value]]:
        """Take the loop's results. Gives how many iterations ran, and the tensors whose rows `replay` needs."""
        self._flats = carried[: len(self.ragged)]
        if self.counted:
            return count, list(stacks)
        *flats, iterations = carried[len(self.ragged) :]
        tensors: dict[int, Value] = {}
        for flat, group in zip(flats, self.groups, strict=True):
            widths = [product(self.records[position][1]) for position in group]
            rows = reshape(flat, [iterations, sum(widths)])
            for position, start, width in zip(group, accumulate([0, *widths]), widths, strict=False):
                columns = read(rows, along(rows, 1, Span(start, 1, width)))
                tensors[position] = reshape(columns, [iterations, *self.records[position][1]])
        return iterations, [tensors[position] for position in range(len(self.records))]

    def replay(self, rows: Sequence[Value]) -> Iterator[Value]:
        """One iteration's residuals."""
        records: dict[Size | Extent, Value] = dict(zip([*self.residuals, *self.lengths], rows, strict=True))
        flats = iter(self._flats)
        for residual in self.residuals:
            if residual in self.ragged:
                lengths: list[Size] = [n if isinstance(n, int) else records[n] for n in residual.extents]
                kept = read(next(flats), [Span(records[residual], 1, product(lengths))])
                yield conform(reshape(kept, lengths), residual.shape)
            else:
                yield records[residual]
