"""Hutchinson's estimate of a Jacobian's trace, the mean of `v' J v` over random signs `v`, in three ways.

A continuous normalising flow trains through this estimate. All three ways give it the same gradient.
"""

import numpy as np

import wengert as wg


def field(x, w):
    """For one point, or for a batch of them."""
    return np.tanh(x @ w.T) @ w


def by_vjp(w, xs, vs):
    _, pullback = wg.vjp(lambda z: field(z, w), xs)
    return np.sum(pullback(vs)[0] * vs) / len(xs)


def by_jvp(w, xs, vs):
    _, pushed = wg.jvp(lambda z: field(z, w), (xs,), (vs,))
    return np.sum(vs * pushed) / len(xs)


def by_jacobian(w, xs, vs):
    return np.einsum("bi,bij,bj->", vs, wg.batched_jacobian(field)(xs, w), vs) / len(xs)


rng = np.random.default_rng(0)
w, xs, vs = 0.5 * rng.normal(size=(8, 3)), rng.normal(size=(4000, 3)), rng.choice([-1.0, 1.0], (4000, 3))
exact = np.mean(np.cosh(xs @ w.T) ** -2 @ np.sum(w * w, axis=1))
print(f"      exact: trace {exact:.4f}")

gradients = []
for way in (by_vjp, by_jvp, by_jacobian):
    estimate, gradient = wg.value_and_grad(way)(w, xs, vs)
    print(f"{way.__name__:>11}: trace {estimate:.4f}, gradient's norm {np.linalg.norm(gradient):.10f}")
    gradients.append(gradient)
    np.testing.assert_allclose(estimate, exact, rtol=0.03)
    np.testing.assert_allclose(gradient, gradients[0], atol=1e-12)
