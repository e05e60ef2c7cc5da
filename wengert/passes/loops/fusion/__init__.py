"""Fusion: large tensor ops become nests of maps over scalars, with few temporaries between them.

`products` picks the products that become calls. `loopify` makes a nest for each value worth storing, and
computes the others where they are read. `merge` then joins maps that run over the same index, level by level,
and `flatten` makes one map of a nest over short rows where it can.
"""

from wengert.dialects.functions import FuncOp
from wengert.passes.loops.fusion.flatten import Flatten
from wengert.passes.loops.fusion.loopify import Loopify
from wengert.passes.loops.fusion.merge import Merge
from wengert.passes.loops.fusion.products import Products


def fuse(source: FuncOp) -> FuncOp:
    return Flatten.run(Merge.run(Loopify.run(Products.run(source))))
