"""The programs that are generated: their variables, and the forms of their expressions and statements.

A variable keeps its kind, so that any statement can go anywhere. A hole such as `{vector}` is filled with a leaf or a
form of that kind. Holes with one label, as in `{scalar:1} - {scalar:1}`, get the same text. Shrinking moves towards the
start of each table, so the simplest come first.
"""

import re

from oracles import table

INEXACT = re.compile(r" @ |\*\*|1j|sum\b|prod\b|np\.(mean|var|linalg|add\.at|tanh|sin|exp|log|hypot)\b")
"""Reductions, matrix and complex products, powers and elementary functions. With none, a program has NumPy's bits."""

PARAMETERS = {"x": "n", "w": "n", "y": "n", "g": "rn", "e": "nn", "h": "n", "z": "n", "idx": "n", "c": "", "p": ""}
"""The axes of each. Programs write to `y`. `h` is float32, `z` holds any integers and `idx` indices. `c` is a
Python float, and `p` a Python int."""
FLOATS = ("x", "w", "y", "g", "e", "h")

VARIABLES = {
    "s": "x[0]",
    "t": "w[-1]",
    "k": "int(idx[0])",
    "a": "x.copy()",
    "b": "w * 0.5",
    "u": "a[::-1]",
    "m": "g.copy()",
    "q": "e.copy()",
    "v": "x[:2] * 1.5",
    "single": "h.copy()",
    "ints": "z.copy()",
    "mask": "x > 0",
    "items": "[x[-1]]",
    "count": "0",
    "found": "False",
}
"""What each starts as. `u` is a view of some other array, and `v` has a run-time length."""
RAGGED = ("v", "items")
DISCRETE = ("k", "ints", "mask", "count", "found")

HELPERS = """
def damped(u, c):
    if c > 0.1:
        return u * c
    return u * 0.5 + c


def bump(u, i, c):
    u[i] += c * u[0]


def settled(c):
    while 0.3 < abs(c) < 100:
        c = 0.4 * c
    return c


def limited(u, c):
    for i in range(len(u)):
        u[i] *= 0.9
        if u[i] * c > 0.31:
            raise OverflowError(f"{i} is too large")
    return c


@wg.checkpoint
def recomputed(u, c):
    return u * c + np.sum(u[u > 0.1]) / (1 + len(u))


@wg.custom_vjp
def cubed(u):
    return u * u * u
cubed.defvjp(lambda u: (cubed(u), 3 * u * u), lambda slope, du: (slope * du,))
"""
"""A program gets those that it calls."""

LEAVES = {
    "number": ["0.5", "2", "-1", "c", "1", "0", "0.0", "-0.0", "1.0", "0.3", "3", "p", "np.inf", "np.nan"],
    "index": ["0", "-1", "k", "n // 2", "k", "(p % n)"],
    "row": ["0", "-1", "(k % r)"],
    "array": ["a", "b", "y", "a", "u"],
    "element": ["x[{index}]", "{array}[{index}]", "{array}[{index}]", "w[{index}]", "m[{row}, {index}]"],
    "scalar": ["s", "t", "{element}", "{element}"],
    "vector": ["x", "a", "b", "w", "{array}"],
    "matrix": ["m", "g"],
    "ragged": ["v", "{vector}[:{index}]", "v"],
    "single": ["h", "single"],
    "integers": ["z", "ints"],
    "mask": ["({vector} {compare} {number})", "mask", "({vector} {compare} {vector})"],
    "mixed": ["{vector}", "{single}", "{integers}", "{mask}", "{scalar}", "{single}[{index}]", "{integers}[{index}]"],
    "condition": ["{scalar} > 0.1", "{scalar} {compare} {scalar}", "{element} {compare} 0", "{index} % 2 == 0"],
    "compare": [">", "<", ">=", "<=", ">", "<", "==", "!="],
    "op": ["+", "*", "-", "*", "+", "/"],
    "unary": [
        "np.negative",
        "np.abs",
        "np.square",
        "np.tanh",
        "np.sin",
        "np.exp",
        "np.floor",
        "np.sign",
        "np.sqrt",
        "np.log",
    ],
    "binary": ["np.maximum", "np.minimum", "np.subtract", "np.fmax", "np.hypot"],
    "reduction": ["np.sum", "np.max", "np.mean", "np.min", "np.sum", "np.prod", "np.var"],
}

