"""The public transforms. Each checks its options and gives a compiled `Function`, or calls one."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from wengert.compiler import transforms
from wengert.compiler.black_box import BlackBox
from wengert.compiler.differences import SIGNS
from wengert.compiler.function import Function
from wengert.compiler.sparse.matrices import GivenPattern
from wengert.compiler.transforms import Axes, Transform

Target = Callable[..., Any]
Argnums = int | Sequence[int] | None


def _apply(f: Target | None, transform: Transform, kind: type[Function] = Function) -> Any:
    """With no function yet, the call was a decorator with options."""
    return (lambda function: kind(function, transform)) if f is None else kind(f, transform)


def _positions(numbers: int | Iterable[int]) -> tuple[int, ...]:
    return tuple(map(operator.index, numbers)) if isinstance(numbers, Iterable) else (operator.index(numbers),)


def _argnums(argnums: Argnums) -> int | tuple[int, ...] | None:
    if argnums is None:
        return None
    return _positions(argnums) if isinstance(argnums, Iterable) else operator.index(argnums)


def jit(
    f: Target | None = None,
    *,
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
    device: str | None = None,
) -> Any:
    """`f`, compiled. It is specialised on the values of the static arguments.

    By default it runs where its arrays are. With `device="cuda"`, NumPy's arrays are copied to the GPU and back.
    """
    if device not in (None, "cpu", "cuda"):
        raise ValueError(f"device must be None, 'cpu' or 'cuda', not {device!r}")
    names = (static_argnames,) if isinstance(static_argnames, str) else tuple(static_argnames)
    return _apply(f, transforms.Jit(_positions(static_argnums), names, device))


def grad(f: Target | None = None, argnums: Argnums = None, has_aux: bool = False, holomorphic: bool = False) -> Any:
    """The gradient of a scalar function by the arguments at `argnums`, by default the first.

    With `has_aux`, `f` gives `(y, aux)`, and the result is `(gradient, aux)`. By `z = x + iy` the gradient is
    `df/dx + i df/dy`. `holomorphic` promises that a complex `f` has a complex derivative, and gives that.
    """
    return _apply(f, transforms.Grad(_argnums(argnums), has_aux, holomorphic=holomorphic))


def value_and_grad(
    f: Target | None = None, argnums: Argnums = None, has_aux: bool = False, holomorphic: bool = False
) -> Any:
    """`(y, gradient)`, or with `has_aux`, `((y, aux), gradient)`."""
    return _apply(f, transforms.Grad(_argnums(argnums), has_aux, primal=True, holomorphic=holomorphic))


def jacfwd(
    f: Target | None = None,
    argnums: Argnums = None,
    has_aux: bool = False,
    holomorphic: bool = False,
    *,
    primal: bool = False,
) -> Any:
    """The Jacobian by forward mode, of shape `out + in`. With `primal`, `(y, J)` from one evaluation of `f`."""
    return _apply(f, transforms.Jacobian(_argnums(argnums), has_aux, primal, "forward", holomorphic=holomorphic))


def jacrev(
    f: Target | None = None,
    argnums: Argnums = None,
    has_aux: bool = False,
    holomorphic: bool = False,
    *,
    primal: bool = False,
) -> Any:
    """The Jacobian by reverse mode. See `jacfwd`."""
    return _apply(f, transforms.Jacobian(_argnums(argnums), has_aux, primal, "reverse", holomorphic=holomorphic))


def jacobian(
    f: Target | None = None,
    argnums: Argnums = None,
    has_aux: bool = False,
    holomorphic: bool = False,
    *,
    primal: bool = False,
) -> Any:
    """The Jacobian by whichever mode needs fewer sweeps. See `jacfwd`."""
    return _apply(f, transforms.Jacobian(_argnums(argnums), has_aux, primal, holomorphic=holomorphic))


def hessian(
    f: Target | None = None,
    argnums: Argnums = None,
    has_aux: bool = False,
    holomorphic: bool = False,
    *,
    primal: bool = False,
) -> Any:
    """Second derivatives, of shape `out + in + in`. With `primal`, `(y, H)` from one evaluation of `f`."""
    return _apply(f, transforms.Hessian(_argnums(argnums), has_aux, primal, holomorphic=holomorphic))


def hvp(f: Target | None = None) -> Any:
    """`g(x, v, *args)`: the Hessian of `f(x, *args)` times `v`, as SciPy's `hessp` wants it."""
    return _apply(f, transforms.Hvp())


