"""`batched_jacobian(vectorized=True)`, against differences of the uncompiled function on the whole batch."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import wengert as wg

pytestmark = pytest.mark.usefixtures("hurried")

rng = np.random.default_rng(5)
W, TABLE = rng.normal(size=(3, 3)), rng.normal(size=7)


def by_differences(f, x, axis, *args):
    """Each sample's block of the full Jacobian, whose other blocks must be zero."""
    y = np.moveaxis(f(x.copy(), *args), axis, 0)
    blocks = np.zeros(y.shape + np.moveaxis(x, axis, 0).shape[1:])
    for sample, *element in np.ndindex(np.moveaxis(x, axis, 0).shape):
        step = np.zeros_like(x)
        np.moveaxis(step, axis, 0)[(sample, *element)] = 1e-6
        column = np.moveaxis(f(x + step, *args) - f(x - step, *args), axis, 0) / 2e-6
        assert not np.delete(column, sample, 0).round(7).any()
        blocks[(sample, ..., *element)] = column[sample]
    return np.moveaxis(blocks, 0, axis)


def samples(count, axis):
    return np.ascontiguousarray(np.moveaxis(np.random.default_rng(count).normal(size=(count, 3)), 0, axis))


def columns(x):
    a, b, c = x.T
    return np.stack([a * b, np.sin(c) + a], axis=1)


def rows(x):
    return np.array([x[0] * x[1], np.exp(x[2]) / len(x[0]), np.sum(x**2, axis=0)])


def products(x):
    outer = np.einsum("bi,bj->bij", x, np.tanh(x @ W))
    return (outer @ outer.swapaxes(1, 2) @ x[..., None])[..., 0] + np.cross(x, W[0]) + np.trace(outer, 0, 1, 2)[:, None]


def products_last(x):
    return np.concatenate([np.tanh(W @ x), np.linalg.norm(x, axis=0, keepdims=True), np.ones((1, x.shape[1]))])


def filled(x):
    out = np.zeros_like(x)
    out[:, 0] = 1.0
    out[:, 1] = x[:, 0] * np.arange(len(x)) + np.ones(len(x))
    out[..., 2] += x[:, 1] * x[:, 2] / len(x)
    return out + np.tile(W[0], (len(x), 1)) * x


def reshapes(x):
    flat = np.sin(x.ravel()) * np.arange(x.size)
    pairs = np.repeat(flat.reshape(-1, 3), 2, axis=0).reshape(len(x), 6)
    joined = np.concatenate([x[:, 0], x[:, 1] ** 2]).reshape(2, -1)
    return (pairs.reshape(-1, 2, 3) * x.reshape(-1, 1, 3) * joined.T[:, :, None]).reshape(-1, 6)


def reshapes_last(x):
    return (np.sin(x.ravel()) * np.arange(x.size)).reshape(3, 1, -1) * x


def along_the_sample(x):
    x = np.pad(x, ((0, 0), (1, 0)))[:, :3] + x
    weights = np.exp(x - x.max(axis=1, keepdims=True))
    shifted = np.roll(x, 1, axis=1) * x[:, ::-1] * np.cumsum(x, axis=1)
    return weights / weights.mean(axis=-1)[:, None] + shifted + np.diff(x).prod(axis=1)[:, None]


def integrated(x):
    t, total = np.zeros(len(x)), np.zeros((len(x), 3))
    for k in range(40):
        x = x + 0.01 * np.sin(x[:, ::-1] + t[:, None])
        t = t + 0.01 * np.arange(len(x))
        if k % 3 == 1:
            total = total + x * np.ones_like(x)
    return total


def until(x):
    scale = TABLE[0] ** 2
    while scale < 50:
        x, scale = np.tanh(x @ W), scale * 2 + 1
    return np.zeros_like(x) if scale < 0 else x


def indexed(x):
    best, everyone = np.argmax(x, axis=1), np.arange(len(x))
    y = x * TABLE[best][:, None] + x[:, [2, 0, 0]] + np.interp(x, np.arange(7.0) - 3, TABLE)
    y[everyone, best] = x[everyone, best - 1] ** 2
    return y * x[everyone[:, None], best[:, None]]


