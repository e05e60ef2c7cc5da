"""`vmap` and `batched_jacobian`, against a Python loop."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import wengert as wg


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape)


def test_axes():
    xs, ys = normal(3, 5), normal(5, 2)
    assert_allclose(wg.vmap(np.outer, (1, 0), -1)(xs, ys), np.einsum("ib,bj->ijb", xs, ys))
    assert_allclose(wg.vmap(wg.vmap(np.multiply, (None, 0)), (0, None))(xs[0], xs[1]), np.outer(xs[0], xs[1]))
    assert_allclose(wg.vmap(lambda y, *, c: y * c)(ys, c=xs[0]), ys * xs[0, :, None])


def test_pytrees_and_shared_results():
    def f(p, c):
        return {"y": p["x"] * p["w"], "c": 2 * c, "one": 1.0, "none": None}

    xs, w = normal(5, 3), normal(3)
    found = wg.vmap(f, ({"x": 0, "w": None}, None), {"y": 1, "c": None, "one": 0, "none": 0})({"x": xs, "w": w}, 2.0)
    assert_allclose(found["y"], (xs * w).T)
    assert (found["c"], found["one"].tolist(), found["none"]) == (4, [1] * 5, None)


def test_decorators_and_methods():
    class Model:
        @wg.vmap
        def double(self, x):
            return 2 * x

    @wg.vmap(in_axes=(0, None))
    def shifted(x, c):
        return x + c

    xs = normal(4)
    assert_allclose(wg.jit(lambda xs: shifted(Model().double(xs), 1.0))(xs), 2 * xs + 1)
    assert_allclose(Model().double(xs), 2 * xs)


def divergent(x):
    if x[0] > 1:
        return np.sqrt(x[0] - 1)
    total = x[1]
    while abs(total) < 5:
        total = 1.5 * total + np.sign(total) * x[2] ** 2
        if total > 4:
            break
    for i in range(int(abs(x[2]) * 2)):
        total += x[i % 3]
    return total + x[x > 0].sum()


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_samples_take_their_own_paths_at_every_batch_length(dtype):
    mapped, gradient = wg.vmap(divergent), wg.grad(divergent)
    gradients, of_total = wg.vmap(gradient), wg.grad(lambda xs: mapped(xs).sum())
    for count in (7, 0, 1, 33, 3000):
        xs = normal(count, 3).astype(dtype)
        assert_allclose(mapped(xs), np.array([divergent(x) for x in xs], dtype), 1e-4, 1e-5, strict=True)
        assert_allclose(gradients(xs), np.reshape([gradient(x) for x in xs], (count, 3)), 1e-4, 1e-5)
    assert mapped.cache_info().compiles == gradients.cache_info().compiles == 1
    assert_allclose(of_total(xs), gradients(xs), 1e-4, 1e-5)


def test_a_sample_never_runs_a_loop_that_its_branch_excludes():
    def f(x):
        if x > 0:
            while x < 10:
                x *= 2
        return x

    assert_array_equal(wg.vmap(f)(np.array([1.0, -1.0, 0.0, 3.0, -2.0])), [16, -1, 0, 12, -2])


def test_derivatives_by_a_shared_argument():
    def loss(w, xs):
        return wg.vmap(lambda x: np.sin(x @ w) if x[0] > 0 else w[0] ** 2)(xs).sum()

    w, xs = normal(3), normal(5000, 3)
    taken, others = xs[xs[:, 0] > 0], np.sum(xs[:, 0] <= 0)
    assert_allclose(wg.grad(loss)(w, xs), np.cos(taken @ w) @ taken + [2 * w[0] * others, 0, 0])
    assert_allclose(wg.hessian(loss)(w, xs), np.diag([2.0 * others, 0, 0]) - taken.T * np.sin(taken @ w) @ taken)


def scale_in_place(x, c):
    x[1:] *= c
    return x.sum()


@pytest.mark.parametrize("axis", [0, 1])
def test_a_write_to_a_mapped_argument_reaches_the_caller(axis):
    xs, expected = normal(6, 6), normal(6, 6)
    sums = [scale_in_place(x, 2.0) for x in np.moveaxis(expected, axis, 0)]
    assert_allclose(wg.vmap(scale_in_place, (axis, None))(xs, 2.0), sums)
    assert_array_equal(xs, expected)


def test_a_write_under_a_derivative_does_not():
    xs = normal(4, 3)
    xs.flags.writeable = False
    assert_array_equal(wg.vmap(wg.grad(scale_in_place), (0, None))(xs, 2.0), [[1, 2, 2]] * 4)


def test_a_write_to_a_shared_argument_is_refused():
    with pytest.raises(wg.CompileError, match="writes to an array that all samples share"):
        wg.vmap(scale_in_place, (None, 0))(normal(3), normal(4))


def add_in_place(x, other):
    x += other


@pytest.mark.parametrize(
    "f",
    [
        lambda xs: wg.vmap(add_in_place, (0, None))(xs, xs[0]),
        lambda xs: wg.vmap(add_in_place)(xs[1:], xs[:-1]),
        lambda xs: wg.vmap(lambda x: add_in_place(x, xs.sum()))(xs),
    ],
)
def test_samples_that_would_see_each_others_writes_are_refused(f):
    with pytest.raises(wg.CompileError, match="other samples"):
        wg.jit(f)(normal(4, 3))


@pytest.mark.parametrize("count", [12, 200_000])
def test_the_lowest_failing_sample_raises(count):
    @wg.vmap(in_axes=(0, 0, None))
    def f(x, i, table):
        if x < 0:
            raise ValueError(f"negative: {x}")
        return np.sin(np.exp(x)) * table[i]

    xs, indices, table = np.ones(count), np.zeros(count, int), np.ones(3)
    first = count // 3
    xs[first + 1 :] = -np.arange(1, count - first)
    with pytest.raises(ValueError, match=r"negative: -1\.0\b"):
        f(xs, indices, table)
    indices[first] = 7
    with pytest.raises(IndexError, match="index 7"):
        f(xs, indices, table)


def sample(x, w, c):
    return np.tanh(w @ x) * c


def sample_jacobians(xs, w, cs):
    return cs[:, None, None] * w / np.cosh(xs @ w.T)[:, :, None] ** 2


@pytest.mark.parametrize("mode", ["forward", "reverse", "auto"])
@pytest.mark.parametrize("axis", [0, -1])
def test_batched_jacobian(axis, mode):
    jacobians, w = wg.batched_jacobian(sample, batch_axis=axis, in_axes=(None, 0), mode=mode, primal=True), normal(2, 3)
    for count in (5, 0, 1, 20_001):
        xs, cs = normal(count, 3), normal(count)
        ys, found = jacobians(np.ascontiguousarray(np.moveaxis(xs, 0, axis)), w, cs)
        assert_allclose(np.moveaxis(ys, axis, 0), np.tanh(xs @ w.T) * cs[:, None], atol=1e-14)
        assert_allclose(np.moveaxis(found, axis, 0), sample_jacobians(xs, w, cs))
    assert jacobians.cache_info().compiles == 1


def test_batched_jacobian_shares_extra_arguments_and_evaluates_once(capsys):
    @wg.batched_jacobian(primal=True)
    def f(x, w, *, c):
        print("ran")
        return sample(x, w, c)

    xs, w = normal(4, 3).astype(np.float32), normal(2, 3).astype(np.float32)
    assert_allclose(f(xs, w, c=2.0)[1], sample_jacobians(xs, w, np.full(4, 2, np.float32)), 1e-4, strict=True)
    assert capsys.readouterr().out == "ran\n" * 4


def test_batched_jacobian_can_be_differentiated():
    xs = normal(9, 3)
    assert_allclose(wg.grad(lambda xs: wg.batched_jacobian(np.sin)(xs).sum())(xs), -np.sin(xs))


def network(x, first, second):
    return second @ np.tanh(first @ x)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_a_wide_model_becomes_large_products(mode):
    jacobians, first, second = wg.batched_jacobian(network, mode=mode), normal(64, 20) / 4, normal(5, 64)
    many_samples_at_once = r"wg\.dot\(.* : tensor<(\d+|\?)x\d+x\d+xf64>"
    assert re.search(many_samples_at_once, jacobians.ir(normal(9, 20), first, second))
    for count in (9, 0, 1024, 2500):
        xs = normal(count, 20)
        expected = second / np.cosh(xs @ first.T)[:, None] ** 2 @ first
        assert_allclose(jacobians(xs, first, second), expected, atol=1e-12)


@pytest.mark.parametrize("count", [50, 5000])
def test_the_gradient_of_a_wide_model(count):
    def loss(first, second, xs):
        return wg.vmap(network, (0, None, None))(xs, first, second).sum()

    xs, first, second = normal(count, 20), normal(64, 20) / 4, normal(5, 64)
    by_first, by_second = wg.grad(loss, (0, 1))(first, second, xs)
    assert_allclose(by_first, (second.sum(axis=0) / np.cosh(xs @ first.T) ** 2).T @ xs, atol=1e-9)
    assert_allclose(by_second, np.tile(np.tanh(xs @ first.T).sum(axis=0), (5, 1)), atol=1e-9)


@pytest.mark.parametrize(
    ("mistake", "error", "text"),
    [
        (
            lambda: wg.vmap(np.add)(normal(3), normal(4)),
            ValueError,
            "batch lengths differ: 3 in .* but 4 in .* None in in_axes",
        ),
        (lambda: wg.grad(np.sum, normal(3)), TypeError, r"wg.grad\(f\)\(x\)"),
        (lambda: wg.check_grads(np.sum, normal(3)), TypeError, "must be a tuple"),
        (lambda: wg.vmap(sample)(normal(3), normal(3), 1.0), ValueError, r"argument 2 \(`c`\), which has 0 dim"),
        (lambda: wg.vmap(np.sin, (0, 0))(normal(3)), ValueError, "2 entries, for 1 positional"),
        (lambda: wg.vmap(np.sin, None)(normal(3)), ValueError, "nothing to map over"),
        (lambda: wg.vmap(np.sin, out_axes=None)(normal(3)), ValueError, "may differ from sample to sample"),
        (lambda: wg.vmap(lambda x: x[x > 0])(normal(3, 3)), wg.CompileError, "differs from sample to sample"),
        (lambda: wg.batched_jacobian(np.sin, batch_axis=1), ValueError, "must be 0 or -1"),
        (lambda: wg.batched_jacobian(np.sin, in_axes=(0,))(normal(3)), ValueError, "for 0 extra arguments"),
    ],
)
def test_mistakes_are_explained(mistake, error, text):
    with pytest.raises(error, match=text):
        mistake()
