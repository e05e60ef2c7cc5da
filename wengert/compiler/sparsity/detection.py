"""Finding a pattern with few runs of a dependence function, in memory that is linear in its entries.

A run tells 64 things apart, so a bit for each column would take `n / 64` runs. Instead the pattern is found for a few
wide blocks of columns, and the blocks are then split again and again. Blocks that share no row can use the same bits,
so a banded or a mesh-like pattern takes a few runs for each round of splitting.
"""

import os
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from wengert.compiler.sparsity.colouring import Pattern, column_colours, count_of, grouped

Masks = NDArray[np.uint64]

PARTS = 8
"""A block is split into the bits of one byte of a mask. The other bytes serve blocks of other colours."""
BYTES_PER_ENTRY = 100
"""About the most that finding and colouring an entry takes."""


def detect(spread: Callable[[Masks], Masks], columns: int) -> Pattern:
    """`spread` gives each row the bits of all the columns that it depends on."""
    reached = spread(np.ones(columns, np.uint64))
    rows = np.flatnonzero(reached)
    pattern = Pattern(rows, np.zeros_like(rows), (len(reached), min(columns, 1)))
    width = 1
    while width < columns:
        width *= PARTS
    while width > 1:
        width //= PARTS
        pattern = _split(pattern, spread, np.arange(columns) // width)
    return pattern


def _split(blocks: Pattern, spread: Callable[[Masks], Masks], parts: NDArray[np.int64]) -> Pattern:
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
    if entries * BYTES_PER_ENTRY > os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
        raise MemoryError(
            f"this sparsity pattern has {entries:,} entries or more, which will not fit in memory. Perhaps an index, "
            "a length or a trip count depends on floats, and so may be anything: then give the pattern yourself"
        )
