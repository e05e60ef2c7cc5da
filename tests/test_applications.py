"""The programs in `programs/`, written for plain NumPy and SciPy. Each has an `objective` and its `inputs(seed)`."""

import importlib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import assert_same, last_function, slope, thorough

import wengert as wg

NAMES = sorted(path.stem for path in (Path(__file__).parent / "programs").glob("*.py"))
QUICK = {
    "american_option",
    "attention_block",
    "conjugate_gradient",
    "gp_marginal",
    "heat_stencil",
    "neo_hookean",
    "robot_arm",
}


def load(name):
    program = importlib.import_module(f"programs.{name}")
    x, *rest = program.inputs(0)
    direction = np.random.default_rng(1).normal(size=x.shape)
    return lambda z: program.objective(z, *rest), x, direction / np.linalg.norm(direction)


@pytest.mark.parametrize("name", [name if name in QUICK else thorough(name) for name in NAMES])
def test_value_gradient_and_source(name, hurried):
    objective, x, direction = load(name)
    compiled = wg.value_and_grad(objective)
    value, gradient = compiled(x)
    assert_same(last_function(compiled.source(x))(x), (value, gradient), ulps=1e7)
    assert_allclose(value, objective(x), rtol=1e-9)
    assert_allclose(np.vdot(gradient, direction), slope(lambda t: objective(x + t * direction), 1e-5), rtol=1e-5)


@pytest.mark.thorough
def test_a_batch_of_curvatures():
    objective, x, direction = load("soft_dtw")
    batch = np.stack([x, 0.9 * x[::-1]])
    products = wg.vmap(lambda z: wg.jvp(wg.grad(objective), (z,), (direction,))[1])(batch)
    for z, product in zip(batch, products, strict=True):
        before, here, after = (objective(z + t * direction) for t in (-1e-3, 0, 1e-3))
        assert_allclose(np.vdot(product, direction), (before - 2 * here + after) / 1e-6, rtol=1e-4)
