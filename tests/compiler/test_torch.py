"""`to_torch`, with PyTorch's own checks of derivatives."""

import functools
import math
import pickle
import sys
import types
import weakref

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from oracles import thorough
from scipy.spatial.transform import Rotation
from torch import func
from torch.utils.checkpoint import checkpoint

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


def test_pytrees_keywords_and_results_with_no_derivative():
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


def test_python_numbers_carry_their_gradients():
    layer = wg.to_torch(lambda x: (math.sin(x[0]), complex(x[0], x[1]), x.tolist(), len(x)))
    x = torch.zeros(2, dtype=torch.float64, requires_grad=True)
    sine, number, (_, second), length = layer(x)
    (sine + 2 * number.imag + 4 * second + x.sum()).backward()
    assert (x.grad.tolist(), length) == ([2, 7], 2)
    assert layer(x.detach())[0].dtype == torch.float64


def clear_first(x):
    x[0] = 0


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad])
def test_autograd_notices_a_write_and_only_a_write(mode):
    (w,), data = tensors((2,)), torch.ones(2, dtype=torch.float64)
    loss = (w * data).sum()
    with mode():
        same, part = wg.to_torch(lambda x: (x, x[1:]))(data)
    loss.backward(retain_graph=True)
    with mode():
        wg.to_torch(clear_first)(same)
    assert (data.tolist(), part.tolist()) == ([0, 1], [1])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_autograd_notices_a_write_through_a_result_and_one_before_an_exception():
    def clear_and_raise(x):
        x[0] = 0
        raise KeyError

    (w,), data = tensors((3,)), torch.arange(4.0)[1:]
    losses = [(w * data).sum()]
    tail, backwards = wg.to_torch(lambda x: (x[1:], x[::-1]))(data)
    tail += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        losses[0].backward()
    losses.append((w * data).sum())
    with pytest.raises(KeyError):
        wg.to_torch(clear_and_raise)(data)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        losses[1].backward()
    assert (data.tolist(), backwards.tolist()) == ([0, 3, 4], [3, 2, 1])


def test_a_write_reaches_a_tensor_whose_conjugation_or_negation_was_put_off():
    def shift(x):
        x += 1

    z = torch.tensor([1 + 2j])
    wg.to_torch(shift)(z.conj())
    wg.to_torch(shift)(z.conj().imag)
    assert z.tolist() == [2 + 1j]


def test_a_tensor_may_be_passed_twice():
    def f(x, y):
        x[0] = 5
        return y[0]

    assert wg.to_torch(f)(*[torch.zeros(1)] * 2) == 5
    with pytest.raises(wg.CompileError, match="overlap"):
        wg.to_torch(f)(*tensors((1,)) * 2)


def test_a_recorded_write_is_an_in_place_op():
    def step(state, rate, count):
        state[1:] = state[1:] * state[0] + rate**2
        count += 1
        return state[1] * rate

    def run(step, rate):
        state, count = torch.tensor([2.0, 0.0, 0.0], dtype=torch.float64), np.zeros((), int)
        total = sum(step(state, rate, count) for _ in range(2))
        return total + count.item() * state[2]

    (rate,) = tensors(())
    loss = run(wg.to_torch(step), rate)
    (slope,) = torch.autograd.grad(loss, rate, create_graph=True)
    found, r = [loss.item(), slope.item(), torch.autograd.grad(slope, rate)[0].item()], rate.item()
    assert_allclose(found, [4 * r**3 + 6 * r**2, 12 * r**2 + 12 * r, 24 * r + 12])


def test_residuals_go_with_the_graph():
    layer, (x,), weights = wg.to_torch(lambda x, w: np.sum(np.exp(x * w))), tensors((3,)), torch.ones(3).double()
    torch.autograd.grad(layer(x, weights), x)  # a compilation leaves its arguments to the garbage collector
    loss = layer(x, weights)
    memory = [weakref.ref(each.untyped_storage()) for each in loss.grad_fn.saved_tensors[1:] if each is not None]
    del weights
    loss.backward(retain_graph=True)
    assert len(memory) > 1 and all(each() is not None for each in memory)
    loss.backward()
    assert_allclose(x.grad, 2 * x.detach().exp())
    assert all(each() is None for each in memory)
    with pytest.raises(RuntimeError, match="backward through the graph a second time"):
        loss.backward()


def test_under_a_checkpoint():
    layer = wg.to_torch(filtered)
    assert torch.autograd.gradcheck(lambda *x: checkpoint(layer, *x, use_reentrant=False), tensors((6,), ()))


def test_a_change_that_only_the_second_derivative_shows():
    x, weight = torch.zeros((), requires_grad=True), torch.ones(())
    y = wg.to_torch(lambda x, weight: weight * x**2)(x, weight)
    weight += 1
    with pytest.raises(RuntimeError, match="has changed since the forward pass"):
        torch.autograd.grad(y, x, create_graph=True)


