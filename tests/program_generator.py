"""Seeded random programs, and checks of every transform of one against plain NumPy.

A program is `f(x, w)`, from two vectors to a float. Its variables keep their kinds, so that any statement can go
anywhere: `s` and `t` are floats, `a` and `b` vectors, `m` a matrix, `v` a vector of run-time length, `k` an
index and `items` a list. To search for faults: `python tests/program_generator.py FIRST LAST [CHECK ...]`.
Programs with negative seeds raise and catch exceptions too.
"""

import random
import runpy
import sys
import tempfile
import traceback
from pathlib import Path

import numpy as np

import wengert as wg

SIZES = (3, 20, 200)

PRELUDE = """import math
import numpy as np
import wengert as wg


def damped(u, c):
    if c > 0.1:
        return np.sin(u) * c
    return u * 0.5 + c


def bump(u, i, c):
    u[i] += np.sin(c) * u[0]


def settle(c):
    while abs(c) > 0.3:
        c = 0.5 * np.sin(c)
    return c


def limited(u, c):
    for i in range(len(u)):
        u[i] *= 0.9
        if u[i] * c > 0.31:
            raise OverflowError(f"{i} is too large")
    return c


@wg.checkpoint
def recomputed(u, c):
    return np.tanh(u * c) + np.sum(u[u > 0.1]) / (1 + len(u))


@wg.custom_vjp
def sine(u):
    return np.sin(u)


sine.defvjp(lambda u: (sine(u), np.cos(u)), lambda slope, du: (slope * du,))


def f(x, w):
    n = len(x)
    s, t, k = x[0] * w[1], np.sin(x[1]), 1
    a, b, v = x.copy(), np.cos(x) * w, x[:2] * 1.5
    m = np.outer(w[:3], x)
    items = [x[2]]
"""
TERMS = ["s", "np.sin(t)", "np.sin(a) @ w", "np.mean(b * x)", "np.sum(np.sin(v))", "np.mean(m * m)", "sum(items)"]

