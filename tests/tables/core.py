"""The core of NumPy and of Python's built-in functions."""

import numpy as np

_random = np.random.default_rng(0)
SAMPLES = {
    "v": np.array([0.3, -1.2, 2.5, -0.7, 1.1]),
    "w": np.array([1.5, 0.4, 0.9, 2.2, 0.6]),
    "long": _random.normal(size=37),
    "m": _random.normal(size=(3, 4)),
    "sq": _random.normal(size=(3, 3)),
    "t": _random.normal(size=(2, 3, 4)),
    "single": _random.normal(size=5).astype(np.float32),
    "odd": np.array([1.0, np.nan, -np.inf, np.inf, np.nan]),
    "knots": np.array([-1.0, 0.1, 0.5, 1.3, 2.0]),
    "ints": np.array([3, -1, 0, 3, 2]),
    "small": np.array([100, -128, 127, 5, 0], np.int8),
    "octets": np.array([200, 3, 0, 255, 7], np.uint8),
    "flags": np.array([True, False, True, True, False]),
    "empty": np.zeros((0, 3)),
    "point": np.array(1.5),
    "x": 0.75,
    "n": 2,
}

# Rows whose value is an array or a scalar of float64, and which are differentiated too.
SMOOTH = {
    "reductions": """
        np.sum(long) + np.sum(t, (0, -1), keepdims=True)
        np.sum(v, initial=x, where=flags) + np.sum(v[v > 0])
        np.prod(m, 1) + np.prod(v, where=flags, initial=2)
        np.max(long) + np.amax(m, 0) + np.max(v[v > 9], initial=x)
        np.min(t, (1, 2)) + np.amin(v, where=flags, initial=9)
        np.ptp(m, 1, keepdims=True)
        np.cumsum(m, 1) + np.cumprod(m, 0)
        np.cumsum(v[v > 0])
        np.logaddexp.reduce(m, 1) + np.subtract.reduce(v) + np.hypot.reduce(m, None)
        np.maximum.accumulate(v) + np.divide.accumulate(w)
        np.subtract.outer(v, m)
    """,
    "statistics": """
        np.mean(t, (0, 2)) + np.mean(v[v > 0])
        np.var(m, 0, ddof=1) + np.std(m, 1, keepdims=True)
        np.average(v, weights=w) + np.average(m, 1, w[:4]) + np.average(m)
        np.average(t, (2, 0), m.T[:, :2] ** 2, keepdims=True)
        np.linalg.norm(t) + np.linalg.norm(m, "fro") + np.linalg.norm(m, axis=1)
        np.linalg.norm(v, 1) + np.linalg.norm(v, 2) + np.linalg.norm(v, 3) + np.linalg.norm(v, -np.inf)
        np.linalg.norm(m, 1) + np.linalg.norm(t, np.inf, (2, 1), True) + np.linalg.norm(m, -1)
    """,
    "rearrangement": """
        np.swapaxes(t, 0, -1) + np.transpose(t)
        np.moveaxis(t, (0, 1), (-1, 0))
        np.squeeze(np.expand_dims(m, (0, 2)), 0)
        np.reshape(t, (4, -1), order="F") + np.ravel(m.T)[:6]
        np.flip(t, (0, 2)) + np.flip(m)
        np.roll(m, n, 1) + np.roll(m, -5) + np.roll(m, (1, 2), (0, 1))
        np.repeat(m, 2, 0) + np.tile(m, (2, 1))
        np.repeat(v, np.abs(ints))
        np.take(m, ints, 1) + np.take(m, ints)
        np.diagonal(t, -1, 2, 1)
        np.diag(v, -1) + np.trace(m, 1)
        np.tril(t, 1) + 2 * np.triu(m, -1)
        np.broadcast_to(v, (2, 5))
    """,
    "joining": """
        np.concatenate([m, sq], -1)
        np.concatenate([v[v > 0], w, w[w > 1]])
        np.stack([v, w], 1)
        np.vstack([m, v[:4]])
        np.hstack([v, x, point])
        np.column_stack([v[:3], m])
        np.append(m, v)
        np.split(m, 2, 1)[1]
        np.array([[v[0], 1], [x, w[1]]])
        np.meshgrid(v, w[:2])[0]
    """,
    "sequences": """
        np.clip(v, -1, w) + np.where(v > 0, v, w) + np.nan_to_num(v)
        np.polyval(v, m)
        np.linspace(v[0], w[1], 6) + np.full(6, point)
        np.interp(v, knots, w) + np.interp(v, knots, w, left=x, right=-x)
        np.diff(m, 2)
        np.gradient(w, knots) + np.gradient(v, x)
        sum(m) + math.prod(v) + max(v) + min(v[0], w[0])
        math.fsum(v * w) + math.fsum(k * k for k in v[v > 0]) + math.dist(v, w) + math.dist((x, 1), [2.0, v[0]])
    """,
    "products": """
        np.dot(sq, m) + np.dot(m, x) + np.dot(v, w)
        np.dot(t, m[:1].T) + np.inner(t, m[1:2])
        np.outer(m, v) + np.vdot(m, m.T)
        np.tensordot(t, m) + np.tensordot(m, t, ([1, 0], [2, 1]))
        np.cross(sq, v[:3]) + np.cross(sq, sq.T, axis=0)
        np.matmul(sq[:1], t) + (v[:3] @ t)[0] + (t @ v[:4])[0, 0]
        v[v > 0] @ w[v > 0]
    """,
    "einsum": """
        np.einsum("ii", sq) + np.einsum("ii->i", sq) + np.einsum("ji", sq)
        np.einsum("bij,kj,ki->b", t, m, sq)
        np.einsum("...j,...j", t, m)
        np.einsum("i,j->ji", v, w) + np.einsum("i,->", v, point)
        np.einsum("ij,ij->j", m, m[:1])
        np.einsum("aB,Bc", sq, m, optimize=True)
        np.einsum("iij->j", t[:, :2])
        np.einsum(t, [..., 30, 1], m, [2, 1]) + np.einsum(sq, [0, 1], v[:3], [1], [0])
    """,
}

