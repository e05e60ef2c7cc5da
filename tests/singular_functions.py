"""Functions that are smooth at zero, though their parts are not."""

import numpy as np

POINT, ZERO, EYE = np.array([1.0, 2.0, 3.0]), np.zeros(3), np.eye(3)
CROSS = np.cross(EYE, POINT).T


def symlog(x):
    return np.sign(x) * np.log1p(abs(x))


def rotated(w, axis_of=lambda w, angle: w / angle if angle > 1e-8 else ZERO):
    angle = np.linalg.norm(w)
    axis = axis_of(w, angle)
    return np.cos(angle) * POINT + np.sin(angle) * np.cross(axis, POINT) + (axis @ POINT) * (1 - np.cos(angle)) * axis
