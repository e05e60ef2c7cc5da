"""Solving for rotations and rigid transforms.

A method sees plain coordinates: the rotation vector that leads from the guess to a rotation, and a translation as it
is. So its function stays the same throughout. But it does not add a step to them. It takes the step as a tangent at the
present point, and follows that along the manifold, as if the chart had been centred there. A point that has turned too
far for the chart gets the coordinates of the other way round.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wengert.compiler.api import grad, jacobian, stop_gradient
from wengert.library.solvers.bounds import box_of, from_either_form
from wengert.library.solvers.results import Solution
from wengert.library.support import quaternions
from wengert.library.support.hints import staged_once
from wengert.library.support.manifolds import Manifold, has_manifold, retract, tangent_coordinates
from wengert.library.support.pytrees import from_vector, leaves, parts, to_vector, with_leaves, with_parts
from wengert.library.support.quaternions import Components
from wengert.library.support.types import Array, Pytree

ORIGIN = 1.0
"""Each coordinate of the guess's rotation. The methods judge steps and rounding by the size of `x`, and a rotation is
known to the rounding of 1, however little it has turned."""

LONGEST = 4.0
"""The longest turn in the chart. Half turns, which are common, are well inside."""


class Chart(NamedTuple):
    centre: Pytree

    def coordinates(self, tree: Pytree) -> Pytree:
        return self._each(_coordinates, tree)

    def point(self, coordinates: Pytree) -> Pytree:
        return self._each(_point, coordinates)

    def move(self, x: Array, step: Array) -> Array:
        template = tangent_coordinates(self.centre)
        triples = zip(
            parts(self.centre), parts(from_vector(x, template)), parts(from_vector(step, template)), strict=True
        )
        moved = [_moved(at, by) if isinstance(centre, Manifold) else at + by for centre, at, by in triples]
        return to_vector(moved).astype(x.dtype)

    def _each(self, convert: Callable[[Manifold, Pytree], Pytree], tree: Pytree) -> Pytree:
        pairs = zip(parts(self.centre), parts(tree), strict=True)
        return with_parts(tree, [convert(centre, x) if isinstance(centre, Manifold) else x for centre, x in pairs])


def _coordinates(centre: Manifold, point: Manifold) -> Array:
    own = leaves(point)
    return _joined(quaternions.product(own[:4], quaternions.conjugate(leaves(centre)[:4])), own[4:])


def _point(centre: Manifold, coordinates: Array) -> Manifold:
    turn, translation = _split(coordinates)
    return with_leaves(centre, [*quaternions.product(quaternions.exp(turn), leaves(centre)[:4]), *translation])


def _moved(coordinates: Array, step: Array) -> Array:
    """A transform moves along a screw, so a step that turns many poses as one body does not stretch it."""
    (turn, translation), change = _split(coordinates), quaternions.unstacked(step)
    further = quaternions.swept(turn, change[:3])
    if translation:
        translation = quaternions.added(translation, quaternions.swept(further, change[3:]))
    moved = _joined(quaternions.product(quaternions.exp(further), quaternions.exp(turn)), translation)
    # A step too short to change the coordinates must not change them by rounding.
    is_lost = np.all(stop_gradient(coordinates + step) == stop_gradient(coordinates), -1, keepdims=True)
    is_inside = stop_gradient(quaternions.dot(turn, turn)) <= LONGEST**2
    return np.where(is_lost & is_inside[..., None], coordinates + step, moved)


def _split(coordinates: Array) -> tuple[Components, Components]:
    x, y, z, *translation = quaternions.unstacked(coordinates)
    return (x - ORIGIN, y - ORIGIN, z - ORIGIN), translation


def _joined(q: Components, translation: Components) -> Array:
    x, y, z = quaternions.log(q, np.where(stop_gradient(q[3]) < np.cos(LONGEST / 2), -1.0, 1.0))
    return quaternions.stacked([x + ORIGIN, y + ORIGIN, z + ORIGIN, *translation])


def on_manifolds(solver: Callable[..., Solution]) -> Callable[..., Solution]:
    """A decorator, for a solver of plain unknowns that takes each step by its argument `move`."""

    @functools.wraps(solver)
    def solve(f: Callable[..., Pytree], x0: Pytree, args: tuple[Pytree, ...], **options: Pytree) -> Solution:
        if not has_manifold(x0):
            return solver(f, x0, args, **options)
        # The steps depend on the chart, and a solution does not.
        chart = Chart(x0 if options.get("backward") == "unroll" else stop_gradient(x0))
        start, is_scalar = chart.coordinates(x0), "sparse" not in options
        if (bounds := options.get("bounds")) is not None:
            _check_bounds(from_either_form(bounds, start) if is_scalar else bounds, x0, start)
        point = staged_once(chart.point)
        found = solver(lambda c, *args: f(point(c), *args), start, args, move=staged_once(chart.move), **options)
        x = point(found.x)
        return found._replace(x=x, jac=None if found.jac is None else _jacobian(lambda x: f(x, *args), x, is_scalar))

    return solve


def _jacobian(f: Callable[[Pytree], Pytree], x: Pytree, is_scalar: bool) -> Pytree:
    """By the tangent coordinates at `x`."""
    zero = tangent_coordinates(x)
    if is_scalar:
        return grad(lambda c: np.reshape(f(retract(x, c)), ()))(zero)
    return jacobian(lambda v: to_vector(f(retract(x, from_vector(v, zero)))))(to_vector(zero))


def _check_bounds(bounds: Pytree, x0: Pytree, start: Pytree) -> None:
    box = box_of(bounds, start, to_vector(start))
    pairs = zip(parts(x0), parts(start), strict=True)
    is_curved = np.concatenate([np.full(np.size(c), isinstance(part, Manifold)) for part, c in pairs])
    if np.any(is_curved & (np.isfinite(box.lower) | np.isfinite(box.upper))):
        raise ValueError("a Rotation or a RigidTransform cannot have bounds: give None for it")