EDGES = {
    "squares of kinks": """
        np.std(v) ** 2, np.linalg.norm(v, 3) ** 3, np.linalg.norm(v[:2], 4) ** 4, math.dist(v, w) ** 2
        np.ptp(v[:2]) ** 2
    """,
    "kinks that cancel": """
        r = v[np.argsort(v[:2])[0]]; r + np.max(v[:2])
        r = np.sort(np.append(v[:2], np.arange(9.0, 60)))[0]; r + np.max(v[:2])
        r = v[np.argmin(v[:2])]; r + np.max(v[:2])
    """,
}

OTHERS = {
    "creation": """
        np.zeros((n, 3), int), np.ones(n, np.float32), np.empty(n).shape, np.full((2, n), x), np.full(n, v[:2], int)
        np.zeros_like(small), np.ones_like(m, bool, shape=(n,)), np.empty_like(m).shape, np.full_like(ints, x)
        np.zeros_like(v[v > 0]), np.zeros_like(x), np.ones(np.sum(flags))
        np.eye(n, 3, 1), np.identity(n, None), np.tri(n, 3, -1, int), np.eye(np.sum(flags), dtype=None)
        np.arange(n), np.arange(ints[0], -4, -2), np.arange(x, 3, 0.5), np.arange(ints[1]), np.arange(n, dtype=float)
        np.arange(0, ints[0] << 33, 1 << 32), np.arange(small[3]), np.arange(0.0, x, 0.25, dtype=np.float64)
        np.arange(stop=n), np.arange(n, step=2), np.arange(np.uint64(n)), np.arange(np.array(1.5), 3)
        np.linspace(0, x, 4, endpoint=False), np.linspace(v, 1, n), np.linspace(x, 2, 1), np.linspace(x, 2, 0)
        np.linspace(0, 1, np.sum(flags)), np.tile(v, np.sum(flags))
        np.linspace(octets[0], octets[1], 3), np.linspace(single[0], 1, 3), np.linspace(-x, 4, 3, dtype=int)
        np.meshgrid(v, ints[:2], w[:3]), np.meshgrid(v, m, indexing="ij")
    """,
    "conversion": """
        np.array(x), np.array([n, x]), np.array([single[0], x]), np.array(v, int, ndmin=2), np.array([flags, small])
        np.zeros((2, n), order="F") + x, np.ones_like(m, order="F")
        np.asfortranarray(m), m.astype(int, "F"), t.copy("F")
        np.fromiter((a * a for a in v), float), np.fromiter(v[v > 0], int, n)
        r = np.zeros((2, 5)); np.stack([v, ints], out=r); np.concatenate([v[:2], w[:3]], 0, r[0]); r
        np.asarray(n), np.asanyarray(v, np.float32), np.ascontiguousarray(x), np.copy(m.T), np.astype(v, bool)
        np.float32(x), np.int8(v[2]), np.float64(ints), np.bool_(x), flags.astype(None), v[0].astype(int)
        np.shape(v[v > 0]), np.ndim(x), np.size(t), np.size(t, 1), np.broadcast_shapes(m.shape, (n, 1, 1))
        np.result_type(single, x, np.int8).name, np.real(v), np.real(x), np.real([x, n])
        np.atleast_1d(x), np.atleast_2d(v), np.squeeze(t[:1, :, :1]), np.isscalar(x), list(np.ndindex(2, 2))
        np.lib.array_utils.normalize_axis_index(-n, 3), np.lib.array_utils.normalize_axis_tuple((0, -n), 3)
    """,
    "reduced dtypes": """
        np.sum(small), np.sum(octets), np.sum(flags), np.sum(single), np.sum(small, dtype=np.int8), np.sum(x)
        np.prod(small[:3]), np.prod(flags), np.max(flags), np.min(octets), np.max(odd), np.min(odd), np.ptp(small)
        np.sum(empty), np.sum(empty, 0), np.prod(empty, 0), np.max(empty, 1), np.all(empty), np.any(empty, 0)
        np.all(m > 0, 0), np.any(odd), np.all(ints, where=flags), np.any(m > 0, 1, keepdims=True), np.sum(m, ())
        np.max(m, np.array(1)), np.sum(m, n - 1)
        np.count_nonzero(ints), np.count_nonzero(m > 0, 0), np.logical_xor.reduce(flags), np.bitwise_and.reduce(octets)
        np.cumsum(small), np.cumsum(flags), np.cumprod(octets, dtype=np.uint8), np.cumsum(empty, 0), np.cumsum(point, 0)
        np.power.accumulate(ints[::4]), np.fmax.reduce(odd), np.add.reduce(point), np.multiply.outer(single, x)
        r = np.zeros(4); np.sum(m, 0, out=r) is r, r
        r = np.zeros((), int); np.sum(w, out=r)
        r = np.zeros(5); np.cumsum(small, dtype=None, out=r)
        r = np.zeros(5); np.cumsum(single * 1e-9 + flags, out=r)
    """,
    "statistical dtypes": """
        np.mean(small), np.mean(flags), np.mean(single), np.mean(single, dtype=float), np.mean(ints, dtype=int)
        np.mean(empty), np.mean(empty, 0), np.mean(point), np.mean([x, n]), np.var(octets), np.std(single)
        np.var(single, ddof=ints[4]), np.var(v, ddof=x), np.var(v, ddof=7), np.var([x, n]), np.var(v[v > 0], ddof=1)
        np.average(single, weights=octets), np.average(small, weights=small), np.average(v, weights=flags)
        np.argmax(long), np.argmin(m, 0), np.argmax(odd), np.argmin(odd), np.argmax(ints), np.argmin(flags)
        np.argmax(m, keepdims=True), np.argmin(t, 1, keepdims=True), np.argmax(v[v < 0]), np.argmax(point, 0)
        np.linalg.norm(small), np.linalg.norm(single, w[0]), np.linalg.norm(ints, 0), np.linalg.norm(v, np.inf)
        np.linalg.norm(empty), np.linalg.norm(empty.T, 1), np.linalg.norm(m, "f")
    """,
    "elementwise": """
        np.clip(small, -1000, 1000), np.clip(octets, -n, 9), np.clip(ints, None, x), np.clip(odd, 0, 2)
        np.clip(x, single, 9), np.clip(v, min=0), np.clip(v, odd, None), np.clip(single, 0, x)
        np.clip(v, 1, 0), np.clip(small, 0, n * 99), np.clip(octets, 0, 1000), np.clip(ints, n, 2)
        np.clip(octets.astype(np.uint64), -n, n), np.round(odd, 400), np.round(long * 100, n) == np.round(long * 100, 2)
        np.clip(v, 0, 1, out=v); v
        np.round(v * 5), np.round(long, n), np.around(single, 1), np.round(small, -1), np.round(ints), np.round(x)
        np.nan_to_num(odd), np.nan_to_num(odd, nan=x, posinf=n, neginf=-n), np.nan_to_num(single, nan=v[0])
        np.isposinf(odd), np.isneginf(odd), np.isposinf(ints), np.fix(v), np.fix(x)
        np.isclose(odd, odd), np.isclose(odd, odd, equal_nan=True), np.isclose(octets, 4, atol=1), np.isclose(x, n)
        np.allclose(v, v + 1e-9), np.allclose(v, w), np.isclose(small, small[1], 1.5), np.isclose(flags, flags[::-1])
        np.polyval(ints, n), np.polyval(single, x), np.polyval(small, small), np.polyval(v[:0], w)
        np.where(flags, single, x), np.where(ints, n, 1), np.where(x > 0, x, n), np.where(m > 0), np.divmod(v, x)
    """,
    "rearranged dtypes": """
        np.concatenate([small, octets]), np.concatenate([single, x], None), np.append(single, x), np.append(m, m, 0)
        np.concatenate([ints, flags], dtype=float), np.concatenate(t), np.concatenate([empty, sq]), np.hstack([m, sq])
        np.stack([x, n]), np.stack([v, ints], -1, dtype=np.float32), np.stack(m, 1), np.stack([v[flags], w[flags]])
        np.concatenate([w * k for k in range(np.sum(flags))], dtype=np.float32)
        np.concatenate([m * k for k in range(np.sum(flags))], axis=None)
        np.split(v, [1, n, 9]), np.split(m, n, -1), np.take(v, n), np.take(m, [[0, -1]], 0), np.take(v, flags)
        np.roll(w[:4], octets[1]), np.roll(long, octets[1]), np.roll(empty, 1, 0), np.roll(v[v > 0], 1)
        np.repeat(x, n), np.repeat(m, [2, 0, 1], 0), np.repeat(v, [2]), np.repeat(v, 0), np.repeat(v[v > 0], 2)
        np.tile(v, n), np.tile(m, 2), np.tile(x, (2, 1)), np.diag(m, 1), np.diag(flags), np.diagonal(m, 9)
        np.trace(t, 0, 1, 2), np.trace(np.outer(small, flags)), np.triu(v), np.flip(point)
        np.reshape(v[flags], (-1, 1)), np.tril(m, octets[2]), np.triu(m, octets[2] + 1), np.diag(v, np.uint8(n))
    """,
    "searching": """
        np.flatnonzero(odd), np.nonzero(t > 0), np.nonzero(empty), np.flatnonzero(long > 9), np.flatnonzero(x)
        np.searchsorted(knots, v), np.searchsorted(knots, knots, "right"), np.searchsorted(knots, odd)
        np.searchsorted(knots[:0], x), np.searchsorted(knots.astype(np.float32), 0.1, "right")
        np.interp(odd, knots, w), np.interp(knots, knots, odd), np.interp(x, [0, 1], ints[:2]), np.interp(v, [0], [x])
        np.interp(x, [0, x], [1e20, 1])
        np.diff(flags), np.diff(octets), np.diff(m, n, 0), np.diff(v, 9), np.diff(v[v > 0]), np.diff(v, 0)
        np.gradient(m), np.gradient(m, x, knots[:4]), np.gradient(octets), np.gradient(single, octets)
    """,
    "product dtypes": """
        small @ small, flags @ flags, single @ small, np.outer(flags, flags), np.dot(single, x), np.inner(single, x)
        empty @ sq, empty.T @ empty, np.dot(point, point), np.tensordot(v, w, n - 1), np.tensordot(v, ints, 0)
        np.einsum("i->", small), np.einsum("i,i", flags, ~flags), np.einsum("i,", single, x), np.einsum("", point)
        np.einsum("i,i", small, small, dtype=int), np.einsum("i->", v, dtype=np.float32, casting="same_kind")
        np.einsum("ab,bc,cd,de,ef,fg,gh,hi,ij,j,k->ka", *[sq] * 9, v[:3], w, optimize="greedy")
        np.dot(sq, t), np.inner(t, m), sq @ t
        np.cross(ints[:3], small[:3]), np.vdot(x, n), np.inner(v, w), [x, 1, n] @ sq, t[:1] @ t.mT
        np.matmul(sq, sq, out=sq); sq
        m @= m.T @ m; m
        r = np.zeros(3); np.einsum("ij->i", m, out=r)
    """,
    "methods": """
        m.shape, m.ndim, m.size, m.dtype.name, m.itemsize, m.T, t.mT, m.real, m.flat[5], v[0].shape, v[0].T
        m.reshape(2, -1), m.reshape((n, 6), order="F"), t.transpose(1, 0, 2), t.transpose((2, 0, 1)), m.transpose()
        m.astype(int), m.copy(), m.flatten("F"), m.ravel(), point.item(), small[:1].item(), m.tolist(), flags.tolist()
        m.all(), m.any(0), m.argmax(1), m.argmin(), m.max(0), m.min(axis=1, keepdims=True), m.mean(0), m.sum(1)
        m.clip(0, 1), m.clip(max=0), m.cumprod(0), m.cumsum(), m.std(ddof=1), m.var(1), m.prod(), m.trace()
        m.diagonal(1), sq.dot(m), ints.nonzero(), v.repeat(2), knots.searchsorted(x), m[:1].squeeze(), m.take([1], 1)
        m.round(1), m.swapaxes(0, 1), flags.conj(), x.conjugate(), x.real, v[0].round(), v[0].copy(), v[0].sum()
        ints.fill(x * 4); ints
    """,
    "builtins": """
        list(v), sum(small), sum(v, x), all(flags), any(v > 2), any(empty[:, 0]), math.prod(ints, start=2)
        math.fsum([1e100, x, -1e100, 1e-3]), math.fsum([]), math.fsum(ints), math.fsum([x, math.inf, -1e308])
        math.isclose(x, x + 1e-12), math.isclose(x, v[0]), math.isclose(x, x + 0.01, abs_tol=0.1)
        isinstance(np.poly1d(v), np.poly1d), type(np.poly1d(v)) is np.poly1d
        max(odd), min(odd[1:]), max(v, key=abs), min(empty[:, 0], default=None), functools.reduce(np.hypot, v, x)
        sum(filter(lambda a: a > 0, v), x)
    """,
    "views": """
        r = m.reshape(-1); r[5] = 9; m.T[0] = 7; r
        r = np.ravel(m); r += 1; np.flip(m, 0)[0] = 0; r
        np.swapaxes(t, 0, 2)[1] = 0; np.moveaxis(t, 0, -1)[0] *= 2; np.expand_dims(t, 1)[0, 0, 1] = 5; t
        np.squeeze(m[:1])[0] = 3; np.atleast_2d(v)[0, 1] = 4; np.split(v, [2])[1][0] = 5; np.real(v)[4] = 6; v
        np.asarray(v)[0] = 9; v.astype(float, copy=False)[1] = 8; v.conj()[2] = 7; np.ascontiguousarray(v)[3] = 6; v
        np.array(v)[0] = 9; v.astype(float)[1] = 8; v.flatten()[2] = 7; v.copy()[3] = 6; np.take(m, 0, 0)[0] = 5; v
        np.roll(v, 0)[0] = 9; np.tile(v, 1)[1] = 8; np.repeat(v, 1)[2] = 7; np.concatenate([v])[3] = 6; v
        np.stack([v])[0] = 9; np.clip(v, None, None)[1] = 8; np.sum(v, ())[2] = 7; np.meshgrid(v)[0][3] = 6; v
    """,
}

