"""Running a program on a GPU, through CuPy. Nothing here imports CuPy before a program needs it."""
