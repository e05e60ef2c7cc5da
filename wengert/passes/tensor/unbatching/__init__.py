"""Unbatching, the inverse of batching: prove that a function keeps the samples of a batch apart, and run it on one.

A `wg.vectorized` becomes two copies of its region. The *whole* copy stays in its place. Only its effects and its
shared values are used, so dead code elimination leaves little of it, and it fails and prints just as the function
does. The copy for one sample replaces each `wg.sample`.

`copies` is the pass. `analysis` is the proof, with its states in `axes`, its rules for single ops in `rules`, and
special cases in `idioms` and `terms`. `whole` and `sample` make the two copies.
"""

from wengert.passes.tensor.unbatching.copies import Unbatching, unbatch

__all__ = ["Unbatching", "unbatch"]
