"""The Python side of sparse Jacobians, which compiled code calls for a pattern and its colours.

`detection` finds a pattern by running a function's dependence function, `colouring` plans the sweeps that give its
entries, and `patterns` remembers both. `blocks` makes the matrix of a batch, whose pattern is known. SciPy is imported
only when one of them runs.
"""
