"""Fourier transforms that are long enough for NumPy's routine. The tables have the short ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import last_function, thorough

import wengert as wg


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape)


def transforms(x):
    n, z = x.shape[-1], x + 1j * x[..., ::-1]
    spectra = np.fft.fft(x), np.fft.ifft(x, n + 3), np.fft.fft(z), np.fft.ifft(z, norm="ortho"), np.fft.rfft(x)
    signals = np.fft.irfft(z, n), np.fft.irfft(x, norm="forward")
    return np.concatenate([*(each.real for each in spectra), *(each.imag for each in spectra), *signals], -1)


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((3, 37), "float64"), ((40,), "float32"), thorough((0, 40), "float64"), thorough((7, 5, 1024), "float64")],
)
def test_values(shape, dtype):
    x = normal(*shape).astype(dtype)
    found, expected = wg.jit(transforms)(x), transforms(x)
    assert found.dtype == expected.dtype
    assert_allclose(found, expected, atol=1e3 * np.finfo(dtype).eps)


@pytest.mark.parametrize(("mode", "n"), [(wg.jacrev, 34), thorough(wg.jacrev, 35), thorough(wg.jacfwd, 34)])
def test_the_derivative_is_the_map_itself(mode, n):
    assert_allclose(mode(transforms)(np.zeros(n)), transforms(np.eye(n)).T, atol=1e-12)


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((40, 3), "complex64"), thorough((256, 131), "complex128"), thorough((2, 128, 9, 33), "complex128")],
)
def test_columns(shape, dtype):
    """The larger ones go in blocks, with some columns left over."""
    axis, z = -2 - (len(shape) > 2), (normal(*shape) + 1j * normal(*shape)[::-1]).astype(dtype)
    found, expected = wg.jit(np.fft.fft)(z, axis=axis), np.fft.fft(z, axis=axis)
    assert found.dtype == expected.dtype
    assert_allclose(found, expected, atol=1e3 * np.finfo(dtype).eps)
    gradient = wg.grad(lambda x: np.sum(np.fft.ifft(x, axis=axis) * z.conj()).real)(z)
    assert_allclose(gradient, expected / shape[axis], atol=1e2 * np.finfo(dtype).eps)


@pytest.mark.thorough
def test_columns_stay_apart_in_any_backend():
    x, f = normal(40, 3), lambda x: np.fft.fft(x + 1j, axis=0).real ** 2
    assert wg.sparse_jacobian(lambda x: f(x.reshape(40, 3)).ravel())(x.ravel()).nnz == 3 * 40**2
    assert_allclose(wg.vmap(f)(np.array([x, 2 * x]))[1], f(2 * x), atol=1e-9)
    assert_allclose(last_function(wg.jit(f).source(x))(x), f(x), atol=1e-9)


def test_lines_stay_apart():
    x, f = normal(3, 40), lambda x: np.fft.irfft(np.fft.rfft(x) ** 2)
    blocks = wg.batched_jacobian(f, vectorized=True)(x)
    assert_allclose(blocks[1], wg.jacfwd(f)(x[1]), atol=1e-12)
    assert wg.sparse_jacobian(lambda x: f(x.reshape(3, 40)).ravel())(x.ravel()).nnz == blocks.size


def test_a_number_of_lines_known_only_at_run_time():
    x, f = normal(5, 48), lambda x, least: np.sum(np.abs(np.fft.rfft(x[x[:, 0] > least])) ** 4)
    for least in (-9.0, 0.0, 9.0):
        wg.check_grads(lambda x, least=least: f(x, least), (x,), order=1)


def test_the_source_calls_numpy():
    x, names = normal(2, 36), {}
    exec(str(wg.jit(transforms).source(x)), names)
    assert_allclose(names["transforms"](x), transforms(x), atol=1e-12)
