"""The native entry: which arguments it takes, what it gives back, and what it leaves behind."""

import gc
import pickle
import sys
import weakref
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import wengert as wg


def weighted(a):
    return np.sum(a * a * np.arange(a.size).reshape(a.shape))


def unaligned(a):
    raw = np.zeros(a.nbytes + 1, np.uint8)
    moved = raw[1:].view(a.dtype).reshape(a.shape)
    moved[...] = a
    return moved


def read_only(a):
    a = a.copy()
    a.flags.writeable = False
    return a


LAYOUTS = {
    "strided": lambda a: np.repeat(a, 2, axis=1)[:, ::2],
    "reversed": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
    "fortran": np.asfortranarray,
    "swapped": lambda a: a.astype(">f8"),
    "unaligned": unaligned,
    "read-only": read_only,
    "unpickled": lambda a: pickle.loads(pickle.dumps(a)),
}


def test_every_memory_layout_runs_the_same_code():
    a = np.random.default_rng(0).normal(size=(5, 7))
    gradient = wg.grad(weighted)
    for name, arrange in LAYOUTS.items():
        assert_allclose(gradient(arrange(a)), 2 * a * np.arange(35).reshape(5, 7), rtol=1e-15, err_msg=name)
    assert_allclose(gradient(np.broadcast_to(2.0, (5, 7))), 4 * np.arange(35).reshape(5, 7))
    assert gradient.cache_info().compiles == 1


@pytest.mark.parametrize("shape", [(0,), (0, 3), (3, 0), ()])
def test_empty_and_zero_dimensional_arrays(shape):
    a = np.full(shape, 1.5)
    value, gradient = wg.value_and_grad(lambda x: np.sum(x * x))(a)
    assert value == np.sum(a * a)
    assert_array_equal(gradient, 2 * a, strict=True)


def test_a_new_dtype_or_shape_gets_its_own_code():
    double = wg.jit(lambda x: x + x)
    for x in (np.ones(3), np.ones(3, np.float32), np.ones(3, np.int64), np.ones(4), np.ones((3, 1)), np.ones(3)):
        assert_array_equal(double(x), x + x, strict=True)
    assert double.cache_info().compiles == 5


@pytest.mark.parametrize("x", [2.5, 3, -(2**70), np.float32(2.5), np.float64(2.5), np.int8(3), np.uint64(3), np.True_])
def test_scalars_keep_their_type(x):
    def negate_twice(v):
        return v * 1

    result = wg.jit(negate_twice)(x)
    assert (type(result), result) == (type(x * 1), x * 1)


class Pair(NamedTuple):
    first: np.ndarray
    second: float


@dataclass(frozen=True)
class Box:
    pair: Pair
    label: str


def test_pytrees_go_in_and_come_out():
    def shuffle(box, *, table):
        return {
            "box": Box(Pair(box.pair.first * table["k"][0], box.pair.second), box.label + "!"),
            "rest": [None, (1,)],
        }

    compiled = wg.jit(shuffle)
    for factor in (2.0, 3.0):
        result = compiled(Box(Pair(np.ones(2), 0.5), "a"), table={"k": [factor]})
        assert_array_equal(result["box"].pair.first, [factor] * 2)
        assert (result["box"].pair.second, result["box"].label, result["rest"]) == (0.5, "a!", [None, (1,)])
    assert compiled.cache_info().compiles == 1


def test_a_dict_with_other_keys_or_another_order_is_not_confused():
    first = wg.jit(lambda table: next(iter(table.values())) * len(table))
    tables = [
        {"a": 2.0, "b": 3.0},
        {"b": 3.0, "a": 2.0},
        {"a": 2.0, "b": 3.0, "c": 0.0},
        {"a": 5.0},
        {"a": 1.0, "b": 0.0},
    ]
    assert [first(table) for table in tables] == [4.0, 6.0, 6.0, 5.0, 2.0]
    assert first.cache_info().compiles == 4


def test_keyword_order_is_not_confused():
    subtract = wg.jit(lambda a, b: a - b)
    assert [subtract(a=5.0, b=2.0), subtract(b=5.0, a=2.0), subtract(5.0, b=2.0)] == [3.0, -3.0, 3.0]


@pytest.mark.parametrize("n", [10, 100_000])
def test_results_are_independent_of_later_calls(n):
    scaled = wg.jit(lambda x, k: x * k)
    results = [scaled(np.ones(n), float(k)) for k in range(4)]
    del results[1]
    results.append(scaled(np.ones(n), 9.0))
    results[0] += 7
    assert [(r.min(), r.max()) for r in results] == [(7, 7), (2, 2), (3, 3), (9, 9)]


def test_a_large_result_outlives_its_function():
    result = wg.jit(lambda x: x + 1)(np.zeros(100_000))[::2]
    gc.collect()
    wg.jit(lambda x: x + 5)(np.zeros(100_000))
    assert_array_equal(result, 1)


def test_calls_leak_no_references():
    x, dtype, fortran = np.ones((3, 3)), np.dtype(float), np.asfortranarray(np.ones((3, 3)))
    pick = wg.jit(lambda a, i: (a[i], a, a[i, 0]))

    def exercise():
        pick(x, 1), pick(fortran, 1)
        with pytest.raises(IndexError):
            pick(x, 5)
        gc.collect()
        return [sys.getrefcount(thing) for thing in (x, fortran, dtype)]

    exercise()
    assert exercise() == exercise()


def test_compiled_code_keeps_no_argument_alive():
    x = np.ones(50)
    alive = weakref.ref(x)
    wg.grad(weighted)(x)
    del x
    gc.collect()
    assert alive() is None


def test_an_impossible_allocation_raises():
    def huge(x):
        y = np.zeros(int(x[0]))
        y[int(x[1])] = 1.0
        return y

    compiled = wg.jit(huge)
    with pytest.raises(MemoryError):
        compiled(np.array([2.0**61, 3.0]))
    assert_array_equal(compiled(np.array([3.0, 1.0])), [0, 1, 0])
