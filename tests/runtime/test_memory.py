"""Memory stays flat, running out of it is an exception, and offsets have 64 bits."""

import contextlib
import dataclasses
import functools
import gc
import linecache
import sys
import types
import weakref

import numpy as np
import processes
import pytest
from numpy.testing import assert_array_equal
from oracles import define

import wengert as wg
from wengert.compiler import pipeline
from wengert.runtime import system

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def growth(step, warm_up, count):
    """In resident bytes, and in Python's objects."""
    found = []
    for steps in (range(warm_up), range(warm_up, warm_up + count)):
        for number in steps:
            step(number)
        gc.collect()
        found.append(np.array([processes.memory()[1], sys.getallocatedblocks()]))
    return found[1] - found[0]


@dataclasses.dataclass
class Pair:
    first: object
    second: object


def many_calls():
    x, swapped, large = np.arange(6.0), np.arange(12.0).astype(">f8")[::2], np.ones(5000)
    weights = {"w": np.ones(6), "z": 1j, "counts": [np.zeros(2)]}

    @wg.jit
    def nested(x, k):
        weights["counts"][0] += 1
        return {"a": (x[x > 1] * x[k], 1.5), "b": [Pair(x @ weights["w"], k * weights["z"]), weights["w"]]}

    def raises(_):
        with contextlib.suppress(IndexError):
            nested(swapped, 6)

    gradient, doubled = wg.grad(lambda x: np.sum(np.sin(x[x > 1]))), wg.jit(lambda x: 2 * x)
    for step, count in [
        (lambda _: gradient(x), 800_000),
        (lambda _: gradient(swapped), 150_000),
        (lambda _: doubled(large), 30_000),
        (lambda _: nested(x, 2), 20_000),
        (raises, 3000),
        (lambda _: wg.vjp(lambda x: x * x, x)[1](x), 3000),
    ]:
        resident, objects = growth(step, 500, count)
        assert resident < 2**19 and objects < 300, (count, resident, objects)


@pytest.mark.thorough
@on_linux
def test_a_million_calls_of_all_kinds():
    processes.call(many_calls)


def many_functions():
    def compile_and_drop(number):
        function = define(f"def program(x, k):\n    return x[k] * {number}.5")
        assert wg.grad(function)(np.ones(2), 1)[1] == number + 0.5
        del linecache.cache[function.__code__.co_filename]
        if number % 20 == 0:
            gc.collect()

    gc.freeze()
    resident, objects = growth(compile_and_drop, 70, 130)
    assert resident < 2**19 and objects < 500, (resident, objects)


@pytest.mark.thorough
@on_linux
def test_hundreds_of_dropped_functions():
    processes.call(many_functions)


@pytest.fixture
def built(monkeypatch):
    """A weak reference to each specialisation that is built."""
    found, build = [], pipeline.Compilation.executable
    monkeypatch.setattr(pipeline.Compilation, "executable", lambda c: found.append(weakref.ref(e := build(c))) or e)
    return found


def collect():
    for _ in range(3):  # each may let go of what kept the next
        gc.collect()


@pytest.mark.parametrize("wrap", [lambda f: f, pytest.param(functools.partial, marks=pytest.mark.thorough)])
def test_code_lives_as_long_as_its_function(built, wrap):
    function = define("SCALE = 3.0\ndef helper(x):\n    return x * SCALE\ndef program(x):\n    return helper(x) * x")
    for _ in range(2):
        assert wg.vjp(wrap(function), 1.0)[1](2.0) == (12,)
        collect()
    assert [each() is None for each in built] == [False, False]
    del function
    collect()
    assert [each() for each in built] == [None, None]


def test_a_fresh_lambda_reuses_code(built):
    for scale in (1.0, 2.0):
        assert wg.grad(lambda x: scale * x)(1.0) == scale  # noqa: B023 (it runs at once)
        collect()
    assert len(built) == 1


def test_shared_code_follows_the_function_that_it_is_called_as():
    first = define("SCALE = 3.0\ndef program(x):\n    return x * SCALE")
    second = types.FunctionType(first.__code__, {"SCALE": 4.0})
    compiled = wg.jit(first)
    assert (compiled(1.0), wg.jit(second)(1.0), compiled(1.0)) == (3, 4, 3)
    first.__code__ = define("def program(x):\n    return x - SCALE").__code__
    del second
    assert [compiled(1.0), compiled(np.float32(1)), compiled(1.0)] == [-2, -2, -2]


