"""Picking, inserting and rearranging elements."""

import numpy as np

from tables.core import SAMPLES

__all__ = ["SAMPLES"]

SMOOTH = {
    "picking": """
        np.take_along_axis(m, np.argmax(m, 1, keepdims=True), 1) * np.choose([0, 2, 1, 0], m)
        np.select([v < 0, v < 2], [v * v, np.log(v)], w) + np.piecewise(v, [v > 0], [np.sqrt, np.sin])
        np.insert(v, [1, n], w[:2]) ** 2 + np.delete(long[:8], n)
        np.apply_along_axis(lambda line: line * line[0], 0, m)
        r = w.copy(); np.multiply.at(r, ints, v); np.maximum.at(r, [0, 0], v[1:3]); r
        np.multiply.reduceat(m, [0, 2, 1], 1)
    """,
}

OTHERS = {
    "reading": """
        np.argwhere(m > 0), np.argwhere(x), np.take(v, ints * 3, mode="wrap"), np.take(v, n * 9, mode="clip")
        np.take_along_axis(m, ints, None), np.take_along_axis(t, ints[None, None], 2), np.compress(flags[:3], m, 0)
        np.extract(m > 0, m), v.compress(flags), np.trim_zeros(ints * ~flags), np.trim_zeros(v * 0, "f"), m.nbytes
        flags.choose([single, x]), np.choose(ints, [v, 1, w], mode="wrap")
        np.choose(n, v), np.choose(ints, v, mode="clip")
        np.select([flags, v > 0], [single, 1]), np.select([x > 0], [n]), np.piecewise(x, [x < 0, x > 0], [1, np.exp])
        np.piecewise(ints, flags, [lambda a, k: a * k, 7], x), np.piecewise(v, [v > 9], [np.max])
        np.unravel_index(n, (2, 3)), np.unravel_index(ints + 1, (2, 3), "F"), np.ravel_multi_index((n, 1), m.shape)
        np.ravel_multi_index([ints, small], (3, 4), ("wrap", "clip"), "F"), np.add.reduceat(small, [0, 3, 3])
    """,
    "writing": """
        np.put(m, ints, v[:2]); v.put(n * 4, x, "wrap"); np.put(ints, [0], x); m
        np.put_along_axis(m, np.argmax(m, 0)[None], x, 0); np.put_along_axis(sq, ints, v, None); m
        np.copyto(v, w, where=flags); np.copyto(m, n); np.copyto(ints, w, "unsafe"); np.copyto(single, x); v
        np.putmask(m, m > 0, v); np.place(w, flags, v[:2]); np.putmask(ints, flags, 9); m
        np.add.at(ints, [0, 0], x); np.negative.at(m, (n, [1, 1, 2])); np.logical_or.at(flags, 1, True); ints
        np.minimum.at(m.T, [0, 0], sq[:2]); np.add.at(octets, [0, 0], 100); m
        r = np.zeros((3, 2)); np.take(m, [0, n], 1, r); np.dot(sq, sq, np.zeros((3, 3))), np.outer(v[:3], w[:2], r)
    """,
    "rearranging": """
        np.delete(m, -1, 1), np.delete(v, ints), np.delete(m, slice(n), 0), np.delete(v, flags), np.delete(v, (0, 1))
        np.delete(v[flags], ints[2]), np.insert(v, n, x), np.insert(m, 1, v[:3], 1), np.insert(m, [1], sq, 1)
        np.insert(ints, ints, v), np.insert(v, -1, w), np.insert(m, slice(0, 2), x, 0), np.insert(v[flags], 3, 0)
        np.flipud(m), np.fliplr(t), [np.rot90(t, k, (2, 0)) for k in (0, 1, n, -1)], np.rollaxis(t, 0, -1)
        np.broadcast_arrays(v, x)[0][0] = 7; v
        np.matrix_transpose(t), np.broadcast_arrays(m, x, v[:4]), np.apply_along_axis(np.outer, 1, t, v[:2])
        np.apply_along_axis(np.sum, -1, m[flags[:3]]), np.apply_along_axis(np.flip, 0, v), np.concat([v, w])
    """,
    "products": """
        np.vecdot(m, t), np.vecdot(m, m, axis=0, keepdims=True)
        np.vecdot(v, ints), np.matvec(t, v[:4]), np.vecmat(sq, m)
        np.cross(v[flags], w[flags])
        np.cross(sq, m[:, :3], 0, 0, 0), np.trace(m, 0, 0, 1, np.float32)
    """,
}

if np.lib.NumpyVersion(np.__version__) < "2.5.0":
    OTHERS["plane vectors"] = "np.cross(v[:2], w[:2]), np.cross(m[:, :2], sq), np.cross(sq, m[:2, :3], 0, 0, 0)"

ERRORS = {
    "np.choose(ints, [v, w])": "invalid entry",
    "np.unravel_index(ints, (2, 3))": "out of bounds",
    "np.ravel_multi_index((n, n), (2, 3))": "invalid entry",
    "np.copyto(ints, x)": "cast",
    "np.insert(v, ints * 2, x)": "out of bounds",
    "np.delete(v, ints[0] * 2)": "out of bounds",
    "np.select([ints], [v])": "boolean",
    "np.vecdot(v, w[:1])": "aligned",
    "np.add.reduceat(v, ints)": "out of bounds",
}
