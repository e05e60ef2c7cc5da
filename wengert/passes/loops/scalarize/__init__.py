"""Scalarization: a small tensor becomes one value for each element, and a short loop is unrolled.

Small arrays then live in registers, the zeros and ones of identity seeds fold away, and a map's body is left as
scalar code that can run one sample in each SIMD lane. How small is small depends on how much code it would make.
Inside loops it also carries single elements of large tensors in registers, and turns cheap branches into selections.
"""

from wengert.passes.loops.scalarize.rewriting import scalarize

__all__ = ["scalarize"]
