"""Bufferization: fused tensor code becomes loops over flat memory.

Every buffer has one owner, a region. The owner frees it after its last use, or passes it on: to an update that
writes into it, a loop that carries it, or a yield. Where a tensor is still needed, or belongs to someone else, a
copy is passed instead. So updates happen in place wherever that is safe, through any nesting of branches and loops.

A function borrows its arguments and gives away its results. A tensor crosses a region's boundary as a row-major
buffer followed by its run-time lengths.
"""

from wengert.passes.loops.bufferize.lowering import bufferize

__all__ = ["bufferize"]
