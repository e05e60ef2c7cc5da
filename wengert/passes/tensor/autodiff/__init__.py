"""Automatic differentiation.

Each derivative is written once, as a forward rule. Reverse mode is three steps: forward mode (`forward`, `jvp_rules`),
partial evaluation into a known and a linear part (`split`, `lengths`, `tapes`), and transposition of the linear part
(`transpose`, `transpose_rules`). `expand` applies these to the transform ops.
"""
