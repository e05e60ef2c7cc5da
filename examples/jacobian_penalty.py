"""A 2-4-2 tanh network learns a map from noisy samples, with and without a penalty on its Jacobian.

The loss gets each sample's prediction and Jacobian from one forward pass, and `grad` goes through both.
"""

import numpy as np

import wengert as wg


def network(x, params):
    w1, b1, w2, b2 = params
    return w2 @ np.tanh(w1 @ x + b1) + b2


def terms(params, xs, ys):
    predictions, jacobians = wg.batched_jacobian(network, primal=True)(xs, params)
    return np.mean((predictions - ys) ** 2), np.mean(jacobians**2)


@wg.jit
def train(params, xs, ys, weight):
    def loss(params):
        misfit, roughness = terms(params, xs, ys)
        return misfit + weight * roughness

    for _ in range(2000):
        params = [p - 0.2 * g for p, g in zip(params, wg.grad(loss)(params), strict=True)]
    return terms(params, xs, ys)


rng = np.random.default_rng(0)
xs = rng.uniform(-1, 1, (64, 2))
ys = np.sin(2 * xs[:, ::-1]) + 0.1 * rng.normal(size=xs.shape)
start = [0.5 * rng.normal(size=shape) for shape in [(4, 2), 4, (2, 4), 2]]

plain, penalised = train(start, xs, ys, 0.0), train(start, xs, ys, 0.1)
for name, (misfit, roughness) in [("plain", plain), ("penalised", penalised)]:
    print(f"{name:>9}: mean squared error {misfit:.4f}, mean squared slope {roughness:.4f}")
assert max(plain[0], penalised[0]) < 0.1 * np.var(ys), "both networks fit the data"
assert penalised[1] < 0.9 * plain[1], "the penalised one is smoother"
