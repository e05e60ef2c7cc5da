"""Code in installed packages, which its user cannot edit, and the habits that such code has."""

import importlib
import inspect
import re
import sys
import textwrap
import typing

import numpy as np
import pytest
import scipy.linalg
import scipy.special
from differential import MATRIX, SIGNS, X, agrees, agrees_in_every_mode

import wengert as wg
from wengert.compiler import driver


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Gives a module with this source, from a folder of installed packages."""

    def module(source):
        folder = tmp_path / "site-packages"
        folder.mkdir()
        (folder / "published.py").write_text("import os\nimport numpy as np\n" + textwrap.dedent(source))
        monkeypatch.syspath_prepend(folder)
        return importlib.import_module("published")

    yield module
    del sys.modules["published"]


def test_a_rare_path_is_refused_only_when_it_is_taken(install):
    package = install("""
        def density(t):
            if t > 100:
                return os.times()[0] * t
            return t**2
    """)
    slope = wg.grad(lambda t: package.density(t))
    assert slope(3.0) == 6
    with pytest.raises(wg.CompileError, match="times is not supported") as raised:
        slope(200.0)
    assert "wg.overload" in raised.value.remedy and raised.value.sites[-1].function == "density"


SHAPES = """
    def state(t, verbose=False):
        if verbose:
            print("computing")
        if t > 0:
            return {"gas": t**2}
        return {"liquid": t, "solid": 2 * t}