def masked(x):
    y, m = np.cos(x), x[:, 0] > 0
    y[m] = np.sqrt(x[m, :1]) * W[0] + np.ones_like(x[m])
    y[~m, 1] *= x[~m, 2] * np.arange(len(x))[~m]
    y[x > 0.5] = np.log(x[x > 0.5])
    y[x < -1] = 0.0
    return y


def masked_last(x):
    y, m = np.cos(x), x[0] > 0
    y[:, m] = np.sqrt(x[0, m]) * x[:, m]
    y[x > 0.5] += np.log(x[x > 0.5])
    return y


def skips_empty_masks(x):
    y, m, large = np.cos(x), x[:, 0] > 0, x > 1
    if m.any():
        y[m] = np.sqrt(x[m, :1]) * x[m]
        y[m, 1] = 0.0
    if not np.any(large):
        return y
    y[large] = 2.0
    y[large] += np.log(x[large])
    return y


def listed(x):
    norms = []
    for i in range(len(x)):
        norms.append(settle(x[i]) @ x[i] + len(norms))
    return np.array([np.sin(r) * r[0] for r in x]) * np.array(norms)[:, None]


def guarded(x):
    assert np.all(np.isfinite(x)), "not finite"
    if np.any(x > 100):
        raise ValueError(f"too large: {x.max()}")
    return x**3


@wg.custom_vjp
def scaled(x, w):
    return np.sin(x) * w


scaled.defvjp(lambda x, w: (scaled(x, w), (x, w)), lambda r, ct: (ct * np.cos(r[0]) * r[1], (ct * np.sin(r[0])).sum(0)))


@wg.custom_jvp
def softplus(x):
    return np.log1p(np.exp(x))


softplus.defjvp(lambda p, t: (softplus(p[0]), t[0] / (1 + np.exp(-p[0]))))


def with_rules(x):
    return wg.checkpoint(softplus)(scaled(x, W[0]))


def settle(v):
    while v @ v > 0.5:
        v = 0.8 * v + 0.01 * np.sin(v[::-1])
    return v


def mapped(x):
    return wg.vmap(settle)(x) * wg.vmap(lambda k, v: k * v[0])(np.arange(len(x)), x)[:, None]


def force(x):
    return wg.grad(lambda z: np.sum(np.tanh(z @ W) ** 2))(x)


def looped(x):
    out = np.empty((len(x), 2))
    for i in range(len(x)):
        if x[i, 0] > 0:
            out[i] = x[i, :2] * i
        else:
            for j in range(2):
                out[i, j] = np.sin(x[i, j + 1])
    return out


def solved(x):
    matrices = x[:, :, None] * x[:, None] + 2 * np.eye(3)
    return np.linalg.solve(matrices, np.sin(x)[..., None])[..., 0] * np.linalg.det(matrices)[:, None]


def rotated(x):
    return np.abs(np.exp(1j * x) + x[:, :1])


def constant(x):
    return np.ones((len(x), 2)) * np.arange(len(x))[:, None]


FIRST = [columns, products, filled, reshapes, along_the_sample, integrated, until, indexed, masked, guarded]
FIRST += [with_rules, mapped, force, looped, solved, rotated, constant, skips_empty_masks, listed]
CASES = [(f, 0) for f in FIRST] + [(f, -1) for f in (rows, products_last, reshapes_last, masked_last)]


@pytest.mark.parametrize(("f", "axis"), CASES, ids=[f.__name__ for f, _ in CASES])
def test_samples_that_stay_apart(f, axis):
    mode = "reverse" if f in FIRST[::2] else "forward"
    jacobians = wg.batched_jacobian(f, batch_axis=axis, vectorized=True, primal=True, mode=mode)
    for count in (3, 1, 2, 7):
        x = samples(count, axis)
        y, found = jacobians(x)
        assert_allclose(x, samples(count, axis), rtol=0)
        assert_allclose(y, f(x.copy()), atol=1e-12, strict=True)
        assert_allclose(found, by_differences(f, x, axis), rtol=1e-6, atol=1e-7, strict=True)
    assert jacobians(samples(0, axis))[1].shape == np.delete(found, slice(None), axis).shape
    assert jacobians.cache_info().compiles == 1


