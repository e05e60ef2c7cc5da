"""Running a function's syntax tree, or tracing a function that has none."""
