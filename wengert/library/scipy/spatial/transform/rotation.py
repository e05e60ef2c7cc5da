"""`Rotation`, as a unit quaternion that has the sign of SciPy's, and `Slerp`."""

import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from wengert.compiler.api import stop_gradient
from wengert.library.registry import implements
from wengert.library.scipy.spatial.transform import euler, fitting
from wengert.library.scipy.spatial.transform.stacks import Stack, components, exponent, filled, shape_from
from wengert.library.support import quaternions
from wengert.library.support.arguments import as_double
from wengert.library.support.differentiation import derivative_order
from wengert.library.support.formulas import primitive
from wengert.library.support.quaternions import Components, canonical_sign, dot, scaled, stacked, unstacked
from wengert.library.support.stand_ins import Structure, require_among
from wengert.library.support.types import Array, Axes, Pytree, Shape


def _radians(angles: ArrayLike, degrees: bool, length: int, name: str) -> Components:
    return components(np.radians(as_double(angles)) if degrees else angles, length, name)


def _in_units(angles: Array, degrees: bool) -> Array:
    return np.degrees(angles) if degrees else angles


@implements("scipy.spatial.transform.Rotation")
class Rotation(Stack):
    def __init__(self, quat: ArrayLike, normalize: bool = True, copy: bool = True, scalar_first: bool = False) -> None:
        require_among("normalize", normalize, [True])
        q = components(quat, 4, "quat")
        if np.any(stop_gradient(dot(q, q)) == 0):
            raise ValueError("Found zero norm quaternions in `quat`.")
        self._parts = quaternions.normalised((*q[1:], q[0]) if scalar_first else q)

    @staticmethod
    def _fields_of(real: Pytree) -> tuple[Components]:
        quat = np.asarray(real.as_quat(), float)
        return (tuple(quat.transpose(-1, *range(quat.ndim - 1)).copy()),)

    @staticmethod
    def _real(*fields: Components) -> object:
        from scipy.spatial.transform import Rotation

        return Rotation(stacked(fields[0]), normalize=False, copy=False)

    def _zero_tangent(self) -> Array:
        return np.zeros((*self.shape, 3))

    def _retracted(self, tangent: Array) -> "Rotation":
        return self * Rotation.from_rotvec(tangent)

    @staticmethod
    def from_quat(quat: ArrayLike, *, scalar_first: bool = False) -> "Rotation":
        return Rotation(quat, scalar_first=scalar_first)

    @staticmethod
    def from_matrix(matrix: ArrayLike, *, assume_valid: bool = False) -> "Rotation":
        matrix = as_double(matrix)
        if matrix.shape[-2:] != (3, 3):
            raise ValueError(f"Expected `matrix` to have shape (..., 3, 3), got {matrix.shape}")
        return Rotation._of(fitting.from_orthogonal(matrix) if assume_valid else fitting.from_matrix(matrix))

    @staticmethod
    def from_rotvec(rotvec: ArrayLike, degrees: bool = False) -> "Rotation":
        return Rotation._of(quaternions.exp(_radians(rotvec, degrees, 3, "rotvec")))

    @staticmethod
    def from_mrp(mrp: ArrayLike) -> "Rotation":
        v = components(mrp, 3, "mrp")
        factor = 2 / (1 + dot(v, v))
        return Rotation._of([*scaled(factor, v), factor - 1])

    @staticmethod
    def from_euler(seq: str, angles: ArrayLike, degrees: bool = False) -> "Rotation":
        axes = euler.axis_numbers(seq, 1)
        turns = _radians(np.atleast_1d(angles), degrees, len(axes), "angles")
        return Rotation._of(euler.from_euler(axes, turns, seq.islower()))

    @staticmethod
    def from_davenport(axes: ArrayLike, order: str, angles: ArrayLike, degrees: bool = False) -> "Rotation":
        extrinsic, units = euler.is_extrinsic(order), euler.unit_axes(axes, 1)
        turns = _radians(np.atleast_1d(angles), degrees, len(units), "angles")
        return Rotation._of(euler.from_davenport(units, turns, extrinsic))

    @staticmethod
    def identity(num: int | None = None, *, shape: Shape | None = None) -> "Rotation":
        return Rotation._of(filled(shape_from(num, shape), (0, 0, 0, 1)))

    @staticmethod
    def random(
        num: int | None = None,
        random_state: Pytree = None,
        *,
        rng: Pytree = None,
        shape: Shape | None = None,
    ) -> "Rotation":
        """As in SciPy, only a seed that is named `rng` is one for a `Generator`."""
        source = np.random.default_rng(rng) if rng is not None else np.random if random_state is None else random_state
        source = np.random.RandomState(source) if isinstance(source, int | np.integer) else source
        return Rotation(source.normal(size=(*shape_from(num, shape), 4)))

    @staticmethod
    def concatenate(rotations: "Rotation | Sequence[Rotation]") -> "Rotation":
        return Rotation._concatenated(rotations)

    @staticmethod
    def align_vectors(
        a: ArrayLike, b: ArrayLike, weights: ArrayLike | None = None, return_sensitivity: bool = False
    ) -> tuple[Pytree, ...]:
        q, distance, sensitivity = fitting.align_vectors(a, b, weights, return_sensitivity)
        return (Rotation._of(q), distance, sensitivity) if return_sensitivity else (Rotation._of(q), distance)

    def as_quat(self, canonical: bool = False, *, scalar_first: bool = False) -> Array:
        q = scaled(canonical_sign(self._parts), self._parts) if canonical else self._parts
        return stacked((q[3], *q[:3]) if scalar_first else q)

    def as_matrix(self) -> Array:
        return fitting.as_matrix(self._parts)

    def _log(self) -> Components:
        return quaternions.log(self._parts, canonical_sign(self._parts))

    def as_rotvec(self, degrees: bool = False) -> Array:
        return _in_units(stacked(self._log()), degrees)

    def as_mrp(self) -> Array:
        q = self._parts
        return stacked(scaled(1 / (np.where(stop_gradient(q[3]) < 0, -1, 1) + q[3]), q[:3]))

    def as_euler(self, seq: str, degrees: bool = False, *, suppress_warnings: bool = False) -> Array:
        axes = euler.axis_numbers(seq, 3)
        return _in_units(euler.as_euler(self._parts, axes, seq.islower(), suppress_warnings), degrees)

    def as_davenport(
        self, axes: ArrayLike, order: str, degrees: bool = False, *, suppress_warnings: bool = False
    ) -> Array:
        extrinsic, units = euler.is_extrinsic(order), euler.unit_axes(axes, 3)
        return _in_units(euler.as_davenport(self._parts, units, extrinsic, suppress_warnings), degrees)

    def magnitude(self) -> Array:
        return np.linalg.norm(self.as_rotvec(), axis=-1)

    def approx_equal(self, other: "Rotation", atol: float | None = None, degrees: bool = False) -> Array:
        if atol is None and degrees:
            warnings.warn("atol must be set to use the degrees flag, defaulting to 1e-8 radians.", stacklevel=2)
        limit = 1e-8 if atol is None else np.radians(atol) if degrees else atol
        return stop_gradient(other * self.inv()).magnitude() < limit

    def apply(self, vectors: ArrayLike, inverse: bool = False) -> Array:
        q, v = (self.inv() if inverse else self)._parts, components(vectors, 3, "vectors")
        if self.single:  # its matrix then serves all the vectors
            return stacked([dot(row, v) for row in quaternions.matrix_rows(q)])
        return stacked(quaternions.rotated(q, v))

    def inv(self) -> "Rotation":
        return Rotation._of(quaternions.conjugate(self._parts))

    def __mul__(self, other: "Rotation") -> "Rotation":
        if not isinstance(other, Rotation):
            return NotImplemented
        return Rotation._of(quaternions.composed(self._parts, other._parts))

    def __pow__(self, n: ArrayLike, modulus: None = None) -> "Rotation":
        if modulus is not None:
            raise NotImplementedError("modulus not supported")
        n = exponent(n)
        sign = np.where(np.abs(stop_gradient(n)) == 1, canonical_sign(self._parts), 1)  # SciPy keeps the quaternion
        return Rotation._of(scaled(sign, quaternions.exp(scaled(n, self._log()))))

    def mean(self, weights: ArrayLike | None = None, axis: Axes = None) -> "Rotation":
        spread = np.broadcast_to(as_double(1 if weights is None else weights), self.shape or (1,))
        return Rotation._of(fitting.mean([np.atleast_1d(part) for part in self._parts], spread, axis))

    def reduce(
        self, left: "Rotation | None" = None, right: "Rotation | None" = None, return_indices: bool = False
    ) -> Pytree:
        if left is None and right is None:
            return (self._of(self._parts), None, None) if return_indices else self._of(self._parts)
        lefts, rights = [(Rotation.identity() if each is None else each)._map(np.ravel) for each in (left, right)]
        own = self._map(np.atleast_1d)
        pairs = lefts._map(lambda part: part[:, None]) * own._map(lambda part: part[..., None, None]) * rights
        cosines = np.abs(stop_gradient(pairs._parts[3]))
        i, j = np.divmod(np.argmax(cosines.reshape(*own.shape, -1), -1), len(rights))
        reduced = lefts[i] * own * rights[j]
        reduced, i, j = (reduced[0], i[0], j[0]) if self.single else (reduced, i, j)
        return (reduced, None if left is None else i, None if right is None else j) if return_indices else reduced

    def __bool__(self) -> bool:
        return True


