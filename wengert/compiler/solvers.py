"""The public solvers. Each checks its options, and has `library.solvers` compiled around the user's function."""

from collections.abc import Callable, Sequence
from typing import Any

from wengert.compiler.function import Function, staged_call
from wengert.compiler.transforms import Driven
from wengert.library import solvers
from wengert.library.solvers import losses
from wengert.library.solvers.results import Solution, Status


def root(
    f: Callable[..., Any],
    x0: Any,
    args: Any = (),
    *,
    tol: float | None = None,
    max_iter: int = 100,
    line_search: bool = True,
    sparse: bool = False,
    backward: str = "implicit",
) -> Solution:
    """Solve `f(x, *args) = 0` by Newton's method, from `x0`: a scalar, an array or a nest of them.

    It stops at `max(abs(f)) <= tol`, or when the step is lost in rounding. `backward` is `implicit` or `unroll`.
    """
    _choose("backward", backward, ("implicit", "unroll"))
    flags = _flags(line_search=line_search, sparse=sparse)
    return _solve(solvers.root, f, x0, args, tol=tol, max_iter=max_iter, backward=backward, **flags)


def least_squares(
    residual: Callable[..., Any],
    x0: Any,
    args: Any = (),
    *,
    method: str = "lm",
    loss: str | Callable[..., Any] = "linear",
    f_scale: float = 1.0,
    tol: float | None = None,
    max_iter: int = 100,
    sparse: bool = False,
    backward: str = "implicit",
    detach: str = "none",
    backward_steps: int = 5,
    epsilon: float | None = None,
) -> Solution:
    """Minimise half the sum of the squares of `residual(x, *args)`, or of a robust `loss` of them, from `x0`.

    `method` is `lm` (Levenberg-Marquardt) or `gn` (Gauss-Newton). It stops at a relative step of `tol`.

    `backward` says how the solution is differentiated: `implicit` is exact, `unroll` goes through every step,
    `truncated` through the last `backward_steps`, and `dlm` solves again with the cost tilted by `epsilon`.
    `detach` makes the first three cheaper and approximate, by holding the `hessian` or the `jacobian` constant.
    """
    _choose("method", method, ("lm", "gn"))
    _choose("backward", backward, ("implicit", "unroll", "truncated", "dlm"))
    _choose("detach", detach, ("none",) if backward == "dlm" else ("none", "hessian", "jacobian"))
    if not callable(loss):
        _choose("loss", loss, losses.NAMES)
    choices = {"method": method, "loss": loss, "backward": backward, "detach": detach, **_flags(sparse=sparse)}
    numbers = {"f_scale": f_scale, "tol": tol, "max_iter": max_iter, "backward_steps": backward_steps}
    return _solve(solvers.least_squares, residual, x0, args, epsilon=epsilon, **choices, **numbers)


def _choose(name: str, given: object, allowed: Sequence[str]) -> None:
    if not (isinstance(given, str) and given in allowed):
        raise ValueError(f"{name} must be {' or '.join(map(repr, allowed))}, not {given!r}")


def _flags(**given: object) -> dict[str, bool]:
    return {name: bool(value) for name, value in given.items()}


def _solve(solver: Callable[..., Solution], f: Callable[..., Any], x0: Any, args: Any, **options: Any) -> Solution:
    result = Function(f, Driven(solver))(x0, args if isinstance(args, tuple) else (args,), **options)
    return result if staged_call.get() else result._replace(status=Status(int(result.status)))
