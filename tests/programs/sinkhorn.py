"""The Sinkhorn divergence between two point clouds, after a rigid alignment (Kabsch)."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import logsumexp


def kabsch(P, Q):
    P0, Q0 = P - P.mean(axis=0), Q - Q.mean(axis=0)
    U, _, Vt = np.linalg.svd(P0.T @ Q0)
    if np.linalg.det(U @ Vt) < 0:
        Vt[-1] *= -1
    return P0 @ (U @ Vt) + Q.mean(0)


def transport(X, Y, a=None, b=None, *, eps=0.5, tol=1e-10, max_iter=500):
    a = np.full(len(X), 1 / len(X)) if a is None else a
    b = np.full(len(Y), 1 / len(Y)) if b is None else b
    assert np.isclose(a.sum(), b.sum()), "the masses must agree"
    C = cdist(X, Y, metric="sqeuclidean")
    f, g = np.zeros_like(a), np.zeros_like(b)
    err, it = np.inf, 0
    while err > tol and it < max_iter:
        f = -eps * logsumexp((g - C) / eps, b=b, axis=1)
        g = -eps * logsumexp((f[:, None] - C) / eps, b=a[:, None], axis=0)
        if it % 10 == 0:
            plan = np.exp((f[:, None] + g - C) / eps) * np.outer(a, b)
            err = np.linalg.norm(plan.sum(1) - a, ord=1)
        it += 1
    return {"cost": f @ a + g @ b, "iterations": it}


def objective(x, target, weights):
    matches = cdist(x, target).argmin(axis=1)
    moved = kabsch(x, target[matches])
    cross = transport(moved, target, b=weights)["cost"]
    return cross - 0.5 * transport(moved, moved)["cost"]


def inputs(seed):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(20, 3)), rng.normal(size=(30, 3)), rng.dirichlet(np.full(30, 5.0))
