"""What no emulator shows: other frameworks' arrays, streams, threads and sizes. Only `pytest -m gpu` runs these."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from against_the_cpu import assert_agrees, normal

import wengert as wg

pytestmark = pytest.mark.parametrize("cp", [pytest.param("device", marks=pytest.mark.gpu)], indirect=True)

X = normal(3, 700).astype(np.float32)
SLOPE = np.sin(X) + X * np.cos(X)


def energy(x):
    return np.sum(x * np.sin(x))


def dawdle(x):
    """Gives `x`, some milliseconds later."""
    total = x[0, 0]
    for _ in range(50_000):
        total = np.cos(total)
    return np.where(total > 0, x, 0)


@pytest.fixture
def torch(cp):
    torch = pytest.importorskip("torch")
    return torch if torch.cuda.is_available() else pytest.skip("PyTorch finds no GPU")


@pytest.fixture
def jax(cp):
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    return jax if jax.default_backend() == "gpu" else pytest.skip("JAX finds no GPU")


def test_pytorchs_transforms(torch):
    f, x = wg.to_torch(energy), torch.tensor(X, device="cuda", requires_grad=True)
    f(x).backward()
    for slope in (x.grad, torch.vmap(torch.func.grad(f))(x.detach()), torch.func.grad(f)(x.detach().T).T):
        assert slope.is_cuda
        np.testing.assert_allclose(slope.cpu(), SLOPE, atol=1e-5)
    assert torch.autograd.gradgradcheck(f, x[0, :3].double())


def test_pytorchs_work_on_another_stream_is_waited_for(torch):
    f, x = wg.to_torch(dawdle), torch.tensor(X, device="cuda")
    f(x)
    with torch.cuda.stream(torch.cuda.Stream()):
        for scale in (2, 4, 8):
            torch.cuda._sleep(10**7)
            result = f(scale * x)
            litter = [torch.full_like(x, np.nan) for _ in range(4)]  # it takes whatever memory has been freed
            np.testing.assert_array_equal(result.cpu(), scale * X)
            del litter


@pytest.mark.parametrize("is_jitted", [False, True])
def test_jaxs_transforms(jax, is_jitted):
    f, x = wg.to_jax(lambda x: energy(dawdle(x[None]))), jax.numpy.asarray(X)
    slopes = jax.vmap(jax.grad(lambda x: f(2 * x) / 2))
    slope = (jax.jit(slopes) if is_jitted else slopes)(x / 2)
    assert slope.devices() == x.devices()
    np.testing.assert_allclose(slope, SLOPE, atol=1e-5)


def test_threads_each_on_its_own_stream(cp):
    f = wg.jit(lambda x, rows: wg.grad(energy)(dawdle(x))[rows])
    f(cp.asarray(X), cp.arange(3))

    def work(scale):
        with cp.cuda.Stream(non_blocking=True):
            return [f(cp.asarray(scale * X), cp.arange(3)).get() for _ in range(3)]

    with ThreadPoolExecutor(4) as pool:
        for scale, results in enumerate(pool.map(work, range(8))):
            np.testing.assert_allclose(results, [wg.grad(energy)(scale * X)] * 3, atol=1e-4)


def test_more_elements_than_32_bits_count(cp):
    size = 2**32 + 5
    if cp.cuda.Device().mem_info[0] < 3 * size:
        pytest.skip("the device has too little memory")
    x = cp.zeros(size, np.int8)
    x[-2] = 3
    moved, total, place = wg.jit(lambda x: (x + 1, np.sum(x), np.argmax(x)))(x)
    assert (moved[-3:].tolist(), int(total), int(place)) == ([1, 4, 1], 3, size - 2)


def test_float32_subnormals_are_kept(cp):
    def f(x, places):
        sums = np.zeros(9, np.float32)
        np.add.at(sums, places, x[0])
        return x * 0.5, np.log(abs(x)), x > 0, x.astype(float), x / np.max(x), sums, x.T

    def by_cupy(x):
        big = np.float32(1e30) * X
        return np.sort(x, None), np.argsort(x, None), np.sort(x), np.linalg.svdvals(x), x.T @ big, np.fft.rfft(x)

    assert_agrees(cp, f, (np.float32(1e-40) * X, np.arange(700) % 9))
    assert_agrees(cp, by_cupy, (np.float32(1e-39) * X,), rtol=1e-3)
