"""Fit a stiff model of a drug to each of 200 patients, through SciPy's `solve_ivp`.

The drug is absorbed from the gut, binds to a protein within a second, and is cleared over hours. So the rates span five
powers of ten. Each patient's fit is a least-squares problem whose residuals come from a stiff solve.
"""

import sys
import time

import numpy as np
from matplotlib.figure import Figure
from scipy.integrate import solve_ivp

import wengert as wg

HOURS = np.array([0.25, 0.5, 1, 2, 3, 4, 6, 8, 12, 18, 24])
TYPICAL = np.log([1.2, 0.4])
NOISE = 0.03


def kinetics(t, amounts, absorption, clearance):
    gut, free, bound = amounts
    binding = 4e3 * free * (5 - bound) - 1e4 * bound
    return [-absorption * gut, absorption * gut - clearance * free - binding, binding]


def log_levels(log_rates, hours):
    solution = solve_ivp(
        kinetics, (0, 24), [10, 0, 0], "BDF", hours, args=tuple(np.exp(log_rates)), rtol=1e-7, atol=1e-9
    )
    return np.log(solution.y[1] + solution.y[2])


def fit(measured):
    return wg.least_squares(lambda log_rates: log_levels(log_rates, HOURS) - measured, TYPICAL, tol=1e-6)


rng = np.random.default_rng(0)
truth = TYPICAL + 0.2 * rng.normal(size=(200, 2))
simulate = wg.vmap(log_levels, in_axes=(0, None))
measured = simulate(truth, HOURS) + NOISE * rng.normal(size=(len(truth), len(HOURS)))

fit_all = wg.vmap(fit)
fit_all(measured)
start = time.perf_counter()
fits = fit_all(measured)
print(f"{len(truth)} fits in {time.perf_counter() - start:.2f} s, with {fits.nit.mean():.1f} steps each")

errors = NOISE * np.sqrt(np.linalg.inv(fits.jac.transpose(0, 2, 1) @ fits.jac).diagonal(axis1=1, axis2=2))
covered = np.mean(np.abs(fits.x - truth) < 2 * errors)
print(f"{covered:.0%} of the true rates are within two standard errors")
assert fits.success.all()
assert 0.9 < covered < 0.99

figure = Figure(figsize=(9, 3.5), layout="constrained")
curves, rates = figure.subplots(1, 2)
fine = np.linspace(0.1, 24, 200)
for patient in range(5):
    curves.semilogy(fine, np.exp(log_levels(fits.x[patient], fine)), f"C{patient}")
    curves.semilogy(HOURS, np.exp(measured[patient]), f"C{patient}.")
curves.set(xlabel="hours", ylabel="drug in the blood", title="Five patients")
for column, name in enumerate(["absorption", "clearance"]):
    rates.loglog(np.exp(truth[:, column]), np.exp(fits.x[:, column]), ".", label=name)
rates.set(xlabel="true rate per hour", ylabel="fitted", title="All of them")
rates.legend()
figure.savefig(sys.argv[1] if sys.argv[1:] else "population_kinetics.png")
