"""Ising energy of a matrix-product state after one SVD-truncated TEBD sweep."""

import numpy as np

SX = np.array([[0.0, 1.0], [1.0, 0.0]])
SZ = np.diag([1.0, -1.0])
ID = np.eye(2)


def apply_gate(mps, site, gate, chi):
    theta = np.tensordot(mps[site], mps[site + 1], axes=(2, 0))
    theta = np.einsum("stuv,auvb->astb", gate, theta)
    left, _, _, right = theta.shape
    U, S, Vh = np.linalg.svd(theta.reshape(2 * left, 2 * right), full_matrices=False)
    keep = min(chi, np.count_nonzero(1e-10 * S[0] < S))
    S = S[:keep] / np.linalg.norm(S[:keep])
    mps[site] = U[:, :keep].reshape(left, 2, keep)
    mps[site + 1] = (np.diag(S) @ Vh[:keep]).reshape(keep, 2, right)
    return -np.sum(S**2 * np.log(S**2))


def expectation(mps, operators):
    env = np.ones((1, 1))
    for site, A in enumerate(mps):
        op = operators.get(site, ID)
        env = np.einsum("ab,asc,st,btd->cd", env, A.conj(), op, A, optimize=True)
    return env.squeeze()


def objective(x, bonds, tau, chi):
    field, coeffs = x[0], x[1:]
    shapes = [(bonds[i], 2, bonds[i + 1]) for i in range(len(bonds) - 1)]
    cuts = np.cumsum([np.prod(s) for s in shapes])[:-1]
    mps = [c.reshape(s) for c, s in zip(np.split(coeffs, cuts), shapes, strict=True)]
    n = len(mps)

    for i in range(n - 1, 0, -1):  # right-canonical form
        Q, R = np.linalg.qr(mps[i].reshape(bonds[i], -1).T)
        mps[i] = Q.T.reshape(shapes[i])
        mps[i - 1] = mps[i - 1] @ R.T

    h = -np.kron(SZ, SZ) - 0.5 * field * (np.kron(SX, ID) + np.kron(ID, SX))
    w, V = np.linalg.eigh(h)
    gate = ((V * np.exp(-tau * w)) @ V.T).reshape((2,) * 4)
    entropies = [apply_gate(mps, i, gate, chi) for i in range(n - 1)]

    energy = -sum(expectation(mps, {i: SZ, i + 1: SZ}) for i in range(n - 1))
    energy -= field * sum(expectation(mps, {i: SX}) for i in range(n))
    return float(energy / expectation(mps, {}) + 0.1 * max(entropies))


def inputs(seed: int) -> tuple:
    rng = np.random.default_rng(seed)
    x = np.concatenate([[rng.uniform(0.7, 1.3)], rng.normal(size=50)])
    return x, (1, 2, 3, 3, 2, 1), 0.2, 2
