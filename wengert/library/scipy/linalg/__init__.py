"""`scipy.linalg`: it checks its arguments, maps `library.linalg` over stacks, and raises."""

from wengert.library.scipy.linalg import functions, matrix_equations, matrix_functions, riccati, special_matrices  # noqa: F401 (they register their functions)