def test_a_tensor_that_is_no_argument_is_refused():
    (w,) = tensors((2,))
    for f, argument in [(lambda x: x * w, torch.ones(2)), (lambda box: np.sin(box.w), types.SimpleNamespace(w=w))]:
        with pytest.raises(wg.CompileError, match="Tensor cannot be used"):
            wg.to_torch(f)(argument)


@pytest.mark.filterwarnings("ignore:`torch.jit.trace` is deprecated")
def test_a_trace_is_refused():
    layer = wg.to_torch(np.sin)
    with pytest.raises(NotImplementedError, match="outside the trace"):
        torch.jit.trace(lambda x: layer(x) + x, torch.ones(2))


def test_a_leaf_of_the_graph_is_not_written_to():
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


def wavy(x, gain, xp=np):
    return xp.sum(xp.sin(x * gain) * xp.cumsum(x, 0))


def assert_as_torch_does(transform, *args, f=wavy):
    got, expected = (transform(g)(*args) for g in (wg.to_torch(f), functools.partial(f, xp=torch)))
    torch.testing.assert_close(got, expected)


quietly_scripted = pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")  # PyTorch calls it itself


@quietly_scripted
@pytest.mark.parametrize(
    "transform",
    [
        lambda f: func.vmap(func.grad(f, (0, 1)), (1, None)),
        thorough(lambda f: func.grad(lambda x, gain: func.vmap(f, (0, None))(x, gain).prod(), 1)),
        *(
            thorough(lambda f, outer=outer, inner=inner: outer(inner(lambda x, gain: f(x[0], gain) ** 2), (0, 1)))
            for outer in (func.jacfwd, func.jacrev)
            for inner in (func.jacfwd, func.jacrev)
        ),
    ],
)
def test_functional_transforms(transform):
    assert_as_torch_does(transform, *tensors((3, 4), ()))


@quietly_scripted
@pytest.mark.thorough
def test_forward_mode():
    options = {"check_forward_ad": True, "check_backward_ad": False}
    assert torch.autograd.gradcheck(wg.to_torch(filtered), tensors((6,), ()), **options)
    assert torch.autograd.gradgradcheck(wg.to_torch(filtered), tensors((6,), ()), check_fwd_over_rev=True)
    spin = wg.to_torch(lambda z: np.exp(z) * z.conj())
    assert torch.autograd.gradcheck(spin, tensors((3,), dtype=torch.complex128), **options)


@quietly_scripted
@pytest.mark.thorough
def test_transforms_keep_structure_integers_and_writes():
    def f(parts, *, mode, xp=np):
        parts["w"] *= parts["w"][parts["k"]].sum()
        return {"top": xp.argmax(parts["w"]), "total": parts["w"].sum() * len(mode)}

    def used(f):
        def run(w):
            w = 2 * w
            found = f({"w": w, "k": torch.tensor([0, 2])}, mode="abc")
            return found["total"] * w, found["top"]

        return lambda w: (func.jacrev(run, has_aux=True)(w), func.vmap(func.jacfwd(run, has_aux=True))(w[None]))

    assert_as_torch_does(used, *tensors((3,)), f=f)
    count = np.zeros(1)
    with pytest.raises(wg.CompileError, match="may run again"):
        func.grad(wg.to_torch(lambda x: np.add(count, 1, out=count)[0] * x))(torch.ones(()))


@pytest.mark.thorough
def test_a_recorded_call_takes_a_batch_of_cotangents():
    (x,) = tensors((3,))
    y = wg.to_torch(np.cumprod)(x)
    (rows,) = func.vmap(lambda row: torch.autograd.grad(y, x, row))(torch.eye(3).double())
    assert_allclose(rows.detach(), wg.jacobian(np.cumprod)(x.detach().numpy()))


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore:The .grad attribute")  # Dynamo reads it
def test_under_torch_compile():
    def step(f):
        def run(x, gain):
            loss = 2 * f(x.exp(), gain)
            return loss, torch.autograd.grad(loss, (x, gain))

        return torch.compile(run, backend="aot_eager")

    for length in (3, 4):
        assert_as_torch_does(step, *tensors((length,), ()))
    assert_as_torch_does(lambda f: torch.compile(f, backend="eager"), *tensors((3,), ()))
    assert_as_torch_does(lambda f: torch.compile(func.grad(f), backend="eager"), *tensors((3,), ()))


@pytest.mark.thorough
def test_a_rotation_may_be_among_the_arguments():
    turn = Rotation.from_rotvec([0.1, 0.2, 0.3])
    layer = wg.to_torch(lambda turn, x: turn.apply(x))
    assert torch.autograd.gradcheck(lambda x: layer(turn, x), tensors((3,)))
    assert_allclose(func.jacrev(layer, 1)(turn, torch.ones(3).double()), turn.as_matrix())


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
    with pytest.raises(ValueError, match=r"on the CPU or CUDA, not on meta: move it with `\.cpu\(\)`"):
        wg.to_torch(np.sin)(torch.ones(2, device="meta"))
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ImportError, match="pip install torch"):
        wg.to_torch(np.sin)
