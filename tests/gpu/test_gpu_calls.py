"""What goes into a call and what comes out: arrays, writes, errors, and waits for the device."""

import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest
from against_the_cpu import assert_agrees, assert_close, normal, uploaded
from emulator import arrays, kernels

import wengert as wg
from wengert.runtime.cuda import calling

X = normal(700)


def test_the_example_in_the_manual(cp, tmp_path):
    from test_docs import run_page

    names = run_page("docs/gpu.md", tmp_path)
    expected = wg.batched_jacobian(names["polar"])(names["points"])
    assert_close(cp, names["on_device"], expected)
    assert type(names["on_host"]) is np.ndarray
    np.testing.assert_allclose(names["on_host"], expected, rtol=1e-12)


def test_scalars_strides_and_globals(cp):
    def f(x, scale, k, shift):
        return {"all": x * scale + X[:20] + shift, "one": x[k, 0] * scale, "rank 0": np.array(scale), "int": int(k) + 1}

    whole = normal(40, 70)
    expected = wg.jit(f)(whole[::-2].T, np.array(2.0), np.array(3), 0.5)
    assert_close(cp, wg.jit(f)(cp.asarray(whole)[::-2].T, cp.asarray(2.0), cp.asarray(3), 0.5), expected)


@pytest.mark.thorough
def test_a_loop_over_a_long_list_follows_changes_to_it(cp):
    lenses = [SimpleNamespace(shift=k / 300, gains=np.ones(1 + k % 7)) for k in range(200)]

    def f(x):
        for lens in lenses:
            x = np.sin(x + lens.shift / np.sum(lens.gains))
        return x

    compiled = wg.jit(f)
    for shift in (0.5, 3):
        lenses[-1].shift = shift
        assert_close(cp, compiled(cp.asarray(X)), f(X))


def test_guards_follow_keywords_attributes_and_constants(cp):
    def f(model, *, power, **scales):
        return getattr(model, "gain", 1) * model.x ** len(range(power)) * sum(scales.values())

    compiled, model = wg.jit(f, static_argnames="power"), SimpleNamespace(x=cp.asarray(X))
    for gain, power, name in [(1, 2, "a"), (1, 3, "a"), (5, 3, "a"), (5, 3, np.str_("b")), (1, 2, "a")]:
        vars(model).pop("gain", None) if gain == 1 else setattr(model, "gain", gain)
        assert_close(cp, compiled(model, power=power, **{name: 2.0}), gain * X**power * 2)
    assert compiled.cache_info().compiles == 4


def test_a_zero_scalar_keeps_its_sign(cp):
    def f(out, zero, z):
        out[...] = zero
        return zero, z.imag

    out = cp.ones(())
    results = wg.jit(f)(out, np.float64(-0.0), np.complex128(complex(0, -0.0)))
    assert all(np.signbit(each.get()) for each in (out, *results))


def test_writes_to_arguments(cp):
    def f(x, y, total):
        x[1:] += x[:-1] * y[1:]
        total += np.sum(x)

    assert_agrees(cp, f, (X.copy(), X[::-1].copy(), np.array(1.0)))
    both, theirs = cp.asarray(np.repeat(X, 2)), np.repeat(X, 2)
    wg.jit(f)(both[::2], both[1::2], cp.asarray(0.0))
    f(theirs[::2], theirs[1::2], np.array(0.0))
    assert_close(cp, both, theirs)
    with pytest.raises(wg.CompileError, match="overlap in memory"):
        wg.jit(f)(both[1:701], both[:700], cp.asarray(0.0))


def energy(x):
    return np.sum(x**3)


def test_a_pullback_gives_the_kind_of_array_that_its_function_did(cp):
    assert_close(cp, wg.vjp(energy, cp.asarray(X))[1](2.0), (6 * X**2,))
    assert_close(cp, wg.vjp(np.sum, cp.asarray(X))[1](2.0), (np.full(700, 2.0),))  # it has no residual
    (slope,) = wg.vjp(wg.jit(energy, device="cuda"), X)[1](2.0)
    assert type(slope) is np.ndarray
    np.testing.assert_allclose(slope, 6 * X**2)


def test_a_pullback_and_its_residuals_stay_on_the_device(emulated):
    waits = arrays.state.waits
    _, pullback = wg.vjp(wg.jit(energy, device="cuda"), X)
    assert arrays.state.waits == waits + 1
    kernels.launches.clear()
    pullback(1.0)
    assert kernels.launches


