"""A function's dependence function, which says which elements of its first argument can reach which of its results.

Each float that depends on that argument becomes a 64-bit mask, and arithmetic becomes OR. A bit that is set in an
element of the argument is then set in every element of the results that it can change, whatever the other floats are
and whichever way the branches on them go. Integers and booleans are computed as the function computes them.

`knowledge` sorts the values, `masks` has the rule for each op, and `walk` those for branches, loops and checks.
`requirements` keeps an arm that the function would never take inside its arrays.
"""

from wengert.passes.tensor.sparsity.walk import dependence

__all__ = ["dependence"]
