"""The options of `batched_jacobian`, and derivatives through it. `test_vectorized.py` has the proof of independence."""

import itertools
import math
import re

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import wengert as wg


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape)


def model(x, w, c):
    """For one sample, or for a batch on the first axis."""
    return np.tanh(x @ w) * np.asarray(c)[..., None]


def model_last(x, w, c):
    return np.tanh(w.T @ x) * c


def exact(xs, w, cs):
    return cs[:, None, None] * w.T / np.cosh(xs @ w)[:, :, None] ** 2


def laid_out(array, axis):
    return np.ascontiguousarray(np.moveaxis(array, 0, axis))


def full_matrix(blocks, axis):
    count, outputs, inputs = blocks.shape
    order = "bicj" if axis == 0 else "ibjc"
    return np.einsum(f"bij,bc->{order}", blocks, np.eye(count)).reshape(count * outputs, count * inputs)


TOLERANCES = {"forward": 1e-13, "reverse": 1e-13, "central_diff": 1e-9, "forward_diff": 1e-6}


@pytest.mark.parametrize(
    ("mode", "vectorized", "axis", "sparse"),
    [
        *itertools.product(["central_diff", "forward_diff"], [True], [0, -1], [False, True]),
        ("central_diff", False, 0, False),
        ("central_diff", False, -1, True),
        ("forward_diff", False, -1, False),
        ("forward", False, 0, True),
        ("reverse", True, -1, True),
    ],
)
def test_modes_and_layouts(mode, vectorized, axis, sparse):
    options = {"batch_axis": axis, "mode": mode, "vectorized": vectorized, "sparse": sparse}
    jacobians = wg.batched_jacobian(model_last if axis else model, in_axes=(None, 0), primal=True, **options)
    for count in (3, 0, 1, 2, 11):
        xs, w, cs = normal(count, 3), normal(3, 2), normal(count)
        ys, found = jacobians(laid_out(xs, axis), w, cs)
        expected = (full_matrix if sparse else laid_out)(exact(xs, w, cs), axis)
        assert_allclose(ys, laid_out(model(xs, w, cs), axis), atol=1e-14, strict=True)
        assert_allclose(found.toarray() if sparse else found, expected, atol=TOLERANCES[mode], strict=True)
    assert jacobians.cache_info().compiles <= 1


@pytest.mark.parametrize("mode", ["auto", "central_diff"])
@pytest.mark.parametrize("axis", [0, -1])
def test_a_sparse_result_is_canonical_and_its_own(mode, axis):
    jacobians = wg.batched_jacobian(np.square, batch_axis=axis, mode=mode, vectorized=True, sparse=True)
    x = laid_out(normal(5, 2, 3), axis)
    first, second = jacobians(x), jacobians(x)
    assert isinstance(first, scipy.sparse.csr_array)
    assert (first.nnz, first.indices.dtype, first.indptr.dtype) == (5 * 36, np.int32, np.int32)
    assert (np.diff(first.indices.reshape(-1, 6)) > 0).all()
    first.check_format()
    first.eliminate_zeros()
    first.data[:], first.indices[:], first.indptr[:] = 0, 0, 0
    for matrix in (second, jacobians(x)):
        assert_allclose(matrix.toarray(), np.diag(2 * x.ravel()), atol=1e-9)


def pair(p):
    return {"sum": p["a"] + p["b"][..., 0], "product": p["a"][..., None] * p["b"]}


@pytest.mark.parametrize(("mode", "vectorized"), [("central_diff", True), ("central_diff", False), ("auto", True)])
def test_pytrees(mode, vectorized):
    a, b = normal(4), normal(4, 2)
    found = wg.batched_jacobian(pair, mode=mode, vectorized=vectorized)({"a": a, "b": b})
    assert_allclose(found["sum"]["a"], np.ones(4), strict=True)
    assert_allclose(found["sum"]["b"], np.tile([1.0, 0], (4, 1)), strict=True)
    assert_allclose(found["product"]["a"], b, strict=True)
    assert_allclose(found["product"]["b"], a[:, None, None] * np.eye(2), strict=True)


