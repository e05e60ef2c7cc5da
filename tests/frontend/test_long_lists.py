"""A long list, tuple or dict of like items stays a loop, and whatever cannot stay one still gives Python's result."""

import contextlib
import dataclasses
import enum
import functools
import io
import itertools
import sys
from collections import OrderedDict, deque
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
from differential import assert_alike

import wengert as wg
from wengert.compiler import driver, trees
from wengert.compiler import signature as sig
from wengert.compiler.frontend import stage
from wengert.compiler.pipeline import compilation_of
from wengert.passes.thresholds import Thresholds, using

N = 40
thorough = functools.partial(pytest.param, marks=pytest.mark.thorough)


@pytest.fixture(autouse=True)
def lists_of_twelve_are_long():
    with using(Thresholds(looped_items=12)):
        yield


class Side(enum.Enum):
    LEFT, RIGHT = "left", "right"


class Material:
    def __init__(self, stiffness):
        self.stiffness, self.uses = stiffness, 0


class Element:
    is_magnet, gain = False, 1.0

    def __init__(self, k, material):
        self.name, self.material, self.side = f"{type(self).__name__}{k}", material, list(Side)[k % 5 > 2]
        self.length = 1 + k / 100 if k % 7 else 1  # an int among the floats
        self.slices, self.is_on, self.mode = 1 + k % 3, k % 4 > 0, "ab"[k % 5 < 2]
        self.offset = np.array([k, -k]) / 50
        self.aperture = None if k % 2 else 0.5 + k

    @property
    def weight(self):
        return self.gain * self.length * self.material.stiffness


class Drift(Element):
    def track(self, x, p):
        return x + self.length * p, p


class Kick(Element):
    is_magnet = True

    def __init__(self, k, material):
        super().__init__(k, material)
        self.k, self.coil = 0.01 * k, Material(2.0 + k)

    def track(self, x, p):
        return x, p - self.k * np.sin(x)


class Rotation:
    __slots__ = ("angle", "length", "name")
    is_magnet = False

    def __init__(self, k):
        self.angle, self.length, self.name = 0.1 * k, 0.0, f"R{k}"

    def track(self, x, p):
        return np.cos(self.angle) * x + np.sin(self.angle) * p, np.cos(self.angle) * p - np.sin(self.angle) * x


@dataclasses.dataclass
class Spring:
    name: str
    ends: tuple[int, int]
    k: float
    rest: np.ndarray


@dataclasses.dataclass(frozen=True)
class Damper:
    name: str
    ends: tuple[int, int]
    k: float
    rest: np.ndarray
    order: int = 2


class Point(NamedTuple):
    x: float
    y: float


def scaling(factor):
    return lambda x: np.tanh(factor * x)


def make(n=N):
    steel = Material(3.0)
    w = SimpleNamespace(steel=steel, calls=0, target="Kick5", state=np.ones(2))
    w.ring = [(Drift, Kick)[k % 3 > 0](k, steel) for k in range(n)]
    w.mixed = tuple(Rotation(k) if k % 4 == 1 else each for k, each in enumerate(w.ring))
    w.named = {each.name: each for each in w.ring}
    w.springs = [(Spring, Damper)[k % 2](f"s{k}", (k % 5, k % 3), 1 + k / 9, np.sin([k, 2.0])) for k in range(n)]
    w.points = [Point(np.sin(k).item(), k / 7) for k in range(n)]
    w.pairs = [(k / 3, k % 6) for k in range(n)]
    w.records = [{"kind": ("add", "scale")[k % 2], "by": 1 + k / 90, "id": f"r{k}"} for k in range(n)]
    w.floats = [k / 11 for k in range(n)]
    w.names = [each.name for each in reversed(w.ring)]
    w.vectors = [np.cos([k, 1.0, -k]) for k in range(n)]
    w.ragged = [np.sin(np.arange(k % 9) + k) for k in range(n)]
    w.blocks = [np.cos(np.arange(k % 7 * 3 + 3.0)).reshape(-1, 3) for k in range(n)]
    w.layers = [scaling(1 + k / 50) for k in range(n)]
    return w


