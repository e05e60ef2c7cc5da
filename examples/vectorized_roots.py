"""Newton's method written by hand, for a function that already takes a whole batch: 90,000 starts at once.

`batched_jacobian` finds that the rows are independent, and gives each its own 2 by 2 Jacobian. `np.linalg.solve` takes
the whole stack. The plot shows which of the three roots each start ends at.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import wengert as wg


def equations(points):
    """The real and imaginary parts of `z**3 - 1`, for points of shape `(B, 2)`."""
    x, y = points[:, 0], points[:, 1]
    return np.stack([x**3 - 3 * x * y**2 - 1, 3 * x**2 * y - y**3], axis=1)


@wg.jit
def newton(points):
    steps = np.zeros(len(points), int)
    for _ in range(100):
        values, jacobians = wg.batched_jacobian(equations, vectorized=True, primal=True)(points)
        unfinished = np.max(np.abs(values), axis=1) > 1e-12
        if not unfinished.any():
            break
        points = points - np.linalg.solve(jacobians, values[..., None])[..., 0]
        steps += unfinished
    return points, steps


side = np.linspace(-1.5, 1.5, 300)
ends, steps = newton(np.stack(np.meshgrid(side, side), axis=-1).reshape(-1, 2))
print(f"{len(ends)} roots, in {steps.mean():.1f} steps on average and {steps.max()} at most")
np.testing.assert_allclose((ends @ [1, 1j]) ** 3, 1, atol=1e-11)

hues = 0.5 + 0.5 * np.cos(np.angle(ends @ [1, 1j])[:, None] + 2 * np.pi / 3 * np.arange(3))
figure = Figure(figsize=(5, 5), layout="constrained")
axes = figure.subplots()
axes.imshow((hues * 0.96 ** steps[:, None]).reshape(300, 300, 3), extent=(-1.5, 1.5, -1.5, 1.5), origin="lower")
axes.set(title="the root that each start finds, darker for more steps")
figure.savefig(sys.argv[1] if sys.argv[1:] else "vectorized_roots.png")
