"""The directions of the probes.

With few active numbers, each has a probe of its own. Those are then the first derivatives themselves.

Otherwise the first derivative has two. One moves each active number in proportion to its size, and the other all alike,
so that neither the large ones nor the small ones hide the rest. Each higher derivative has one more.
"""

from collections.abc import Sequence

import numpy as np

from wengert.compiler.api import stop_gradient
from wengert.library.derivatives.sparse import GOLDEN
from wengert.library.linalg.primitives import longest
from wengert.library.scipy.integrate.system import System
from wengert.library.support.differentiation import straight_through
from wengert.library.support.types import Array, ArrayFunction

FEW = 6


def _shares(x: Array, seed: int) -> Array:
    """A number from 0.5 to 1 for each element, with no pattern that a model's symmetry could cancel."""
    even = (np.arange(np.size(x)).reshape(np.shape(x)) + 1 + seed / np.pi) * GOLDEN % 1
    return (0.5 + 0.5 * (4093 * (1 + even) ** 2 % 1)) * (1 + 0.7j if np.iscomplexobj(x) else 1)


def _sizes(x: Array) -> Array:
    x = stop_gradient(x)
    return np.where(np.isfinite(x), np.abs(x), 0)


def _mixed(values: Sequence[Array], level: int) -> list[list[Array]]:
    scales: list[ArrayFunction] = [lambda x: np.maximum(_sizes(x), 1)] if level else [_sizes, np.ones_like]
    return [
        [(scale(x) * _shares(x, number + 2 * (k + level * len(values)))).astype(x.dtype) for k, x in enumerate(values)]
        for number, scale in enumerate(scales)
    ]


def are_few(values: Sequence[Array]) -> bool:
    return 0 < sum([longest(np.ravel(x)) for x in values]) <= FEW and not any(np.iscomplexobj(x) for x in values)


def _separate(values: Sequence[Array]) -> list[list[Array]]:
    """Each is scaled up for a large number, whose derivative `atol` would otherwise hide."""

    def alone(x: Array, element: int) -> Array:
        return np.where(np.arange(np.size(x)).reshape(np.shape(x)) == element, np.maximum(_sizes(x), 1), 0)[()]

    places = [(k, element) for k, x in enumerate(values) for element in tuple(range(longest(np.ravel(x))))]
    return [[alone(x, element if k == own else -1) for k, x in enumerate(values)] for own, element in places]


def with_probes(system: System, y: Array, moves: bool) -> tuple[System, Array]:
    """Also gives the extended state for the start `y`. `moves` says whether that is active."""
    values, levels, z = [*system.parameters, *[y] * moves], [], y[None]
    for level in range(system.order):
        directions = _separate(values) if system.is_complete else _mixed(values, level)
        levels.append([direction[: len(system.parameters)] for direction in directions])
        blocks = [np.zeros_like(z) for _ in directions]
        for block, direction in zip(blocks, directions, strict=True):
            block[0] = direction[-1] if moves else 0
        z = np.concatenate([z, *blocks])
    return system._replace(directions=levels), z


def from_separate(values: Sequence[Array], z: Array) -> Array:
    """The states, with their derivatives by `values`, from extended states that have a probe for each of those."""
    change = np.zeros_like(z[..., 0, :])
    for row, direction in enumerate(_separate(values), 1):
        terms = [np.sum(x * (way / np.maximum(_sizes(x), 1) ** 2)) for x, way in zip(values, direction, strict=True)]
        change = change + z[..., row, :] * np.sum(terms)
    return straight_through(z[..., 0, :], change)


def revived(before: Array, after: Array) -> Array:
    """A probe passes over a step that it has not survived, as at the root of a zero. It then leaves zeros alone."""
    return np.concatenate([after[:1], np.where(np.abs(after) < np.inf, after, np.where(after[0] == 0, 0, before))[1:]])


def nudges(values: Sequence[Array], share: float) -> list[Array]:
    """What makes each element larger by about this share, so that no two that were equal still are."""
    return [(share * np.where(x == 0, 1, _sizes(x)) * _shares(x, -k)).astype(x.dtype) for k, x in enumerate(values)]
