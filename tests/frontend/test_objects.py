"""Dataclasses, named tuples and the user's own classes."""

import copy
import dataclasses
import enum
import functools
import operator
from collections import ChainMap
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from differential import ITERATIONS, LONG, SIGNS, X, agrees, agrees_in_every_mode, refused


class Point(NamedTuple):
    x: float
    y: float = 1.0

    def norm(self):
        return np.hypot(self.x, self.y)


@dataclasses.dataclass
class Body:
    position: float
    speed: float = 0.0
    tags: list = dataclasses.field(default_factory=list)

    def __post_init__(self):
        self.start = self.position

    def step(self, force):
        self.speed += 0.1 * force
        self.position += 0.1 * self.speed


@dataclasses.dataclass(frozen=True, slots=True)
class Sample:
    time: int
    value: float


class Vector:
    __slots__ = ("x", "y")

    def __init__(self, x, y):
        self.x, self.y = x, y

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __rmul__(self, scale):
        return Vector(scale * self.x, scale * self.y)

    def __neg__(self):
        return Vector(-self.x, -self.y)

    def __abs__(self):
        return np.hypot(self.x, self.y)

    def __iter__(self):
        return iter((self.x, self.y))

    def __repr__(self):
        return f"<{self.x:.3f}, {self.y:.3f}>"


class Mean:
    count = 0

    def __init__(self):
        self.__total = 0.0

    def add(self, v):
        self.count += 1
        self.__total += v

    @property
    def value(self):
        return self.__total / max(self.count, 1)

    @classmethod
    def of(cls, values):
        mean = cls()
        for v in values:
            mean.add(v)
        return mean

    @staticmethod
    def square(v):
        return v * v


class MeanOfPositiveSquares(Mean):
    def __init__(self):
        super().__init__()
        self.__total = "not the parent's"

    def add(self, v):
        if v > 0:
            super().add(self.square(v))

    @classmethod
    def of(cls, values):
        return super().of(values * 2)


class Scaled:
    """Its property and its items are fresh arrays, so `+=` works only through the setters."""

    def __init__(self, data):
        self.data = data

    @property
    def double(self):
        return self.data * 2

    @double.setter
    def double(self, value):
        self.data = value / 2

    def __getitem__(self, key):
        return self.data[key] * 2

    def __setitem__(self, key, value):
        self.data[key] = value / 2

    @functools.cached_property
    def first_total(self):
        return self.data.sum()


class Mode(enum.Enum):
    FAST = 1
    EXACT = 2


@agrees_in_every_mode(*ITERATIONS)
def test_mutable_object_in_a_loop(x, n):
    body = Body(x[0])
    for i in range(n):
        body.step(x[i] - np.sin(body.position))
        if body.position > 0.3:
            body.speed *= -0.5
    return body.position - body.start


@agrees_in_every_mode(*ITERATIONS)
def test_operators_and_slots(x, n):
    v = Vector(x[0], x[1])
    for i in range(n):
        v = 0.5 * v + (-Vector(x[i], abs(v)) if x[i] > 0 else v)
    a, b = v
    return a * b


@agrees((LONG,), (-abs(LONG),))
def test_inheritance_properties_and_private_names(x):
    return Mean.of(x).value, MeanOfPositiveSquares.of(x).value, Mean.count


@agrees((X,))
def test_augmented_assignment_goes_through_setters(x):
    scaled = Scaled(x.copy())
    before = scaled.first_total
    scaled.double += 1
    scaled[1:3] *= 3
    return scaled.data, before, scaled.first_total


@agrees((Point(0.5), Body(X, 2.0), Sample(1, 2.0), Mode.FAST), (Point(-1.0), Body(X), Sample(2, 2.0), Mode.EXACT))
def test_objects_in_and_out(point, body, sample, mode):
    body.position += point.norm()
    moved = point._replace(y=3.0) if point.x > 0 else Point(2.0)
    return moved, dataclasses.replace(sample, value=mode.value), sample == Sample(1, 2.0), Body(1.0), mode is Mode.FAST


@agrees((Mode.FAST,), (Mode.EXACT,))
def test_enums(mode):
    return mode.name, mode is Mode["FAST"], mode == Mode(2), {Mode.FAST: 1.0}.get(mode), [m.value for m in Mode]


@agrees((SimpleNamespace(rate=2.0, data=X),))
def test_namespaces(options):
    state = SimpleNamespace(total=0.0)
    for v in options.data:
        if v > 0:
            state.total += v * options.rate
    return state, getattr(options, "missing", 3)


@agrees(*ITERATIONS)
def test_list_of_dataclasses_grows(x, n):
    samples = [Sample(i, x[i]) for i in range(n) if x[i] > 0]
    return samples, sum(sample.time * sample.value for sample in samples)


@agrees(*SIGNS)
def test_objects_are_changed_after_a_run_time_break(x):
    bodies = [Body(v) for v in x[:3]]
    for _ in range(20):
        for body in bodies:
            if body.position > 1:
                break
            body.step(1.0)
    return bodies


@agrees(*ITERATIONS)
def test_object_is_replaced_in_a_loop_and_then_changed(x, n):
    body = Body(x[0])
    for i in range(n):
        body.step(x[i])
        body = Body(body.position * 2, body.speed)
    body.speed = 0.0
    return body


@agrees(*SIGNS)
def test_choosing_between_objects(x):
    bodies = [Body(v, v * v) for v in x]
    return min(bodies, key=operator.attrgetter("position")).speed, bodies[int(np.argmax(x))].speed


@refused("chose between", X)
def test_chosen_object_is_changed_and_the_original_is_read(x):
    a, b = Body(x[0]), Body(x[1])
    (a if x[0] > 0 else b).position = 0.0
    return a.position


@refused("chose between", X)
def test_original_is_changed_and_the_chosen_object_is_read(x):
    a, b = Body(x[0]), Body(x[1])
    chosen = a if x[0] > 0 else b
    a.position = 0.0
    return chosen.position


@refused("same object is known only at run time", X)
def test_identity_of_a_chosen_object(x):
    a, b = Vector(x[0], 0.0), Vector(x[1], 0.0)
    return (a if x[0] > 0 else b) in [a]


@agrees(*SIGNS)
def test_objects_print_and_copy(x):
    v = Vector(x[0], x[1])
    twin = copy.copy(v)
    twin.x = 0.0
    print(v, twin)
    return f"{v}"


@agrees((X,), may_raise=True)
def test_frozen_dataclass_stays_frozen(x):
    Sample(0, x[0]).value = 1.0


@agrees((Body(1.0),))
def test_callers_object_is_changed(body):
    body.step(1.0)


@refused("ChainMap cannot be used", ChainMap())
def test_opaque_object_has_no_truth(table):
    return 1.0 if table else 2.0