@pytest.mark.parametrize(("mode", "vectorized"), [*itertools.product(["central_diff", "forward_diff"], [False, True])])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_steps_are_scaled_and_exact(mode, vectorized, dtype):
    x = np.array([[1e12, -3.1], [0, 0.7], [-7e6, 1 - 1e-7]], dtype)
    same, squared = wg.batched_jacobian(lambda x: (x, x * x), mode=mode, vectorized=vectorized)(x)
    assert_array_equal(same, np.tile(np.eye(2, dtype=dtype), (3, 1, 1)), strict=True)
    tolerance = 4 * np.finfo(dtype).eps ** (2 / 3 if mode == "central_diff" else 1 / 2)
    assert_allclose(np.diagonal(squared, 0, 1, 2), 2 * x, rtol=tolerance, atol=tolerance)


def at_every_scale(x):
    a, b = x.T
    return np.stack([np.log(a), 1 / a, a**3 * b, np.sin(a) + 1, np.exp(a) - 1, (a / 1000 + b) - 2, 0 * a], -1)


@pytest.mark.parametrize(("mode", "vectorized"), [*itertools.product(["central_diff", "forward_diff"], [False, True])])
def test_a_small_element_gets_the_step_that_suits_each_result(mode, vectorized):
    a = 1.3 * 10.0 ** np.arange(0, -19, -1)
    x, options = np.stack([a, np.full(len(a), 2.0)], -1), {"mode": mode, "vectorized": vectorized}
    expected = np.stack([1 / a, -(a**-2), 6 * a**2, np.cos(a), np.exp(a), 0 * a + 1e-3, 0 * a], -1)
    found = wg.batched_jacobian(at_every_scale, **options)(x)
    expected[10:, 2] = found[10:, 2, 0].clip(0, 2e-10)  # so flat a cube cannot be told from rounding
    assert_allclose(found[..., 0], expected, rtol=2e-5 if mode == "central_diff" else 2e-4)
    assert_allclose(found[:, 5, 1], 1, rtol=1e-7)


def test_differences_of_a_complex_result():
    x = np.array([1e-9, 1.0])
    assert_allclose(wg.batched_jacobian(lambda x: 1j / x, mode="central_diff")(x), -1j / x**2, rtol=1e-6)


@pytest.mark.parametrize(
    ("mode", "primal", "points"), [("central_diff", False, 6), ("central_diff", True, 7), ("forward_diff", False, 4)]
)
def test_a_black_box_is_called_once_on_a_copy(mode, primal, points):
    calls, scope = [], {}
    exec("def f(x, c, *, calls):\n calls.append((x.shape, c.shape))\n x *= c.T\n c[:] = 0\n return x", scope)
    x, c = normal(5, 3), normal(3, 5)
    jacobians = wg.batched_jacobian(scope["f"], in_axes=1, mode=mode, primal=primal, vectorized=True)
    jacobians(x, c, calls=calls)
    assert calls.pop() == ((3, 3), (3, 3))  # the first time, to test that samples are apart
    found = jacobians(x, c, calls=calls)
    assert calls == [((5 * points, 3), (3, 5 * points))] * 2
    assert_array_equal([x, c.T], [normal(5, 3), normal(3, 5).T])
    assert_allclose(found[1] if primal else found, c.T[:, None] * np.eye(3), atol=1e-7)


@pytest.mark.parametrize("x", [np.zeros((1, 2)), np.zeros((4, 2)), normal(50, 2)], ids=["one", "zeros", "many"])
@pytest.mark.parametrize("mode", ["central_diff", "forward_diff"])
def test_a_black_box_that_mixes_samples_is_refused(x, mode):
    for f in (lambda x: x - x.mean(0), lambda x: np.roll(x, 1, 0), lambda x: x.cumsum(0), lambda x: x / len(x)):
        with pytest.raises(ValueError, match="changes with the rest of the batch"):
            wg.batched_jacobian(f, mode=mode, vectorized=True)(x)


