"""`check_grads`: compiled derivatives against finite differences."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from wengert.arrays import is_on_device, on_host
from wengert.compiler import trees
from wengert.compiler.api import jit, jvp, vjp

Target = Callable[..., Any]


def check_grads(
    f: Target,
    args: Sequence[Any],
    order: int = 1,
    modes: Sequence[str] = ("fwd", "rev"),
    atol: float | None = None,
    rtol: float | None = None,
    eps: float | None = None,
) -> None:
    """Compare the derivatives of `f` with finite differences, along seeded random directions.

    Args:
        f: The function to check.
        args: Its arguments, in a tuple or a list. All the floats and complex numbers in them are varied.
        order: The highest order of derivative to check.
        modes: `"fwd"`, `"rev"` or both. At higher orders, every combination of these is checked.
        atol: The absolute tolerance. By default 1e-6, or 1e-2 if an argument has single precision.
        rtol: The relative tolerance, with the same default.
        eps: The step of the differences, relative to each argument's largest element. By default 1e-4, or 1e-2 if an
            argument has single precision.

    Raises:
        `AssertionError` if a derivative disagrees. The message names the mode.

    Example:
        wg.check_grads(lambda x: x * np.sin(x), (0.5,))
    """
    if order < 1 or not modes or not set(modes) <= {"fwd", "rev"}:
        raise ValueError(f"expected an order of at least 1 and modes among 'fwd' and 'rev', got {order} and {modes}")
    if not isinstance(args, Sequence):
        raise TypeError("args must be a tuple of the arguments, as in wg.check_grads(f, (x,))")
    leaves, tree = trees.flatten(tuple(args))
    device = "cuda" if any(map(is_on_device, leaves)) else None  # the comparisons are made on the host
    floats = tuple(on_host(leaf) for leaf in leaves if _is_float(leaf))
    if not floats:
        raise TypeError("check_grads needs an argument that is a float or an array of floats")
    single = any(np.real(np.asarray(leaf)).dtype == np.float32 for leaf in floats)
    step, tolerance = (1e-2, 1e-2) if single else (1e-4, 1e-6)
    checker = _Checker(modes, eps or step, tolerance if atol is None else atol, tolerance if rtol is None else rtol)
    fixed = tree.build(_Hole if _is_float(leaf) else leaf for leaf in leaves)
    checker.check(partial(_of_floats, jit(f, device=device), fixed), floats, order, "")


class _Hole:
    """Marks where a float goes among the arguments."""


def _is_float(leaf: Any) -> bool:
    return isinstance(leaf, float | complex) or getattr(getattr(leaf, "dtype", None), "kind", "") in ("f", "c")


def _of_floats(f: Target, fixed: Any, *floats: Any) -> Any:
    """`f` as a function from its float arguments to its float results.

    The frontend runs Wengert's own functions as they are, so `f` must be a compiled one, which it stages.
    """
    rest = iter(floats)
    result = f(*trees.map_leaves(lambda leaf: next(rest) if leaf is _Hole else leaf, fixed))
    return tuple(leaf for leaf in trees.flatten(result)[0] if _is_float(leaf))


def _pushed(f: Target, tangents: Any, *point: Any) -> Any:
    return jvp(f, point, tangents)[1]


def _pulled(f: Target, cotangents: Any, *point: Any) -> Any:
    return vjp(f, *point)[1](cotangents)


def _inner(a: Sequence[Any], b: Sequence[Any]) -> float:
    return sum(float(np.vdot(x, y).real) for x, y in zip(a, b, strict=True))


class _Checker:
    def __init__(self, modes: Sequence[str], step: float, atol: float, rtol: float) -> None:
        self.modes, self.step, self.atol, self.rtol = modes, step, atol, rtol
        self.random = np.random.default_rng(0)

    def direction(self, values: Sequence[Any]) -> tuple[Any, ...]:
        def like(x: Any) -> Any:
            draw = partial(self.random.standard_normal, x.shape)
            return np.asarray(draw() + 1j * draw() if x.dtype.kind == "c" else draw(), x.dtype)

        return tuple(like(np.asarray(x)) for x in values)

    def derivatives(self, f: Target, point: Sequence[Any], direction: Sequence[Any]) -> list[Any]:
        """Central differences, extrapolated to fourth order."""

        def central(h: float) -> list[Any]:
            up, down = (jit(f)(*(x + s * v for x, v in zip(point, direction, strict=True))) for s in (h, -h))
            return [(a - b) / (2 * h) for a, b in zip(up, down, strict=True)]

        pairs = zip(central(self.step), central(self.step / 2), strict=True)
        return [(4 * fine - coarse) / 3 for coarse, fine in pairs]

    def compare(self, actual: Any, desired: Any, name: str) -> None:
        message = f"{name} mode disagrees with finite differences"
        np.testing.assert_allclose(actual, desired, self.rtol, self.atol, equal_nan=False, err_msg=message)

    def check(self, f: Target, point: tuple[Any, ...], order: int, inner: str) -> None:
        scales = [float(np.max(np.abs(x), initial=0)) or 1.0 for x in point]
        tangents = tuple(v * scale for v, scale in zip(self.direction(point), scales, strict=True))
        expected = self.derivatives(f, point, tangents)
        cotangents = self.direction(expected)
        for mode in self.modes:
            if mode == "fwd":
                name, derivative = f"forward{inner}", partial(_pushed, f, tangents)
                for actual, desired in zip(jit(derivative)(*point), expected, strict=True):
                    self.compare(actual, desired, name)
            else:
                name, derivative = f"reverse{inner}", partial(_pulled, f, cotangents)
                self.compare(_inner(jit(derivative)(*point), tangents), _inner(cotangents, expected), name)
            if order > 1:
                self.check(derivative, point, order - 1, f" over {name}")
