"""Whatever a program reads may change between two calls, and the compiled function sees that as Python does."""

import builtins
import dataclasses
import enum
import functools
import math
import sys
import types

import numpy as np
import pytest
import scipy.constants

import wengert as wg


def assert_follows(function, *changes):
    compiled = wg.jit(function)
    results = [compiled(1.5)]
    assert results[0] == function(1.5)
    for change in changes:
        change()
        results.append(compiled(1.5))
        assert results[-1] == function(1.5) != results[-2]


@pytest.mark.parametrize("make", [float, int, lambda k: np.full(2, k), lambda k: (k, [k])])
def test_a_cleared_cache(make):
    settings = {"rate": 1.0}
    rate = functools.lru_cache(lambda power: make(settings["rate"] ** power))
    total = lambda x: x * np.sum(rate(2) if make(1.0).__class__ is not tuple else rate(2)[1])  # noqa: E731
    assert_follows(total, lambda: (settings.update(rate=5.0), rate.cache_clear()))


def test_a_cache_that_is_not_cleared_keeps_its_answer():
    settings = {"rate": 1.0}
    rate = functools.cache(lambda: settings["rate"])
    compiled = wg.jit(lambda x: x * rate())
    assert compiled(2.0) == 2
    settings["rate"] = 5.0
    assert compiled(2.0) == 2


def test_a_cached_function_that_raises_until_it_is_set_up():
    settings = {}
    rate = functools.cache(lambda: settings["rate"])

    def program(x):
        try:
            return x * rate()
        except KeyError:
            return -x

    assert_follows(program, lambda: settings.update(rate=3.0))


class Disc:
    def __init__(self, radius):
        self.radius = radius

    @functools.cached_property
    def area(self):
        return 3 * self.radius**2


@dataclasses.dataclass
class Plate(Disc):
    radius: float


@pytest.mark.parametrize("cls", [Disc, Plate])
def test_a_cached_property_keeps_its_first_value_until_it_is_deleted(cls):
    shape, compiled = cls(1.0), wg.jit(lambda shape: shape.area)
    assert compiled(shape) == 3
    shape.radius = 2.0
    assert compiled(shape) == shape.area == 3
    del shape.area
    assert compiled(shape) == 12
    assert compiled(cls(3.0)) == 27
    assert compiled.cache_info().compiles == 1


def test_the_gradient_by_a_dataclass_goes_through_what_it_has_cached():
    plate = Plate(2.0)
    assert plate.area == 12
    assert wg.grad(lambda plate: plate.area)(plate) == Plate(12.0)


def test_a_cached_property_does_not_miss_a_write():
    def program(disc):
        disc.radius[0] = 2.0
        return disc.area

    with pytest.raises(wg.CompileError, match="read it before the write"):
        wg.jit(program)(Disc(np.ones(1)))


def test_a_helper_that_borrows_the_name_of_a_numpy_function():
    scale = [2.0]

    @functools.wraps(np.sum)
    def helper(v):
        return scale[0] * np.sum(v)

    class Callable:
        def __init__(self):
            functools.update_wrapper(self, np.sum)

        def __call__(self, v):
            return scale[0] + np.sum(v)

    other = Callable()
    assert_follows(lambda x: x * helper(np.arange(3.0)), lambda: scale.__setitem__(0, 3.0))
    assert_follows(lambda x: x * other(np.arange(3.0)), lambda: scale.__setitem__(0, 4.0))


def test_a_ufunc_of_the_users_is_refused():
    times = np.frompyfunc(lambda v: 2 * v, 1, 1)
    with pytest.raises(wg.CompileError, match=r"use np\.vectorize"):
        wg.jit(lambda x: x * times(2.0))(1.0)


def test_an_enum():
    class Gas(enum.Enum):
        AIR = 1

        def mass(self):
            return 1.0

    Gas.AIR.density, Gas.scale = 1.25, 1.0
    assert_follows(
        lambda x: (
            x * Gas.AIR.density * Gas.scale * Gas(1).mass() * getattr(Gas.AIR, "extra", 1) * (1 if Gas.AIR else -1)
        ),
        lambda: setattr(Gas.AIR, "density", 2.0),
        lambda: setattr(Gas, "scale", 3.0),
        lambda: setattr(Gas, "mass", lambda self: 4.0),
        lambda: setattr(Gas.AIR, "extra", 7),
        lambda: setattr(Gas, "__bool__", lambda self: False),
    )


