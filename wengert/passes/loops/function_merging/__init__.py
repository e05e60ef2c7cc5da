"""Function merging: code that would be repeated becomes calls to one function.

Compile time grows with the amount of code, and LLVM's part of it faster than linearly.
"""

from wengert.passes.loops.function_merging.loop_nests import share_nests, share_twin_nests
from wengert.passes.loops.function_merging.products import share_products

__all__ = ["share_nests", "share_products", "share_twin_nests"]
