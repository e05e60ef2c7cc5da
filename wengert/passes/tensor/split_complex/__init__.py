"""Replace every complex value by its real and imaginary parts. No later pass sees a complex type.

It runs before differentiation, so real reverse mode gives `df/dx + i df/dy` by itself. Regions and calls take the
two parts side by side, the real one first. What Python sees, which is the function's own arguments and results and
those of a host call, is laid out as NumPy has it: a real tensor with a last axis of 2.

`splitting` walks a function. `arithmetic` has the pair of parts, `functions` the formula for each elementwise
primitive, and `reductions` the two that are not sums.
"""

from wengert.passes.tensor.split_complex.splitting import split_complex

__all__ = ["split_complex"]