@pytest.mark.parametrize("axis", [0, -1])
def test_black_boxes_and_sparse_results(cp, axis):
    def pair(z):
        return z * z[::-1]

    def black_box(z):
        assert type(z) is cp.ndarray
        return z * cp.flip(z, -1 - axis)

    z = np.moveaxis(normal(70, 3), 0, axis).copy()
    exact, matrix = (wg.batched_jacobian(pair, batch_axis=axis, sparse=sparse) for sparse in (False, True))
    options = {"batch_axis": axis, "mode": "central_diff", "vectorized": True}
    assert_close(cp, wg.batched_jacobian(black_box, **options)(cp.asarray(z)), exact(z), rtol=1e-8)
    for f in (matrix, wg.batched_jacobian(black_box, sparse=True, **options)):
        found = f(cp.asarray(z))
        assert type(found) is sys.modules["cupyx.scipy.sparse"].csr_matrix
        np.testing.assert_allclose(found.get().toarray(), matrix(z).toarray(), atol=1e-8)


def test_sparse_jacobians_solvers_and_checks_called_from_python(cp):
    def f(x):
        return x**3 + x - np.roll(x, 1) / 4 - 1

    x = cp.asarray(X[:40])
    for pattern in (None, wg.sparsity(f, x)):
        found = wg.sparse_jacobian(f, pattern=pattern)(x).get()
        np.testing.assert_allclose(found.toarray(), wg.jacfwd(f)(X[:40]), rtol=1e-12)
    wg.check_grads(energy, (x,))
    solution = wg.root(f, cp.asarray(np.ones(2)))
    assert solution.success
    np.testing.assert_allclose(f(solution.x.get()), 0, atol=1e-8)


def test_a_call_that_fills_its_heap_starts_again_and_prints_once(cp, monkeypatch, capsys):
    def creep(x):
        while x < 2:
            x = x + 0.01 * x * x
        return x

    def f(x):
        print("before", x[0] > 0)
        slopes = wg.vmap(wg.grad(creep))(x)
        print("after", np.all(slopes > 0))
        return slopes

    x, compiled = 1 + abs(X[:131]) / 4, wg.jit(f)
    expected, runs = compiled(x), []
    capsys.readouterr()
    monkeypatch.setattr(calling, "FIRST_HEAP", 1 << 10)
    monkeypatch.setattr(calling, "Call", lambda *args, real=calling.Call: runs.append(args) or real(*args))
    assert_close(cp, compiled(cp.asarray(x)), expected)
    assert len(runs) > 2
    assert capsys.readouterr().out == "before True\nafter True\n"
    runs.clear()
    compiled(cp.asarray(x))
    assert len(runs) == 1


def look_up(x, row, table):
    if x > 2:
        raise ValueError(f"{x} is too large for row {row}")
    return table[row] * x


def _raised(f, *args):
    with pytest.raises((IndexError, ValueError)) as raised:
        f(*args)
    assert 'test_gpu_calls.py", line' in str(raised.value)
    return raised.type, str(raised.value)


def test_the_lowest_samples_error_is_raised_as_on_the_cpu(cp):
    def f(x, rows, table):
        found = wg.vmap(look_up, (0, 0, None))(x, rows, table)
        return found, np.linalg.inv(np.diag(found[:2]))

    compiled, rows, small = wg.jit(f), np.arange(700) % 9, np.tanh(X)
    late, early = (np.where(np.arange(700) % 300 == start, -(2**40) - np.arange(700), rows) for start in (299, 0))
    for case in [(X, rows), (X, early), (small, late), (0 * X, rows)]:
        assert _raised(compiled, *uploaded(cp, (*case, X[:9]))) == _raised(compiled, *case, X[:9])
    assert_close(cp, compiled(*uploaded(cp, (small, rows, X[:9]))), compiled(small, rows, X[:9]))


def test_the_host_waits_only_when_it_must(emulated):
    def quiet(x, a, steps):
        for _ in range(steps):
            x = x / np.sum(x * x) + (1.0 if x[0] > 0 else 2.0)
        a[0] = x[:60]
        return wg.grad(energy)(x), a @ a, np.max(x)

    def waits(f, *args):
        compiled, given, before = wg.jit(f), uploaded(emulated, args), arrays.state.waits
        compiled(*given)
        return arrays.state.waits - before

    assert waits(quiet, X, normal(60, 60), 5) == 0
    assert waits(lambda x, places: np.sum(x[places] * x[places + 1]), X, np.arange(600)) == 1  # an index may be bad


