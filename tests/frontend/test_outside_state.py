"""Changes to globals, objects and containers from outside: `jit` makes them, and a derivative only sees them."""

import copy
import dataclasses
import enum
import functools
import sys
from collections import deque

import numpy as np
import pytest
from differential import SIGNS, X, agrees, assert_alike, refused

import wengert as wg

CALLS = 0
CACHE = None


class Mode(enum.Enum):
    FILL = enum.auto()
    DRAIN = enum.auto()


class Tank:
    made = 0

    def __init__(self):
        Tank.made += 1
        self.steps, self.level, self.mode, self.history = 0, np.zeros(2), Mode.FILL, []

    def step(self, rate):
        self.level = self.level + (rate if self.mode is Mode.FILL else -rate)
        self.steps += 1
        if self.level[0] > 1:
            self.mode = Mode.DRAIN
        change = self.level[0] - self.history[-1]["level"] if self.history else 0.0
        self.history.append({"level": self.level[0], "mode": self.mode, "number": len(self.history)})
        return self.level.sum() + change


@dataclasses.dataclass
class Log:
    total: float = 0.0
    rows: list = dataclasses.field(default_factory=list)

    def add(self, x):
        for v in x:
            self.total += v
            self.rows.append((v, "up" if v > 0 else "down"))


def test_a_simulator_is_compiled_once_for_each_mode_though_its_history_grows():
    ours, theirs = Tank(), Tank()
    step = wg.jit(ours.step)
    for _ in range(12):
        assert step(0.3) == pytest.approx(theirs.step(0.3))
    assert_alike(ours, theirs)
    assert step.cache_info().compiles <= 3


def test_a_derivative_sees_changes_and_leaves_none():
    tank = Tank()
    before = copy.deepcopy(tank)
    assert wg.grad(lambda rate: tank.step(rate) * tank.step(rate))(0.3) == pytest.approx(2 * 2 * 5 * 0.3)
    assert_alike(tank, before)


@pytest.mark.thorough
def test_a_history_may_be_longer_than_a_function_can_read():
    log = Log(rows=[(0.0, "down")] * 5000)
    wg.jit(log.add)(np.array([1.0, -1.0]))
    assert log.rows[4999:] == [(0.0, "down"), (1.0, "up"), (-1.0, "down")]


@agrees((np.sin(np.arange(40.0)), Log()), (np.cos(np.arange(40.0)), Log(1.0, [(2.0, "up")])))
def test_a_dataclass_is_changed_in_a_loop(x, log):
    log.add(x)


@agrees((X, [1.0, 2.0], {"a": 1.0, "b": 2.0}, {1}), (-X, [3.0, 4.0], {"a": 0.0, "b": 1.0}, {1}))
def test_lists_dicts_and_sets(x, items, table, seen):
    if x[0] > 0:
        items[0], table["a"] = x[1], x[2]
    table["c"] = items.pop()
    del table["b"]
    seen.add(2)
    return len(items), table


def test_one_container_under_two_names():
    @wg.jit
    def bump(a, b):
        a[0] += 1.0
        return b[0]

    one, other = [1.0], [5.0]
    assert [bump(one, other), bump(one, one), bump(one, other)] == [5.0, 3.0, 5.0]
    assert one == [4.0]


def test_two_objects_that_become_one():
    @wg.jit
    def bump(a, b):
        a.steps += 1
        return b.steps

    one, other = Tank(), Tank()
    assert [bump(one, other), bump(one, one)] == [0, 2]


def test_what_is_stored_is_what_is_returned():
    tank = Tank()

    def reset(x):
        tank.level = tank.spare = 2 * x
        return tank.level

    assert wg.jit(reset)(X) is tank.level is tank.spare


