"""The joint angles that put an arm's hand on each of 40,000 targets, and how they depend on the lengths of its links.

Each target is its own Newton solve, with its own status. Those out of reach fail, and leave the others alone.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import wengert as wg


def joints(angles, links):
    """Where each link ends, as complex numbers."""
    return np.cumsum(links * np.exp(1j * np.cumsum(angles)))


def miss(angles, links, target):
    """The hand is to be on the target, pointing right."""
    return joints(angles, links)[-1] - target, np.sum(angles)


def reach(links, target):
    bearing = np.angle(target - links[-1])
    return wg.root(miss, np.array([bearing + 1, -2, 1 - bearing]), args=(links, target), tol=1e-12, max_iter=20)


links, side = np.array([1.0, 0.7, 0.3]), np.linspace(-2.2, 2.2, 200)
targets = (side + 1j * side[:, None]).ravel()
poses = wg.vmap(reach, (None, 0))(links, targets)
slopes = wg.vmap(wg.grad(lambda links, target: reach(links, target).x[1]), (None, 0))(links, targets)
print(f"{poses.success.sum()} of {len(targets)} targets reached, in {poses.nit[poses.success].mean():.1f} steps each")

# The law of cosines gives the elbow's angle in closed form.
cosine = (abs(targets - links[2]) ** 2 - links[0] ** 2 - links[1] ** 2) / (2 * links[0] * links[1])
np.testing.assert_array_equal(poses.success, abs(cosine) < 1)
np.testing.assert_allclose(np.cos(poses.x[poses.success, 1]), cosine[poses.success], atol=1e-10)
np.testing.assert_array_equal(np.isnan(slopes[:, 0]), ~poses.success)

figure = Figure(figsize=(10, 4), layout="constrained")
left, right = figure.subplots(1, 2, sharey=True)
steps = left.pcolormesh(side, side, np.where(poses.success, poses.nit, np.nan).reshape(200, 200), cmap="summer")
for angles in poses.x[poses.success][[3000, 9800, 16900]]:
    arm = np.append(0, joints(angles, links))
    left.plot(arm.real, arm.imag, "k.-")
bends = right.pcolormesh(side, side, slopes[:, 0].reshape(200, 200), cmap="coolwarm", vmin=-4, vmax=4)
left.set(title="Newton steps", aspect="equal")
right.set(title="slope of the elbow's angle by the first link", aspect="equal")
figure.colorbar(steps)
figure.colorbar(bends)
figure.savefig(sys.argv[1] if sys.argv[1:] else "inverse_kinematics.png")
