"""GJR-GARCH margins with Student errors, joined by a Gaussian copula."""

import math

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit, gammaln
from scipy.stats import multivariate_normal, norm
from scipy.stats import t as student


def variances(r, omega, alpha, gamma, beta):
    sigma2 = np.empty_like(r)
    sigma2[0] = np.var(r)
    for t in range(1, len(r)):
        shock = (alpha + gamma * (r[t - 1] < 0)) * r[t - 1] ** 2
        sigma2[t] = omega + shock + beta * sigma2[t - 1]
    return sigma2


def student_loglik(z, nu):
    constant = gammaln((nu + 1) / 2) - math.lgamma(nu / 2) - 0.5 * math.log(math.pi * (nu - 2))
    return constant - (nu + 1) / 2 * np.log1p(z**2 / (nu - 2))


def correlation(angles, k):
    L = np.eye(k)
    L[np.tril_indices(k, -1)] = angles
    L /= np.linalg.norm(L, axis=1, keepdims=True)
    return L @ L.T


def objective(x, returns):
    T, k = returns.shape
    margins, angles = x[: 6 * k].reshape(k, 6), x[6 * k :]
    loglik, scores = 0.0, []
    for (phi, log_omega, *rest, log_nu), series in zip(margins, returns.T):
        r = lfilter([1, -np.tanh(phi)], [1], series)
        alpha, gamma, beta = expit(rest) * [0.2, 0.2, 0.7]
        sigma = np.sqrt(variances(r, np.exp(log_omega), alpha, gamma, beta))
        nu = 4 + np.exp(log_nu)
        loglik += np.sum(student_loglik(r / sigma, nu) - np.log(sigma))
        loglik += student.logpdf(phi, df=4, scale=0.5)
        u = np.clip(norm.cdf(r / sigma / 2), 1e-10, 1 - 1e-10)
        scores.append(norm.ppf(u))
    Z = np.array(scores).T
    copula = multivariate_normal.logpdf(Z, mean=np.zeros(k), cov=correlation(angles, k))
    return -(loglik + copula.sum() - norm.logpdf(Z).sum()) / T


def inputs(seed):
    rng = np.random.default_rng(seed)
    return rng.normal(0, 0.3, 21), rng.standard_t(6, size=(300, 3))
