"""A function on CuPy's arrays, held against the CPU backend running it on NumPy's."""

import numpy as np

import wengert as wg
from wengert.compiler import trees


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


def uploaded(cp, tree):
    return trees.map_leaves(lambda leaf: cp.asarray(leaf) if isinstance(leaf, np.ndarray) else leaf, tree)


def assert_close(cp, got, expected, rtol=1e-10):
    """Sums are taken in another order, so an error is measured against the largest element."""
    (ours, our_tree), (theirs, their_tree) = trees.flatten(got), trees.flatten(expected)
    assert our_tree == their_tree
    for a, b in zip(ours, theirs, strict=True):
        assert type(a) is (cp.ndarray if isinstance(b, np.ndarray | np.generic) else type(b))
        a, b = a.get() if isinstance(a, cp.ndarray) else a, np.asarray(b)
        if b.dtype.kind in "fc":
            bound = max(rtol, 100 * np.finfo(b.dtype).eps) * np.max(np.abs(b), where=np.isfinite(b), initial=0)
            np.testing.assert_allclose(a, b, rtol=0, atol=bound, strict=True)
        else:
            np.testing.assert_array_equal(a, b, strict=True)


def assert_agrees(cp, f, *cases, rtol=1e-10):
    """Each case is the arguments of one call. They must also be alike afterwards."""
    compiled = wg.jit(f)
    for case in cases:
        given = uploaded(cp, case)
        assert_close(cp, compiled(*given), compiled(*case), rtol)
        for ours, theirs in zip(given, case, strict=True):
            if isinstance(theirs, np.ndarray):
                assert_close(cp, ours, theirs, rtol)
