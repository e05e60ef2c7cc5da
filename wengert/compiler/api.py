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
    try:
        return _positions(argnums) if isinstance(argnums, Iterable) else operator.index(argnums)
    except TypeError:
        raise TypeError("argnums takes positions. The point goes in a second call, as in wg.grad(f)(x)") from None


def jit(
    f: Target | None = None,
    *,
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
    device: str | None = None,
) -> Any:
    """Compile `f` to native code.

    The first call compiles. Later calls with the same shapes and dtypes reuse that code.

    Args:
        f: The function to compile.
        static_argnums: The positions of arguments to treat as constants. Each new value of one compiles again. This is
            seldom needed: an int that decides a shape or an axis is made a constant anyway.
        static_argnames: The same, by name.
        device: `"cpu"` or `"cuda"`. By default the code runs where its arrays are. With `"cuda"`, NumPy's arrays are
            copied to the GPU and back.

    Returns:
        A compiled function with the arguments and results of `f`.

    Example:
        @wg.jit
        def halvings(x):
            count = 0
            while x > 1:
                x, count = x / 2, count + 1
            return count

        assert halvings(1000.0) == 10
    """
    if device not in (None, "cpu", "cuda"):
        raise ValueError(f"device must be None, 'cpu' or 'cuda', not {device!r}")
    names = (static_argnames,) if isinstance(static_argnames, str) else tuple(static_argnames)
    return _apply(f, transforms.Jit(_positions(static_argnums), names, device))


def grad(f: Target | None = None, argnums: Argnums = None, has_aux: bool = False, holomorphic: bool = False) -> Any:
    """The gradient of a function that returns one float, by reverse mode.

    The gradient by a complex `z = x + iy` is `df/dx + i df/dy`, so subtracting it descends.

    Args:
        f: The function to differentiate.
        argnums: The position of the argument to differentiate by, by default the first. A sequence of positions gives
            a tuple of gradients.
        has_aux: Whether `f` returns `(y, aux)`. Only `y` is differentiated, and the result is `(gradient, aux)`.
        holomorphic: A promise that `f`, from complex numbers to a complex number, has a complex derivative. The result
            is then `f'(z)`. The promise is not checked.

    Returns:
        A compiled function with the arguments of `f`. The gradient has its argument's structure, shapes and dtypes.

    Example:
        def energy(x, stiffness):
            return stiffness * np.sum(x**2)

        by_x, by_stiffness = wg.grad(energy, argnums=(0, 1))(np.array([1.0, 2.0]), 3.0)
        assert np.allclose(by_x, [6, 12]) and by_stiffness == 5
    """
    return _apply(f, transforms.Grad(_argnums(argnums), has_aux, holomorphic=holomorphic))


def value_and_grad(
    f: Target | None = None, argnums: Argnums = None, has_aux: bool = False, holomorphic: bool = False
) -> Any:
    """The value of a function that returns one float, and its gradient, from one evaluation.

    Args:
        f: The function to differentiate.
        argnums: The position of the argument to differentiate by, by default the first. A sequence of positions gives
            a tuple of gradients.
        has_aux: Whether `f` returns `(y, aux)`. Only `y` is differentiated, and the result is `((y, aux), gradient)`.
        holomorphic: A promise that `f` has a complex derivative, as in `grad`.

    Returns:
        A compiled function with the arguments of `f`, which returns `(y, gradient)`.

    Example:
        assert wg.value_and_grad(lambda x: x**3)(2.0) == (8, 12)
    """
    return _apply(f, transforms.Grad(_argnums(argnums), has_aux, primal=True, holomorphic=holomorphic))


def jacfwd(
    f: Target | None = None,
    argnums: Argnums = None,
    has_aux: bool = False,
    holomorphic: bool = False,
    *,
    primal: bool = False,
) -> Any:
    """The Jacobian by forward mode, whose cost grows with the number of elements in the argument.

    Args:
        f: The function to differentiate.
        argnums: The position of the argument to differentiate by, by default the first. A sequence of positions gives
            a tuple of Jacobians.
        has_aux: Whether `f` returns `(y, aux)`. Only `y` is differentiated, and `aux` is passed on as in `grad`.
        holomorphic: A promise that `f`, from complex numbers to complex numbers, has a complex derivative.
        primal: Whether to return `(y, J)`, from one evaluation of `f`. With `has_aux` that is `((y, aux), J)`.

    Returns:
        A compiled function with the arguments of `f`. Its Jacobian `J` has shape `y.shape + x.shape`. For pytrees, `J`
        has the structure of `y`, with the structure of `x` at each leaf.

    Example:
        y, J = wg.jacfwd(lambda t: np.array([t, t**2, t**3]), primal=True)(2.0)
        assert np.allclose(y, [2, 4, 8]) and np.allclose(J, [1, 4, 12])
    """
    return _apply(f, transforms.Jacobian(_argnums(argnums), has_aux, primal, "forward", holomorphic=holomorphic))


