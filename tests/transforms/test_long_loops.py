"""A loop whose tape would pass the budget is checkpointed, and gives what it gave without."""

import numpy as np
import pytest
from fuzzing.machines import compiling_for, machine_with
from numpy.testing import assert_allclose
from oracles import thorough

import wengert as wg
from benchmarks.measure import peak_bytes

U = np.linspace(0.1, 1, 20)


def step(u):
    return u + 0.01 * np.sin(np.roll(u, 1))


def counted(u, n):
    for k in range(150):
        u = step(u) + 1e-4 * k
    return u @ u


def of_any_length(u, n):
    u, total = u[: 5 + n % 7], 0.0
    for k in range(n):
        u = step(u)
        total += u[k % len(u)] ** 2
    return total


def until(u, n):
    k = 0
    while np.sum(u) < 1e3:
        if k == n:
            break
        u, k = step(u), k + 1
    return u @ u


def nested_and_in_place(u, n):
    u = u.copy()
    for _ in range(n // 10):
        for _ in range(40):
            u[1:] += 0.001 * np.tanh(u[:-1] * u[0])
    return u @ u


def oscillating(u, n):
    z = u + 0j
    for _ in range(n):
        z = z * np.exp(0.01j * z.real)
    return np.sum(z.imag)


def returns_early(u, n):
    for k in range(300):
        u = step(u)
        if k == n:
            return u @ u
    return np.sum(u)


def in_blocks():
    return compiling_for(machine_with(4, True), ["tape_bytes", "taped_iteration_bytes"])


@pytest.mark.parametrize(
    "f", [until, *map(thorough, (counted, of_any_length, nested_and_in_place, oscillating, returns_early))]
)
def test_the_gradient_is_the_same(f):
    counts = [np.int64(n) for n in (0, 1, 8, 9, 10, 57, 200)]
    expected = [wg.value_and_grad(f)(U, n) for n in counts]
    with in_blocks():
        for n, (value, gradient) in zip(counts, expected, strict=True):
            found = wg.value_and_grad(f)(U, n)
            assert_allclose(found[0], value, rtol=1e-13)
            assert_allclose(found[1], gradient, rtol=1e-12)


@pytest.mark.thorough
@pytest.mark.parametrize("transform", [wg.hessian, lambda f: wg.jacrev(wg.grad(f)), wg.jacfwd], ids=range(3))
def test_other_derivatives_of_a_batch(transform):
    def batched():
        return wg.vmap(transform(until))(np.stack([U[:4]] * 3), np.array([3, 40, 90]))

    expected = batched()
    with in_blocks():
        assert_allclose(batched(), expected, rtol=1e-11, atol=1e-14)


@pytest.mark.thorough
def test_a_loop_prints_once(capsys):
    def loud(u, n):
        for k in range(n):
            u = step(u)
            print(k)
        return u @ u

    with in_blocks():
        wg.grad(loud)(U, np.int64(60))
    assert capsys.readouterr().out.split() == list(map(str, range(60)))


@pytest.mark.thorough
def test_short_loops_of_run_time_length_add_up():
    def nest(u, n):
        for _ in range(n):
            for _ in range(n):
                u = step(u)
        return u @ u

    gradient, u = wg.grad(nest), np.linspace(0, 1, 5000)
    _, memory = peak_bytes(lambda: gradient(u, np.int64(160)))
    assert memory < 0.7 * 160**2 * u.nbytes


@pytest.mark.thorough
def test_no_tape_is_as_long_as_the_loop():
    def long(u):
        for _ in range(100_000):
            u = step(u)
        return u @ u

    assert "tensor<100000x" not in wg.grad(long).ir(np.ones(1000), stage="differentiated")
    assert "tensor<100000x" in wg.grad(long).ir(np.ones(20), stage="differentiated")