def test_globals_class_members_and_closure_variables(monkeypatch):
    monkeypatch.setattr(sys.modules[__name__], "CALLS", 0)
    total, start = 0.0, Tank.made

    @wg.jit
    def count(x):
        global CALLS
        nonlocal total
        CALLS += 1
        total += x
        return Tank().made, CALLS, total

    assert [count(1.0), count(2.0)] == [(start + 1, 1, 1.0), (start + 2, 2, 3.0)]
    assert (Tank.made, CALLS, total, count.cache_info().compiles) == (start + 2, 2, 3.0, 1)


def test_a_global_that_is_filled_on_first_use(monkeypatch):
    monkeypatch.setattr(sys.modules[__name__], "CACHE", None)

    def weighted(x):
        global CACHE
        if CACHE is None:
            CACHE = np.arange(6.0)
        return CACHE @ x

    assert list(wg.grad(weighted)(X)) == list(range(6)) and CACHE is None
    compiled = wg.jit(weighted)
    assert compiled(X) == pytest.approx(np.arange(6) @ X)
    CACHE[:] = 1
    assert compiled(X) == pytest.approx(X.sum())


def test_changes_before_an_exception_are_kept():
    tank = Tank()

    def overfill(rate):
        tank.step(rate)
        if rate > 1:
            raise ValueError("too fast")
        tank.step(rate)

    with pytest.raises(ValueError, match="too fast"):
        wg.jit(overfill)(2.0)
    assert (tank.steps, tank.mode, len(tank.history), list(tank.level)) == (1, Mode.DRAIN, 1, [2, 2])


@pytest.mark.thorough
def test_a_large_helper_sees_each_change():
    tank = Tank()

    def helper(x):
        for _ in (1, 2, 3) * 40:
            x = np.sin(x) + tank.steps
        return x

    def program(x):
        first = helper(x) + helper(x)
        tank.steps += 1
        return first, helper(x)

    expected = program(0.5)
    tank.steps = 0
    assert_alike(wg.jit(program)(0.5), expected)


class Circle:
    def __init__(self):
        self.radius = 1.0

    @functools.cached_property
    def area(self):
        return 3 * self.radius**2


@agrees((2.0, Circle()))
def test_a_cached_property_sees_a_change(radius, circle):
    circle.radius = radius
    first = circle.area
    circle.radius += 1
    del circle.area
    return first, circle.area


@agrees((X, Circle()))
def test_the_dict_of_an_object(x, circle):
    vars(circle).update(centre=x[0])
    other = Circle()
    other.__dict__.update(circle.__dict__)
    return dict(vars(other)), "area" in other.__dict__, isinstance(circle.__dict__, dict)


@agrees(*((x, Tank()) for (x,) in SIGNS))
def test_copies_of_an_object_from_outside(x, tank):
    deep, shallow = copy.deepcopy(tank), copy.copy(tank)
    deep.step(x[0])
    shallow.step(x[1])
    return deep, shallow.level


def test_vmap_refuses_a_change_that_the_next_sample_would_see():
    with pytest.raises(wg.CompileError, match="under vmap changes"):
        wg.vmap(Tank().step)(X)


@refused("as it was before", Circle())
def test_an_object_is_not_shown_stale(circle):
    circle.radius = 2.0
    print(circle)


@pytest.mark.parametrize("start", [[], [1.0, 2.0]])
def test_a_ring_buffer(start):
    def smoothed(recent, x):
        recent.append(x)
        return sum(recent) / len(recent), recent.maxlen

    ours, theirs, compiled = deque(start, 2), deque(start, 2), wg.jit(smoothed)
    assert [compiled(ours, x) for x in (3.0, 5.0, 9.0)] == [smoothed(theirs, x) for x in (3.0, 5.0, 9.0)]
    assert ours == theirs


def test_a_dict_that_is_an_objects_own_is_refused():
    @wg.jit
    def grow(circle, fields):
        circle.radius += 1
        return fields["radius"]

    circle = Circle()
    assert grow(circle, {"radius": 7.0}) == 7
    with pytest.raises(wg.CompileError, match="reached in two ways"):
        grow(circle, vars(circle))