def batch_norm(x):
    h = np.tanh(x @ W)
    h = h - h.mean(axis=0)  # mixes
    return 2 * h


def stops_together(x):
    while np.abs(x).max() > 0.1:  # mixes
        x = x / 2
    return x


def branches_together(x):
    if np.any(x < 0):  # mixes
        x = -x
    return x


def skips_other_samples_too(x):
    y, m = x.copy(), x[:, 0] > 0
    if m.any():  # mixes
        y[m] *= 2
        y[x[:, 1] > 0] *= 2
    return y


def reads_its_list(x):
    rows = []
    for r in x:  # mixes
        rows.append(r + rows[-1] if len(rows) else r)
    return np.array(rows)


def mixes_on_a_later_iteration(x):
    a, b = np.zeros_like(x), np.zeros_like(x)
    for _ in range(50):
        b = b + a[::-1]  # mixes
        a = a + x
    return b


def neighbours(x):
    out = np.zeros_like(x)
    for i in range(len(x)):
        out[i] = x[i - 1]  # mixes
    return out


def sees_earlier_writes(x):
    out = x.copy()
    for i in range(len(x)):
        out[i] = out.sum(axis=0)  # mixes
    return out


def swaps(x):
    a, b = x.copy(), 2 * x
    for i in range(len(x)):  # mixes
        a[i] = x[i]
        a, b = b, a
    return a


def other_mask(x):
    y = x.copy()
    y[x[:, 0] > 0] = x[x[:, 1] > 0]  # mixes
    return y


def ranked(x):
    y, m = x.copy(), x[:, 0] > 0
    y[m, 0] *= np.arange(len(x[m]))  # mixes
    return y


@wg.custom_vjp
def centres_its_cotangent(x):
    return 2 * x


centres_its_cotangent.defvjp(lambda x: (2 * x, None), lambda _, ct: (ct - ct.mean(axis=0),))  # mixes


@wg.custom_vjp
def drops_a_large_cotangent(x):
    return 2 * x


def _unless_large(_, ct):
    if ct.sum() > 9:  # mixes
        ct = 0 * ct
    return (2 * ct,)


drops_a_large_cotangent.defvjp(lambda x: (2 * x, None), _unless_large)

MIXING = [
    (drops_a_large_cotangent, "decides a branch"),
    (batch_norm, "reduces over the batch"),
    (stops_together, "decides how long a loop runs"),
    (branches_together, "decides a branch"),
    (skips_other_samples_too, "decides a branch"),
    (reads_its_list, "from one sample to the next"),
    (lambda x: np.array([r for r in x if r[0] > 0]), "from one sample to the next"),  # mixes
    (mixes_on_a_later_iteration, "reverses"),
    (neighbours, "picks"),
    (sees_earlier_writes, "reduces"),
    (swaps, "from one sample to the next"),
    (other_mask, "mask"),
    (ranked, "mask"),
    (centres_its_cotangent, "back to the samples"),
    (lambda x: x - x[0], "picks"),  # mixes
    (lambda x: x - x[:1], "picks"),  # mixes
    (lambda x: np.roll(x, 1, axis=0), "shifts"),  # mixes
    (lambda x: np.cumsum(x, axis=0), "from one sample to the next"),  # mixes
    (lambda x: x @ x.T, "pairs each sample"),  # mixes
    (lambda x: x @ (x.T @ x), "sums over the batch"),  # mixes
    (lambda x: W @ x, "sums over the batch"),  # mixes
    (lambda x: x + x.T, "pairs each sample"),  # mixes
    (lambda x: (2 * x).T, "first axis is not the batch"),  # mixes
    (lambda x: x.T.reshape(-1, 3), "reshape"),  # mixes
    (lambda x: x[np.argmax(x, axis=1)], "other samples"),  # mixes
    (lambda x: x[(np.arange(len(x)) + 1) % len(x)], "other samples"),  # mixes
    (lambda x: x[x[:, 0] > 0], "first axis is not the batch"),  # mixes
    (lambda x: x / len(x[x > 0]), "mask"),  # mixes
    (lambda x: np.sum(x), "reduces"),  # mixes
    (lambda x: wg.vmap(lambda v: x @ v)(x), "other samples"),  # mixes
]


