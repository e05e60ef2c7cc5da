"""Random straight-line programs on whole batches, of the kind that is done in chunks and tiles.

`python tests/batch_programs.py FIRST LAST` checks those seeds against NumPy.
"""

import random
import sys

import numpy as np
from oracles import MODULES, define, quietly

import wengert as wg

LENGTHS = [512, 520, 601, 1031, 2048, 2053]
SIDES = [1, 3, 5, 8, 9, 16, 17, 24, 33]
LARGEST = 400_000

PRODUCTS = [
    "np.tanh({a} @ {b} / 4)",
    "{a} @ {b}.T / 4",
    "np.sin({a}.T @ {b} / {a}.shape[0])",
    "np.einsum('{spec}', {a}, {b}) / 8",
    "np.tanh({a} @ w / 4)",
    "np.cos(w.T @ {a} / 4)",
    "np.einsum('kij,nj->nki', cube, {a}) / 4",
    "wg.vmap(lambda r: np.tanh(r @ w) * np.sum(r))({a})",
    "wg.vmap(lambda r, s: np.sin(w @ r) * np.max(s), (0, {axis}), -1)({a}, {b})",
    "wg.vmap(lambda r, i: np.tanh(r @ w) * r[i % len(r)] + np.mean({b}))({a}, k)",
]
OTHERS = [
    "{a} * {b}",
    "np.sin({a}) - {b}",
    "{a}[..., None] * {b}",
    "{a}[:, None] + {b}",
    "{a} * {a}.T",
    "{a} / (2 + {b}**2)",
    "np.where({a} > 0.1, {b}, -{a})",
    "{a}.T",
    "np.swapaxes({a}, {axis}, 0)",
    "{a}[{window}]",
    "{a}[{window}]",
    "{a}.reshape(len({a}), -1)",
    "{a}.ravel()[::-1].reshape({a}.shape)",
    "np.{reduction}({a}, axis={axes})",
    "np.{reduction}({a}, axis={axes})",
    "{a} - np.{reduction}({a}, axis={axes}, keepdims=True)",
    "{a} * np.mean({b})",
    "np.prod(1 + np.sin({a}) / 100, axis={axes})",
    "np.sum({a} > 0.1, axis={axes}) / 64",
    "{a} * np.any({a} > 1.5, axis={axes}, keepdims=True)",
    "np.argmax({a}, axis={axis}) / 64",
    "np.cumsum({a}, axis={axis}) / 32",
    "np.concatenate([{a}, {b}], axis={axis})",
    "np.broadcast_to({a}, (len(k), *{a}.shape))",
    "np.roll({a}, 1, axis={axis})",
    "{a}[k]",
    "({a}.T * k).T / 4",
    "{a} * np.arange({a}.shape[-1]) / 512",
    "({a} * 3).astype(np.int64) @ (w * 3).astype(np.int64) / 32",
    "{a} * {b}[k[0]]",
]
STATEMENTS = [
    "{new} = {a} * 1; {new}[{window}] = 0.5",
    "{new} = {a} * 1; {new}[{window}] *= {b}[{window}]",
    "{new} = {a} * 1; {new} += {b}",
    "{new} = {a} * 1; np.add.at({new}, k, {b})",
    "assert np.all({a} < 1e6); {new} = {a} + 1",
    "{new} = {a} + 1; assert np.sum({b}) < 1e12",
]


class _Loops:
    """`wg`, for the run in NumPy."""

    @staticmethod
    def vmap(f, in_axes=None, out_axis=0):
        def mapped(*args):
            rows = [np.moveaxis(x, axis, 0) for x, axis in zip(args, in_axes or [0] * len(args), strict=True)]
            return np.stack([f(*sample) for sample in zip(*rows, strict=True)], out_axis)

        return mapped


def _holes(pick, names, values):
    """Operands are mostly recent, so that ops form chains."""
    a, b = pick.choice(names[-3:] if pick.random() < 0.75 else names), pick.choice(names)
    rank, lengths = values[a].ndim, dict(zip("abcd", values[a].shape, strict=False))
    left, right = "".join(lengths), ""
    for fresh, length in zip("efgh", values[b].shape, strict=False):
        right += pick.choice([k for k in left if lengths[k] == length and k not in right] * 3 + [fresh])
    out = [k for k in dict.fromkeys(left + right) if pick.random() < (0.4 if k in left and k in right else 0.95)]
    pick.shuffle(out)
    lengths |= dict(zip(right, values[b].shape, strict=False))
    fits = np.prod([float(n) for n in lengths.values()]) < 20 * LARGEST
    return {
        "a": a,
        "b": b,
        "spec": f"{left},{right}->{''.join(out)}" if fits else "?",
        "axis": pick.randrange(max(rank, 1)),
        "axes": tuple(pick.sample(range(rank), min(rank, pick.choice([1, 1, 2, 3])))),
        "window": ", ".join(pick.choices([":", ":", ":", ":", "1:", "::2", "::-1", "0", "-2", ":3"], k=max(rank, 1))),
        "reduction": pick.choice(["mean", "mean", "max", "min", "var", "sum"]),
    }