def test_a_black_box_with_a_coarser_result_gets_longer_steps():
    jacobians = wg.batched_jacobian(lambda x: np.exp(x).astype(np.float32), mode="forward_diff", vectorized=True)
    assert_allclose(jacobians(np.arange(3.0)), np.exp(np.arange(3.0)), rtol=1e-3)


def test_a_black_box_drops_no_mask():
    for f, x in [(np.ma.log, normal(4)), (np.asarray, np.ma.log(normal(4)))]:
        with pytest.raises(TypeError, match=r"masked array.*filled"):
            wg.batched_jacobian(f, mode="central_diff", vectorized=True)(x)


def test_a_black_box_may_be_a_method_or_compiled():
    class Spring:
        stiffness = 3.0

        @wg.batched_jacobian(mode="central_diff", vectorized=True)
        def force(self, x):
            return self.stiffness * np.vectorize(math.sin)(x)

    assert_allclose(Spring().force(normal(4)), 3 * np.cos(normal(4)))
    second = wg.batched_jacobian(wg.vmap(wg.grad(np.sin)), mode="central_diff", vectorized=True)
    assert_allclose(second(normal(4)), -np.sin(normal(4)))


def wide(x, w):
    print("ran")
    return np.tanh(np.sin(w @ x) @ w)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_chunks_bound_the_sweep_and_share_one_evaluation(mode, capsys):
    x, w = normal(2, 37), normal(500, 37) / 20
    whole, chunked = (wg.batched_jacobian(wide, mode=mode, chunk=chunk, primal=True) for chunk in (None, 5))
    y, found = chunked(x, w)
    assert capsys.readouterr().out == "ran\n" * 2
    assert_allclose(y, np.tanh(np.sin(x @ w.T) @ w))
    assert_allclose(found, np.einsum("bi,hi,bh,hj->bij", 1 - y**2, w, np.cos(x @ w.T), w), atol=1e-12)
    by_direction = r"tensor<(\d+)x500xf64>"
    assert set(re.findall(by_direction, whole.ir(x, w))) == {"37"}
    assert set(re.findall(by_direction, chunked.ir(x, w))) == {"5"}
    assert chunked.ir(x, w).count("wg.sin") == 1


@pytest.mark.parametrize(("inputs", "outputs", "mode"), [(2, 30, "forward"), (30, 2, "reverse")])
def test_auto_takes_fewer_directions(inputs, outputs, mode):
    args = normal(4, inputs), normal(inputs, outputs), 1.0
    texts = {each: wg.batched_jacobian(model, mode=each).ir(*args) for each in ("auto", "forward", "reverse")}
    assert [each for each in ("forward", "reverse") if texts[each] == texts["auto"]] == [mode]


def assert_gradients(loss, *args):
    """Each argument's gradient, against a difference of the loss along a direction."""
    compiled = wg.jit(loss)
    for k, gradient in enumerate(wg.grad(loss, range(len(args)))(*args)):
        direction = np.random.default_rng(k).standard_normal(gradient.shape)
        up, down = (compiled(*args[:k], args[k] + h * direction, *args[k + 1 :]) for h in (1e-4, -1e-4))
        assert abs(np.sum(gradient * direction)) > 1e-3
        assert_allclose(np.sum(gradient * direction), (up - down) / 2e-4, rtol=1e-5)


@pytest.mark.parametrize(
    "options",
    [{"mode": "forward", "chunk": 2}, {"mode": "reverse"}, {"vectorized": True}, {"mode": "central_diff", "chunk": 3}],
    ids=str,
)
def test_a_loss_may_hold_a_batched_jacobian(options):
    jacobians = wg.batched_jacobian(model, in_axes=(None, 0), primal=True, **options)

    def loss(xs, w, cs):
        ys, found = jacobians(xs, w, cs)
        return np.sum(ys**2) + np.sum(np.sin(found))

    assert_gradients(loss, normal(20, 3), normal(3, 2), normal(20))


