"""The functions of Python's own modules that the frontend stages itself. `arrays` and `transforms` have the others."""

from wengert.compiler.frontend.intrinsics import (  # noqa: F401 (they register their functions)
    builtins,
    callbacks,
    cmath,
    containers,
    conversions,
    effects,
    host_calls,
    iterators,
    logging,
    math,
    objects,
    random,
    tables,
    warnings,
)
