"""Duck typing, special methods and private names mean what they do in Python. A handler sees only its errors."""

import collections
import collections.abc
import dataclasses
import enum
import functools
import math
import numbers
import typing

import numpy as np
import pytest
from differential import X, agrees, refused

import wengert as wg

NAMES = ("__call__", "__len__", "__iter__", "__name__", "mro", "shape", "dtype", "real", "dot", "is_integer", "keys")


@agrees((X,), (X[0],), (1.5,), (3,), (np.array(2.0),), ([X],), (None,), ({"a": 1.0},), ({1, 2},))
def test_duck_typing(thing):
    found = [hasattr(thing, name) for name in NAMES]
    return found, callable(thing), np.iterable(thing), isinstance(thing, set | numbers.Real), type(thing).__name__


@agrees((X[0],), (1.5,), (X,))
def test_a_scalar_lacks_what_only_an_array_has(x):
    try:
        return x.dot(x), x.__class__.__name__
    except AttributeError:
        return -1.0, x.__class__.__name__


@agrees((X,), (-X,))
def test_an_optional_value(x):
    found = x if x[0] > 0 else None
    return hasattr(found, "shape"), callable(found)


@agrees((X,))
def test_a_function_that_the_program_made(x):
    def helper():
        return x

    return [hasattr(helper, name) for name in ("node", "defaults", "__code__")], getattr(helper, "parent", 5)


class Settings(collections.UserDict):
    pass


class Table(collections.abc.Mapping):
    def __init__(self, **entries):
        self.entries = entries

    def __getitem__(self, key):
        return self.entries[key]

    def __iter__(self):
        return iter(self.entries)

    def __len__(self):
        return len(self.entries)


@agrees((Settings(k=2.0), X), (Settings(j=2.0), X), (Table(k=3.0), X), (Table(), X))
def test_the_methods_that_a_mapping_inherits(settings, x):
    try:
        k = settings["k"]
    except Exception:
        k = 1.0
    return k * x, settings.get("j", 5.0), "k" in settings, len(settings), {**settings}


@functools.total_ordering
class Version:
    def __init__(self, number):
        self.number = number

    def __eq__(self, other):
        return self.number == other.number

    def __lt__(self, other):
        return self.number < other.number


@agrees((Version(1.0), 1.0), (Version(1.0), 2.0), (Version(3.0), 2.0))
def test_total_ordering(version, x):
    return version >= Version(x), version > Version(x), version <= Version(x)


class Quantity:
    def __init__(self, value):
        self.value = value

    def __float__(self):
        return self.value

    def __round__(self, digits=None):
        return 42

    def __hash__(self):
        return hash(self.value)


@agrees((Quantity(2.5), 1.5))
def test_conversions(quantity, x):
    return float(quantity), math.floor(Quantity(x)), math.sqrt(quantity), round(quantity), complex(quantity)


@refused("Quantity.__hash__ is not supported", Quantity(2.5))
def test_a_special_method_that_python_would_run_on_a_stand_in(quantity):
    try:
        return len({quantity: 1})
    except AttributeError:
        return -1


MASKED = np.ma.array([1.0, 2.0])


@pytest.mark.parametrize(
    "use", [lambda: 2 * MASKED, lambda: -MASKED, lambda: math.sqrt(MASKED), lambda: MASKED < 1, lambda: abs(MASKED)]
)
def test_an_unsupported_object_is_refused_and_not_caught(use):
    def program():
        try:
            return use()
        except Exception:
            return 0

    with pytest.raises(wg.CompileError, match="MaskedArray"):
        wg.jit(program)()


@refused("text with run-time values", 1.5)
def test_run_time_text_is_refused_and_not_caught(x):
    try:
        return f"{x}" * 2
    except TypeError:
        return ""


class Kilo(np.float64):
    def __mul__(self, other):
        return 1000 * float(self) * other


@refused("Kilo cannot be used", Kilo(2.0), 1.0)
def test_a_subclass_of_a_numpy_scalar(k, x):
    return k * x


class Order(enum.IntEnum):
    SECOND = 2


@agrees((1.0,), (2.0,), may_raise=True)
def test_a_member_of_an_int_enum_is_a_python_int(x):
    return 1 / (Order.SECOND * (x - 1)), (np.ones(1, np.float32) * Order.SECOND).dtype


@agrees((X,), (-X,))
def test_an_array_of_rank_0_that_meets_a_number(x):
    return isinstance(np.array(x[0]) if x[0] > 0 else 1.0, np.ndarray)


@typing.runtime_checkable
class HasValue(typing.Protocol):
    value: float


class Positive(type):
    def __instancecheck__(cls, thing):
        return thing > 0


class Credit(metaclass=Positive):
    def __class_getitem__(cls, key):
        return 2 * key


