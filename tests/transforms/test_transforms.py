"""The derivative transforms, against closed forms."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import wengert as wg

X = np.array([0.3, -1.2, 2.0])
V = np.array([1.0, 0.5, -2.0])
A = np.array([[1.0, 2.0, -1.0], [0.5, -0.3, 0.8]])


def energy(x):
    return np.sum(np.sin(x) * x**2)


def slope(x):
    return np.cos(x) * x**2 + 2 * x * np.sin(x)


def curvature(x):
    return (2 - x**2) * np.sin(x) + 4 * x * np.cos(x)


def layer(x):
    return np.tanh(A @ x)


def layer_jacobian(x):
    return A / np.cosh(A @ x)[:, None] ** 2


def by_jvp(f):
    return lambda x: wg.jvp(f, (x,), (1.0,))[1]


def by_vjp(f):
    return lambda x: wg.vjp(f, x)[1](1.0)[0]


def by_linearize(f):
    return lambda x: wg.linearize(f, x)[1](1.0)


DERIVATIVES = [wg.grad, wg.jacfwd, wg.jacrev, by_jvp, by_vjp, by_linearize]
JACOBIANS = [wg.jacfwd, wg.jacrev, wg.jacobian]


@pytest.mark.parametrize("x", [X, np.linspace(-3, 3, 1001), X.astype(np.float32), np.zeros(0)], ids=len)
def test_first_derivatives_match_the_closed_form(x):
    tolerance, v = 50 * np.finfo(x.dtype).eps, np.cos(x)
    value, gradient = wg.value_and_grad(energy)(x)
    assert value.dtype == gradient.dtype == x.dtype
    assert_allclose(value, energy(x), tolerance, 100 * tolerance)
    assert_allclose(gradient, slope(x), tolerance, tolerance)
    assert_allclose(wg.jvp(energy, (x,), (v,))[1], slope(x) @ v, tolerance, 100 * tolerance)
    assert_allclose(wg.vjp(energy, x)[1](2.0)[0], 2 * slope(x), tolerance, tolerance)
    assert_allclose(wg.linearize(energy, x)[1](v), slope(x) @ v, tolerance, 100 * tolerance)


def test_the_gradient_has_one_sine_one_cosine_and_no_dead_primal():
    text = wg.grad(energy).ir(wg.Spec(1000))
    assert (text.count("wg.sin("), text.count("wg.cos("), text.count("wg.reduce(")) == (1, 1, 0)


def cube_by_loop(x):
    y, iterations = x, 1
    while iterations < 3 and y < 100:
        y, iterations = y * x, iterations + 1
    return np.sin(y) if x > 0 else y


@pytest.mark.parametrize("outer", DERIVATIVES)
@pytest.mark.parametrize("inner", DERIVATIVES)
def test_derivatives_nest_in_every_order(outer, inner):
    x = 0.9
    assert_allclose(wg.jit(outer(inner(cube_by_loop)))(x), 6 * x * np.cos(x**3) - 9 * x**4 * np.sin(x**3))


def test_a_fourth_derivative():
    assert_allclose(wg.grad(wg.jacfwd(wg.jit(wg.grad(wg.grad(np.sin)))))(0.4), np.sin(0.4))


@pytest.mark.parametrize("outer", [wg.grad, by_jvp])
@pytest.mark.parametrize("inner", [wg.grad, by_jvp])
def test_perturbations_are_not_confused(outer, inner):
    assert outer(lambda x: x * inner(lambda y: x + y)(1.0))(1.0) == 1
    assert outer(lambda x: x * inner(lambda y: x * y)(x))(3.0) == 6


@pytest.mark.parametrize("transform", JACOBIANS)
def test_a_jacobian_has_the_shape_out_then_in(transform):
    y, jacobian = transform(layer, primal=True)(X)
    assert_allclose(y, layer(X))
    assert_allclose(jacobian, layer_jacobian(X))
    assert_allclose(transform(lambda m: (m * m).T)(A), np.einsum("jk,il,kl->ijkl", np.eye(2), np.eye(3), 2 * A))
    assert transform(lambda x: np.ones(2) + x.sum())(np.zeros(0)).shape == (2, 0)
    assert transform(lambda x: x[:0])(X).shape == (0, 3)


@pytest.mark.parametrize("transform", JACOBIANS)
def test_a_jacobian_of_pytrees_by_pytrees(transform):
    def f(p, unused, c):
        return {"u": p["x"] * c, "v": p["x"].sum()}, (c + 1, "note")

    jacobian, aux = transform(f, (0, 2), has_aux=True)({"x": X}, 7, 2.0)
    assert aux == (3.0, "note")
    assert_array_equal(jacobian["u"][0]["x"], 2 * np.eye(3))
    assert_array_equal(jacobian["u"][1], X)
    assert_array_equal(jacobian["v"][0]["x"], np.ones(3))
    assert jacobian["v"][1] == 0


@pytest.mark.parametrize("transform", JACOBIANS)
def test_a_jacobian_with_run_time_lengths(transform):
    selected = transform(lambda x: x[x > 0] ** 2)
    assert_allclose(selected(X), np.diag(2 * X)[X > 0])
    assert selected(-abs(X)).shape == (0, 3)
    inside = wg.jit(lambda x: transform(lambda u: u * u.sum())(x[x > 0]))
    assert_allclose(inside(X), X[X > 0].sum() * np.eye(2) + X[X > 0, None])


@pytest.mark.parametrize("transform", [*JACOBIANS, wg.hessian])
def test_the_function_is_evaluated_once(transform, capsys):
    def noisy(x):
        print("ran")
        return np.sin(x)

    assert_allclose(transform(noisy, primal=True)(X)[0], np.sin(X))
    assert capsys.readouterr().out == "ran\n"


def test_hessian_and_hvp():
    assert_allclose(wg.hessian(energy)(X), np.diag(curvature(X)))
    assert_allclose(wg.hvp(lambda x, c, *, d: c * d * energy(x))(X, V, 2.0, d=3.0), 6 * curvature(X) * V)
    (xx, xc), (cx, cc) = wg.hessian(lambda x, c: c**2 * energy(x), (0, 1))(X, 2.0)
    assert_allclose(xx, 4 * np.diag(curvature(X)))
    assert_allclose([xc, cx], [4 * slope(X)] * 2)
    assert_allclose(cc, 2 * energy(X))
    (value, aux), matrix = wg.hessian(lambda x: (layer(x), x[0]), has_aux=True, primal=True)(X)
    assert (value.shape, aux, matrix.shape) == ((2,), X[0], (2, 3, 3))


class Pair(NamedTuple):
    left: float
    right: np.ndarray


@dataclasses.dataclass
class Weights:
    pair: Pair
    rest: list


def test_a_gradient_has_the_structure_and_dtypes_of_its_argument():
    weights = Weights(Pair(2.0, X.astype(np.float32)), [{"unused": A}, None])
    gradient = wg.grad(lambda w: w.pair.left * (w.pair.right * V).sum())(weights)
    assert isinstance(gradient, Weights) and isinstance(gradient.pair, Pair) and gradient.rest[1] is None
    assert_allclose(gradient.pair.left, X @ V, 1e-6)
    assert_array_equal(gradient.pair.right, (2 * V).astype(np.float32), strict=True)
    assert_array_equal(gradient.rest[0]["unused"], np.zeros((2, 3)), strict=True)


def test_argnums_keywords_and_auxiliary_results():
    def f(a, b, *, scale=1.0):
        return scale * a * b**2, {"count": 3, "b": b}

    assert wg.grad(f, (-1, 0), has_aux=True)(2.0, 3.0, scale=2.0) == ((24, 18), {"count": 3, "b": 3})
    assert wg.value_and_grad(f, 1, has_aux=True)(2.0, 3.0) == ((18, {"count": 3, "b": 3}), 12)
    assert wg.jvp(f, (2.0, 3.0), (1.0, 0.0), has_aux=True) == (18, 9, {"count": 3, "b": 3})
    y, pullback, aux = wg.vjp(f, 2.0, 3.0, has_aux=True)
    assert (y, pullback(1.0), aux["b"]) == (18, (9, 12), 3)


def test_an_integer_result_needs_no_cotangent():
    assert_array_equal(wg.vjp(lambda x: (2 * x, np.argmax(x)), X)[1]((V, None))[0], 2 * V)


def test_one_array_given_twice_has_two_gradients():
    assert_allclose(wg.grad(lambda a, b: a @ b**2, (0, 1))(X, X), [X**2, 2 * X**2])
    assert_allclose(wg.jit(lambda x: wg.grad(lambda a, b: a @ b**2)(x, x))(X), X**2)


def test_every_kind_of_callable():
    class Model:
        scale = 3.0

        def __call__(self, x):
            return self.scale * x**2

        @wg.grad
        def bare(self, x):
            return self(x)

        @wg.grad(argnums=2)
        def numbered(self, x, y):
            return self(x) * y

    @wg.jacfwd(primal=True)
    def with_options(x):
        return x**2

    model = Model()
    assert wg.grad(model)(2.0) == wg.grad(model.__call__)(2.0) == model.bare(2.0) == model.numbered(2.0, 5.0) == 12
    assert wg.grad(functools.partial(lambda c, x, d: c * d * x, 2.0, d=4.0))(1.0) == 8
    assert wg.jit(lambda x: model.bare(x) + wg.grad(model)(x))(2.0) == 24
    assert with_options(3.0) == (9, 6)
    model.scale = 1.0
    assert model.bare(2.0) == 4


def test_static_arguments():
    @wg.jit(static_argnums=1, static_argnames="shift")
    def f(x, power, shift=0.0):
        return x**power + shift

    assert [f(2.0, 2), f(3.0, 2), f(2.0, power=3), f(2.0, 2, 1.0), f(2.0, 2, 2.0)] == [4, 9, 8, 5, 6]
    assert f.cache_info().compiles == 4


def test_transforms_inside_a_compiled_loop():
    def descend(x, rate):
        for _ in range(20):
            x = x - rate * wg.grad(lambda u: 0.5 * u @ u)(x)
        return x.sum()

    assert_allclose(wg.value_and_grad(descend, 1)(X, 0.1), (0.9**20 * X.sum(), -20 * 0.9**19 * X.sum()))


def test_stop_gradient():
    def f(x):
        return np.sum(x * wg.stop_gradient({"x": x})["x"] ** 2)

    assert_allclose(f(X), np.sum(X**3))
    assert_allclose(wg.grad(f)(X), X**2)
    assert_array_equal(wg.hessian(f)(X), np.zeros((3, 3)))


def test_a_derivative_never_changes_its_arguments():
    def f(x, scratch):
        x *= 2
        scratch[:] = x
        return scratch @ x

    x, scratch = X.copy(), np.zeros(3)
    x.flags.writeable = scratch.flags.writeable = False
    assert_allclose(wg.grad(f)(x, scratch), 8 * X)
    assert_allclose(wg.jacfwd(f)(x, scratch), 8 * X)
    assert_array_equal([x, scratch], [X, np.zeros(3)])


@pytest.mark.parametrize("size", [3, 300])
def test_a_linear_map_is_reusable_and_keeps_its_point(size, capsys):
    scale = np.linspace(1, 2, size)

    def f(x):
        print("ran")
        return np.exp(x * x * scale)

    x = np.linspace(0, 1, size)
    expected = 2 * x * scale * np.exp(x * x * scale)
    (y, pullback), (z, push) = wg.vjp(f, x), wg.linearize(f, x)
    x[:] = scale[:] = y[:] = z[:] = np.nan
    for factor in (1.0, -2.0):
        assert_allclose(pullback(np.full(size, factor))[0], factor * expected)
        assert_allclose(push(np.full(size, factor)), factor * expected)
    assert capsys.readouterr().out == "ran\n" * 2


def test_a_result_that_is_also_a_residual_is_not_shared():
    y, pullback = wg.vjp(np.exp, X)
    y[:] = 0
    pullback(np.ones(3))[0][:] = 0
    assert_allclose(pullback(V)[0], np.exp(X) * V)


def test_a_linear_map_can_be_transformed():
    pullback, push = wg.vjp(layer, X)[1], wg.linearize(layer, X)[1]
    assert_allclose(wg.vmap(pullback)(np.eye(2))[0], layer_jacobian(X))
    assert_allclose(wg.vmap(push, out_axes=1)(np.eye(3)), layer_jacobian(X))
    assert_allclose(wg.jacrev(push)(V), layer_jacobian(X))
    assert_allclose(wg.jit(lambda x: wg.vmap(wg.vjp(layer, x)[1])(np.eye(2))[0])(X), layer_jacobian(X))


def test_pullbacks_of_one_function_keep_their_own_paths_and_lengths():
    def f(x):
        v = x[x > 0]
        while v.sum() > 1:
            v = v[1:] * 0.5
        return v * v

    points = [np.array([0.1, 0.2, 0.3]), np.array([3.0, -1.0, 1.0]), np.array([-1.0, -1.0, -1.0])]
    pairs = [wg.vjp(f, x) for x in points]
    gradients = [pullback(np.ones_like(y))[0] for y, pullback in pairs]
    assert_allclose(gradients, [2 * points[0], [0, 0, 0.5], [0, 0, 0]])


def test_new_values_and_fresh_wrappers_compile_nothing(monkeypatch, tmp_path):
    def use(c):
        def f(x, d=1.0):
            return c * d * energy(x)

        x = c * X
        assert_allclose(wg.grad(f)(x, c), c * c * slope(x))
        assert_allclose(wg.jvp(f, (x,), (c * V,))[1], c * c * slope(x) @ V)
        assert_allclose(wg.vjp(f, x)[1](c)[0], c * c * slope(x))
        assert_allclose(wg.linearize(f, x)[1](c * V), c * c * slope(x) @ V)

    use(1.5)
    monkeypatch.setenv("WENGERT_DUMP", str(tmp_path))
    use(2.5)
    use(0.0)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("size", [2, 100])
@pytest.mark.parametrize("transform", [wg.jacfwd, wg.jacrev])
def test_zero_times_infinity_is_zero(transform, size, rules_alone):
    x = np.arange(size, dtype=float)
    with np.errstate(divide="ignore"):
        assert_allclose(transform(np.sqrt)(x), np.diag(0.5 / np.sqrt(x)))
    guarded = transform(lambda x: np.where(x > 1, np.sqrt(x - 1), 0.0).sum())(x)
    assert_allclose(guarded, [0, 0, *(0.5 / np.sqrt(x[2:] - 1))])
    assert np.isnan(transform(lambda x: np.sqrt(x - 1).sum())(x)[0])


@pytest.mark.parametrize("size", [3, 20, 150])
def test_zero_times_infinity_is_zero_through_products(size):
    matrix, x = np.ones((size, size)), np.ones((size, size))
    matrix[0, 0] = np.inf
    assert_array_equal(wg.grad(lambda x, m: (m @ x)[1:].sum())(x, matrix), np.full_like(x, size - 1))
    assert_array_equal(wg.grad(lambda x, m: (m @ x)[1:].sum())(x[0], matrix), np.full(size, size - 1))
    tangent = np.ones_like(x)
    tangent[0] = 0
    assert_array_equal(wg.jvp(lambda x: matrix @ x, (x,), (tangent,))[1], np.full_like(x, size - 1))
    for transform in (wg.jacfwd, wg.jacrev):
        assert_array_equal(transform(lambda x, m: m @ x)(x[0], matrix), matrix)


@pytest.mark.parametrize(
    ("mistake", "error", "text"),
    [
        (lambda: wg.grad(layer)(X), TypeError, r"shape \(2,\): take its sum, or use jacobian"),
        (lambda: wg.grad(energy)(np.arange(3)), TypeError, r"argument 0 \(`x`\): it is int64"),
        (lambda: wg.grad(lambda p: p["a"])({"a": 1.0, "n": 2}), TypeError, r"\['n'\] of argument 0"),
        (lambda: wg.grad(lambda x: (x, x))(1.0), TypeError, "pass has_aux=True"),
        (lambda: wg.grad(lambda x: x > 0)(1.0), TypeError, "returns bool"),
        (lambda: wg.grad(energy, has_aux=True)(X), TypeError, "must return a pair"),
        (lambda: wg.grad(energy, 1)(X), TypeError, "argnums=1 needs more than the 1 positional"),
        (lambda: wg.grad(energy, (0, -1))(X), ValueError, "names an argument twice"),
        (lambda: wg.jvp(energy, X, V), TypeError, "as tuples"),
        (lambda: wg.jvp(energy, (X,), (V[:2],)), ValueError, r"should have shape \(3,\), but has shape \(2,\)"),
        (lambda: wg.vjp(layer, X)[1](V), ValueError, r"the cotangent should have shape \(2,\)"),
        (lambda: wg.vjp(layer, X)[1](V, V), TypeError, "takes one cotangent"),
        (lambda: wg.jacobian(np.argmax)(X), TypeError, "results that are floats"),
        (lambda: wg.hvp(energy)(X), TypeError, "the point, then the vector"),
    ],
)
def test_mistakes_are_explained(mistake, error, text):
    with pytest.raises(error, match=text):
        mistake()


def test_a_loop_may_update_in_place_the_array_that_it_differentiates_by():
    @wg.jit
    def descend(x):
        gradient = x.copy()
        while gradient @ gradient > 1e-6:
            x -= 0.1 * gradient
            gradient = wg.grad(lambda u: 0.5 * u @ u)(x)

    x = X.copy()
    descend(x)
    assert_allclose(x, 0.9**74 * X)
