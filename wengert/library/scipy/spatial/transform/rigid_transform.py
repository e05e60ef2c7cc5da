"""`RigidTransform`, as a unit quaternion and a translation."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from wengert.compiler.api import stop_gradient
from wengert.library.registry import implements
from wengert.library.scipy.spatial.transform import fitting
from wengert.library.scipy.spatial.transform.rotation import Rotation
from wengert.library.scipy.spatial.transform.stacks import Stack, components, exponent, filled, shape_from
from wengert.library.support import quaternions
from wengert.library.support.arguments import as_double
from wengert.library.support.quaternions import Components, added, dot, scaled, stacked, unstacked
from wengert.library.support.stand_ins import require_among
from wengert.library.support.types import Array, Axes, Pytree, Shape


@implements("scipy.spatial.transform.RigidTransform")
class RigidTransform(Stack):
    def __init__(self, matrix: ArrayLike, normalize: bool = True, copy: bool = True) -> None:
        require_among("normalize", normalize, [True])
        matrix = np.array(as_double(matrix))
        if matrix.shape[-2:] != (4, 4):
            raise ValueError(f"Expected `matrix` to have shape (..., 4, 4), got {matrix.shape}.")
        if np.any(stop_gradient(matrix[..., 3, :]) != [0, 0, 0, 1]):
            raise ValueError("Expected last row of transformation matrix to be exactly [0, 0, 0, 1].")
        self._parts = (*fitting.from_matrix(matrix[..., :3, :3]), *unstacked(matrix[..., :3, 3]))

    @staticmethod
    def _fields_of(real: Pytree) -> tuple[Components]:
        matrix = np.asarray(real.as_matrix(), float)
        rows = matrix.transpose(-2, -1, *range(matrix.ndim - 2)).copy()
        return ((*fitting.from_rows(rows[:3, :3]), *rows[:3, 3]),)

    @staticmethod
    def _real(*fields: Components) -> object:
        from scipy.spatial.transform import RigidTransform

        return RigidTransform(_as_matrix(fields[0]), normalize=False, copy=False)

    def _zero_tangent(self) -> Array:
        return np.zeros((*self.shape, 6))

    def _retracted(self, tangent: Array) -> "RigidTransform":
        return self * RigidTransform.from_exp_coords(tangent)

    @staticmethod
    def from_matrix(matrix: ArrayLike) -> "RigidTransform":
        return RigidTransform(matrix)

    @staticmethod
    def from_rotation(rotation: Rotation) -> "RigidTransform":
        return RigidTransform.from_components(np.zeros(3), rotation)

    @staticmethod
    def from_translation(translation: ArrayLike) -> "RigidTransform":
        return RigidTransform.from_components(translation, Rotation.identity())

    @staticmethod
    def from_components(translation: ArrayLike, rotation: Rotation) -> "RigidTransform":
        if not isinstance(rotation, Rotation):
            raise TypeError(f"Expected `rotation` to be a `Rotation` instance, got {type(rotation)}.")
        parts = np.broadcast_arrays(*rotation._parts, *components(translation, 3, "translation"))
        return RigidTransform._of([part[()] for part in parts])

    @staticmethod
    def from_exp_coords(exp_coords: ArrayLike) -> "RigidTransform":
        twist = components(exp_coords, 6, "exp_coords")
        return RigidTransform._of([*quaternions.exp(twist[:3]), *quaternions.swept(twist[:3], twist[3:])])

    @staticmethod
    def from_dual_quat(dual_quat: ArrayLike, *, scalar_first: bool = False) -> "RigidTransform":
        both = components(dual_quat, 8, "dual_quat")
        real, dual = [(*q[1:], q[0]) if scalar_first else q for q in (both[:4], both[4:])]
        real = (*real[:3], np.where(stop_gradient(dot(real, real)) == 0, 1, real[3]))
        translation = scaled(2 / dot(real, real), quaternions.product(dual, quaternions.conjugate(real))[:3])
        return RigidTransform._of([*quaternions.normalised(real), *translation])

    @staticmethod
    def identity(num: int | None = None, *, shape: Shape | None = None) -> "RigidTransform":
        return RigidTransform._of(filled(shape_from(num, shape), (0, 0, 0, 1, 0, 0, 0)))

    @staticmethod
    def concatenate(transforms: "RigidTransform | Sequence[RigidTransform]") -> "RigidTransform":
        return RigidTransform._concatenated(transforms)

    @property
    def rotation(self) -> Rotation:
        """SciPy finds it from a matrix, so its largest component is positive."""
        q = stop_gradient(self._parts[:4])
        sign = np.where(fitting.by_largest([np.abs(x) for x in q], q) < 0, -1.0, 1.0)
        return Rotation._of(scaled(sign, self._parts[:4]))

    @property
    def translation(self) -> Array:
        return stacked(self._parts[4:])

    def as_matrix(self) -> Array:
        return _as_matrix(self._parts)

    def as_components(self) -> tuple[Array, Rotation]:
        return self.translation, self.rotation

    def as_exp_coords(self) -> Array:
        turn = Rotation._of(self._parts[:4])._log()
        return stacked([*turn, *quaternions.unswept(turn, self._parts[4:])])

    def as_dual_quat(self, *, scalar_first: bool = False) -> Array:
        real = self.rotation._parts
        dual = quaternions.product((*scaled(0.5, self._parts[4:]), np.zeros(())), real)
        return stacked([real[3], *real[:3], dual[3], *dual[:3]] if scalar_first else [*real, *dual])

    def apply(self, vector: ArrayLike, inverse: bool = False) -> Array:
        parts = (self.inv() if inverse else self)._parts
        return Rotation._of(parts[:4]).apply(vector) + stacked(parts[4:])

    def inv(self) -> "RigidTransform":
        q = quaternions.conjugate(self._parts)
        return RigidTransform._of([*q, *scaled(-1, quaternions.rotated(q, self._parts[4:]))])

    def __mul__(self, other: "RigidTransform") -> "RigidTransform":
        if not isinstance(other, RigidTransform):
            return NotImplemented
        q, translation = self._parts[:4], self._parts[4:]
        moved = added(translation, quaternions.rotated(q, other._parts[4:]))
        return RigidTransform._of([*quaternions.composed(q, other._parts[:4]), *moved])

    def __pow__(self, n: ArrayLike) -> "RigidTransform":
        return RigidTransform.from_exp_coords(exponent(n) * self.as_exp_coords())

    def mean(self, weights: ArrayLike | None = None, axis: Axes = None) -> "RigidTransform":
        spread = np.broadcast_to(as_double(1 if weights is None else weights), self.shape or (1,))
        translation = [np.sum(spread * part, axis) / np.sum(spread, axis) for part in self._parts[4:]]
        return RigidTransform._of([*Rotation._of(self._parts[:4]).mean(weights, axis)._parts, *translation])


def _as_matrix(parts: Components) -> Array:
    rows = [(*row, t) for row, t in zip(quaternions.matrix_rows(parts[:4]), parts[4:], strict=True)]
    return np.stack([stacked(row) for row in (*rows, filled(np.shape(parts[0]), (0, 0, 0, 1)))], -2)