@agrees((Quantity(1.0), 1.0), (Version(1.0), -1.0))
def test_classes_that_decide_for_themselves(thing, x):
    return isinstance(thing, HasValue), isinstance(x, (str, Credit)), Credit[x]


_Private__scale, __scale = 2.0, 100.0


class Private:
    def method(self, __x):
        def __helper(__y):
            return __y * __scale

        __total = __helper(_Private__y=__x)
        return __total + _Private__total  # noqa: F821


@agrees((1.5,))
def test_private_names(x):
    return Private().method(x)


@dataclasses.dataclass(frozen=True)
class Frozen:
    value: float


class Thawed(Frozen):
    pass


class Fallback:
    __slots__ = ("empty",)

    @property
    def broken(self):
        return self.value.missing

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return 7.0


FALLBACK = Fallback()


@agrees((1.5,))
def test_attribute_errors(x):
    def delete_missing():
        del Quantity(x).other

    def delete_twice():
        y = x
        del y
        del y  # noqa: F821

    def set_frozen():
        Thawed(x).value = 2.0

    def set_other():
        Thawed(x).other = 2.0

    raised = []
    for attempt in (delete_missing, delete_twice, set_frozen, set_other):
        try:
            attempt()
            raised.append(False)
        except (AttributeError, UnboundLocalError):
            raised.append(True)
    return raised, FALLBACK.broken, FALLBACK.empty, Fallback().empty


class Doubler:
    def __rmul__(self, other):
        return 2 * np.sum(other)


class OptedOut(Doubler):
    __array_ufunc__ = None


@agrees((X, OptedOut()), (X[0], Doubler()))
def test_an_object_on_the_right_of_an_array(x, right):
    return x * right


@refused("__array_ufunc__ = None", X)
def test_numpy_would_apply_the_operator_to_each_element(x):
    return x * Doubler()


@agrees((1.5,))
def test_an_object_from_outside_as_a_key_of_the_result(x):
    return {FALLBACK: x, (1, FALLBACK): -x}


@agrees((X,))
def test_errors_that_python_raises_in_corners(x):
    def stops():
        yield x[0]
        raise StopIteration

    raised = []
    for attempt in (lambda: Doubler() * Doubler(), lambda: Doubler[0], lambda: range(x[0] > 0), lambda: sum(stops())):
        try:
            attempt()
        except (TypeError, RuntimeError, StopIteration) as error:
            raised.append(type(error).__name__)
    return raised, x[1:] is x, np.asarray(x) is x


@agrees((Table(k=3.0),))
def test_an_iterable_is_passed_on_as_it_is(table):
    return functools.partial(lambda given: given["k"], table)(), dict(table)


class Noisy(ValueError):
    def __init__(self, counts):
        counts[0] += 1


@refused("has an effect outside the exception", np.zeros(1))
def test_an_exception_that_does_more_than_initialise_itself(counts):
    try:
        raise Noisy(counts)
    except ValueError:
        return counts[0]


class Window:
    def __init__(self, length):
        self.data, self.length = (1.0, 2.0, 4.0), length

    def __len__(self):
        return self.length

    def __getitem__(self, position):
        return self.data[position]


def test_iteration_by_index_ends_where_pythons_does():
    total = wg.jit(lambda window: sum(window))
    assert total(Window(3)) == 7
    for length in (-1, 2, 4):
        with pytest.raises(wg.CompileError, match="does not end where"):
            total(Window(length))


def test_a_constant_that_converts_itself_is_asked_on_every_call():
    data = np.ones(2)

    @dataclasses.dataclass
    class Source:
        def __array__(self, dtype=None, copy=None):
            return data

        def __index__(self):
            return 1

    compiled = wg.jit(lambda: (np.sum(Source()), len(range(Source())), np.arange(3.0)[Source()]))
    assert compiled() == (2, 1, 1)
    data[0], Source.__index__ = 5, lambda self: 2
    assert compiled() == (6, 2, 2)


def test_a_list_differs_from_an_instance_of_a_subclass_of_int():
    four = type("Count", (int,), {})(4)
    assert wg.jit(lambda x: [x, 4.0] != four)(1.0) is True


def test_a_dataclass_that_is_a_key_by_its_identity():
    @dataclasses.dataclass(eq=False)
    class Node:
        mass: float

    first, twin = Node(1.0), Node(1.0)

    def program(x, given):
        loads = {first: x, (twin, 0): 2 * x}
        return loads.get(given, 0.0), loads.get((given, 0), 0.0)

    assert [wg.jit(program)(3.0, given) for given in (first, twin)] == [(3, 0), (0, 6)]


def test_counting_the_items_of_a_view_runs_none_of_the_programs_code():
    table = Table(a=1.0, bc=2.0)
    assert wg.jit(lambda x: sum(x * len(key) for key, _ in zip(table.keys(), "xy", strict=True)))(2.0) == 6