def inputs_of(function, *args):
    return len(stage(function, args, {}).signature.inputs)


LOOPS, UNROLLED = [], []


def stays_a_loop(program):
    LOOPS.append(program)
    return program


def is_unrolled(program):
    UNROLLED.append(program)
    return program


@stays_a_loop
def methods(x, w):
    p = 0.1
    for _ in range(20):
        for each in w.mixed:
            x, p = each.track(x / 2, p / 2 + 0.1)
    return x, p


@stays_a_loop
def enumerated_backwards_and_zipped(x, w):
    for k, (each, weight, point) in enumerate(zip(reversed(w.ring), w.floats, w.points, strict=True), 1):
        x = np.sin(x + each.weight * weight / k) + point.y
    return x


@stays_a_loop
def generator_in_a_sum(x, w):
    return sum(each.k * each.coil.stiffness * x for each in w.ring if isinstance(each, Kick))


@stays_a_loop
def ints_flags_strings_and_enums(x, w):
    for each in w.ring:
        if not each.is_on:
            continue
        for _ in range(each.slices):
            x = np.sin(x) + (1 if each.mode == "a" else 2) * (0.1 if each.side is Side.LEFT else -0.2)
    return x


@stays_a_loop
def optional_field_and_early_exit(x, w):
    for k, each in enumerate(w.ring):
        x = x + each.offset[0]
        if each.aperture is not None and x > each.aperture / 3:
            return k, each.name
    return -1, "none"


@stays_a_loop
def names_that_all_differ(x, w):
    for each in w.ring:
        if each.name.startswith("Kick1") or each.name == w.target:
            print(f"{each.name} at {x:.3f}")
        x += len(each.name) * w.named[each.name].length
    return x


@stays_a_loop
def by_index(x, w):
    p = 0.0
    for k in range(len(w.mixed)):
        each = w.mixed[k]
        x, p = each.track(x, p + w.mixed[k - 1].length / 100)
    return x + w.mixed[3].length


@stays_a_loop
def dict_views(x, w):
    for name, each in w.named.items():
        x = x / 2 + each.length * (name != "Kick4")
    return x + sum(each.offset for each in w.named.values()), sum(w.named[name].slices for name in w.named)


@stays_a_loop
def dataclasses_and_indices(x, w):
    forces = np.zeros((5, 2))
    for spring in w.springs:
        i, j = spring.ends
        forces[i] += spring.k * (x - spring.rest) ** getattr(spring, "order", 1)
        forces[j] -= spring.rest
    return forces


@stays_a_loop
def tuples_and_dicts(x, w):
    for (a, n), record, (u, v) in zip(w.pairs, w.records, w.points, strict=True):
        x = x + record["by"] * a if record["kind"] == "add" else x * record["by"] / (n + 1) + u * v
    return x


@stays_a_loop
def ragged_arrays(x, w):
    totals = [np.sum(np.diff(row * x) ** 2) + len(row) for row in w.ragged]
    return totals, sum(block.T @ np.sin(block @ np.full(3, x)) for block in w.blocks)


@stays_a_loop
def ragged_arrays_that_broadcast(x, w):
    return sum(np.sum(block[:, 0] * x + block[:1, 1]) + np.sum(block * block[:, :1]) for block in w.blocks)


@stays_a_loop
def neighbours_and_slices(x, w):
    for a, b in zip(w.ring, w.ring[1:] + w.ring[:1], strict=True):
        x = np.sin(x) + a.length - b.length
    return x + sum(each.length for each in w.ring[::3])


@stays_a_loop
def pairs_by_identity(x, w):
    total = 0.0
    for a in w.springs:
        for b in w.springs:
            if a is not b and b is not w.springs[2]:
                total += a.k * b.k * x
    return total