def jacrev(
    f: Target | None = None,
    argnums: Argnums = None,
    has_aux: bool = False,
    holomorphic: bool = False,
    *,
    primal: bool = False,
) -> Any:
    """The Jacobian by reverse mode, whose cost grows with the number of elements in the result.

    Args:
        f: The function to differentiate.
        argnums: The position of the argument to differentiate by, by default the first. A sequence of positions gives
            a tuple of Jacobians.
        has_aux: Whether `f` returns `(y, aux)`. Only `y` is differentiated, and `aux` is passed on as in `grad`.
        holomorphic: A promise that `f`, from complex numbers to complex numbers, has a complex derivative.
        primal: Whether to return `(y, J)`, from one evaluation of `f`. With `has_aux` that is `((y, aux), J)`.

    Returns:
        A compiled function with the arguments of `f`. Its Jacobian `J` is laid out as that of `jacfwd`.

    Example:
        J = wg.jacrev(lambda x: np.array([np.sum(x), x @ x]))(np.array([1.0, 2.0, 3.0]))
        assert np.allclose(J, [[1, 1, 1], [2, 4, 6]])
    """
    return _apply(f, transforms.Jacobian(_argnums(argnums), has_aux, primal, "reverse", holomorphic=holomorphic))


def jacobian(
    f: Target | None = None,
    argnums: Argnums = None,
    has_aux: bool = False,
    holomorphic: bool = False,
    *,
    primal: bool = False,
) -> Any:
    """The Jacobian by reverse mode if the result has fewer elements than the argument, and else by forward mode.

    Args:
        f: The function to differentiate.
        argnums: The position of the argument to differentiate by, by default the first. A sequence of positions gives
            a tuple of Jacobians.
        has_aux: Whether `f` returns `(y, aux)`. Only `y` is differentiated, and `aux` is passed on as in `grad`.
        holomorphic: A promise that `f`, from complex numbers to complex numbers, has a complex derivative.
        primal: Whether to return `(y, J)`, from one evaluation of `f`. With `has_aux` that is `((y, aux), J)`.

    Returns:
        A compiled function with the arguments of `f`. Its Jacobian `J` is laid out as that of `jacfwd`.

    Example:
        J = wg.jacobian(lambda t, y: t * y**2, argnums=1)(0.5, np.array([1.0, 3.0]))
        assert np.allclose(J, [[1, 0], [0, 3]])
    """
    return _apply(f, transforms.Jacobian(_argnums(argnums), has_aux, primal, holomorphic=holomorphic))


def hessian(
    f: Target | None = None,
    argnums: Argnums = None,
    has_aux: bool = False,
    holomorphic: bool = False,
    *,
    primal: bool = False,
) -> Any:
    """All the second derivatives of a function.

    Args:
        f: The function to differentiate. Its result need not be a scalar.
        argnums: The position of the argument to differentiate by, by default the first. With a sequence of positions,
            `H[i][j]` is the block of the `i`th and the `j`th of them.
        has_aux: Whether `f` returns `(y, aux)`. Only `y` is differentiated, and `aux` is passed on as in `grad`.
        holomorphic: A promise that `f`, from complex numbers to complex numbers, has a complex derivative.
        primal: Whether to return `(y, H)`, from one evaluation of `f`. With `has_aux` that is `((y, aux), H)`.

    Returns:
        A compiled function with the arguments of `f`. Its Hessian `H` has shape `y.shape + x.shape + x.shape`.

    Example:
        H = wg.hessian(lambda x: x[0] ** 2 * x[1])(np.array([1.0, 3.0]))
        assert np.allclose(H, [[6, 2], [2, 0]])
    """
    return _apply(f, transforms.Hessian(_argnums(argnums), has_aux, primal, holomorphic=holomorphic))


def hvp(f: Target | None = None) -> Any:
    """The product of a function's Hessian with a vector, without forming the Hessian.

    Args:
        f: A function `f(x, *args)` that returns one float.

    Returns:
        A compiled function `g(x, v, *args)`, which gives the Hessian by `x` times `v`. Both `v` and the product have
        the structure of `x`. This is the signature of `hessp` in `scipy.optimize.minimize`.

    Example:
        product = wg.hvp(lambda x: np.sum(x**3))(np.array([1.0, 2.0]), np.array([1.0, -1.0]))
        assert np.allclose(product, [6, -12])
    """
    return _apply(f, transforms.Hvp())


