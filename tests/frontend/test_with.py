"""`with`, for classes, generators, and the settings of NumPy and of `warnings`."""

import contextlib
import warnings

import numpy as np
from differential import LONG, SIGNS, X, agrees, agrees_in_every_mode, refused

import wengert as wg

SCALE = 1.0


class scaled(contextlib.ContextDecorator):
    def __init__(self, scale):
        self.scale = scale

    def __enter__(self):
        global SCALE
        self.before, SCALE = SCALE, self.scale
        return self

    def __exit__(self, *_):
        global SCALE
        SCALE = self.before


@contextlib.contextmanager
def noted(notes):
    notes[0] += 1
    try:
        yield notes
    except KeyError:
        notes[1] += 1
    else:
        notes[2] += 1
    finally:
        notes[3] += 1


@scaled(3.0)
def tripled(x):
    return SCALE * x


@agrees_in_every_mode(*SIGNS)
def test_a_global_is_set_and_restored(x):
    with scaled(x[0]) as outer, scaled(2 * SCALE):
        if x[1] > 0:
            return SCALE * x
        y = outer.scale * x
    return y * SCALE


@agrees((X,))
def test_a_manager_as_a_decorator(x):
    return tripled(x), SCALE


@agrees((LONG,), (-LONG,), (0 * LONG,))
def test_each_way_out_of_a_generator(x):
    notes, total = np.zeros(4), 0.0
    for v in x:
        with noted(notes):
            if v > 0.99:
                return total, notes
            if v < -0.99:
                break
            if v > 0.5:
                continue
            if v < -0.5:
                raise KeyError(v)
            total += v
        total *= 0.9
    return -total, notes


@agrees(*((x, np.zeros(4)) for (x,) in SIGNS), may_raise=True)
def test_an_exception_passes_through_the_exit(x, notes):
    with noted(notes):
        if x[0] > 0:
            raise ValueError(x[0])


@agrees((X, 2), (X, 9))
def test_suppress(x, k):
    y = 0.0
    with contextlib.suppress(IndexError), contextlib.nullcontext(2.0) as factor:
        y = factor * x[k]
    return y


@agrees(*SIGNS)
def test_the_exit_sees_the_variables_of_a_path_that_returns(x):
    seen, y = np.zeros(1), 1.0

    @contextlib.contextmanager
    def watching():
        yield
        seen[0] = y

    with watching():
        y = 2.0
        if x[0] > 0:
            return seen
        y = 3.0
    return seen


@agrees((X,), may_raise=True)
def test_no_manager(x):
    with x:
        return 1


@refused("`yield` inside this `with`", X)
def test_a_generator_yields_inside(x):
    def items():
        with scaled(2.0):
            yield SCALE

    return sum(items())


@np.errstate(divide="raise")
def inverse(x):
    return 1 / x


@agrees((X,), (0 * X,), may_raise=True)
def test_errstate_as_a_decorator(x):
    return inverse(x)


@agrees((X,), (0 * X,))
def test_seterr_is_set_and_restored(x):
    before = np.seterr(divide="raise")
    try:
        y = 1 / x
    except FloatingPointError:
        y = x
    finally:
        np.seterr(**before)
    with np.errstate(over="ignore"):
        np.seterr(under="print")
        inside = np.geterr()
    return y, 1 / x, inside, np.geterr()


def test_seterr_outlasts_a_jit_and_not_a_derivative():
    def strict(x):
        np.seterr(over="raise")
        return x

    with np.errstate(over="warn"):
        wg.grad(strict)(1.0)
        assert np.geterr()["over"] == "warn"
        wg.jit(strict)(1.0)
        assert np.geterr()["over"] == "raise"


def test_filters_hold_inside_catch_warnings():
    @wg.jit
    def noisy(x):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)
            warnings.warn("hidden", RuntimeWarning, stacklevel=1)
            warnings.warn(f"shown {x}", stacklevel=1)
        warnings.warn("after", RuntimeWarning, stacklevel=1)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        noisy(1.0)
    assert [str(warning.message) for warning in caught] == ["shown 1.0", "after"]


@agrees((1.0,), (-1.0,), (5.0,))
def test_warnings_are_made_errors(x):
    with warnings.catch_warnings(record=True), np.errstate(all="warn"):
        warnings.simplefilter("error")
        try:
            if x > 2:
                warnings.warn("large", stacklevel=1)
            return np.log(x) + (np.float64(1) / 0 if x < 0 else 0)
        except RuntimeWarning:
            return -1.0
        except UserWarning as warning:
            return len(warning.args)


@refused("none of NumPy's warnings", X)
def test_warnings_are_not_recorded(x):
    with warnings.catch_warnings(record=True) as caught:
        return len(caught)