@stays_a_loop
def the_best_and_the_last(x, w):
    best, previous = w.ring[0], None
    for each in w.ring:
        if previous is not None and np.sin(x * each.length * previous.slices) > np.sin(x * best.length):
            best = each
        previous = each
    return best.name, best.track(x, 1.0), each.length, max(w.springs, key=lambda s: s.rest[0] * x).k


@stays_a_loop
def filtered_then_used(x, w):
    magnets = [each for each in w.ring if each.is_magnet and each.k < x]
    for magnet in reversed(magnets):
        x = magnet.track(x, 0.5)[1]
    return x, len(magnets)


@stays_a_loop
def closures(x, w):
    return functools.reduce(lambda x, layer: layer(x), w.layers, x)


@stays_a_loop
def mapped_and_matched(x, w):
    for spring in w.springs:
        match spring:
            case Spring(k=k):
                x += k
            case Damper(order=order):
                x /= order
    return x + sum(map(lambda each: each.weight, w.ring)) + sum(w.floats), np.array(w.vectors).sum(0)  # noqa: C417


@stays_a_loop
def changes_to_other_things(x, w):
    for each in w.ring:
        w.calls += 1
        each.material.uses += 1
        w.state += each.offset * x
    return w.steel.uses


@stays_a_loop
def exceptions(x, w):
    for each in w.mixed:
        try:
            x += each.k
        except AttributeError:
            x /= 2
        if x > 1:
            raise ValueError(f"lost at {each.name}")
    return x


@stays_a_loop
def with_others_among_them(x, w):
    p = 0.0
    for each in [Rotation(2)] + list(w.ring):  # noqa: RUF005
        x, p = each.track(x, p)
    return x


@stays_a_loop
def chained(x, w):
    for a, b in itertools.pairwise(w.points):
        x += a.x * b.y
    return x + sum(each.length for each in itertools.chain(w.ring, w.mixed))


@is_unrolled
def changes_a_field(x, w):
    for each in w.ring:
        each.length += x
    return w.ring[3].length


@is_unrolled
def changes_one_and_reads_all(x, w):
    w.ring[4].length = x
    return sum(each.length for each in w.ring)


@is_unrolled
def writes_to_a_field(x, w):
    for each in w.ring:
        each.offset *= x
    return x


@is_unrolled
def writes_through_another_name(x, w):
    w.vectors[5][:] = x
    return sum(w.vectors)


def writes_after_a_join(x, w):
    last = np.zeros(3)
    for vector in w.vectors:
        if vector[0] > x:
            last = vector
    last[0] = 7.0
    return x


@is_unrolled
def changes_the_list_in_its_loop(x, w):
    for k, number in enumerate(w.floats):
        x += number
        w.floats[(k + 1) % N] = x / 10
    return x


@is_unrolled
def changes_a_dict_among_them(x, w):
    for record in w.records:
        record["by"] *= x
    return x


@is_unrolled
def keys_by_identity(x, w):
    seen = {each: k for k, each in enumerate(w.ring)}
    return x * seen[w.ring[7]]


@is_unrolled
def tuples_by_identity(x, w):
    for point in w.points:
        last = point
    return last is w.points[-1]


@stays_a_loop
def needs_an_int_at_compile_time(x, w):
    return sum(np.sum(np.ones((2, 3, 4)).sum(axis=each.slices - 1) ** x) for each in w.ring)


@is_unrolled
def all_at_once(x, w):
    return np.concatenate(w.ragged) * x, np.stack(w.vectors), sorted(w.names)[0], w.floats == w.floats[::-1]


def contents(thing):
    """All that an object holds, as a pytree."""
    if isinstance(thing, enum.Enum) or callable(thing):
        return repr(type(thing))
    if trees.opened(thing) is None and (attributes := trees.attributes_of(thing)):
        return contents(attributes)
    return thing if trees.opened(thing) is None else trees.map_leaves(contents, thing)


