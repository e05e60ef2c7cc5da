"""NumPy's core on staged arrays: the few operations that build IR directly. `wengert.library` composes the rest."""

from wengert.compiler.frontend.arrays import creation, indexing, linalg, products, reductions, shapes, ufuncs

__all__ = ["creation", "indexing", "linalg", "products", "reductions", "shapes", "ufuncs"]
