"""Wengert beside JAX, and how its costs scale. Run `python -m benchmarks [NAME ...]`."""
