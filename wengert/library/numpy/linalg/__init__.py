"""`np.linalg`: it checks its arguments, maps `library.linalg` over stacks, and raises."""

from wengert.library.numpy.linalg import functions, norms, tensors  # noqa: F401 (they register their functions)
