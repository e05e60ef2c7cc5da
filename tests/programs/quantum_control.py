"""GRAPE: the infidelity of a piecewise-constant pulse that should make a CNOT on two qubits."""

from functools import reduce

import numpy as np
from scipy.linalg import expm

PAULI = {
    "I": np.eye(2, dtype=complex),
    "X": np.array([[0, 1], [1, 0]], dtype=complex),
    "Y": np.array([[0, -1j], [1j, 0]]),
    "Z": np.diag([1.0 + 0j, -1.0]),
}
CONTROLS = ["XI", "YI", "IX", "IY"]


def operator(word):
    return reduce(np.kron, [PAULI[letter] for letter in word])


def dagger(a):
    return a.conj().T


def propagators(pulse, drift, dt):
    terms = [operator(word) for word in CONTROLS]
    for amplitudes in pulse:
        H = drift + sum(u * Hk for u, Hk in zip(amplitudes, terms))
        yield expm(-1j * dt * H)


def entanglement(psi):
    rho = np.outer(psi, psi.conj()).reshape(2, 2, 2, 2)
    reduced = np.trace(rho, axis1=1, axis2=3)
    return 1 - np.real(np.trace(reduced @ reduced))


def objective(x, target, coupling, duration=2.0):
    pulse = x.reshape(-1, len(CONTROLS))
    U = np.identity(4, dtype=np.complex128)
    for step in propagators(pulse, coupling * operator("ZZ"), duration / len(pulse)):
        U = step @ U
    fidelity = abs(np.trace(dagger(target) @ U)) ** 2 / U.shape[0] ** 2
    plus = np.kron([1, 1], [1, 0]) / np.sqrt(2)
    return 1 - fidelity - 0.1 * entanglement(U @ plus) + 1e-3 * np.square(pulse).mean()


def inputs(seed):
    rng = np.random.default_rng(seed)
    cnot = np.eye(4, dtype=complex)[[0, 1, 3, 2]]
    return rng.normal(size=80), cnot, 0.7
