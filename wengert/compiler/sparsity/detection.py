"""Finding a pattern with few runs of a dependence function, in memory that is linear in its entries.

A run tells 64 things apart, so a bit for each column would take `n / 64` runs. Instead the pattern is found for a few
wide blocks of columns, and the blocks are then split again and again. Blocks that share no row can use the same bits,
so a banded or a mesh-like pattern takes a few runs for each round of splitting. A long row would keep all its blocks
apart, so such rows are set aside, and are found as the columns of the transpose.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from wengert.compiler.sparsity.colouring import Pattern, column_colours, count_of, grouped, long_rows
from wengert.runtime import system

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Masks = NDArray[np.uint64]
Spread = Callable[[Masks], Masks]
"""Gives each row the bits of all the columns that it depends on."""

PARTS = 8
"""A block is split into the bits of one byte of a mask. The other bytes serve blocks of other colours."""
BYTES_PER_ENTRY = 100
"""About the most that finding and colouring an entry takes."""
MOST_RUNS = 32
MOST_MASKS = 2**24
"""A round that exceeds both, in its runs and in the masks that they move, is worth compiling the transpose for."""


def detect(spread: Spread, columns: int, transposed: Callable[[], Spread | None] = lambda: None) -> Pattern:
    """`transposed` makes the like of `spread` for the transpose, if there can be one."""
    reached = spread(np.ones(columns, np.uint64))
    rows = np.flatnonzero(reached)
    pattern = Pattern(rows, np.zeros_like(rows), (len(reached), min(columns, 1)))
    width, aside = 1, []
    while width < columns:
        width *= PARTS
    while width > 1:
        runs = int(np.bincount(pattern.rows).max(initial=0)) // 8
        if runs > MOST_RUNS and runs * (len(reached) + columns) > MOST_MASKS:
            is_long = long_rows(pattern, 1)[0]
            back = transposed() if is_long.any() else None
            if back is not None and _is_as_sharp(back, pattern, is_long, np.arange(columns) // width):
                aside.append(_by_transpose(back, is_long, columns))
                pattern = pattern.where(~is_long[pattern.rows])
        width //= PARTS
        pattern = _split(pattern, spread, np.arange(columns) // width)
    if aside:
        whole = sum(aside, pattern.matrix())
        return Pattern.of(whole.indptr, whole.indices, pattern.shape)
    return pattern


def _is_as_sharp(back: Spread, blocks: Pattern, is_long: NDArray[np.bool_], block_of: NDArray[np.int64]) -> bool:
    """Whether it keeps a sample of the long rows to their blocks. In reverse, a loop that may end early mixes more."""
    rows = np.flatnonzero(is_long)
    sample = rows[:: -(-len(rows) // 64)]
    masks, allowed = np.zeros(len(is_long), np.uint64), np.zeros(blocks.shape[1], np.uint64)
    masks[sample] = 1 << np.arange(len(sample), dtype=np.uint64)
    np.bitwise_or.at(allowed, blocks.columns, masks[blocks.rows])
    return not np.any(back(masks) & ~allowed[block_of])


def _by_transpose(back: Spread, is_wanted: NDArray[np.bool_], columns: int) -> "csr_array":
    """The pattern with only these rows."""
    rows = np.flatnonzero(is_wanted)

    def spread(masks: Masks) -> Masks:
        padded = np.zeros(len(is_wanted), np.uint64)
        padded[rows] = masks
        return back(padded)

    found = detect(spread, len(rows))
    return Pattern(found.rows, rows[found.columns], (columns, len(is_wanted))).matrix().T.tocsr()


def _split(blocks: Pattern, spread: Spread, parts: NDArray[np.int64]) -> Pattern:
    """The pattern of the blocks' parts. `parts` has the part that each column is in."""
    colours = column_colours(blocks)
    runs, byte = np.divmod(colours, 8)
    own_run, own_bit = runs[parts // PARTS], (1 << (8 * byte[parts // PARTS] + parts % PARTS)).view(np.uint64)
    starts, order = grouped(runs[blocks.columns], count_of(runs))
    found = np.empty(len(order), np.uint8)
    for run in range(count_of(runs)):
        entries = order[starts[run] : starts[run + 1]]
        reached = spread(own_bit * (own_run == run)).view(np.uint8).reshape(-1, 8)
        found[entries] = reached[blocks.rows[entries], byte[blocks.columns[entries]]]
    _require_room(int(np.bitwise_count(found).sum()))
    entries, bits = np.divmod(np.flatnonzero(np.unpackbits(found, bitorder="little")), PARTS)
    return Pattern(blocks.rows[entries], blocks.columns[entries] * PARTS + bits, (blocks.shape[0], int(parts[-1]) + 1))


def _require_room(entries: int) -> None:
    if entries * BYTES_PER_ENTRY > system.physical_memory():
        raise MemoryError(
            f"this sparsity pattern has {entries:,} entries or more, which will not fit in memory. Perhaps an index, "
            "a length or a trip count depends on floats, and so may be anything: then give the pattern yourself"
        )
