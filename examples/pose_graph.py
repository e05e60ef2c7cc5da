"""A drone's 3,000 poses are fitted to noisy measurements, whose weights are learnt through the sparse solve.

Odometry links each pose to the next, loop closures link a few to the lap below, and a satellite fixes a few roughly.
How far to trust each is not known. The error at 100 surveyed positions is differentiated by the weights, and minimised.
"""

import sys
from itertools import accumulate
from operator import mul

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import minimize
from scipy.spatial.transform import RigidTransform, Rotation

import wengert as wg

POSES, LAP = 3000, 200
rng = np.random.default_rng(0)

angle = 2 * np.pi * np.arange(POSES) / LAP
radius = 30 - angle / 5
positions = np.stack([radius * np.cos(angle), radius * np.sin(angle), angle / 2], axis=1)
attitudes = Rotation.from_euler("ZX", np.stack([angle, 0.3 * np.sin(5 * angle)], axis=1))
truth = RigidTransform.from_components(positions, attitudes)

closures = np.arange(0, POSES - LAP, 9)
tails = np.concatenate([np.arange(POSES - 1), closures])
heads = np.concatenate([np.arange(1, POSES), closures + LAP])
kinds = np.where((heads - tails == 1)[:, None], np.repeat([0, 1], 3), np.repeat([2, 3], 3))
NAMES, NOISE = ["odometry turn", "odometry shift", "closure turn", "closure shift"], np.array([0.003, 0.05, 0.02, 0.1])

errors = RigidTransform.from_exp_coords(NOISE[kinds] * rng.normal(size=kinds.shape))
measured = truth[tails].inv() * truth[heads] * errors
fixes = positions[::20] + rng.normal(size=(POSES // 20, 3))


def residual(poses, weights):
    miss = measured.inv() * poses[tails].inv() * poses[heads]
    return weights[kinds] * np.hstack([miss.rotation.as_rotvec(), miss.translation]), poses.translation[::20] - fixes


def survey_error(log_weights, start):
    fit = wg.least_squares(residual, start, args=(np.exp(log_weights),), sparse=True, tol=1e-8)
    assert fit.success
    return np.log(np.mean((fit.x.translation - positions)[5::30] ** 2)), fit.x


paths = [RigidTransform.concatenate(list(accumulate(measured[: POSES - 1], mul, initial=truth[0])))]


def objective(log_weights):
    (error, path), gradient = wg.value_and_grad(survey_error, has_aux=True)(log_weights, paths[-1])
    paths.append(path)  # the next solve starts here
    return error, gradient


learnt = minimize(objective, np.ones(4), jac=True, method="L-BFGS-B", bounds=[(0, 7)] * 4, options={"maxfun": 12})
shown = {"dead reckoning": paths[0], "equal weights": paths[1], "learnt weights": paths[-1]}
distances = {name: np.linalg.norm(path.translation - positions, axis=1) for name, path in shown.items()}
for name, weight, noise in zip(NAMES, np.exp(learnt.x), NOISE, strict=True):
    print(f"{name:>14}: weight {weight:.0f}, where 1 / noise is {1 / noise:.0f}")
for name, distance in distances.items():
    print(f"{name:>14}: mean error {distance.mean():.2f} m")
assert distances["learnt weights"].mean() < distances["equal weights"].mean() / 2

figure = Figure(figsize=(13, 4), layout="constrained")
for axes, (name, path) in zip(figure.subplots(1, 3, subplot_kw={"projection": "3d"}), shown.items(), strict=True):
    dots = axes.scatter(*path.translation.T, c=distances[name], s=2, vmin=0, vmax=distances["equal weights"].max())
    axes.set(title=f"{name}: {distances[name].mean():.2f} m")
figure.colorbar(dots, label="distance from the true position (m)")
figure.savefig(sys.argv[1] if sys.argv[1:] else "pose_graph.png")
