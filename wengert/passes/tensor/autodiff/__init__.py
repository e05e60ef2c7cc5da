"""Automatic differentiation.

Each derivative is written once, as a forward rule. Reverse mode is forward mode (`forward`), then a split into
the nonlinear and the linear part (`split`, `residuals`), then transposition of the linear part (`transpose`).
`expand` applies these to the transform ops.
"""
