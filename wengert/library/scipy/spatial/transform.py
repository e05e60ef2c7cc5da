"""`scipy.spatial.transform.Rotation`, as unit quaternions with the scalar last. Leading axes make a stack."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wengert.compiler.api import stop_gradient
from wengert.errors import CompileError
from wengert.library.registry import implements
from wengert.library.support.arguments import as_double
from wengert.library.support.formulas import series
from wengert.library.support.stand_ins import StandIn
from wengert.library.support.types import Array

_SMALL = 1e-4
"""Below this squared length, series in the square are used, since the square root has no derivative at 0."""


def _vectors(a: ArrayLike, length: int) -> Array:
    a = as_double(a)
    if a.ndim == 0 or a.shape[-1] != length:
        raise ValueError(f"Expected an array of shape (..., {length}), got {a.shape}.")
    return a


def _halves(angles: Array, length: int, degrees: bool) -> Array:
    angles = _vectors(angles, length)
    return (np.radians(angles) if degrees else angles) / 2


def _root_unless_small(square: Array) -> tuple[Array, Array]:
    is_small = stop_gradient(square) < _SMALL
    return is_small, np.sqrt(np.where(is_small, 1, square))


def _product(p: Array, q: Array) -> Array:
    u, s, v, t = p[..., :3], p[..., 3:], q[..., :3], q[..., 3:]
    return np.concatenate([s * v + t * u + np.cross(u, v), s * t - np.sum(u * v, -1, keepdims=True)], -1)


@implements("scipy.spatial.transform.Rotation")
class Rotation(StandIn):
    def __init__(self, quat: Any) -> None:
        quat = _vectors(quat, 4)
        length = np.linalg.norm(quat, axis=-1, keepdims=True)
        if np.any(length == 0):
            raise ValueError("Found zero norm quaternions in `quat`.")
        self._unit = quat / length

    def __getattr__(self, name: str) -> Any:
        if name == "_unit":
            raise CompileError("a Rotation from outside cannot be used in compiled code", "pass its .as_quat()")
        return super().__getattr__(name)

    @staticmethod
    def from_quat(quat: Array, *, scalar_first: bool = False) -> "Rotation":
        return Rotation(np.roll(quat, -1, -1) if scalar_first else quat)

    @staticmethod
    def from_rotvec(rotvec: Array, degrees: bool = False) -> "Rotation":
        half = _halves(rotvec, 3, degrees)
        square = np.sum(half * half, -1, keepdims=True)
        is_small, angle = _root_unless_small(square)
        scale = np.where(is_small, series(-square, (1.0, 1 / 6, 1 / 120, 1 / 5040)), np.sin(angle) / angle)
        cosine = np.where(is_small, series(-square, (1.0, 1 / 2, 1 / 24, 1 / 720)), np.cos(angle))
        return Rotation(np.concatenate([scale * half, cosine], -1))

    @staticmethod
    def from_euler(seq: str, angles: ArrayLike, degrees: bool = False) -> "Rotation":
        axes = ["xyz".find(letter) for letter in seq.lower()]
        repeats = [a == b for a, b in zip(axes, axes[1:], strict=False)]  # noqa: RUF007
        if not 1 <= len(axes) <= 3 or -1 in axes or any(repeats) or seq not in (seq.lower(), seq.upper()):
            raise ValueError(f"Expected up to 3 axes of 'xyz' or of 'XYZ', each unlike the last, got {seq}")
        halves = _halves(np.atleast_1d(angles), len(axes), degrees)
        total = None
        for k, axis in enumerate(axes):
            turn = np.zeros((*halves.shape[:-1], 4))
            turn[..., axis], turn[..., 3] = np.sin(halves[..., k]), np.cos(halves[..., k])
            total = turn if total is None else _product(total, turn) if seq.isupper() else _product(turn, total)
        return Rotation(total)

    def as_quat(self, *, scalar_first: bool = False) -> Array:
        return np.roll(self._unit, int(scalar_first), -1)

    def as_matrix(self) -> Array:
        x, y, z, w = np.unstack(self._unit, axis=-1)
        rows = [
            [w * w + x * x - y * y - z * z, 2 * (x * y - z * w), 2 * (x * z + y * w)],
            [2 * (x * y + z * w), w * w - x * x + y * y - z * z, 2 * (y * z - x * w)],
            [2 * (x * z - y * w), 2 * (y * z + x * w), w * w - x * x - y * y + z * z],
        ]
        return np.stack([np.stack(row, -1) for row in rows], -2)

    def as_rotvec(self, degrees: bool = False) -> Array:
        x, y, z, w = np.unstack(stop_gradient(self._unit)[..., None], axis=-2)
        lead = np.where(w != 0, w, np.where(x != 0, x, np.where(y != 0, y, z)))  # half a turn could go either way
        unit = np.where(lead < 0, -self._unit, self._unit)
        square = np.sum(unit[..., :3] ** 2, -1, keepdims=True)
        (is_small, sine), near = _root_unless_small(square), series(square, (1.0, 1 / 6, 3 / 40, 5 / 112))
        vector = 2 * np.where(is_small, near, np.arctan2(sine, unit[..., 3:]) / sine) * unit[..., :3]
        return np.degrees(vector) if degrees else vector

    def magnitude(self) -> Array:
        return np.linalg.norm(self.as_rotvec(), axis=-1)

    def apply(self, vectors: Array, inverse: bool = False) -> Array:
        matrix = (self.inv() if inverse else self).as_matrix()
        return np.sum(matrix * _vectors(vectors, 3)[..., None, :], -1)

    def inv(self) -> "Rotation":
        return Rotation(self._unit * [-1, -1, -1, 1])

    def __mul__(self, other: "Rotation") -> "Rotation":
        return Rotation(_product(self._unit, other._unit))

    def __getitem__(self, key: Any) -> "Rotation":
        if self._unit.ndim == 1:
            raise TypeError("Single rotation is not subscriptable.")
        return Rotation(self._unit[key, ...])

    def __len__(self) -> int:
        if self._unit.ndim == 1:
            raise TypeError("Single rotation has no len().")
        return len(self._unit)

    def __bool__(self) -> bool:
        return True
