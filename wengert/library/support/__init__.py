"""What the rest of the library is written with. Nothing here stands for a function of NumPy's or SciPy's."""
