"""Passes that trade a call for code. Compiling takes time in proportion to the code, and LLVM's grows faster still."""

from wengert.passes.loops.function_merging.nests import share_nests, share_twin_nests
from wengert.passes.loops.function_merging.products import share_products

__all__ = ["share_nests", "share_products", "share_twin_nests"]
