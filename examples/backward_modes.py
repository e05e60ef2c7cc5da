"""The four ways to differentiate a fit, side by side: how wrong each is, and how long it takes.

A parabola is fitted with its errors squared as the residual, which makes Gauss-Newton's matrix a poor stand-in for the
Hessian. The derivative is that of the leading coefficient by the points' positions.
"""

import sys
from timeit import repeat

import numpy as np
from matplotlib.figure import Figure

import wengert as wg

rng = np.random.default_rng(0)
x = rng.uniform(size=10)
y = x**2 + 0.5 + 0.01 * rng.normal(size=10)


def residual(p, x):
    return (y - p[0] * x**2 - p[1]) ** 2


def coefficient(x, **options):
    return wg.least_squares(residual, np.array([2.0, 1.0]), args=(x,), method="gn", **options).x[0]


MODES = {
    "implicit": {},
    "unroll": {"backward": "unroll"},
    "truncated to 5": {"backward": "truncated", "backward_steps": 5},
    "truncated to 15": {"backward": "truncated", "backward_steps": 15},
    "dlm": {"backward": "dlm"},
}

differences = np.array([coefficient(x + h, tol=0) - coefficient(x - h, tol=0) for h in 1e-7 * np.eye(10)]) / 2e-7
gradient, errors, times = wg.grad(coefficient), {}, {}
for name, options in MODES.items():
    errors[name] = np.linalg.norm(gradient(x, **options) - differences) / np.linalg.norm(differences)
    times[name] = 1e5 * min(repeat(lambda options=options: gradient(x, **options), number=10))
    print(f"{name:>15}: {errors[name]:.1e} from finite differences, in {times[name]:.0f} microseconds")

assert max(errors["implicit"], errors["unroll"], errors["dlm"]) < 1e-6
np.testing.assert_allclose([errors["truncated to 5"], errors["truncated to 15"]], [2**-5, 2**-15], rtol=0.01)

figure = Figure(figsize=(9, 3), layout="constrained")
left, right = figure.subplots(1, 2, sharey=True)
left.barh(list(errors), errors.values(), log=True)
left.set(xlabel="relative distance from finite differences", xlim=(1e-10, 1))
right.barh(list(times), times.values(), color="C1")
right.set(xlabel="microseconds for the fit and its gradient")
left.invert_yaxis()
figure.savefig(sys.argv[1] if sys.argv[1:] else "backward_modes.png")
