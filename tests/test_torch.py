"""`to_torch`, with PyTorch's own checks of derivatives."""

import pickle
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch.autograd import forward_ad

import wengert as wg

pytestmark = pytest.mark.usefixtures("hurried")


def tensors(*shapes, dtype=torch.float64):
    generator = torch.Generator().manual_seed(0)
    return tuple(torch.randn(shape, dtype=dtype, generator=generator, requires_grad=True) for shape in shapes)


def filtered(x, gain):
    y = x.copy()
    for i in range(1, len(y)):
        if y[i - 1] > 0:
            y[i] += gain * np.tanh(y[i - 1])
    return y, np.sum(y**2)


def test_first_and_second_derivatives():
    assert torch.autograd.gradcheck(wg.to_torch(filtered), tensors((6,), ()))
    assert torch.autograd.gradgradcheck(wg.to_torch(filtered), tensors((6,), ()))


def test_complex_gradients_follow_the_same_convention():
    assert torch.autograd.gradcheck(wg.to_torch(lambda z: np.exp(z) * z.conj()), tensors((3,), dtype=torch.complex128))


def test_nests_keywords_and_results_with_no_derivative():
    def f(parts, scale, *, mode):
        return {"value": parts["w"] * parts["fixed"] * scale, "top": np.argmax(parts["w"]), "mode": mode}

    (w,) = tensors((4,), dtype=torch.float32)
    result = wg.to_torch(f)({"w": w, "fixed": torch.arange(4.0)}, 2.0, mode="plain")
    result["value"].sum().backward()
    assert (result["top"], result["mode"], result["value"].dtype) == (w.argmax(), "plain", torch.float32)
    assert w.grad.tolist() == [0, 2, 4, 6]


def test_nothing_is_copied():
    def double(x):
        x *= 2
        return x

    x = torch.ones(8, 2)[::2].T
    result = wg.to_torch(double)(x)
    assert (result.data_ptr(), x.sum()) == (x.data_ptr(), 16)


def test_a_tensor_that_autograd_records_is_not_written_to():
    def damped(x):
        x[1:] *= x[:-1]
        return x.sum()

    x = torch.tensor([2.0, 3.0], requires_grad=True)
    wg.to_torch(damped)(x).backward()
    assert (x.tolist(), x.grad.tolist()) == ([2, 3], [4, 2])


def test_changes_after_the_forward_pass_never_give_another_gradient():
    (x,), weights = tensors((2,)), torch.ones(2, dtype=torch.float64)
    y = wg.to_torch(lambda x, weights: np.exp(x) * weights)(x, weights)
    y *= 2
    weights += 1
    assert_allclose(torch.autograd.grad(y.sum(), x, retain_graph=True)[0], 2 * x.detach().exp())
    with pytest.raises(RuntimeError, match="has changed since the forward pass"):
        torch.autograd.grad(y.sum(), x, create_graph=True)


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")  # PyTorch calls it itself
def test_forward_mode_is_refused():
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="no forward mode"):
        wg.to_torch(np.sin)(forward_ad.make_dual(torch.ones(2), torch.ones(2)))


def test_a_layer_pickles():
    assert torch.autograd.gradcheck(pickle.loads(pickle.dumps(wg.to_torch(filtered))), tensors((6,), ()))


@pytest.mark.thorough
def test_a_least_squares_layer_trains_inside_a_network():
    """The network learns to give no weight to the readings that its feature marks as corrupt."""
    t = np.linspace(0, 2, 12)

    def rate(readings, weights):
        return wg.least_squares(lambda p: weights * (p[0] * np.exp(-p[1] * t) - readings), np.ones(2)).x[1]

    random = np.random.default_rng(0)
    rates, is_corrupt = random.uniform(0.5, 1.5, 32), random.random((32, 12)) < 0.2
    readings = torch.from_numpy(np.exp(-rates[:, None] * t) + 0.3 * is_corrupt)
    layer = wg.to_torch(wg.vmap(rate))
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(1, 1), torch.nn.Sigmoid()).double()
    optimiser, losses = torch.optim.Adam(network.parameters(), 0.3), []
    for _ in range(40):
        weights = network(torch.from_numpy(is_corrupt[..., None] * 1.0))[..., 0]
        loss = torch.mean((layer(readings, weights) - torch.from_numpy(rates)) ** 2)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    assert losses[-1] < 1e-3 * losses[0]


def test_with_no_gradient_nothing_is_recorded():
    (x,) = tensors((3,))
    with torch.no_grad():
        result = wg.to_torch(np.sin)(x)
    assert not result.requires_grad
    assert_allclose(result, x.detach().sin())


def test_bad_input(monkeypatch):
    with pytest.raises(ValueError, match=r"on the CPU, not on meta: move it with `\.cpu\(\)`"):
        wg.to_torch(np.sin)(torch.ones(2, device="meta"))
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ImportError, match="pip install torch"):
        wg.to_torch(np.sin)