def assert_same_call(compiled, program, x, ours, theirs):
    (got, our_text), (expected, their_text) = outcome(compiled, x, ours), outcome(program, x, theirs)
    assert our_text == their_text
    assert_alike(contents((got, ours)), contents((expected, theirs)))


def outcome(function, *args):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            return function(*args), printed.getvalue()
        except ValueError as error:
            assert str(error).startswith("lost at")
            return str(error).partition("\n")[0], printed.getvalue()


def _cases(programs, usual):
    return [each if each in usual else thorough(each) for each in programs]


_USUAL = methods, ints_flags_strings_and_enums, by_index, ragged_arrays, the_best_and_the_last, changes_to_other_things


@pytest.mark.parametrize("program", _cases(LOOPS, _USUAL))
def test_it_stays_a_loop_and_agrees_with_python(program):
    assert inputs_of(wg.jit(program), 0.3, make(300)) < 100
    compiled = wg.jit(program)
    for x in (0.3, -20.0):
        assert_same_call(compiled, program, x, make(), make())


@pytest.mark.parametrize("program", _cases(UNROLLED, [changes_one_and_reads_all, writes_through_another_name]))
def test_what_cannot_stay_a_loop_agrees_with_python(program):
    assert_same_call(wg.jit(program), program, 0.3, make(), make())


def everything(x, w):
    p = 0.1
    for each, spring, row, layer in zip(w.ring, w.springs, w.ragged, w.layers, strict=False):
        x, p = each.track(x, p)
        x = (
            layer(x)
            + each.weight / 50 / each.slices
            + each.offset[-1] * (each.mode == "a")
            + spring.k * np.sum(row) / 50
        )
    return x, p


def assign(owner, name, value):
    return lambda w: setattr(owner(w), name, value)


def put(name, position, value):
    return lambda w: getattr(w, name).__setitem__(position, value(w))


DATA = {
    "float": assign(lambda w: w.ring[20], "k", 0.7),
    "int": assign(lambda w: w.ring[20], "slices", 7),
    "string": assign(lambda w: w.ring[20], "mode", "a"),
    "array": assign(lambda w: w.ring[20], "offset", np.ones(2)),
    "element of an array": lambda w: w.ring[20].offset.fill(3),
    "shared object": assign(lambda w: w.steel, "stiffness", 9.0),
    "class attribute hidden": assign(lambda w: w.ring[22], "gain", 4.0),
    "like item": put("ring", 20, lambda w: Kick(3, w.steel)),
    "length of a ragged array": put("ragged", 20, lambda w: np.ones(31)),
    "closure": put("layers", 20, lambda w: scaling(0.1)),
    "field of a dataclass": assign(lambda w: w.springs[20], "k", 5.0),
}
STRUCTURE = {
    "class of an item": put("ring", 20, lambda w: Drift(3, w.steel)),
    "method of one item": assign(lambda w: w.ring[20], "track", lambda x, p: (p, x)),
    "type of a field": assign(lambda w: w.ring[20], "k", np.float32(0.5)),
    "new string": assign(lambda w: w.ring[20], "mode", "c"),
    "shape": assign(lambda w: w.ring[20], "offset", np.arange(3.0)),
    "dtype": assign(lambda w: w.ring[20], "offset", np.arange(2)),
    "no longer shared": assign(lambda w: w.ring[20], "material", Material(1.0)),
    "rank of a ragged array": put("ragged", 20, lambda w: np.ones((2, 2))),
    "other function": put("layers", 20, lambda w: np.cos),
    "order": lambda w: w.ring.reverse(),
    "length": lambda w: w.ring.pop(),
}


def test_new_data_gives_the_new_result_with_no_compilation(monkeypatch):
    compiled, w = wg.jit(everything), make()
    compiled(0.3, w)
    monkeypatch.setattr(driver, "compilation_of", None)
    for change in DATA.values():
        before = everything(0.3, w)
        change(w)
        assert everything(0.3, w) != before
        assert_alike(compiled(0.3, w), everything(0.3, w))