ERRORS = {
    "m + v": r"\(3, 4\) \(5,\)",
    "v[v > 0] + v[v < 0]": r"\(3,\) \(2,\)",
    "m @ m": r"\(3, 4\) and \(3, 4\)",
    "t @ np.stack([m.T] * 3)": r"\(2, 3, 4\) and \(3, 4, 3\)",
    "np.dot(t, t)": r"\(2, 3, 4\) and \(2, 3, 4\)",
    "np.einsum('ij,j', m, v)": r"\(3, 4\) and \(5,\)",
    "np.einsum(v, [52])": "range",
    "np.einsum('i->', v, dtype=int)": "cast",
    "np.einsum('ii', m[:1])": r"\(1, 4\)",
    "np.concatenate([m, sq])": r"\(3, 4\) and \(3, 3\)",
    "np.stack([m, sq])": r"\(3, 4\) and \(3, 3\)",
    "np.add(m, 1, out=v)": r"\(3, 4\).*\(5,\)",
    "np.matmul(sq[:1], sq, out=sq)": r"\(3, 3\).*\(1, 3\)",
    "np.sum(m, 0, out=m)": r"\(3, 4\).*\(4,\)",
    "np.broadcast_to(v, (3, 4))": r"\(5,\).*\(3, 4\)",
    "m.reshape(5, -1)": "size 12",
    "np.average(m, 0, m[:1])": r"\(1, 4\).*\(3, 4\)",
    "np.concatenate([v, w], dtype=int)": "cast",
    "np.asarray(v, int, copy=False)": "copy",
    "np.sum(m, 2)": "axis 2",
    "np.subtract.reduce(m, None)": "reorderable",
    "np.max(v[v > 9])": "zero-size",
    "np.argmax(empty)": None,
    "np.zeros(ints[1])": "negative",
    "np.eye(ints[1])": "negative",
    "np.arange(0, 1, x - 0.75)": None,
    "np.take(v, w)": "cast",
    "np.take(v, ints + 2)": "index 5",
    "np.repeat(v, w)": "cast",
    "np.tile(v, x)": "integer",
    "np.linspace(0, 1, x)": "integer",
    "np.stack([v, w], dtype=int)": "cast",
    "np.split(v, 2)": "equal division",
    "np.split(v, -1)": None,
    "np.squeeze(m, 0)": "squeeze",
    "np.repeat(v, ints)": "negative",
    "np.average(v, weights=w * 0)": "zero",
    "np.gradient(v, w[:2])": "length",
    "np.linalg.norm(t, axis=(0, 1, 2))": "dimensions",
    "np.linalg.norm(v, 'fro')": "order",
    "np.diagonal(sq)[0] = 1; sq": "read-only",
    "np.broadcast_to(v, (2, 5))[0] = 1; v": "read-only",
    "v.item()": None,
    "v.nonsense": "nonsense",
}

REFUSALS = {
    "np.logaddexp.reduce(v, where=flags)": "where",
    "np.ravel(m, 'K')": "order",
    "v.astype(np.float16)": "float16",
    "np.round(flags)": "float16",
    "np.squeeze(v[v > 2])": "axes",
    "np.arange(single[0], 3)": "float64",
    "r = np.stack([m.T, m.T]); r.reshape(-1)[0] = 5; r": "share memory",
    "r = np.zeros((2, n), order='F'); r.ravel()[1] = x; r": "share memory",
    "scipy.special.lqn(2, x)": r"(?s)^scipy.special.lqn is not.*wg.overload",
    "v.strides": "strides",
    "r = m.T.reshape(-1); r[0] = 1; m + 1": "share memory",
    "r = np.diagonal(sq); sq[0, 0] = 1; r + 1": "share memory",
    "r = np.einsum('ii->i', sq); r[0] = 1; sq + 1": "share memory",
}
