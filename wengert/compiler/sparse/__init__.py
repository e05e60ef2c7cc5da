"""SciPy's sparse matrices, as users give and get them."""
