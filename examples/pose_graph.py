"""A robot's path of 5,000 poses is fitted to noisy measurements, whose weights are learnt through the sparse solve.

Odometry links each pose to the next, loop closures link a few to the lap before, and a satellite fixes a few roughly.
How far to trust each is not known. The error at 100 surveyed positions is differentiated by the weights, and minimised.
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import minimize

import wengert as wg

POSES, LAP = 5000, 250
rng = np.random.default_rng(0)

angle = 2 * np.pi * np.arange(POSES) / LAP
radius = (20 + angle / 4) * (1 + 0.1 * np.cos(5 * angle))
truth = np.stack([radius * np.cos(angle), radius * np.sin(angle), angle], axis=1)

closures = np.arange(0, POSES - LAP, 9)
tails = np.concatenate([np.arange(POSES - 1), closures])
heads = np.concatenate([np.arange(1, POSES), closures + LAP])
kinds = np.where((heads - tails == 1)[:, None], [0, 0, 1], [2, 2, 3])
NAMES, NOISE = ["odometry shift", "odometry turn", "closure shift", "closure turn"], np.array([0.05, 0.003, 0.1, 0.02])


def motions(poses):
    """Each edge's head, as seen from its tail."""
    dx, dy, turn = (poses[heads] - poses[tails]).T
    cos, sin = np.cos(poses[tails, 2]), np.sin(poses[tails, 2])
    return np.stack([cos * dx + sin * dy, cos * dy - sin * dx, turn], axis=1)


measured = motions(truth) + NOISE[kinds] * rng.normal(size=kinds.shape)
fixes = truth[::20, :2] + rng.normal(size=(POSES // 20, 2))


def residual(poses, weights):
    return weights[kinds] * (motions(poses) - measured), poses[::20, :2] - fixes


def dead_reckoning():
    forward, sideways, turn = measured[: POSES - 1].T
    heading = np.cumsum(turn) - turn
    cos, sin = np.cos(heading), np.sin(heading)
    moves = np.stack([cos * forward - sin * sideways, sin * forward + cos * sideways, turn], axis=1)
    return np.cumsum(np.vstack([truth[0], moves]), axis=0)


def survey_error(log_weights, start):
    fit = wg.least_squares(residual, start, args=(np.exp(log_weights),), sparse=True, tol=1e-8)
    assert fit.success
    return np.log(np.mean((fit.x - truth)[5::50, :2] ** 2)), fit.x


paths = [dead_reckoning()]


def objective(log_weights):
    (error, path), gradient = wg.value_and_grad(survey_error, has_aux=True)(log_weights, paths[-1])
    paths.append(path)  # the next solve starts here
    return error, gradient


learnt = minimize(objective, np.zeros(4), jac=True, method="L-BFGS-B", bounds=[(-2, 7)] * 4, options={"maxfun": 8})
shown = {"dead reckoning": paths[0], "equal weights": paths[1], "learnt weights": paths[-1]}
errors = {name: np.linalg.norm((path - truth)[:, :2], axis=1) for name, path in shown.items()}
for name, weight, noise in zip(NAMES, np.exp(learnt.x), NOISE, strict=True):
    print(f"{name:>14}: weight {weight:.0f}, where 1 / noise is {1 / noise:.0f}")
for name, error in errors.items():
    print(f"{name:>14}: mean error {error.mean():.2f} m")
assert errors["learnt weights"].mean() < errors["equal weights"].mean() / 3

figure = Figure(figsize=(12, 4), layout="constrained")
for axes, (name, path) in zip(figure.subplots(1, 3, sharex=True, sharey=True), shown.items(), strict=True):
    dots = axes.scatter(*path.T[:2], c=errors[name], s=2, vmin=0, vmax=errors["equal weights"].max())
    axes.set(title=f"{name}: {errors[name].mean():.2f} m", aspect="equal")
figure.colorbar(dots, label="distance from the true position (m)")
figure.savefig(sys.argv[1] if sys.argv[1:] else "pose_graph.png")
