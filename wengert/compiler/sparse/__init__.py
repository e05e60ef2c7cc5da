"""The Python side of sparse Jacobians, which compiled code calls for a pattern and its colours.

`detection` finds a pattern by running a function's dependence function, `colouring` plans the sweeps that give its
entries, and `patterns` remembers both. SciPy is imported only when one of them runs.
"""