def test_a_loss_may_hold_a_jvp_and_a_vjp():
    def loss(xs, w, tangents, cotangents):
        _, pushed = wg.jvp(lambda z: model(z, w, 1.0), (xs,), (tangents,))
        _, pullback = wg.vjp(model, xs, w, 1.0)
        by_inputs, by_weights, _ = pullback(cotangents)
        return np.sum(pushed**2) + np.sum(np.sin(by_inputs)) + np.sum(by_weights**2)

    assert_gradients(loss, normal(5, 3), normal(3, 2), normal(6, 3)[1:], normal(5, 2))


KINDS = [{}, {"vectorized": True}, {"vectorized": True, "mode": "central_diff"}]


@pytest.mark.parametrize("options", KINDS, ids=str)
@pytest.mark.parametrize(
    ("more", "args", "error", "text"),
    [
        ({"in_axes": (None, 0)}, (normal(4, 3), normal(3, 2), normal(5)), ValueError, r"4 in .*`x`.* 5 in .*`c`"),
        ({"in_axes": (None, 1)}, (normal(4, 3), normal(3, 2), normal(4)), ValueError, r"axis 1 of .*`c`.* has 1 dim"),
        ({"in_axes": (0,)}, (normal(4, 3), normal(3, 2), 1.0), ValueError, "1 entries, for 2 extra"),
        ({}, (1.0, normal(3, 2), 1.0), ValueError, r"axis 0 of .*`x`.* has 0 dim"),
        ({}, (np.ones((4, 3), int), normal(3, 2), 1.0), TypeError, r"`x`.*int64"),
        ({}, (), TypeError, "first positional"),
    ],
)
def test_bad_arguments_are_named(options, more, args, error, text):
    with pytest.raises(error, match=text):
        wg.batched_jacobian(model, **options, **more)(*args)


black_box = wg.batched_jacobian(np.sin, mode="forward_diff", vectorized=True)
sparse_sine = wg.batched_jacobian(np.sin, sparse=True)


@pytest.mark.parametrize(
    ("mistake", "error", "text"),
    [
        (lambda: wg.batched_jacobian(np.sin, mode="fast"), ValueError, "mode must be .*'central_diff'.* not 'fast'"),
        (lambda: wg.batched_jacobian(np.sin, chunk=0), ValueError, "chunk must be"),
        (lambda: wg.batched_jacobian(np.transpose, **KINDS[2])(np.eye(4, 3)), ValueError, r"\(3, 24\).*batch_axis=0"),
        (lambda: wg.batched_jacobian(lambda x: np.ones(3), **KINDS[1])(normal(4)), ValueError, "length 4.*length 3"),
        (lambda: wg.batched_jacobian(lambda x: (x, x), sparse=True)(normal(4)), ValueError, "one array to one"),
        (lambda: wg.batched_jacobian(lambda x: (x, x), sparse=True, **KINDS[2])(normal(4)), ValueError, "one array"),
        (lambda: wg.jit(lambda x: black_box(x))(normal(4)), wg.CompileError, "(?s)black box.*from Python"),
        (lambda: wg.vmap(black_box)(normal(4, 2)), wg.CompileError, "black box"),
        (lambda: wg.jit(lambda x: sparse_sine(x).sum())(normal(4)), wg.CompileError, "only return a sparse matrix"),
        (lambda: wg.jit(lambda x: sparse_sine(x) @ x)(normal(4)), wg.CompileError, "only return a sparse matrix"),
        (lambda: wg.jit(lambda x: 2 * sparse_sine(x))(normal(4)), wg.CompileError, "only return a sparse matrix"),
        (lambda: wg.vmap(sparse_sine)(normal(4, 2)), wg.CompileError, "cannot return"),
    ],
)
def test_mistakes_are_explained(mistake, error, text):
    with pytest.raises(error, match=text):
        mistake()
