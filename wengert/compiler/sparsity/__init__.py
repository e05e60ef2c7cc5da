"""The Python side of sparse Jacobians: finding a pattern, and colouring it. Compiled code calls this."""