def test_a_module_is_not_taken_for_the_globals_of_a_twin():
    module = types.ModuleType("own")
    module.SCALE = 3.0
    code = define("def program(x, module):\n    return x * module.SCALE + SCALE").__code__
    assert [wg.jit(types.FunctionType(code, space))(1.0, module) for space in (vars(module), {"SCALE": 4.0})] == [6, 7]


def squares(x, n):
    for _ in range(n):
        x = x * x
    return x.sum()


def runaway(x):
    while x[0] > 0:
        x = x * x
    return x.sum()


def outer(n):
    return np.arange(n[0])[:, None] + np.arange(n[0])


def under_a_cap():
    import resource

    ones, wraps = np.ones(64), np.array([2**32])
    zeros, tape = wg.jit(lambda n: np.zeros(n[0])), wg.grad(squares)
    in_workers = wg.vmap(lambda n: np.sort(np.sin(np.arange(n)))[n // 2])
    sizes = np.full(3000, 9)
    assert "loop.tasks" in in_workers.ir(sizes, stage="loops")
    impossible = [
        (zeros, [np.array([2**28])]),
        (zeros, [np.array([2**61])]),  # its bytes wrap around to 0
        (wg.jit(outer), [wraps]),  # and its elements do
        (wg.jit(lambda n: outer(n).size), [wraps]),
        (tape, [ones, 2**26]),
        (tape, [ones, 2**58]),
        (wg.grad(runaway), [ones]),
        (in_workers, [np.r_[sizes, [2**28] * 3000]]),
    ]
    for function, args in impossible:
        function.compile(*args)
    medians = in_workers(sizes)
    resource.setrlimit(resource.RLIMIT_AS, (processes.memory()[0] + 2**27, resource.getrlimit(resource.RLIMIT_AS)[1]))
    for function, args in impossible:
        with pytest.raises(MemoryError):
            function(*args)
        assert len(np.empty(2**23)) == 2**23  # half of all the room, so the failed call has kept little
    with pytest.raises(MemoryError, match="too big"):
        wg.jit(lambda x: np.broadcast_to(x, (2**32, 2**32)).copy())(1.0)
    assert_array_equal(in_workers(sizes), medians)
    assert_array_equal(tape(ones, 3), 8)
    assert wg.grad(lambda x: x * x)(3.0) == 6


@on_linux
def test_running_out_raises_and_leaves_the_process_usable():
    processes.call(under_a_cap, WENGERT_NUM_THREADS=3, MALLOC_ARENA_MAX=1)  # each arena would take 64 MiB of the room


@pytest.mark.thorough
def test_offsets_past_2_to_the_31():
    if system.physical_memory() < 2**33:
        pytest.skip("its result takes 2 GiB")
    size = 2**31 + 1024
    x = np.zeros(size, np.int8)  # its untouched pages are free
    x[[3, 2**31 - 1, -7]] = 2, 1, 5
    narrow = np.array([-7, 3, 2**31 - 1, -8] * 3, np.int32)
    wide = narrow % np.int64(size)
    rows, columns = np.array([7, 0] * 5, np.int32), np.array([-7, 3] * 5, np.int32)

    def reads(x):
        matrix = x.reshape(8, -1)
        gathered = x[narrow], x[wide], x[wide.astype(np.uint32)], matrix[rows, columns], matrix[:, -7], x[-8:]
        return *gathered, wg.vmap(lambda k: x[k] + x[k - 1])(narrow), wg.vmap(lambda i, j: matrix[i, j])(rows, columns)

    *found, neighbours, elements = wg.jit(reads)(x)
    matrix = x.reshape(8, -1)
    for got, expected in zip(found, [x[wide]] * 3 + [matrix[rows, columns], matrix[:, -7], x[-8:]], strict=True):
        assert_array_equal(got, expected)
    assert_array_equal(neighbours, x[wide] + x[wide - 1])
    assert_array_equal(elements, matrix[rows, columns])
    assert wg.jit(lambda x: (x.sum(), x.argmax()))(x) == (8, size - 7)

    def writes(x):
        y = 2 * x
        np.add.at(y, narrow, 1)
        y[wide - 2] = 9
        y.reshape(8, -1)[rows, columns + 1] = -1
        return y

    y = wg.jit(writes)(x)
    assert (y[-9:].tolist(), y[:5].tolist(), y[2**31 - 3 : 2**31].tolist()) == (
        [9, 3, 13, -1, 0, 0, 0, 0, 0],
        [0, 9, 0, 7, -1],
        [9, 0, 5],
    )