def test_a_class_and_its_bases():
    class Base:
        def method(self, x):
            return x + 1

    class Middle(Base):
        pass

    class Other:
        def method(self, x):
            return x + 100

    class Leaf(Middle):
        def method(self, x):
            return super().method(x) * (1 if self else -1) * (2 if callable(self) else 1) * getattr(self, "k", 1)

    leaf = Leaf()
    assert_follows(
        lambda x: leaf.method(x),
        lambda: setattr(Middle, "method", lambda self, x: x + 3),
        lambda: delattr(Middle, "method"),
        lambda: setattr(Base, "__len__", lambda self: 0),
        lambda: setattr(Leaf, "__bool__", lambda self: True),
        lambda: setattr(Middle, "__call__", lambda self: None),
        lambda: setattr(Base, "__getattr__", lambda self, name: 5),
        lambda: setattr(Leaf, "k", property(lambda self: 6)),
        lambda: setattr(Leaf, "__bases__", (Other,)),
    )


def test_a_number_in_a_class_is_no_reason_to_recompile():
    class Settings:
        rate = 1.0

    compiled = wg.jit(lambda x: x * Settings.rate * Settings().rate)
    assert compiled(1.0) == 1
    Settings.rate = 3.0
    assert (compiled(1.0), compiled.cache_info().compiles) == (9, 1)


def test_a_metaclass():
    scale = [1.0]

    class Meta(type):
        offset = 1.0
        factor = property(lambda cls: scale[0])

    class Settings(metaclass=Meta):
        pass

    assert_follows(
        lambda x: x * Settings.factor + Settings.offset,
        lambda: scale.__setitem__(0, 2.0),
        lambda: setattr(Meta, "offset", 5.0),
    )


def test_a_constant_of_the_users_own_class():
    class Count(int):
        pass

    count = Count(2)
    count.weight = 1.0

    def program(x):
        return count * x * count.weight

    assert_follows(program, lambda: setattr(count, "weight", 3.0))
    Count.__mul__ = lambda self, x: 7.0
    with pytest.raises(wg.CompileError, match="Count cannot be used"):
        wg.jit(program)(1.5)


def test_a_module_that_is_imported_inside(monkeypatch):
    def program(x):
        try:
            from some_settings import rate
        except ImportError:
            return x
        import some_settings

        return x * rate * some_settings.rate

    def install(rate):
        module = types.ModuleType("some_settings")
        module.rate = rate
        monkeypatch.setitem(sys.modules, "some_settings", module)

    assert_follows(program, lambda: install(2.0), lambda: install(5.0))


def test_a_patched_constant_function_or_builtin(monkeypatch):
    assert_follows(
        lambda x: math.tau + scipy.constants.g * np.sqrt(x * 6) + bin(3).count("1"),
        lambda: monkeypatch.setattr(scipy.constants, "g", 1.5),
        lambda: monkeypatch.setattr(math, "tau", 6.0),
        lambda: monkeypatch.setattr(np, "sqrt", lambda x: x),
        lambda: monkeypatch.setattr(builtins, "bin", lambda x: "1"),
    )


def test_defaults_that_are_given_later():
    def helper(a, b=1.0):
        return a * b

    def program(x):
        return x * helper(*[3.0][: 2 - len(helper.__defaults__)])

    assert_follows(program, lambda: setattr(helper, "__defaults__", (2.0, 4.0)))


def test_a_dataclass_that_gains_an_attribute():
    @dataclasses.dataclass
    class Spring:
        stiffness: float
        rest = 0.0

    force, spring = wg.grad(lambda spring: spring.stiffness * (1 - spring.rest)), Spring(2.0)
    assert force(spring).stiffness == 1
    spring.rest = 0.25
    assert force(spring).stiffness == 0.75