@implements("scipy.spatial.transform.Slerp")
class Slerp(Structure):
    _pytree_fields = "times", "timedelta", "rotations", "rotvecs"

    def __init__(self, times: ArrayLike, rotations: Rotation) -> None:
        if not isinstance(rotations, Rotation):
            raise TypeError("`rotations` must be a `Rotation` instance.")
        if len(rotations.shape) != 1 or len(rotations) < 2:
            raise ValueError("`rotations` must be a sequence of at least 2 rotations.")
        self.times = as_double(times)
        if self.times.shape != rotations.shape:
            raise ValueError(f"Expected one time for each of {len(rotations)} rotations, got shape {self.times.shape}.")
        self.timedelta = np.diff(self.times)
        if np.any(stop_gradient(self.timedelta) <= 0):
            raise ValueError("Times must be in strictly increasing order.")
        self.rotations = rotations[:-1]
        self.rotvecs = (self.rotations.inv() * rotations[1:]).as_rotvec()

    @staticmethod
    def _fields_of(real: object) -> tuple[Pytree, ...]:
        return tuple(getattr(real, name) for name in Slerp._pytree_fields)

    @staticmethod
    def _real(*fields: Pytree) -> object:
        from scipy.spatial import transform

        real = object.__new__(transform.Slerp)
        vars(real).update(zip(Slerp._pytree_fields, fields, strict=True))
        return real

    def __call__(self, times: ArrayLike) -> Rotation:
        times = as_double(times)
        if times.ndim > 1:
            raise ValueError("`times` must be at most 1-dimensional.")
        at, knots = stop_gradient((times, self.times))
        if not np.all((knots[0] <= at) & (at <= knots[-1])):
            raise ValueError(f"Interpolation times must be within the range [{knots[0]}, {knots[-1]}], both inclusive.")
        k = np.maximum(np.searchsorted(knots, at) - 1, 0)
        fraction = (times - self.times[k]) / self.timedelta[k]
        if derivative_order():
            fraction = primitive("singular_where", (at == knots[k + 1]) & (at < knots[-1]), fraction)
        turn = scaled(fraction, unstacked(self.rotvecs[k]))
        return self.rotations[k] * Rotation._of(quaternions.exp(turn))