FORMS = {
    "scalar": table("""
        ({scalar} {op} {scalar})
        ({scalar} {op} {scalar})
        ({scalar} * {scalar} + {scalar})
        ({scalar} {op} {number})
        ({number} {op} {scalar})
        {unary}({scalar})
        {binary}({scalar}, {scalar})
        max({scalar}, {scalar})
        ({scalar} if {condition} else {scalar})
        ({scalar} ** 2)
        {reduction}({vector})
        {reduction}({matrix})
        ({vector} @ {vector})
        {vector}[{index}]
        np.sum({ragged})
        np.prod({ragged})
        np.max(np.append({ragged}, {scalar}))
        np.sum(np.outer(v, {ragged}))
        ({vector}[:k] @ {vector}[:k])
        np.linalg.norm({vector})
        items[{index} % len(items)]
        sum(items)
        settled({scalar})
        damped({scalar}, {scalar})
        cubed({scalar})
        x.dtype.type({mixed_scalar})
    """),
    "vector": table("""
        ({vector} {op} {vector})
        ({vector} {op} {vector})
        ({vector} {op} {scalar})
        ({number} {op} {vector})
        ({vector} * {vector} - {vector})
        {unary}({vector})
        {binary}({vector}, {vector})
        np.where({mask}, {vector}, {scalar})
        np.where({mask}, {vector}, {vector})
        np.clip({vector}, -0.5, 0.5)
        ({vector} * {mask})
        ({vector} ** 3)
        {vector}[::-1]
        {vector}[idx]
        np.roll({vector}, {index})
        np.concatenate([{vector}[k:], {vector}[:k]]).reshape(n)
        np.cumsum({vector})
        np.sort({vector}, kind="stable")
        np.full(n, {scalar})
        np.zeros_like(x)
        np.cumprod({vector})
        np.diff({vector}, prepend={scalar})
        np.repeat({vector}, 2)[1 : n + 1]
        np.pad({vector}, 1)[2:]
        {vector}[np.argsort(w, kind="stable")]
        np.diagonal(q)
        np.array([one * other for one, other in zip({vector}, {vector})])
        {matrix}[{row}]
        {reduction}({matrix}, axis=0)
        ({matrix}[:, {index}] @ {matrix})
        (q @ {vector})
        ({vector} if {condition} else {vector})
        ({mixed} {op} {vector}).astype(x.dtype)
        (({vector} + 1j * x) * ({vector} - 1j * w)).imag
        wg.vmap(lambda one: one * {scalar} if one > 0.1 else {scalar} - one)({vector})
        damped({vector}, {scalar})
        recomputed({vector}, {scalar})
    """),
    "matrix": table("""
        ({matrix} {op} {vector})
        ({matrix} {op} {matrix})
        ({matrix} {op} {matrix}[:, {index}, None])
        ({matrix} - {reduction}({matrix}, axis=1, keepdims=True))
        {unary}({matrix})
        np.where({mask}, {matrix}, {scalar})
        np.outer({matrix}[:, {index}], {vector})
        {matrix}[::-1, ::-1]
        {matrix}[:, idx]
        {matrix}.T.reshape(r, n)
        ({matrix} @ {matrix}.T @ {matrix})
        ({matrix} @ q)
        (({matrix}[:, :, None] * q).sum(axis=1))
        np.einsum("ij,kj,kl->il", {matrix}, {matrix}, g)
        ({matrix} @ ({matrix}.T @ {matrix}))
        np.cumsum({matrix}, axis=0)
        np.tril({matrix})
        np.broadcast_to({vector}, (r, n))
        np.roll({matrix}, {index})
        np.stack([{vector} * row for row in {matrix}])
        wg.vmap(lambda row: row * (row @ {vector}))({matrix})
    """),
    "ragged": table("""
        {vector}[{index}:]
        {vector}[{mask}]
        ({ragged} {op} {scalar})
        (v * v[::-1])
        {unary}({ragged})
        {ragged}[1:]
        {ragged}[::-1]
        {ragged}[::2]
        {vector}[{index}:{index}:-2]
        ({ragged} if {condition} else {ragged})
        np.append({ragged}[:20], {scalar})
        np.concatenate([{ragged}[:20], {vector}[:2]])
        np.cumsum({ragged})
        np.array(items)
        ({matrix}[:, 0] @ {matrix}[:, :{index}])
        np.mean({matrix}[:, {mask}], axis=0)
        recomputed({ragged}, {scalar})
        cubed({ragged})
    """),
    "single": table("""
        ({single} {op} {single})
        ({single} {op} {number})
        {unary}({single})
        {vector}.astype(h.dtype)
        np.where({mask}, {single}, {number})
        np.cumsum({single})
    """),
    "integers": table("""
        ({integers} + {integers})
        ({integers} * {integers})
        ({integers} - 3)
        ({integers} // {integers})
        ({integers} % {integers})
        ({integers} // 4)
        ({integers} % 3)
        ({integers} ^ {integers})
        ({integers} >> 1)
        ({integers} << ({integers} & 7))
        (-{integers})
        np.abs({integers})
        np.maximum({integers}, {integers})
        np.where({mask}, {integers}, {integers}[{index}])
        np.cumsum({integers}).astype(z.dtype)
        {integers}[idx]
        {mask}.astype(z.dtype)
        np.where(np.abs(x) < 9, np.abs(x) * 8, 0).astype(z.dtype)
    """),
    "mask": table("""
        (~{mask})
        ({mask} & {mask})
        ({mask} ^ {mask})
        np.isnan({vector})
        np.isfinite({vector})
        ({integers} {compare} {integers})
        ({mixed} {compare} {vector})
        (np.arange(n) {compare} {index})
    """),
    "mixed": table("""
        ({mixed} + {single})
        ({mixed} * {integers})
        ({integers} / {mixed})
        ({single} {op} {mixed})
        ({integers} * {number})
        np.where({mask}, {mixed}, {mixed})
        np.maximum({mixed}, {mixed})
        {reduction}({integers})
    """),
    "condition": table("""
        ({condition} and {condition})
        ({condition} or {condition})
        (not {condition})
        -0.5 < {scalar} <= 0.5
        {index} {compare} {index}
        {mask}[{index}]
        np.any({mask})
        np.all({mask})
        len(v) > 2
    """),
}
CANCELLING = {
    "scalar": table("""
        ({scalar} * {scalar} - {scalar} * {scalar})
        ({scalar:1} * {scalar:2} - {scalar:1} * {scalar:2})
        np.sqrt({vector:1}[k] * {vector:1}[k] - {vector:1}[idx[0]] * {vector:1}[idx[0]])
        ({scalar:1} * {scalar:2} / {scalar:2} - {scalar:1})
    """),
    "vector": table("""
        ({vector} * {vector} + {vector} * {scalar})
        ({vector:1} * {vector:1} - {vector:1}[idx] * {vector:1}[idx])
        np.sqrt({scalar:1} * {scalar:1} - np.clip({vector}, -{scalar:1}, {scalar:1}) * {scalar:1})
        ({vector:1} / {number:2} * {number:2} - {vector:1})
    """),
}
"""More forms, which magnify a change in rounding. Some operands are equal only at run time, where `idx` decides."""
LEAVES["mixed_scalar"] = ["{index}", "{single}[{index}]", "{integers}[{index}]", "np.sum({mask})", "np.sum({single})"]

