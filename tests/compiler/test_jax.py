"""`to_jax`, held against the same functions in `jax.numpy`."""

import functools
import pickle
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracles import close, thorough

import wengert as wg

pytestmark = pytest.mark.usefixtures("hurried")

X = np.sin(np.arange(12.0)).reshape(3, 4)


@pytest.fixture(autouse=True)
def _doubles():
    with jax.enable_x64():
        yield


def wavy(x, gain, xp=np):
    return xp.sum(xp.sin(x * gain) * xp.cumsum(x, 0))


def assert_as_jax_does(transform, *args, f=wavy):
    got, expected = (transform(g)(*args) for g in (wg.to_jax(f), functools.partial(f, xp=jnp)))
    ours, theirs = (jax.tree.map(lambda y: wg.Spec(y.shape, y.dtype), each) for each in (got, expected))
    assert ours == theirs
    jax.tree.map(close, got, expected)


def scanned(f):
    return lambda x, gain: jax.lax.scan(lambda total, row: (f(row, total), None), gain, x)[0]


def batched_after_linearizing(f):
    def run(x, gain):
        push = jax.vmap(lambda x, dx: jax.jvp(lambda x: f(x, gain), (x,), (dx,))[1])
        return jax.grad(lambda dx: push(x, dx).sum())(x), jax.grad(
            lambda x: jax.vmap(jax.jit(f), (0, None))(x, gain).sum()
        )(x)

    return run


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: jax.jit(jax.vmap(jax.value_and_grad(f, (0, 1)), (1, None))),
        thorough(lambda f: jax.grad(lambda x, gain: jax.vmap(f, (0, None))(x, gain).prod(), 1)),
        thorough(lambda f: jax.jit(jax.grad(jax.checkpoint(scanned(f)), (0, 1)))),
        thorough(lambda f: jax.grad(jax.grad(jax.grad(f, 1), 1), 1)),
        thorough(batched_after_linearizing),
        *(
            thorough(lambda f, outer=outer, inner=inner: outer(inner(lambda x, gain: f(x[0], gain) ** 2), (0, 1)))
            for outer in (jax.jacfwd, jax.jacrev)
            for inner in (jax.jacfwd, jax.jacrev)
        ),
    ],
)
def test_transforms(transform):
    assert_as_jax_does(transform, X, 0.7)


@pytest.mark.thorough
def test_a_linear_function_is_transposed():
    def f(x, gain, xp=np):
        return xp.cumsum(x) * gain

    assert_as_jax_does(lambda f: jax.linear_transpose(lambda x: f(x, X[1]), X[0]), X[2], f=f)


@pytest.mark.thorough
def test_complex_gradients_follow_jaxs_convention():
    def f(z, x, xp=np):
        return xp.exp(z) * z.conj() * x

    z = X[0] + 1j * X[1]
    assert_as_jax_does(lambda f: lambda *args: jax.vjp(f, *args)[1](z[::-1]), z, X[2], f=f)


@pytest.mark.thorough
def test_pytrees_keywords_and_results_with_no_derivative():
    def f(parts, count, *, mode, xp=np):
        return xp.ones(count) * parts["w"][parts["k"]].sum() * len(mode), {"top": xp.argmax(parts["w"]), "none": None}

    def used(f):
        return jax.jit(jax.jacrev(lambda w: f({"w": w, "k": jnp.array([0, 2])}, 3, mode="abc"), has_aux=True))

    assert_as_jax_does(used, X[0], f=f)


def test_a_write_is_to_a_copy():
    def f(x):
        x *= 2
        return x

    x = jnp.ones(3)
    assert (wg.to_jax(f)(x).tolist(), jax.jit(wg.to_jax(f))(x).tolist(), x.tolist()) == ([2] * 3, [2] * 3, [1] * 3)


@pytest.mark.thorough
def test_single_precision_stays_single():
    with jax.enable_x64(False):
        f = wg.to_jax(lambda x: (np.sum(x * X[0]), np.argmax(x)))
        for run in (lambda f: f, jax.jit):
            (value, top), gradient = run(jax.value_and_grad(f, has_aux=True))(jnp.ones(4))
            assert (value.dtype, top.dtype, gradient.dtype) == (np.float32, np.int32, np.float32)
            close(gradient, X[0], 1e-6)


@pytest.mark.thorough
def test_a_solver_and_a_singular_point():
    def f(a, v):
        return wg.root(lambda x: x**3 - a, 1.0).x + np.cos(np.linalg.norm(v))

    found = jax.jit(jax.hessian(wg.to_jax(f), (0, 1)))(8.0, np.zeros(2))
    close(found[0][0], -1 / 144)
    close(found[1][1], -np.eye(2), 1e-6)


@pytest.mark.thorough
def test_errors():
    inverse = wg.to_jax(np.linalg.inv)
    with pytest.raises(np.linalg.LinAlgError):
        inverse(jnp.zeros((2, 2)))
    with pytest.raises(jax.errors.JaxRuntimeError, match="Singular matrix"):
        jax.jit(inverse)(jnp.zeros((2, 2))).block_until_ready()
    with pytest.raises(wg.CompileError, match="pad it to a fixed length"):
        wg.to_jax(lambda x: x[x > 0])(X)
    with pytest.raises(TypeError, match="draw the random numbers outside"):
        wg.to_jax(lambda key: key)(jax.random.key(0))
    with pytest.raises(wg.CompileError, match="Tracer"):
        jax.grad(lambda gain: wg.to_jax(lambda x: np.sum(x * gain))(X))(1.0)
    random = np.random.default_rng(0)
    with pytest.raises(wg.CompileError, match="draws from a random generator"):
        wg.to_jax(lambda x: x + random.normal())(X)


@pytest.mark.thorough
def test_what_it_reads_is_read_on_each_call():
    weights = [np.ones(2)]
    f = jax.jit(wg.to_jax(lambda x: x * weights[0]))
    close(f(1.0), [1, 1])
    weights[0] = np.zeros(2)
    close(f(1.0), [0, 0])
    weights[0] = np.ones(1)
    with pytest.raises((ValueError, jax.errors.JaxRuntimeError), match="when JAX traced"):
        f(1.0).block_until_ready()


def test_it_pickles_and_needs_jax(monkeypatch):
    close(pickle.loads(pickle.dumps(wg.to_jax(np.sin)))(X), np.sin(X))
    monkeypatch.setitem(sys.modules, "jax", None)
    with pytest.raises(ImportError, match="pip install jax"):
        wg.to_jax(np.sin)
