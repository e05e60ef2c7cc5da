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
    sparse_hessian,
    sparse_jacobian,
    sparsity,
    stop_gradient,
    value_and_grad,
    vjp,
    vmap,
)
from wengert.compiler.bridges.jax import to_jax
from wengert.compiler.bridges.torch import to_torch
from wengert.compiler.checking import check_grads
from wengert.compiler.custom import checkpoint, custom_jvp, custom_vjp
from wengert.compiler.function import Spec
from wengert.compiler.interop import callback, overload
from wengert.compiler.solvers import covariance, least_squares, minimize, root
from wengert.errors import CompileError
from wengert.library.solvers.results import Solution, Status

__all__ = [
    "CompileError",
    "Solution",
    "Spec",
    "Status",
    "batched_jacobian",
    "callback",
    "check_grads",
    "checkpoint",
    "covariance",
    "custom_jvp",
    "custom_vjp",
    "grad",
    "hessian",
    "hvp",
    "jacfwd",
    "jacobian",
    "jacrev",
    "jit",
    "jvp",
    "least_squares",
    "linearize",
    "minimize",
    "overload",
    "root",
    "sparse_hessian",
    "sparse_jacobian",
    "sparsity",
    "stop_gradient",
    "to_jax",
    "to_torch",
    "value_and_grad",
    "vjp",
    "vmap",
]
