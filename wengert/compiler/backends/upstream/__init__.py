"""The loop stage in MLIR's own dialects: arith, math, scf, memref, vector and func, with `cf.assert` for a check.

It is written as text, because xDSL's definitions of those dialects cannot compare, select or convert vectors.

Functions keep their signatures, except that integers are signless and a buffer of booleans holds bytes. A failed check
aborts. The elementary functions become ops of `math`, so they round as the tool that lowers those decides. For
Wengert's own bits, run `lower-math` first.
"""

from collections.abc import Sequence

from wengert.compiler.backends.upstream.legalize import legalize
from wengert.compiler.backends.upstream.writer import ModuleWriter
from wengert.dialects.functions import FuncOp, reachable


def generate(roots: Sequence[FuncOp]) -> str:
    """A module in which these functions are public, and those that they call are private."""
    public, writer = list(map(legalize, roots)), ModuleWriter()
    for function in reachable(public):
        writer.function(function, function in public)
    return str(writer)