STATEMENTS = {
    "arrays": table("""
        s = {scalar}
        t = {scalar}
        a = +{vector}
        b = {vector} * 0.5
        m = +{matrix}
        {array} {op}= {vector}
        {array} {op}= {scalar}
        m {op}= {vector}
        s {op}= {scalar}
        k = (k + {index} + 1) % n
        k = int(np.argmax({vector}))
        {array}[{index}] = {scalar}
        mask = +{vector} > 0.1
    """),
    "elements": table("""
        {array}[{index}] = {term}
        {array}[{index}] = {term}
        {array}[{index}] = {term}
        {array}[{index}] += {term}
        {array}[{index}] *= {term}
        m[{row}, {index}] = {term}
        m[{row}, {index}] += {term}
        q[{index}, {index}] = q[{index}, {index}] {op} {term}
        q[{index}, {index}] += {term}
        s += {term}
        s = {term}
        t = s * {element} + {element}
        t = max(t, {element})
        t *= {element}
        t = np.maximum(t, {term})
        s -= {term}
        s += np.sum({vector} * {element})
        a[{index}], {array}[{index}] = {element}, {element}
        m[:, {index}] = m[:, {index}] * {element}
        m[{row}] += {element} * {vector}
        ints[{index}] += z[{index}]
        count += {element} > 0
        count = max(count, {index})
        found = found or {element} > 0.9
        if {element} > 0: {array}[{index}] = {term}
        if {element} > 0: s += {term}
        if {element} > t: t, k = {element}, {index}
        k = (k + 1) % n
    """),
    "views": table("""
        {array}[:] = {vector}
        {array}[1:] = {vector}[:-1]
        {array}[:-1] {op}= {vector}[1:]
        {array}[:k] += {vector}[:k]
        {array}[{index}::2] = {scalar}
        {array}[::-1] = {vector}
        {array}[{mask}] = {scalar}
        {array}[mask] {op}= {vector}[mask]
        {array}[idx] = {vector}
        {array}[idx] {op}= {vector}
        {array}[[{index}, {index}, 0]] = {matrix}[0, [0, -1, 0]]
        np.add.at({array}, idx, {vector})
        np.multiply({vector}, {vector}, out={array})
        m[{row}] = {vector}
        m[:, {index}] {op}= {scalar}
        m[idx % r, idx] += {vector}
        m[m > 0.1] = {scalar}
        m.T[{index}] = m[:, {index}]
        m[1:] = {matrix}[:-1, ::-1]
        u = {array}
        u = {array}[::-1]
        u = m[{row}]
        u = q[:, {index}]
        a, b = b, a
        m.reshape(-1)[{index}] = {scalar}
        m.ravel()[::2] {op}= {scalar}
        q[:] = q.T
        q[idx, idx[::-1]] {op}= {vector}
        np.maximum.at({array}, idx, {vector})
        np.copyto({array}, {vector}, where={mask})
        {array}.sort(kind="stable")
        bump({array}, {index}, {scalar})
    """),
    "lengths": table("""
        v = +{ragged}
        v = {ragged} * 0.5
        v[:1] = {scalar}
        v[v > 0.1] *= {scalar}
        v {op}= {scalar}
        {array}[: len(v)] += v[:n]
        s += np.sum({ragged})
        items.append({scalar})
        s = items.pop() if len(items) > 1 else t
        s += np.sum({matrix}[:{row}, {index}:])
        m[:, : len(v)] += v[:n]
        v = +np.sort({ragged}, kind="stable")
    """),
    "dtypes": table("""
        single = +{single}
        ints = +{integers}
        mask = ~{mask}
        {array}[:] = {mixed}
        {array} {op}= {mixed}
        single[:] = {mixed}
        single {op}= {mixed}
        single[{index}] += {scalar}
        ints += {integers}
        ints[{mask}] = {integers}[{index}]
        mask[{index}] = {condition}
    """),
    "risks": table("""
        if {condition}: raise ValueError({scalar})
        if {condition}: raise OverflowError
        assert {condition}
        s = {array}[{index} + k]
        {array}[{index} + k] = {scalar}
        t = v[{index}] if {condition} else t
        t = np.max({ragged})
        t = s + math.sqrt({scalar})
        t = limited({array}, {scalar})
        k = (k + 3 // (k % 2)) % n
        k = int(np.clip({scalar} * 4, -9, 9)) % n
        b += v[:n]
    """),
}
LEAVES["term"] = [
    "{element}",
    "{element} {op} {element}",
    "{element} * {element} + {element}",
    "{element} {op} {number}",
    "{element:1} * {element:1} - {element} * {element:1}",
    "{unary}({element})",
    "{element} * {scalar}",
    "({element} if {element} > 0 else {element})",
    "({array}[j] if (j := {index} + 1) < n else {element})",  # neither may be computed ahead of its condition
    "(x[(n - 1) // j] if (j := {index}) else {element})",
]

