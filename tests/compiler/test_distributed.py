"""Past one process: pickles, and Dask's arrays."""

import pickle
import types

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from processes import run

import wengert as wg

BATCH = np.random.default_rng(0).normal(size=(50, 4))


def model(x, gain=2.0):
    return gain * np.tanh(x) * x[::-1] if x[0] > 0 else x**2


@wg.grad
def decorated(x):
    return np.sum(model(x))


@wg.custom_jvp
def steep(x):
    return np.sin(x)


steep.defjvp(lambda primals, tangents: (steep(*primals), 3 * tangents[0]))


@pytest.mark.parametrize(
    "f",
    [wg.jit(model), wg.batched_jacobian(model, primal=True), decorated, wg.vmap(decorated), wg.jacobian(steep)],
    ids=repr,
)
def test_pickles(f):
    argument = BATCH if f.transforms[-1].label in ("vmap", "batched_jacobian") else BATCH[0]
    expected = f(argument)
    twin = pickle.loads(pickle.dumps(f))
    np.testing.assert_equal(twin(argument), expected)
    assert repr(twin) == repr(f)


def test_a_sparse_jacobian_pickles():
    twin = pickle.loads(pickle.dumps(wg.sparse_jacobian(model)))
    assert_allclose(twin(BATCH[0]).toarray(), wg.jacobian(model)(BATCH[0]))


def test_a_pool_of_processes(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import multiprocessing, wengert as wg\n"
        "@wg.grad\n"
        "def slope(x): return x**2 if x > 0 else x\n"
        "if __name__ == '__main__':\n"
        "    with multiprocessing.get_context('spawn').Pool(1) as pool: print(*pool.map(slope, [3.0, -3.0]))\n"
    )
    assert run(script) == "6.0 1.0\n"


BY_VALUE = """
import cloudpickle, wengert as wg

@wg.custom_jvp
def square(x): return x * x
square.defjvp(lambda primals, tangents: (square(*primals), 7 * tangents[0]))

class Model:
    def helper(self, x): return square(x) if x > 0 else x
    @wg.grad
    def slope(self, x): return 2 * self.helper(x)

with open("pickle", "wb") as file: cloudpickle.dump([wg.grad(square), Model().slope], file)
"""


def test_a_scripts_rules_and_methods_reach_a_process_that_cannot_read_it(tmp_path):
    (script := tmp_path / "script.py").write_text(BY_VALUE)
    run(script, folder=tmp_path)
    script.unlink()
    reader = "import pickle; print(*(f(3.0) for f in pickle.load(open('pickle', 'rb'))))"
    assert run("-c", reader, folder=tmp_path) == "7.0 14.0\n"


def test_a_lazy_result_keeps_the_arguments_as_they_were():
    batch, gains = BATCH.copy(), np.ones(4)
    lazy = wg.vmap(lambda a, b, gains: a + b * gains, (0, 0, None))(da.from_array(BATCH, 25), batch, gains)
    batch[:] = gains[:] = 0
    assert_allclose(lazy.compute(), 2 * BATCH)


def test_lazy_results_with_any_chunks():
    jacobians = wg.batched_jacobian(model, primal=True)
    values, lazy = jacobians(da.from_array(BATCH, ((7, 0, 43), 3)), 1.5)
    assert (lazy.chunks, values.dtype) == (((7, 43), (4,), (4,)), np.float64)
    np.testing.assert_equal(da.compute(values, lazy), jacobians(BATCH, 1.5))
    last = wg.batched_jacobian(model, batch_axis=-1)
    assert_allclose(last(da.from_array(BATCH.T, (1, 20))).compute(), last(BATCH.T))


def test_a_local_function_keeps_its_branches():
    def helper(x):
        return x if x[0] > 0 else -x

    lazy = wg.vmap(lambda x: helper(x) if x[1] > 0 else x)(da.from_array(BATCH, 25))
    assert_allclose(lazy.compute(), [helper(x) if x[1] > 0 else x for x in BATCH])


def test_axes_pytrees_and_shared_arrays():
    def f(sample, shared):
        return {"sum": sample["a"] @ shared + sample["b"], "outer": np.outer(sample["a"], shared)}

    mapped = wg.vmap(f, ({"a": 0, "b": 0}, None), {"sum": 0, "outer": 2})
    lazy = mapped({"a": da.from_array(BATCH, 20), "b": BATCH[:, 0]}, da.arange(4.0, chunks=2))
    np.testing.assert_equal(da.compute(lazy)[0], mapped({"a": BATCH, "b": BATCH[:, 0]}, np.arange(4.0)))


def test_an_object_is_kept_as_it_was():
    settings = types.SimpleNamespace(gain=2.0)
    lazy = wg.vmap(lambda x, settings: x * settings.gain, (0, None))(da.from_array(BATCH, 25), settings)
    settings.gain = 0.0
    assert_allclose(lazy.compute(), 2 * BATCH)