def test_work_goes_to_the_device_of_the_arrays(emulated):
    f = wg.jit(lambda x, y: x + y + X)
    with emulated.cuda.Device(1):
        x = emulated.asarray(X)
    assert f(x, x).device.id == 1
    assert emulated.cuda.runtime.getDevice() == 0
    with pytest.raises(ValueError, match=r"different devices, \[0, 1\]: copy them to one"):
        f(x, emulated.asarray(X))


def test_arrays_of_both_kinds_need_a_device_to_be_named(cp):
    def add(x, y):
        return x + y

    with pytest.raises(ValueError, match=r"`y` is NumPy's, and `x` is CuPy's. Convert it with `cupy.asarray`"):
        wg.jit(add)(cp.asarray(X), X)
    with pytest.raises(ValueError, match=r"device='cpu' was given a CuPy array: copy it with `.get\(\)`"):
        wg.jit(add, device="cpu")(cp.asarray(X), 1.0)
    assert_close(cp, wg.jit(add, device="cuda")(cp.asarray(X), X), 2 * X)


@pytest.mark.parametrize(
    ("f", "cause"),
    [
        (lambda x: wg.jit(energy, device="cpu")(x), "cannot run on both the CPU and a GPU"),
        (lambda x: wg.root(lambda y: y**3 - x, x, sparse=True).x, "a sparse factorisation.* cannot run on the GPU"),
        pytest.param(
            lambda x: wg.least_squares(lambda y: y**3 - x, x, sparse=True).x,
            "a sparse factorisation.* cannot run on the GPU",
            marks=pytest.mark.thorough,
        ),
    ],
)
def test_what_cannot_run_is_refused_with_its_line(cp, f, cause):
    with pytest.raises(wg.CompileError, match=rf"(?s){cause}.*test_gpu_calls.py\", line.*Remedy"):
        wg.jit(f, device="cuda")(X[:9])


@pytest.mark.thorough
def test_a_kernel_takes_hundreds_of_separate_values_up_to_a_limit(cp, monkeypatch):
    def f(lists):
        return sum(map(sum, lists))

    lists = [list(each) for each in normal(8, 100, 700)]
    assert_agrees(cp, f, [lists])
    monkeypatch.setattr("wengert.compiler.backends.cuda.kernels.MOST_PARAMETERS", 512)
    with pytest.raises(wg.CompileError, match=r"(?s)can take 512.*put long lists of numbers or arrays in one array"):
        wg.jit(f).ir(lists, stage="cuda")


def test_without_cupy_the_source_can_be_read_but_not_run(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    f = wg.jit(energy, device="cuda")
    assert "__global__" in f.ir(X, stage="cuda")
    assert "call.launch" in f.ir(wg.Spec(700), stage="driver")
    with pytest.raises(ImportError, match=r"needs CuPy. Install .* or leave `device` out"):
        f(X)


def test_without_a_device_nothing_falls_back(emulated, monkeypatch):
    def no_driver():
        raise emulated.cuda.runtime.CUDARuntimeError("cudaErrorInsufficientDriver")

    for count, why in ((lambda: 0, "it counts none"), (no_driver, "cudaErrorInsufficientDriver")):
        monkeypatch.setattr(emulated.cuda.runtime, "getDeviceCount", count)
        with pytest.raises(RuntimeError, match=rf"no CUDA device \({why}\). Check the driver"):
            wg.jit(energy, device="cuda")(X)


@pytest.mark.thorough
def test_an_object_from_outside_is_changed(cp):
    def step(state, rate):
        start = time.perf_counter()
        state.u = state.u * rate
        state.mode = "low" if state.u.sum() < 2 else state.mode
        state.history.append(state.u.sum())
        return time.perf_counter() >= start

    state, compiled = SimpleNamespace(u=cp.ones(6), mode="high", history=[]), wg.jit(step)
    assert compiled(state, 0.5) and state.mode == "high"
    assert compiled(state, 0.5) and state.mode == "low"
    assert isinstance(state.u, cp.ndarray) and list(map(float, state.history)) == [3, 1.5]