"""


def test_sides_that_do_not_join_are_compiled_in_turn(install):
    package = install(SHAPES)
    slope = wg.grad(lambda t: sum(package.state(t).values()))
    assert [slope(t) for t in (2.0, -1.0, -2.0, 3.0)] == [4, 3, 3, 6]


def test_a_call_that_takes_both_sides_is_refused(install):
    package = install(SHAPES)
    with pytest.raises(wg.CompileError, match="takes both"):
        wg.vmap(lambda t: sum(package.state(t).values()))(X)


def test_a_call_that_has_printed_is_not_made_again(install, capsys):
    package = install(SHAPES)
    with pytest.raises(wg.CompileError, match="has printed"):
        wg.jit(lambda t: package.state(t, True))(-1.0)
    assert capsys.readouterr().out == "computing\n"


def test_a_wrong_guess_writes_nothing(install):
    package, counts = install(SHAPES), np.zeros(1)

    def count(t):
        counts[0] += 1
        return package.state(t)

    assert wg.jit(count)(-1.0) == {"liquid": -1, "solid": -2} and counts[0] == 1


def test_a_number_of_a_package_is_a_constant_until_it_changes(install):
    package = install("""
        SETTINGS = {"gain": 2.0}
        def amplified(x):
            return SETTINGS["gain"] * x
    """)
    compiled = wg.jit(package.amplified)
    for gain in (2.0, 3.0, 4.0, 5.0):
        package.SETTINGS["gain"] = gain
        assert compiled(1.0) == gain
    assert compiled.cache_info().compiles == 2


def test_every_unsupported_function_is_named_at_once():
    def helper(a):
        t, _ = scipy.linalg.schur(a)
        return np.sum(t)

    def program(a):
        y = helper(a)
        for k in range(20):
            y += np.sum(np.packbits(a > k))
        return y + np.busday_count(a, a)

    with pytest.raises(wg.CompileError) as raised:
        wg.grad(program)(MATRIX[:, :3])
    assert (
        re.findall(r"(\S+) is not supported in compiled code(?::| \()", raised.value.cause)[0] == "scipy.linalg.schur"
    )
    assert "numpy.packbits" in raised.value.cause and "numpy.busday_count" in raised.value.cause


@pytest.mark.parametrize("use", [lambda text: np.sin(text), lambda text: range(text), lambda text: [1, 2][text]])
def test_no_message_names_a_class_of_the_compiler(use):
    with pytest.raises(wg.CompileError) as raised:
        wg.jit(lambda x: use(f"{x}"))(1.0)
    assert "Deferred" not in str(raised.value)


Real = np.float32 | np.float64
Method = typing.Literal["fast", "exact"]
NAME = re.compile(r"([a-z]+)_(\d)")


def fit(x, tolerance=0.5, *, method="fast"):
    return x * tolerance


@agrees((X,))
def test_objects_with_no_numerical_part(x):
    parameters = inspect.signature(fit).parameters
    options = {name: value for name, value in {"tolerance": 2.0, "other": 1}.items() if name in parameters}
    found = NAME.match("order_2")
    facts = x.dtype.type in Real.__args__, typing.get_args(Method), parameters["method"].default, found.group(1)
    return fit(x, **options) ** int(found[2]), facts, inspect.getfullargspec(lambda a, b=1: a).args


def test_a_signature_does_not_go_stale(monkeypatch):
    default = wg.jit(lambda: inspect.signature(fit).parameters["tolerance"].default)
    assert default() == 0.5
    monkeypatch.setattr(fit, "__defaults__", (0.25,))
    assert default() == 0.25


@agrees((X,))
def test_arrays_of_objects(x):
    blank, table = np.array([[None] * 2]).T, np.empty((2, 2), dtype=object)
    table[0, 1], table[1][0] = x, "text"
    table.T[1, 1] = x[0]
    ragged = np.array([x[:2], x[:3]], dtype=object)
    return blank.shape, (blank == None).all(), table.tolist(), table[0, 1] is x, len(ragged[1])  # noqa: E711


@agrees((X,), (X[0],), (0.5,))
def test_duck_typing(x):
    try:
        x.name = "angle"
    except AttributeError:
        return x


@agrees(*SIGNS)
def test_masks_of_rank_zero_and_a_new_shape(x):
    y, z = np.array(x[0]), x * 2
    y[y > 0] = np.sqrt(y[y > 0])
    z.shape = 2, 3
    return y * np.require(z, float, ["C", "W"])[0] + x[x[1] > 0].sum()


@agrees((np.abs(X),), (X,), (np.abs(X),), (np.float32(-4),))
def test_emath_of_real_numbers(x):
    return np.emath.sqrt(x)


class Positive:
    def __set_name__(self, owner, name):
        self.name = f"_{name}"

    def __get__(self, instance, owner):
        return self if instance is None else getattr(instance, self.name)

    def __set__(self, instance, value):
        setattr(instance, self.name, abs(value))


class Countdown:
    left = Positive()

    def __new__(cls, start):
        return super().__new__(cls) if start is not None else None

    def __init__(self, start):
        self.left = start

    def __iter__(self):
        return self

    def __next__(self):
        if self.left < 1:
            raise StopIteration
        self.left -= 1
        return self.left


@agrees((-4.5,), (0.0,))
def test_descriptors_new_and_next(start):
    countdown, total = Countdown(start), 0.0
    first = next(countdown, 0.0)
    for left in countdown:
        total += left
    return first, total, Countdown(None)


class Metres(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, value):
        self.value = value

    def __array_ufunc__(self, ufunc, method, *inputs):
        return Metres(ufunc(*(x.value if isinstance(x, Metres) else x for x in inputs)))

    def __array_function__(self, function, types, args, kwargs):
        return Metres(function(args[0].value, **kwargs))


@agrees_in_every_mode((X,))
def test_an_object_answers_numpy_itself(x):
    return np.sum(np.sin(x * Metres(x) + 1), axis=0).value


class Signal(np.ndarray):
    def __new__(cls, samples, names):
        signal = np.asarray(samples).view(cls)
        signal.names = names
        return signal

    def __array_finalize__(self, parent):
        self.names = getattr(parent, "names", None)

    def __getitem__(self, key):
        return super().__getitem__(self.names.index(key) if isinstance(key, str) else key)

    def __rmul__(self, other):
        return Signal(-other * np.asarray(self), self.names)


@pytest.mark.thorough
@agrees_in_every_mode(*SIGNS)
def test_a_subclass_of_ndarray(x):
    signal = Signal(x[:3] * 1, ["a", "b", "c"])
    signal += 1
    if x[0] > 0:
        signal = np.sin(signal) - 1
    others = (x[3:] * signal)["b"] + len(signal[1:]) + sum(signal) + np.linalg.norm(signal) + signal.copy()["c"]
    return others + float(np.sum(signal**2)) + isinstance(signal.T, Signal) + np.asarray(signal)


@pytest.mark.thorough
def test_functions_that_numba_has_wrapped():
    numba = pytest.importorskip("numba")
    square, ramp = numba.njit(lambda x: x * x), numba.vectorize(lambda x: x if x > 0 else 0.0)
    assert wg.grad(lambda x: np.sum(ramp(square(x) - 1)))(X) == pytest.approx(2 * X * (np.abs(X) > 1))


COLD = """
    def mean_growth(rate):
        if rate == 0:
            return 1.0
        total = 0.0
        for k in tuple(range(1, 11)):
            total += np.exp(rate * k / 10) * np.cos(rate * k / 30)
        return total / 10 if rate < 5 else -rate