@pytest.mark.parametrize("change", _cases(STRUCTURE, ["class of an item", "method of one item"]))
def test_a_new_structure_gives_the_new_result(change):
    compiled, w = wg.jit(everything), make()
    compiled(0.3, w)
    STRUCTURE[change](w)
    assert_alike(compiled(0.3, w), everything(0.3, w))


def test_python_reads_the_columns_as_the_native_entry_does():
    """It does so for a GPU."""
    w = make()
    signature = stage(wg.jit(everything), (0.3, w), {}).signature
    sources = [each.source for each in signature.inputs if isinstance(each, sig.ArrayInput)]
    lists = {source.of.of for source in sources}
    found = {source: sig.resolve(source, everything, (0.3, w)) for source in sources}
    assert all(array.dtype == each.dtype for each in signature.inputs if (array := found.get(each.source)) is not None)
    assert {each.k for each in w.ring if each.is_magnet} <= set(np.concatenate(list(found.values()), axis=None))
    for name in STRUCTURE.keys() - {"length"}:
        STRUCTURE[name](w := make())
        assert any(sig.resolve(source, everything, (0.3, w)) is None for source in lists), name


def test_reading_keeps_no_references():
    compiled, w = wg.jit(everything), make()
    compiled(0.3, w)
    watched = w.ring[5], vars(w.ring[5]), w.ring[5].offset, w.ragged[5], w.steel
    before = list(map(sys.getrefcount, watched))
    for _ in range(3):
        compiled(0.3, w)
    assert list(map(sys.getrefcount, watched)) == before


@pytest.mark.thorough
def test_a_changed_class_gives_the_new_result(monkeypatch):
    compiled, w = wg.jit(everything), make()
    compiled(0.3, w)
    for name, value in (("gain", 2.0), ("track", lambda self, x, p: (x - self.k, p))):
        monkeypatch.setattr(Kick, name, value)
        assert_alike(compiled(0.3, w), everything(0.3, w))


@pytest.mark.parametrize("alias", ["array", thorough("object")])
def test_a_change_that_comes_to_reach_an_item_is_seen(alias):
    def program(x, w):
        w.state[:] = w.spare.length = x
        return sum(each.length * each.offset[0] for each in w.ring)

    compiled, worlds = wg.jit(program), (make(), make())
    for w in worlds:
        w.spare = Kick(1, w.steel)
    assert_same_call(compiled, program, 0.3, *worlds)
    for w in worlds:
        w.state, w.spare = (w.ring[20].offset, w.spare) if alias == "array" else (w.state, w.ring[20])
    assert_same_call(compiled, program, 0.7, *worlds)


def test_what_is_returned_of_an_item_is_the_callers_own():
    def program(w):
        for vector, record in zip(w.vectors, w.records, strict=True):
            last = vector, record
        return last, [each for each in w.ring if each.is_magnet]

    (vector, record), magnets = wg.jit(program)(w := make())
    assert vector is w.vectors[-1] and record is w.records[-1] and magnets[0] is w.ring[1]


@dataclasses.dataclass
class Model:
    scale: float
    springs: list


def energy(model, x):
    stretches = (spring.k * (x[spring.ends[0]] - spring.rest) ** 2 for spring in model.springs)
    return model.scale * np.sum(sum(stretches)) + model.springs[3].k ** 2


def descend(springs):
    slopes = wg.grad(lambda springs: sum(s.k**3 * s.rest[1] for s in springs))(springs)
    return [spring.k - 0.1 * slope.k for spring, slope in zip(springs, slopes, strict=True)], slopes[2].rest


def sines(items):
    return sum(np.sum(np.sin(item) * k) for k, item in enumerate(items))