_EVERY = ("{i}", "{i}", "{i}", "n - 1 - {i}", "{i} - 1", "idx[{i}]", "{i} // 2", "({i} + 1) % n")
LOOPS = {
    "for {i} in range(n):": _EVERY,
    "for {i} in range(n - 1):": ("{i}", "{i} + 1", *_EVERY),
    "for {i} in range(1, n - 1):": ("{i}", "{i} + 1", "{i} - 1"),
    "for {i} in range(n - 1, -1, -1):": _EVERY,
    "for {i} in range(n // 2):": ("{i}", "2 * {i}", "2 * {i} + 1", "n - 1 - {i}", "{i} + n // 2"),
    "for {i} in range(0, n - 1, 2):": ("{i}", "{i} + 1", "{i} - 1", "{i} // 2"),
    "for {i} in range({index}):": ("{i}", "{i} + 1", *_EVERY),
    "for {i} in range(k, n):": ("{i}", "{i} - k", "{i} - 1"),
    "for {i}, t in enumerate({vector}):": _EVERY,
    "for {i} in idx:": ("{i}", "n - 1 - {i}"),
    "for {i} in range(r):": (),
    "for {i}, u in enumerate(m):": (),
    "for {i} in range(p):": ("{i} % n",),
    "for {i} in range(2):": ("-{i}",),
    "for {i} in range(min(len(v), n)):": ("{i}",),
    "for {i} in range(-1, n):": ("{i}", "{i}", "{i} + 1"),  # the last may be out of bounds
}
"""Each head, and the indices into a vector that its counter gives. With none, it counts rows."""
WHILES = {
    "{i} < 4 and ({i} < 1 or {condition})": ("{i} % n",),
    "{i} < n": ("{i} - 1", "n - {i}", "-{i}"),
    "{i} < n - 1 and x[{i}] < 0.7": ("{i}", "{i} - 1"),
}
"""The same for the tests of `while` loops, whose iterations begin by adding 1 to the counter."""
CAUGHT = ("Exception", "ValueError", "IndexError", "ArithmeticError", "(AssertionError, LookupError)")
