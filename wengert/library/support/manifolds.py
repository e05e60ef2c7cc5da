"""Pytrees that hold rotations and rigid transforms, which move along their manifolds and not by addition."""

from wengert.library.support.pytrees import parts, with_parts
from wengert.library.support.stand_ins import Structure
from wengert.library.support.types import Array, Pytree


class Manifold(Structure):
    """Its leaves are the four components of a unit quaternion, and then the three of a translation if it has one."""

    def _zero_tangent(self) -> Array:
        raise NotImplementedError

    def _retracted(self, tangent: Array) -> "Manifold":
        raise NotImplementedError


def has_manifold(tree: Pytree) -> bool:
    return any(isinstance(part, Manifold) for part in parts(tree))


def tangent_coordinates(tree: Pytree) -> Pytree:
    """Those at which `retract` gives `tree` itself: zeros for a rotation or a transform, and a plain leaf as it is."""
    return with_parts(tree, [part._zero_tangent() if isinstance(part, Manifold) else part for part in parts(tree)])


def retract(tree: Pytree, coordinates: Pytree) -> Pytree:
    """`tree`, moved to these coordinates. A plain leaf is replaced, and the others move in their own frames.

    A rotation `r` becomes `r * Rotation.from_rotvec(c)`, and a transform `t * RigidTransform.from_exp_coords(c)`.
    """
    pairs = zip(parts(tree), parts(coordinates), strict=True)
    return with_parts(tree, [part._retracted(c) if isinstance(part, Manifold) else c for part, c in pairs])