@pytest.mark.parametrize(("f", "cause"), MIXING)
def test_samples_that_mix_are_refused_at_their_line(f, cause):
    with pytest.raises(wg.CompileError, match=f"must not mix.*{cause}") as caught:
        wg.batched_jacobian(f, vectorized=True)(samples(3, 0))
    assert re.search(r"# mixes\n +\^\nRemedy", str(caught.value))


@pytest.mark.parametrize("f", [columns, lambda x: x @ W[:, :2], lambda x: x[:, 0], lambda x: x.T])
def test_a_wrong_batch_axis_is_named_with_the_sizes(f):
    with pytest.raises(ValueError, match=r"(?s)`x`.*\(5, 3\) has 3 samples on batch_axis=-1.* has [25];.*, line \d"):
        wg.batched_jacobian(f, batch_axis=-1, vectorized=True)(samples(5, 0))


def test_a_known_batch_length_proves_nothing():
    with pytest.raises(wg.CompileError, match="sums over the batch"):
        wg.jit(lambda x: wg.batched_jacobian(lambda z: W @ z, vectorized=True)(x))(samples(3, 0))


def test_effects_are_those_of_one_call_on_the_whole_batch(capsys):
    def f(x):
        print("of", len(x), "samples, the largest is", x.max())
        return guarded(x) * TABLE[x[:, :1].astype(int)]

    jacobians = wg.batched_jacobian(f, vectorized=True)
    jacobians(np.arange(6.0).reshape(2, 3))
    assert capsys.readouterr().out == "of 2 samples, the largest is 5.0\n"
    for bad, error, text in [(np.nan, AssertionError, "finite"), (200, ValueError, "200"), (9, IndexError, "index 9")]:
        with pytest.raises(error, match=text):
            jacobians(np.array([[1.0, 1, 1], [bad, 1, 1]]))


def test_a_check_inside_a_map_over_the_batch_stays():
    jacobians = wg.batched_jacobian(wg.vmap(lambda v: v * TABLE[int(v[0])]), vectorized=True)
    assert_allclose(jacobians(np.ones((2, 3)))[1], TABLE[1] * np.eye(3))
    with pytest.raises(IndexError, match="index 9"):
        jacobians(np.array([[1.0, 1, 1], [9, 1, 1]]))


def test_a_custom_rule_keeps_its_checks():
    @wg.custom_vjp
    def f(x):
        return 2 * x

    f.defvjp(lambda x: (2 * x, x.astype(int)), lambda k, ct: (ct * TABLE[k],))
    jacobians = wg.batched_jacobian(f, vectorized=True)
    assert_allclose(jacobians(np.arange(3.0)), TABLE[:3])
    with pytest.raises(IndexError, match="index 9"):
        jacobians(np.arange(10.0))


def test_per_sample_arrays_may_be_mapped_shared_or_captured():
    captured = rng.normal(size=4)

    def f(x, mapped, shared):
        y = np.sin(x * captured[:, None]) * mapped.T + (x[:, 0] * np.cumsum(shared))[:, None]
        y[captured > 0] *= 2 * x[captured > 0]
        return y

    jacobians = wg.batched_jacobian(f, in_axes=(1, None), vectorized=True)
    x, args = samples(4, 0), (samples(4, -1) + 1, rng.normal(size=4))
    assert_allclose(jacobians(x, *args), by_differences(f, x, 0, *args), atol=1e-7)
    for count in (1, 5):
        with pytest.raises(ValueError, match=f"{count}.*4"):
            jacobians(samples(count, 0), samples(count, -1), args[1])