def generate(seed):
    """A program's source, its float arguments, and its integer one."""
    pick, numbers = random.Random(seed), np.random.default_rng(seed)
    count, depth, width = pick.choice(LENGTHS), pick.choice(SIDES[3:]), pick.choice(SIDES[4:])
    width = pick.choice([depth, width]) if depth >= 16 else 33
    shapes = {"cube": (pick.choice(SIDES[:4]), width, depth), "w": (depth, width), "z": (count,)}
    shapes |= {"t": (depth, count), "y": (count, width), "x": (count, depth)}
    values = {name: numbers.normal(size=shape) for name, shape in shapes.items()}
    floats, names, lines = list(values.values()), list(values), []
    values["k"] = numbers.integers(0, 3, count)
    for step in range(pick.randint(3, 8)):
        kind = PRODUCTS if not step else pick.choices([PRODUCTS, OTHERS, STATEMENTS], [2, 7, 1])[0]
        template, new = pick.choice(kind), f"v{step}"
        for _ in range(30):
            holes = _holes(pick, names, values)
            line = (template if kind is STATEMENTS else "{new} = " + template).format(new=new, **holes)
            if values[holes["a"]].size * values[holes["b"]].size > 20 * LARGEST and "None]" in line:
                continue
            try:
                quietly(exec, line, scope := {**MODULES, "wg": _Loops, **values})
            except (ValueError, IndexError, TypeError, AssertionError):
                continue
            if 0 < np.size(found := scope[new]) <= LARGEST and found.ndim <= 4 and np.all(abs(found) < 300):
                values[new] = found
                names.append(new)
                lines += line.split("; ")
                break
    made = names[len(shapes) :]
    kept = [name for name in made if sum(name in line for line in lines) < 2 or name == made[-1] or pick.random() < 0.1]
    results = ", ".join(name if pick.random() < 0.5 else f"np.sum(np.sin({name}))" for name in kept)
    body = "".join(f"    {line}\n" for line in [*lines, f"return [{results or 'x @ w'}]"])
    return f"def program({', '.join(shapes)}, k):\n{body}", floats, values["k"]


def check(seed):
    """Compiled, the program has NumPy's values, and a gradient that agrees with its differences."""
    source, floats, k = generate(seed)
    program, plain, numbers = define(source), define(source), np.random.default_rng(seed)
    plain.__globals__["wg"] = _Loops
    is_smooth_enough = not any(word in source for word in (" > ", "argmax", "astype"))
    dtype, tolerance = (np.float32, 2e-3) if seed % 4 == 3 and is_smooth_enough else (np.float64, 1e-9)
    given = [x.astype(dtype) for x in floats]
    floats = [x.astype(np.float64) for x in given]
    expected = plain(*floats, k)
    weights = [numbers.normal(size=np.shape(y)) for y in expected]

    def assert_values(found):
        for ours, theirs in zip(found, expected, strict=True):
            assert np.shape(ours) == np.shape(theirs), source
            np.testing.assert_allclose(ours, theirs, atol=tolerance * (1 + abs(theirs).max()), err_msg=source)

    def loss(xs):
        ys = program(*xs, k)
        return sum([np.sum(y * weight) for y, weight in zip(ys, weights, strict=True)]), ys

    assert_values(wg.jit(program)(*given, k))
    gradients, found = wg.grad(loss, has_aux=True)(given)
    assert_values(found)
    for position, gradient in enumerate(gradients):
        # A kink may lie within any one step, but hardly within those of three directions.
        assert any(
            _agrees(lambda xs: plain(*xs, k), floats, position, gradient, weights, numbers, tolerance) for _ in range(3)
        ), f"the gradient by argument {position} of\n{source}"


def _agrees(function, floats, position, gradient, weights, numbers, tolerance):
    direction = numbers.normal(size=gradient.shape)
    up, down = (
        function([x + h * direction if k == position else x for k, x in enumerate(floats)]) for h in (1e-8, -1e-8)
    )
    expected = sum(np.sum((a - b) * weight) for a, b, weight in zip(up, down, weights, strict=True)) / 2e-8
    return abs(np.vdot(gradient, direction) - expected) < 1e-4 + max(tolerance, 1e-5) * np.linalg.norm(gradient)


if __name__ == "__main__":
    for seed in range(*map(int, sys.argv[1:])):
        try:
            check(seed)
        except Exception as error:
            print(f"seed {seed}: {type(error).__name__}: {error}", flush=True)
