"""Recover the initial vorticity of a two-dimensional flow, by a pseudo-spectral solver."""

import numpy as np
from scipy import fft


class Solver:
    def __init__(self, n, viscosity):
        self.shape = (n, n)
        kx, ky = fft.fftfreq(n, d=1 / n), fft.rfftfreq(n, d=1 / n)
        self.kx, self.ky = np.meshgrid(kx, ky, indexing="ij")
        self.k2 = self.kx**2 + self.ky**2
        with np.errstate(divide="ignore"):
            self.inverse = np.where(self.k2 > 0, 1 / self.k2, 0)
        self.dealias = np.logical_and(abs(self.kx) < n / 3, abs(self.ky) < n / 3)
        self.viscosity = viscosity

    def rhs(self, w):
        psi = w * self.inverse
        spectra = (1j * self.ky * psi, -1j * self.kx * psi, 1j * self.kx * w, 1j * self.ky * w)
        u, v, wx, wy = (fft.irfft2(s, s=self.shape) for s in spectra)
        return -fft.rfft2(u * wx + v * wy) * self.dealias

    def step(self, w, dt):
        decay = np.exp(-self.viscosity * self.k2 * dt)
        k1 = self.rhs(w)
        k2 = self.rhs(decay * (w + dt * k1))
        return decay * (w + dt / 2 * k1) + dt / 2 * k2


def objective(x, observed, viscosity, t_end=0.5, dt=0.025):
    solver = Solver(len(x), viscosity)
    w = fft.rfft2(x)
    w[0, 0] = 0
    for _ in range(int(round(t_end / dt))):
        w = solver.step(w, dt)
    shells = np.rint(np.sqrt(solver.k2)).astype(int)
    spectrum = np.bincount(shells.flat, (abs(w) ** 2 * solver.inverse).flat) / x.size**2
    return np.mean((fft.irfft2(w)[::4, ::4] - observed) ** 2) + spectrum[4:].sum()


def inputs(seed):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(32, 32)), rng.normal(size=(8, 8)), 0.01