@pytest.mark.parametrize("count", [3, 40])
def test_it_nests_under_grad(count):
    def model(x, w):
        assert np.all(x < 100)
        y = scaled(np.tanh(x @ w), w[0]) * np.arange(len(x))[:, None]
        y[x > 0] *= x[x > 0]
        return y

    def loss(x, w):
        y, found = wg.batched_jacobian(model, vectorized=True, primal=True)(x, w)
        return np.sum(found**2) + np.sum(y)

    x, compiled = samples(count, 0), wg.jit(loss)
    by_x, by_w = wg.grad(loss, (0, 1))(x, W)
    dx, dw = rng.normal(size=x.shape), rng.normal(size=W.shape)
    expected = (compiled(x + 1e-7 * dx, W + 1e-7 * dw) - compiled(x - 1e-7 * dx, W - 1e-7 * dw)) / 2e-7
    assert_allclose(np.sum(by_x * dx) + np.sum(by_w * dw), expected, rtol=1e-5)


def with_weights_gradient(finish):
    @wg.custom_vjp
    def f(x, w):
        return x * w

    f.defvjp(lambda x, w: (f(x, w), (x, w)), lambda r, ct: (ct * r[1], finish((ct * r[0]).sum(0), r[1])))
    return f


def gradient_by_weights(f, x, w):
    return wg.grad(lambda w: wg.batched_jacobian(f, vectorized=True, primal=True)(x, w)[0].sum())(w)


def test_a_backward_rule_may_be_linear_in_its_sum_over_the_batch():
    def smoothed(total, w):
        out = np.zeros(3)
        for k in range(int(w[0] > -9) + 1):
            out[k:] += np.where(w > 0, total / w, 0)[k:] - (W @ total)[k]
        return out

    f, x = with_weights_gradient(smoothed), samples(4, 0)
    assert_allclose(gradient_by_weights(f, x, W[0]), smoothed(x.sum(0), W[0]))


@pytest.mark.parametrize(
    "finish",
    [
        lambda total, w: np.clip(total, -1, 1),  # not linear
        lambda total, w: total + 0.1 * w,  # not linear
    ],
)
def test_any_other_rule_is_refused_only_where_that_sum_is_needed(finish):
    f, x = with_weights_gradient(finish), samples(4, 0)
    assert_allclose(wg.batched_jacobian(f, vectorized=True)(x, W[0]), np.tile(np.diag(W[0]), (4, 1, 1)))
    with pytest.raises(wg.CompileError, match=r"(?s)must be linear in what it sums.*# not linear\n +\^\nRemedy"):
        gradient_by_weights(f, x, W[0])


def test_a_wide_model_compiles_as_its_function_of_one_sample_does():
    args = rng.normal(size=(9, 20)), rng.normal(size=(20, 64)), rng.normal(size=(64, 5))
    texts = [wg.batched_jacobian(lambda x, a, b: np.tanh(x @ a) @ b, vectorized=v).ir(*args) for v in (False, True)]
    products = [re.findall(r"wg\.dot.* : (.*)", text) for text in texts]
    assert products[0] == products[1] != []


def test_an_inferred_length_stays_known():
    x, f = samples(4, 0), lambda x: (x[:, :, None] * x[:, None]).reshape(len(x), -1)
    assert_allclose(wg.batched_jacobian(f, vectorized=True)(x), by_differences(f, x, 0), atol=1e-8)


def test_nothing_as_long_as_the_batch_is_computed_for_each_sample():
    text = wg.batched_jacobian(integrated, vectorized=True).ir(samples(5, 0), stage="differentiated")
    assert "wg.for" in text
    assert "?" not in "".join(
        line for line in text[text.index("wg.map") :].splitlines()[1:] if "wg.assume_shape" not in line
    )
