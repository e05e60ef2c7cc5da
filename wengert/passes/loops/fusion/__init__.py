"""Fusion: large tensor ops become loop nests of maps over scalars, with few temporaries between them.

`layout` moves transposes out of the way. `products` tiles the large products, or leaves them to BLAS. `loopify` makes a
loop nest for each value worth storing, and computes the others where they are read. `merge` then fuses maps that run
over the same index, level by level, and `flatten` collapses a loop nest over short rows into one map.
"""

from wengert.dialects.functions import FuncOp
from wengert.passes.loops.fusion.flatten import Flatten
from wengert.passes.loops.fusion.layout import KeepLayout
from wengert.passes.loops.fusion.loopify import Loopify
from wengert.passes.loops.fusion.merge import Merge
from wengert.passes.loops.fusion.products import Products


def fuse(source: FuncOp) -> FuncOp:
    return Flatten.run(Merge.run(Loopify.run(Products.run(KeepLayout.run(source)))))