GRADIENTS = {
    "dataclasses": (wg.value_and_grad(energy, (0, 1)), lambda w: (Model(2.0, w.springs), np.arange(5.0))),
    "ragged": (wg.grad(sines), lambda w: (w.ragged,)),
    "ragged matrices": (wg.grad(sines), lambda w: (tuple(w.blocks),)),
    "floats": (wg.grad(sines), lambda w: (w.floats,)),
    "one array many times": (wg.grad(sines), lambda w: (w.vectors[:1] * len(w.vectors),)),
    "named tuples": (wg.grad(lambda points: sum(x * y**2 for x, y in points)), lambda w: (w.points,)),
    "dicts": (wg.grad(lambda rows: sum(r["by"] ** len(r["kind"]) for r in rows)), lambda w: (w.records,)),
    "dict values": (wg.grad(lambda p: sines(p.values())), lambda w: (OrderedDict(zip(w.names, w.vectors)),)),  # noqa: B905
    "used inside": (wg.jit(descend), lambda w: (w.springs,)),
    "second order": (wg.grad(lambda a: sines(wg.grad(sines)(a))), lambda w: (w.vectors,)),
    "through a global": (wg.grad(lambda x, w: methods(x, w)[0]), lambda w: (0.3, w)),
    "mapped": (
        wg.vmap(wg.grad(lambda x, r: sum(e.track(x, x)[1] for e in r)), (0, None)),
        lambda w: (np.ones(3), w.ring),
    ),
    "in a deque": (wg.hessian(lambda x, q: sum(np.sin(x * e.length) for e in q)), lambda w: (0.3, deque(w.ring))),
}


@pytest.mark.parametrize("case", _cases(GRADIENTS, ["dataclasses"]))
def test_a_derivative_stays_a_loop_and_is_that_of_the_unrolled_code(case):
    function, arguments = GRADIENTS[case]
    assert inputs_of(function, *arguments(make(300))) < 100
    args = arguments(make(16))
    got = function(*args)
    with using(Thresholds(looped_items=1000)):
        unrolled = compilation_of(function, args, {}).executable().bind(function.target, None)
    assert_alike(got, unrolled(*args))


def test_a_write_that_may_reach_an_item_is_refused_as_in_a_short_list():
    with pytest.raises(wg.CompileError, match="whether a write reaches the caller's array"):
        wg.jit(writes_after_a_join)(0.3, make())


def test_a_list_too_long_to_unroll_is_refused_at_the_line_that_keeps_it_from_a_loop():
    with pytest.raises(wg.CompileError, match=r"(?s)changes an item of a long list.*4,?096.*each.length \+= x"):
        wg.jit(changes_a_field)(0.3, SimpleNamespace(ring=[Drift(k, None) for k in range(5000)]))


@pytest.mark.thorough
def test_a_mistake_in_a_loop_over_a_list_too_long_to_unroll_is_pythons():
    ring = [Drift(1, None) for _ in range(5000)]
    with pytest.raises(AttributeError, match="'Drift' object has no attribute 'k'"):
        wg.jit(lambda x: sum(each.k * x for each in ring))(0.3)


def test_a_list_that_a_cache_gives_is_divided_like_any_other():
    ring = functools.cache(lambda: make(300).ring)
    assert inputs_of(wg.jit(lambda x: sum(x * each.length for each in ring())), 0.3) < 10


def test_numpy_source_takes_a_long_list():
    module, floats = {}, make(12).floats
    exec(str(wg.grad(sines).source(floats)), module)
    assert_alike(module["grad_sines"](floats), wg.grad(sines)(floats))


class Phase(enum.Enum):
    EARLY = 1
    LATE = 2


def test_comprehension_over_logged_dicts_that_hold_a_choice():
    def logged(steps):
        history, phase, position = [], Phase.EARLY, 0.0
        for step in steps:
            position += step
            if position > 5.0:
                phase = Phase.LATE
            history.append({"position": position, "phase": phase})
        return np.mean([entry["position"] ** 2 for entry in history])

    for steps in (np.zeros(300), np.linspace(0.0, 1.0, 300)):
        assert wg.jit(logged)(steps) == pytest.approx(logged(steps))