def test_a_mask_is_never_dropped():
    lazy, totals = da.from_array(BATCH, 25), wg.vmap(lambda x, shift: np.sum(x + shift), (0, None))
    masked = da.ma.masked_greater(lazy, 1)
    undeclared = lazy.map_blocks(np.ma.masked_greater, 1, meta=BATCH[:0, :0])
    for arguments in [(masked, 0.0), (undeclared, 0.0), (lazy, masked[0]), (lazy, np.ma.masked_all(4))]:
        with pytest.raises(TypeError, match=r"MaskedArray.*da\.ma\.filled"):
            totals(*arguments).compute()
    assert_allclose(totals(da.ma.filled(masked, 0), 0.0).compute(), np.sum(BATCH * (BATCH <= 1), 1))


@pytest.mark.parametrize(
    ("f", "shared", "out_axes"),
    [
        (lambda x, k: x[:k], np.array(2), 0),
        (lambda x, mask: x[mask], BATCH[0] > 0, 0),
        (lambda x, matrix: np.linalg.cholesky(matrix) @ x, np.eye(4), 0),
        (lambda x, gain: (x, float(gain)), np.array(3.0), (0, None)),
    ],
    ids=["slice", "mask", "zeros would raise", "number"],
)
def test_results_that_depend_on_a_lazy_shared_array(f, shared, out_axes):
    mapped = wg.vmap(f, (0, None), out_axes)
    lazy, expected = mapped(da.from_array(BATCH, 25), da.from_array(shared)), mapped(BATCH, shared)
    assert np.shape(lazy[0]) == np.shape(expected[0])
    np.testing.assert_equal(da.compute(lazy)[0], expected)


def test_a_shared_array_stays_lazy_if_it_can():
    never = da.ones(4).map_blocks(lambda block: 1 / 0, meta=np.ones(0))
    assert wg.vmap(np.multiply, (0, None))(da.from_array(BATCH, 25), never).shape == BATCH.shape


def test_chunks_that_are_not_as_declared():
    lazy = da.from_array(BATCH, 25).map_blocks(lambda block: block[1:], dtype=float)
    with pytest.raises(ValueError, match=r"has shape \(24,\).*declares \(25,\)"):
        wg.vmap(np.sum)(lazy).compute()


@pytest.mark.parametrize(
    ("f", "chunks"),
    [
        (lambda x: x**2 / len(x), 1),
        (lambda x: x**2 * np.arange(len(x))[:, None], 1),
        (lambda x: np.stack([x[:, 0] ** 2, np.ones(len(x))], 1), 2),
    ],
    ids=["length", "position", "shape only"],
)
def test_a_function_of_the_whole_batch_sees_all_of_it(f, chunks):
    jacobians = wg.batched_jacobian(f, vectorized=True)
    lazy = jacobians(da.from_array(BATCH, 25))
    assert lazy.npartitions == chunks
    assert_allclose(lazy.compute(), jacobians(BATCH))


def test_bad_input():
    def bump(x):
        x += 1

    lazy = da.from_array(BATCH, 10)
    with pytest.raises(TypeError, match=r"only vmap and batched_jacobian.*compute"):
        wg.jit(model)(lazy)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        wg.vmap(model)(lazy[lazy[:, 0] > 0])
    with pytest.raises(ValueError, match=r"50.*49"):
        wg.vmap(np.add)(lazy, lazy[1:])
    with pytest.raises(ValueError, match="read-only"):
        wg.vmap(bump)(lazy)


CLUSTER = """
import os, sys
import dask.array as da, numpy as np, wengert as wg
from distributed import Client, LocalCluster

def settle(x, gain):
    while np.abs(x).max() > 0.5:
        x = gain * np.tanh(x[::-1])
    return x

def report():
    from wengert.compiler.specialisations import _shared
    from wengert.runtime.linker import thread_count
    return sum(map(len, _shared.values())), thread_count(), os.environ["OPENBLAS_NUM_THREADS"]

batch = np.random.default_rng(0).normal(size=(40_001, 3))
jacobians = wg.batched_jacobian(settle)
options = dict(host="127.0.0.1", dashboard_address=None, worker_dashboard_address=None, local_directory=".")
with LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster, Client(cluster) as client:
    for gain in (0.4, 0.6):
        lazy = jacobians(da.from_array(batch, (2_000, 1)), gain)
        assert np.array_equal(lazy.compute(), jacobians(batch, gain))
    print(*client.run(report).values())
"""


@pytest.mark.thorough
def test_a_cluster_of_two_workers_from_a_notebook(tmp_path):
    """The workers cannot read a cell. Each compiles once, and leaves the threads to Dask."""
    (tmp_path / "cell.txt").write_text(CLUSTER)
    notebook = "import IPython; IPython.InteractiveShell.instance().run_cell(open('cell.txt').read()).raise_error()"
    assert run("-c", notebook, folder=tmp_path, IPYTHONDIR=tmp_path) == "(1, 1, '1') (1, 1, '1')\n"
