"""Wengert compiles ordinary Python and NumPy functions, and their derivatives, to native code."""

from wengert.compiler.api import (
    batched_jacobian,
    grad,
    hessian,
    hvp,
    jacfwd,
    jacobian,
    jacrev,
    jit,
    jvp,
    linearize,
    stop_gradient,
    value_and_grad,
    vjp,
    vmap,
)
from wengert.compiler.function import Spec
from wengert.errors import CompileError

__all__ = [
    "CompileError",
    "Spec",
    "batched_jacobian",
    "grad",
    "hessian",
    "hvp",
    "jacfwd",
    "jacobian",
    "jacrev",
    "jit",
    "jvp",
    "linearize",
    "stop_gradient",
    "value_and_grad",
    "vjp",
    "vmap",
]