FORMS = {
    "scalar": [
        "np.sin({scalar})",
        "np.tanh({scalar} * {scalar})",
        "(0.5 * {scalar} - 0.3 * {scalar})",
        "{scalar} / (2 + {scalar} ** 2)",
        "np.mean({vector})",
        "np.max({vector} + 0.1 * w)",
        "np.tanh({vector} @ {vector} / n)",
        "np.sin(np.sum({ragged}))",
        "np.prod(1 + 0.1 * np.sin({ragged}))",
        "{vector}[{index}]",
        "np.sin(a[:k] @ b[:k])",
        "({scalar} if {condition} else {scalar})",
        "settle({scalar})",
        "damped({scalar}, {scalar})",
        "items[-1]",
        "items[{index} % len(items)]",
        "sine({scalar})",
        "np.max(np.append({ragged}, 0.05))",
        "np.sin(np.sum(np.outer(v, {ragged})))",
        "np.mean({matrix})",
    ],
    "vector": [
        "np.sin({vector})",
        "np.tanh({vector} * {vector})",
        "(0.5 * {vector} + 0.3 * {scalar})",
        "({vector} * np.cos({scalar}))",
        "{vector}[::-1]",
        "np.where({vector} > 0.1, {vector}, {scalar})",
        "np.tanh({matrix}[0, :3] @ {matrix})",
        "{matrix}.mean(axis=0)",
        "{matrix}[{index} % 3]",
        "np.concatenate([{vector}[k:], {vector}[:k]]).reshape(n)",
        "{vector}[(np.arange(n) * 2 + {index}) % n]",
        "np.sin(np.cumsum({vector}) / n)",
        "damped({vector}, {scalar})",
        "recomputed({vector}, {scalar})",
    ],
    "matrix": [
        "np.sin({matrix})",
        "({matrix} * np.cos({vector}))",
        "np.outer({vector}[:3], np.sin({vector}))",
        "np.tanh({matrix} @ {matrix}.T / n @ {matrix})",
        "np.stack([{vector}, {vector}, {vector}])",
    ],
    "ragged": [
        "np.sin({ragged})",
        "({ragged} * np.cos({scalar}))",
        "{vector}[:{index}]",
        "{vector}[{index}:]",
        "{vector}[{vector} > 0.1]",
        "{ragged}[1:]",
        "{ragged}[::-1]",
        "(v * np.cos(v))",
        "(v * {ragged}[:1].sum())",
        "({ragged} if {condition} else {ragged})",
        "recomputed({ragged}, {scalar})",
        "sine({ragged})",
        "np.array(items)",
        "np.tanh({vector}[:3] @ {matrix}[:, :{index}])",
        "np.mean({matrix}[:, w > 0], axis=0)",
        "{ragged}[::2]",
        "np.concatenate([{ragged}, {vector}[:2]])",
        "np.append({ragged}, {scalar})",
    ],
    "condition": [
        "{scalar} > 0.11",
        "{scalar} < {scalar} + 0.013",
        "{index} % 2 == 0",
        "w[{index}] > 0",
        "({condition} and {condition})",
        "({condition} or {condition})",
        "len(v) > 2",
    ],
}
LEAVES = {
    "scalar": ["s", "t", "a[{index}]", "b[{index}]", "x[{index}]", "w[{index}]", "m[1, {index}]"],
    "vector": ["a", "b", "x", "w"],
    "matrix": ["m"],
    "ragged": ["v", "v", "a[:{index}]"],
    "condition": ["s > 0.11", "t < 0.23", "x[{index}] > 0"],
}
STATEMENTS = [
    "s = {scalar}",
    "t = {scalar}",
    "s += 0.3 * {scalar}",
    "a = 0.9 * {vector}",
    "b = 0.9 * {vector}",
    "a, b = b, a",
    "a *= np.cos({vector})",
    "m = 0.9 * {matrix}",
    "v = 0.9 * {ragged}",
    "v = 0.9 * {ragged}",
    "k = (k + {index} + 1) % n",
    "k = int(np.argmax({vector} + 0.1 * w))",
    "a[{index}] = {scalar}",
    "b[{index}] += 0.3 * {scalar}",
    "m[{index} % 3, {index}] = {scalar}",
    "m[{index} % 3] = {vector}",
    "m[:, {index}] *= np.cos({scalar})",
    "a[1:] = {vector}[:-1]",
    "b[:k] += 0.3 * {vector}[:k]",
    "a[{index}::2] = {scalar}",
    "b[{vector} > 0.1] = {scalar}",
    "a[x > 0] *= np.cos({vector})[x > 0]",
    "a[np.array([{index}, {index}, 0])] = {vector}[:3]",
    "np.add.at(b, np.array([{index}, 0, 0]), 0.3 * {vector}[:3])",
    "v = 0.9 * {ragged}",
    "v[:1] = {scalar}",
    "v[v > 0.1] *= np.cos({scalar})",
    "a[:len(v)] += 0.3 * np.sin(v[:n])",
    "items.append({scalar})",
    "bump(a, {index}, {scalar})",
]


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.indices = ["0", "2", "k", "k"]

    def fill(self, form, depth):
        head, brace, rest = form.partition("{")
        if not brace:
            return form
        kind, _, tail = rest.partition("}")
        leaves = self.indices if kind == "index" else LEAVES[kind]
        forms = FORMS.get(kind, leaves) if self.random.random() < 0.4 * depth else leaves
        return head + self.fill(self.random.choice(forms), depth - 1) + self.fill(tail, depth)

    def block(self, depth, in_loop, most=3):
        return [line for _ in range(self.random.randint(most // 2, most)) for line in self.statement(depth, in_loop)]

    def nested(self, depth, in_loop):
        return ["    " + line for line in self.block(depth + 1, in_loop)]

    def statement(self, depth, in_loop):
        roll = self.random.random() * (1 + depth)
        if depth < 3 and roll < 0.2:
            lines = [self.fill("if {condition}:", 2), *self.nested(depth, in_loop)]
            return [*lines, "else:", *self.nested(depth, in_loop)] if roll < 0.1 else lines
        if depth < 3 and roll < 0.55:
            return self.loop(depth)
        if in_loop and self.random.random() < 0.15:
            return [self.fill("if {condition}:", 1), "    " + self.random.choice(["break", "continue"])]
        return [self.fill(self.random.choice(STATEMENTS), 2)]

    def loop(self, depth):
        i = f"i{depth}"
        if self.random.random() < 0.3:
            head = [f"{i} = 0", self.fill(f"while {i} < 4 and ({i} < 1 or {{condition}}):", 1), f"    {i} += 1"]
        else:
            trips = self.random.choice(["2", "3", "min(n, 11)", "k % 4", "2, -1, -1", "1, min(len(v), 4)"])
            head = [f"for {i} in range({trips}):"]
        self.indices += [f"({i} % n)"] * 3
        body = self.nested(depth, in_loop=True)
        del self.indices[-3:]
        return head + body


class Raiser(Generator):
    """Puts `try` statements anywhere, and what may raise only inside them."""

    CLASSES = ("ValueError", "IndexError", "ArithmeticError", "(AssertionError, LookupError)", "Exception", "")
    RISKS = (
        "if {condition}: raise ValueError({scalar})",
        "if {condition}: raise OverflowError",
        "assert {condition}",
        "s = a[{index} + n - 2]",
        "t = v[{index}] if {condition} else t",
        "s = np.sin(math.sqrt({scalar} + 0.21))",
        "t = limited(a, {scalar})",
        "k = (k + 3 // ({index} % 2)) % n",
        "b = b + v[:n] if len(v) != 1 else b",
        "if {condition}: return s + np.sum(a)",
    )

    def __init__(self, seed):
        super().__init__(seed)
        self.tries = 0

    def block(self, depth, in_loop, most=2):
        return super().block(depth, in_loop, most if depth < 2 else 1) or ["pass"]

    def statement(self, depth, in_loop):
        roll = self.random.random()
        if self.tries and roll < 0.4:
            return [self.fill(self.random.choice(self.RISKS), 1)]
        if depth < 3 and roll > 0.55 + 0.15 * self.tries:
            return self.attempt(depth, in_loop)
        return super().statement(depth, in_loop)

    def attempt(self, depth, in_loop):
        self.tries += 1
        lines = ["try:", *self.nested(depth, in_loop), "    " + self.fill(self.random.choice(self.RISKS), 1)]
        self.tries -= 1
        classes = sorted(self.random.sample(self.CLASSES[:-1], self.random.randint(0, 2)), key=self.CLASSES.index)
        for cls in classes if self.tries else [*classes, ""]:
            lines += [f"except {cls}:", *self.nested(depth + 1, in_loop)]
            lines += [self.fill("    if {condition}: raise", 1)] * (self.tries > 0 and self.random.random() < 0.3)
        if (classes or not self.tries) and self.random.random() < 0.3:
            lines += ["else:", *self.nested(depth + 1, in_loop)]
        if (self.tries and not classes) or self.random.random() < 0.3:
            lines += ["finally:", *self.nested(depth + 1, in_loop)]
        return lines


def source(seed):
    """The result leaves some variables out, so that the passes also meet dead values and zero cotangents."""
    generator = (Raiser if seed < 0 else Generator)(seed)
    lines = generator.block(0, False, most=4)
    lines.append("return " + " + ".join(generator.random.sample(TERMS, generator.random.randint(3, len(TERMS)))))
    return PRELUDE + "".join(f"    {line}\n" for line in lines)


def close(actual, expected, tolerance=1e-8):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=False)


def close_to_slope(actual, f, x, direction):
    """Central differences may step over a branch's boundary, so it is enough that one step size agrees."""
    slopes = [(f(x + h * direction) - f(x - h * direction)) / (2 * h) for h in (1e-5, 1e-6, 1e-8)]
    close(actual, min(slopes, key=lambda slope: np.max(np.abs(slope - actual))), 1e-5)


class Program:
    CHECKS = ("jit", "first_order", "hessian", "jacrev_twice", "vmap", "vmap_of_grad", "grad_of_vmap")

    def __init__(self, seed, folder):
        path = Path(folder) / f"program_{seed}.py"
        path.write_text(source(seed))
        self.f = runpy.run_path(str(path))["f"]
        generator, n = np.random.default_rng(abs(seed)), SIZES[seed % len(SIZES)]
        self.xs = generator.uniform(-1, 1, (11, n))
        self.w, self.direction = generator.uniform(-1, 1, (2, n))
        self.copies = 300 if seed % 2 else 1  # enough for threads, or too few
        self.batch = np.tile(self.xs, (self.copies, 1))
        self.gradient = wg.grad(self.f, (0, 1))

    def jit(self):
        compiled = wg.jit(self.f)
        close([compiled(x, self.w) for x in self.xs], [self.f(x, self.w) for x in self.xs])

    def first_order(self):
        w, direction = self.w, self.direction
        for x in self.xs[:4]:
            y, dy = wg.jvp(self.f, (x, w), (direction, direction))
            close(y, self.f(x, w))
            close_to_slope(dy, lambda both: self.f(*both), np.stack([x, w]), direction)
            close(sum(self.gradient(x, w)) @ direction, dy)

    def second_order(self, hessian):
        for x in self.xs[:3]:
            matrix = hessian(x, self.w)
            close(matrix, matrix.T)
            close_to_slope(matrix @ self.direction, lambda at: self.gradient(at, self.w)[0], x, self.direction)

    def hessian(self):
        self.second_order(wg.hessian(self.f))

    def jacrev_twice(self):
        self.second_order(wg.jacrev(wg.jacrev(self.f)))

    def vmap(self):
        expected = [self.f(x, self.w) for x in self.xs] * self.copies
        close(wg.vmap(self.f, (0, None))(self.batch, self.w), expected)

    def looped_gradients(self):
        return np.stack([self.gradient(x, self.w) for x in self.xs] * self.copies, axis=1)

    def vmap_of_grad(self):
        close(wg.vmap(self.gradient, (0, None))(self.batch, self.w), self.looped_gradients())

    def grad_of_vmap(self):
        f = self.f
        by_xs, by_w = wg.grad(lambda xs, w: wg.vmap(f, (0, None))(xs, w).sum(), (0, 1))(self.batch, self.w)
        expected = self.looped_gradients()
        close(by_xs, expected[0])
        close(by_w, expected[1].sum(axis=0))


def search(seeds, checks):
    with tempfile.TemporaryDirectory() as folder:
        for seed in seeds:
            program = Program(seed, folder)
            for check in checks:
                try:
                    getattr(program, check)()
                except Exception:
                    print(f"seed {seed} fails {check}:\n{source(seed)}{traceback.format_exc()}", flush=True)
                    break


if __name__ == "__main__":
    search(range(int(sys.argv[1]), int(sys.argv[2]) + 1), sys.argv[3:] or Program.CHECKS)
