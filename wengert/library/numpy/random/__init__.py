"""`numpy.random`. Compiled code draws the numbers that NumPy would, and leaves its generators in the same states.

generator, legacy    `Generator`, and `RandomState` with the module's own functions
distributions        the methods that those two share
bit_generators       a state as an array, and the seeds that make one
states               what runs in Python: packing a state, seeding, and any draw that has no native form
"""

from wengert.library.numpy.random import generator, legacy  # noqa: F401 (they register their functions)