def vmap(f: Target | None = None, in_axes: Any = 0, out_axes: Any = 0) -> Any:
    """What a Python loop over an axis of the arguments would give. An axis of `None` shares an argument."""
    return _apply(f, transforms.Vmap(Axes(in_axes), Axes(out_axes)))


def batched_jacobian(
    f: Target | None = None,
    *,
    batch_axis: int = 0,
    in_axes: Any = None,
    primal: bool = False,
    mode: str = "auto",
    chunk: int | None = None,
    vectorized: bool = False,
    sparse: bool = False,
    holomorphic: bool = False,
) -> Any:
    """`g(x, *args)`: the Jacobian of `f(sample, *args)` for each sample of `x`, or with `primal`, `(y, J)`.

    The batch axis, 0 or -1, stays where it is. The extra arguments are shared, unless `in_axes` gives each an axis.
    `mode` is `auto`, `forward`, `reverse`, `central_diff` or `forward_diff`, and `chunk` bounds the directions in one
    sweep. With `vectorized`, `f` takes the whole batch; in a `_diff` mode it is then called once, uncompiled. With
    `sparse`, `J` is the `scipy.sparse.csr_array` of `y.ravel()` by `x.ravel()`.
    """
    if batch_axis not in (0, -1):
        raise ValueError(f"batch_axis must be 0 or -1, not {batch_axis!r}")
    if mode not in (modes := ("auto", "forward", "reverse", *SIGNS)):
        raise ValueError(f"mode must be one of {', '.join(map(repr, modes))}, not {mode!r}")
    if holomorphic and mode in SIGNS:
        raise ValueError(f"mode={mode!r} takes differences along real floats, so it cannot have holomorphic=True")
    if chunk is not None and operator.index(chunk) < 1:
        raise ValueError(f"chunk must be None or at least 1, not {chunk!r}")
    chunk = chunk and operator.index(chunk)
    per_sample = transforms.Jacobian(primal=primal, mode=mode, chunk=chunk, holomorphic=holomorphic)
    options = transforms.BatchedJacobian(per_sample, operator.index(batch_axis), Axes(in_axes), vectorized, sparse)
    return _apply(f, options, BlackBox if vectorized and mode in SIGNS else Function)


def sparsity(f: Target, /, *args: Any, **kwargs: Any) -> Any:
    """Where the Jacobian of `f` by its first argument may be non-zero, as a boolean `scipy.sparse.csr_array`.

    It holds for any floats and every branch on them, with the integers and booleans that `f` is given.
    """
    return Function(f, transforms.Sparsity())(*args, **kwargs)


def sparse_jacobian(
    f: Target | None = None, argnums: int | None = None, *, pattern: Any = None, primal: bool = False
) -> Any:
    """The Jacobian of the ravelled result by one ravelled argument, as a `scipy.sparse.csr_array`.

    A `pattern`, sparse or dense, stands in for that of `sparsity`, and must cover every non-zero. With `primal`,
    `(y, J)` from one evaluation of `f`.
    """
    return _apply(f, _sparse(transforms.SparseJacobian, argnums, pattern, primal))


def sparse_hessian(
    f: Target | None = None, argnums: int | None = None, *, pattern: Any = None, primal: bool = False
) -> Any:
    """The Hessian of a scalar function, as a `scipy.sparse.csr_array`. See `sparse_jacobian`."""
    return _apply(f, _sparse(transforms.SparseHessian, argnums, pattern, primal))


def _sparse(kind: type[transforms.Sparse], argnums: int | None, pattern: Any, primal: bool) -> Transform:
    if isinstance(argnums, Iterable):
        raise TypeError(f"a sparse matrix is by one argument, so argnums must be an int, not {argnums!r}")
    return kind(_argnums(argnums), primal=primal, pattern=None if pattern is None else GivenPattern.of(pattern))


def jvp(f: Target, primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False) -> Any:
    """`(y, dy)`: the value of `f` at `primals`, and its derivative along `tangents`."""
    return Function(f, transforms.Jvp(has_aux))(primals, tangents)


def vjp(f: Target, *primals: Any, has_aux: bool = False) -> Any:
    """`(y, pullback)`. `pullback(cotangent)` gives one cotangent for each primal, and never runs `f` again."""
    return Function(f, transforms.Linearize(transposed=True, has_aux=has_aux))(*primals)


def linearize(f: Target, *primals: Any, has_aux: bool = False) -> Any:
    """`(y, push)`. `push(*tangents)` is the derivative along them, and never runs `f` again."""
    return Function(f, transforms.Linearize(has_aux=has_aux))(*primals)


def stop_gradient(x: Any) -> Any:
    """`x`, which derivatives treat as a constant."""
    return x
