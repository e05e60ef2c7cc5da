"""The restricted Hartree-Fock energy of a hydrogen cluster in a basis of s Gaussians."""

import warnings

import numpy as np
import scipy.linalg as la
from scipy.spatial.distance import pdist
from scipy.special import erf


def boys(t):
    t = np.maximum(t, 1e-12)
    return 0.5 * np.sqrt(np.pi / t) * erf(np.sqrt(t))


def integrals(centres, alpha, nuclei):
    p = np.add.outer(alpha, alpha)
    mu = np.outer(alpha, alpha) / p
    r2 = ((centres[:, None] - centres[None]) ** 2).sum(-1)
    weighted = alpha[:, None] * centres
    P = (weighted[:, None, :] + weighted[None, :, :]) / p[..., None]
    norm = (2 * alpha / np.pi) ** 0.75
    K = np.outer(norm, norm) * np.exp(-mu * r2)
    S = K * (np.pi / p) ** 1.5
    H = mu * (3 - 2 * mu * r2) * S
    for C in nuclei:
        H -= 2 * np.pi / p * K * boys(p * np.sum((P - C) ** 2, axis=2))
    pq, ps = np.multiply.outer(p, p), np.add.outer(p, p)
    d2 = np.sum((P[:, :, None, None] - P) ** 2, axis=-1)
    eri = 2 * np.pi**2.5 / (pq * np.sqrt(ps)) * np.einsum("ij,kl->ijkl", K, K) * boys(pq / ps * d2)
    return S, H, eri


def scf(S, H, eri, n_occ, max_iter=200, tol=1e-11):
    D = np.zeros_like(H)
    for iteration in range(max_iter):
        F = H + 2 * np.einsum("pqrs,rs->pq", eri, D) - np.einsum("prqs,rs->pq", eri, D, optimize=True)
        _, C = la.eigh(F, S)
        D, previous = C[:, :n_occ] @ C[:, :n_occ].T, D
        if np.allclose(D, previous, rtol=0, atol=tol):
            break
    else:
        warnings.warn(f"SCF did not converge in {max_iter} iterations")
    return np.sum(D * (H + F))


def objective(x, exponents):
    nuclei = x.reshape(-1, 3)
    centres = np.repeat(nuclei, len(exponents), axis=0)
    alpha = np.tile(exponents, len(nuclei))
    electronic = scf(*integrals(centres, alpha, nuclei), n_occ=len(nuclei) // 2)
    return electronic + np.sum(1 / pdist(nuclei))


def inputs(seed):
    rng = np.random.default_rng(seed)
    chain = np.outer([0.0, 1.4, 3.6, 5.0], [1.0, 0.0, 0.0])
    return (chain + 0.1 * rng.normal(size=(4, 3))).ravel(), np.array([1.3, 0.2])