"""


@pytest.mark.thorough
@pytest.mark.parametrize("rates", [(0.0, 1.0, 6.0), (6.0, 0.0)])
def test_a_large_arm_that_the_first_call_skips_is_compiled_when_it_matters(install, rates, monkeypatch):
    monkeypatch.setattr("wengert.passes.tensor.cold_paths.WORTH_REHEARSING", 30)
    package = install(COLD)
    slope = wg.grad(lambda rate: package.mean_growth(rate))
    for rate in rates:
        expected = (package.mean_growth(rate + 1e-6) - package.mean_growth(rate - 1e-6)) / 2e-6
        assert slope(rate) == pytest.approx(expected, rel=1e-6)


class Bunch(dict):
    __setattr__ = dict.__setitem__

    def __getattr__(self, name):
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


class Options(dict):
    def __init__(self, scale):
        super().__init__(scale=scale)

    __getattr__ = dict.get


@agrees(*((x, Bunch(rate=2.0)) for (x,) in SIGNS))
def test_dicts_whose_items_are_attributes(x, given):
    result = Bunch(y=given.rate * x, names=list(map(str.upper, given)))
    if x[0] > 0:
        result.y = result.y * Options(3.0).scale
    given.seen = hasattr(result, "other"), Options(1.0).other
    return result


def test_only_the_entries_that_are_looked_up_in_a_large_dict_are_guarded(install):
    package = install("""
        MASSES = {f"element {k}": [2.0 * k] for k in range(5000)}
        def mass(name, x):
            return MASSES[name][0] * x if name in MASSES else MASSES.get(name, -1.0)
    """)
    compiled = wg.jit(package.mass)
    assert compiled("element 3", 2.0) == 12
    package.MASSES["other"] = [5.0]
    assert compiled("element 3", 1.0) == 6 and compiled.cache_info().compiles == 1
    assert compiled("new", 1.0) == -1
    package.MASSES.update({"new": [4.0], "element 3": [7.0]})
    assert (compiled("new", 1.0), compiled("element 3", 1.0)) == (4, 7)


def test_a_large_dict_may_still_be_gone_through_and_changed(install):
    package = install("""
        COUNTS = dict.fromkeys(range(30), 0)
        def count(k):
            before = COUNTS[k]
            COUNTS[k] += 1
            return before, COUNTS[k], sum(COUNTS.values()), len({**COUNTS})
    """)
    compiled = wg.jit(package.count)
    assert [compiled(3), compiled(3)] == [(0, 1, 1, 30), (1, 2, 2, 30)]


def skew_or_nothing(x):
    skew = np.outer(x, x[::-1]) - np.outer(x[::-1], x)
    return 0.0 if np.array_equal(skew, np.zeros((2, 2))) else skew[0, 1]


def root_by_halves(x):
    root, low = 1.0, 0.0
    for _ in range(50):
        root = (root + x[0] / root) / 2
        error = root * root - x[0]
        if error == 0:
            break
        if error < 0:
            low = root
    return root + 0 * low


@pytest.mark.parametrize(("program", "expected"), [(skew_or_nothing, [8, -2]), (root_by_halves, [0.25, 0])])
def test_a_tie_that_decides_nothing_compiles_no_search(program, expected, monkeypatch):
    compilations, build = [], driver.compilation_of
    monkeypatch.setattr(driver, "compilation_of", lambda *call: compilations.append(call) or build(*call))
    assert wg.grad(program)(np.array([4.0, 1.0])) == pytest.approx(expected)
    assert len(compilations) == 1


@pytest.mark.thorough
@pytest.mark.parametrize("general", ["os.times()[0] * rate", "np.array([rate, rate])"])
@pytest.mark.parametrize("shortcut", ["rate == 0", "abs(rate) < 1e-9"])
def test_a_shortcut_has_no_slope_without_the_general_case(install, general, shortcut):
    package = install(f"""
        def growth(rate):
            if {shortcut}:
                y = 0.0
            else:
                y = {general}
            return np.sum(y)
    """)
    assert wg.jit(package.growth)(0.0) == 0
    with pytest.raises(wg.CompileError, match="needs the general case"):
        wg.grad(package.growth)(0.0)


def test_a_mistake_on_the_wrong_side_of_a_guess_is_not_raised(install):
    package = install(SHAPES)
    assert wg.grad(lambda t: package.state(t)["solid"])(-1.0) == 2