def vmap(f: Target | None = None, in_axes: Any = 0, out_axes: Any = 0) -> Any:
    """Map `f` over an axis of its arguments, in SIMD lanes and on all cores.

    The result is what a Python loop would give, stacked. Each sample takes its own branches and its own number of
    iterations. Called from Python, it does not compile again for a new batch length.

    Args:
        f: The function of one sample.
        in_axes: The axis to map over, or `None` for an argument that all samples share. A tuple or a list has an entry
            for each positional argument, and an entry may be a pytree of axes that matches its argument. Keyword
            arguments are mapped over axis 0.
        out_axes: Where the batch axis goes in the result: one axis, or a pytree of them. `None` returns a result that
            does not depend on the sample once, with no batch axis.

    Returns:
        A compiled function of the whole batch.

    Example:
        def capped(x, limit):
            return x if x < limit else limit

        assert np.allclose(wg.vmap(capped, in_axes=(0, None))(np.array([1.0, 5.0]), 3.0), [1, 3])
    """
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
    """The Jacobian of each sample in a batch.

    Args:
        f: A function `f(sample, *args)`, which is differentiated by `sample`.
        batch_axis: 0 or -1: the batch axis of the first argument and of the results. For `B` samples, the Jacobians
            have shape `(B, *out, *in)` or `(*out, *in, B)`.
        in_axes: A batch axis for each of the other positional arguments, or `None` for one that all samples share. By
            default all are shared. Keyword arguments always are.
        primal: Whether to return `(y, J)`, from one evaluation of `f`.
        mode: `"forward"` takes a direction for each input of a sample, `"reverse"` one for each output, and `"auto"`
            whichever are fewer. `"central_diff"` and `"forward_diff"` take finite differences.
        chunk: The most directions to take at once, which bounds the memory. By default all are taken together.
        vectorized: Whether `f` takes the whole batch, and not one sample. Its samples must not affect each other. With
            finite differences, such an `f` is not compiled, so it may be any callable.
        sparse: Whether to return one `scipy.sparse.csr_array`, the Jacobian of `y.ravel()` by `x.ravel()`.
        holomorphic: A promise that `f` has a complex derivative, as in `grad`. Finite differences do not take it.

    Returns:
        A function `g(x, *args)` of the whole batch `x`, which returns the Jacobians `J`.

    Example:
        x = np.arange(8.0).reshape(4, 2)
        J = wg.batched_jacobian(lambda sample, scale: scale * sample**2)(x, 0.5)
        assert J.shape == (4, 2, 2) and np.allclose(J[3], [[6, 0], [0, 7]])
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
    """Find where the Jacobian of `f` by its first argument may be non-zero.

    The pattern holds for all values of the floats, whichever way the branches on them go. It holds only for the present
    values of the integers and booleans.

    Args:
        f: The function to analyse.
        *args: The positional arguments of a call of `f`.
        **kwargs: Its keyword arguments.

    Returns:
        A boolean `scipy.sparse.csr_array`, with a row for each element of the result and a column for each element of
        the first argument.

    Example:
        pattern = wg.sparsity(lambda x: x[1:] * x[:-1], np.zeros(3))
        assert np.array_equal(pattern.toarray(), [[True, True, False], [False, True, True]])
    """
    return Function(f, transforms.Sparsity())(*args, **kwargs)


def sparse_jacobian(
    f: Target | None = None, argnums: int | None = None, *, pattern: Any = None, primal: bool = False
) -> Any:
    """The Jacobian as a sparse matrix. Columns that share no row are computed together.

    Args:
        f: The function to differentiate.
        argnums: The position of the one argument to differentiate by, by default the first.
        pattern: Where the non-zeros may be, to skip detecting that: a dense matrix's non-zeros, or a sparse one's
            stored entries. A call raises `ValueError` if it finds a non-zero outside the pattern.
        primal: Whether to return `(y, J)`, from one evaluation of `f`.

    Returns:
        A compiled function with the arguments of `f`, to call from Python. It returns the Jacobian `J` of the ravelled
        result by the ravelled argument, as a `scipy.sparse.csr_array`.

    Example:
        J = wg.sparse_jacobian(lambda x: x[1:] * x[:-1])(np.array([1.0, 2.0, 3.0]))
        assert J.nnz == 4 and np.allclose(J.toarray(), [[2, 1, 0], [0, 3, 2]])
    """
    return _apply(f, _sparse(transforms.SparseJacobian, argnums, pattern, primal))


def sparse_hessian(
    f: Target | None = None, argnums: int | None = None, *, pattern: Any = None, primal: bool = False
) -> Any:
    """The Hessian of a function that returns one float, as a sparse matrix.

    Args:
        f: The function to differentiate.
        argnums: The position of the one argument to differentiate by, by default the first.
        pattern: Where the non-zeros may be, to skip detecting that: a dense matrix's non-zeros, or a sparse one's
            stored entries. One triangle is enough. It is checked as in `sparse_jacobian`.
        primal: Whether to return `(y, H)`, from one evaluation of `f`.

    Returns:
        A compiled function with the arguments of `f`, to call from Python. It returns the Hessian `H` by the ravelled
        argument, as a `scipy.sparse.csr_array`.

    Example:
        H = wg.sparse_hessian(lambda x: np.sum(x[1:] * x[:-1]))(np.ones(3))
        assert np.allclose(H.toarray(), [[0, 1, 0], [1, 0, 1], [0, 1, 0]])
    """
    return _apply(f, _sparse(transforms.SparseHessian, argnums, pattern, primal))


def _sparse(kind: type[transforms.Sparse], argnums: int | None, pattern: Any, primal: bool) -> Transform:
    if isinstance(argnums, Iterable):
        raise TypeError(f"a sparse matrix is by one argument, so argnums must be an int, not {argnums!r}")
    return kind(_argnums(argnums), primal=primal, pattern=None if pattern is None else GivenPattern.of(pattern))


def jvp(f: Target, primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False) -> Any:
    """Evaluate `f` and its derivative in one direction: a Jacobian-vector product, by forward mode.

    Args:
        f: The function to differentiate.
        primals: The arguments of `f`, in a tuple or a list. They must hold floats or complex numbers, so let `f`
            capture any integers.
        tangents: The direction, with the structure and shapes of `primals`.
        has_aux: Whether `f` returns `(y, aux)`. Only `y` is differentiated, and the result is `(y, dy, aux)`.

    Returns:
        `(y, dy)`: the value of `f`, and its derivative along `tangents`.

    Example:
        assert wg.jvp(lambda a, b: a * b, (2.0, 3.0), (1.0, 0.0)) == (6, 3)
    """
    return Function(f, transforms.Jvp(has_aux))(primals, tangents)


def vjp(f: Target, *primals: Any, has_aux: bool = False) -> Any:
    """Evaluate `f`, and keep what reverse mode needs for vector-Jacobian products at that point.

    Args:
        f: The function to differentiate.
        *primals: The arguments of `f`. They must hold floats or complex numbers, so let `f` capture any integers.
        has_aux: Whether `f` returns `(y, aux)`. Only `y` is differentiated, and the result is `(y, pullback, aux)`.

    Returns:
        `(y, pullback)`. `pullback(cotangent)` takes a value shaped like `y`, and returns a tuple with a cotangent for
        each primal. It does not call `f` again.

    Example:
        y, pullback = wg.vjp(lambda a, b: a * b, 2.0, 3.0)
        assert y == 6 and pullback(1.0) == (3, 2)
    """
    return Function(f, transforms.Linearize(transposed=True, has_aux=has_aux))(*primals)


def linearize(f: Target, *primals: Any, has_aux: bool = False) -> Any:
    """Evaluate `f`, and keep what forward mode needs for Jacobian-vector products at that point.

    Args:
        f: The function to differentiate.
        *primals: The arguments of `f`. They must hold floats or complex numbers, so let `f` capture any integers.
        has_aux: Whether `f` returns `(y, aux)`. Only `y` is differentiated, and the result is `(y, push, aux)`.

    Returns:
        `(y, push)`. `push(*tangents)` takes a tangent for each primal, and returns the derivative of `y` along them. It
        does not call `f` again.

    Example:
        y, push = wg.linearize(lambda x: x**2, 3.0)
        assert (y, push(1.0), push(0.5)) == (9, 6, 3)
    """
    return Function(f, transforms.Linearize(has_aux=has_aux))(*primals)


def stop_gradient(x: Any) -> Any:
    """Make derivatives treat a value as a constant.

    Args:
        x: A number, an array or a pytree of them.

    Returns:
        The value of `x`, with derivative zero in every mode.

    Example:
        assert wg.grad(lambda x: x * wg.stop_gradient(x))(3.0) == 3
    """
    return x
