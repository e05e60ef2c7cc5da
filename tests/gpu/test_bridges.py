"""`to_torch` and `to_jax` on a GPU. Their arrays are on the host, and pass for those of the emulated device."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from emulator import arrays, kernels
from jax.experimental import buffer_callback
from oracles import close

import wengert as wg
from wengert.compiler.bridges import dlpack
from wengert.compiler.bridges import jax as jax_bridge

torch = pytest.importorskip("torch")
from wengert.compiler.bridges import torch as torch_bridge  # noqa: E402

pytestmark = pytest.mark.thorough

X = np.linspace(0, 1, 64, dtype=np.float32)


def energy(x):
    return np.sum(x * np.sin(x))


@pytest.fixture
def borrowed(emulated, monkeypatch):
    """The addresses of the arrays that CuPy is lent."""
    addresses = []

    def shared(array):
        addresses.append((found := dlpack.shared(array)).data.ptr)
        return found

    for module, name in [(dlpack, "is_on_gpu"), (jax_bridge, "is_on_gpu"), (torch_bridge, "_is_on_gpu")]:
        monkeypatch.setattr(module, name, lambda _: True)
    for module in (jax_bridge, torch_bridge):
        monkeypatch.setattr(module, "shared", shared)
    return addresses


def test_a_tensor_is_not_copied(borrowed):
    x = torch.tensor(X, requires_grad=True)
    wg.to_torch(energy)(x).backward()
    close(x.grad.numpy(), np.sin(X) + X * np.cos(X), 1e-5)
    assert kernels.launches
    assert borrowed.count(x.data_ptr()) == 2


def test_an_array_of_jax_is_not_copied(borrowed):
    x = jnp.asarray(X)
    close(jax.grad(wg.to_jax(energy))(x), np.sin(X) + X * np.cos(X), 1e-5)
    assert kernels.launches
    assert borrowed.count(x.unsafe_buffer_pointer()) == 2


def test_under_jit_it_works_in_the_buffers_and_the_stream_of_xla(borrowed, monkeypatch):
    def with_stream(callback, results, real=buffer_callback.buffer_callback):
        return real(lambda _, *buffers: callback(SimpleNamespace(stream=7), *buffers), results)

    monkeypatch.setattr(buffer_callback, "buffer_callback", with_stream)
    x = jnp.asarray(X)
    close(jax.jit(wg.to_jax(lambda x: x * np.arange(64.0)))(x), X * np.arange(64), 1e-5)
    assert kernels.launches
    assert (borrowed.count(x.unsafe_buffer_pointer()), arrays.state.stream) == (1, 7)
