"""A number that was promoted where paths met still acts as the one that Python would have."""

import numpy as np
import pytest
from differential import LONG, X, agrees, agrees_in_every_mode, refused

import wengert as wg


@agrees_in_every_mode((X,), (-abs(X),), (LONG,), (-abs(LONG),))
def test_a_mean_of_nothing_divides_by_zero(x):
    total, count = 0, 0
    for value in x:
        if value > 0:
            total += value
            count += 1
    try:
        return 2 * total / count
    except ZeroDivisionError:
        return -1.0


@agrees((X, 0), (X, 3), may_raise=True)
def test_only_pythons_numbers_refuse_to_divide_by_zero(x, n):
    total = 0.0
    for i in range(n):
        total += x[i]
    return total / (n - n)


@agrees((X,), (-X,))
def test_isinstance_follows_the_path(x):
    clipped, flag, root = max(0, x[0]), x[0] > 0 and 1.5, 1j if x[0] > 0 else 1.0
    kinds = (int, float, bool, complex, np.floating, (int, float))
    return [[isinstance(y, kind) for kind in kinds] for y in (clipped, 2 * clipped, clipped / 2, root)], bool(flag)


@refused("the type of this number depends on", X)
def test_type_is_refused(x):
    return type(max(0, x[0])) is int


def ramp(x):
    return 0 if x < 0 else x


MAPS = [
    lambda x: np.vectorize(ramp)(x),
    lambda x: np.vectorize(lambda v: (v, 2 * ramp(v)))(x)[1],
    lambda x: np.apply_along_axis(lambda row: ramp(row[0]), 1, x[:, None]),
]


@pytest.mark.parametrize("mapped", MAPS)
def test_numpy_goes_by_the_type_of_the_first_result(mapped):
    def program(x):
        try:
            return mapped(x)
        except Exception:
            return x

    compiled = wg.jit(program)
    np.testing.assert_array_equal(compiled(X), program(X), strict=True)
    with pytest.raises(wg.CompileError, match="NumPy goes by the first"):
        compiled(-X)


@agrees((X,), (-X,))
def test_the_remedies(x):
    return np.vectorize(ramp, otypes=[float])(x), np.apply_along_axis(lambda r: max(0.0, r[0]), 1, x[:, None])


@agrees((X > 0,))
def test_a_square_of_booleans(mask):
    return mask**2


@agrees((X,), (-X,))
def test_whether_a_number_is_complex(x):
    return np.iscomplexobj(1j * x[0] if x[0] > 0 else x[0]), np.isrealobj(x), np.iscomplexobj([1j, x[0]])


@pytest.mark.parametrize("test", [np.iscomplexobj, lambda w: w.dtype == complex, lambda w: isinstance(w[0], complex)])
@pytest.mark.parametrize("find", [np.roots, lambda p: 2 * np.linalg.eigvals(np.diag(p)), lambda p: np.poly(p + 0j)])
def test_the_dtype_of_eigenvalues_is_numpys_or_is_refused(find, test):
    p = np.array([1.0, 3.0, 2.0])
    if test(find(p)):  # NumPy 2.5 gives complex eigenvalues too
        assert wg.jit(lambda p: test(find(p)))(p)
    else:
        with pytest.raises(wg.CompileError, match="imag != 0"):
            wg.jit(lambda p: test(find(p)))(p)


@agrees((np.array([1.0, 3.0, 2.0]),), (np.array([1.0, 0.0, 2.0]),))
def test_the_remedy_for_eigenvalues(p):
    return np.any(np.roots(p).imag != 0)


@pytest.mark.parametrize("make", [lambda v: np.array([v, 1]), lambda v: np.full(2, v)])
def test_a_write_that_numpy_would_truncate_is_an_error(make):
    def program(x, y):
        a = make(min(1, x))
        a[0] = y
        return a.tolist()

    compiled = wg.jit(program)
    assert [compiled(0.5, 0.25), compiled(2.0, 3.0)] == [program(0.5, 0.25), program(2.0, 3.0)]
    with pytest.raises(wg.CompileError, match="give the array a `dtype`"):
        compiled(2.0, 0.25)


@pytest.mark.parametrize(
    "program",
    [
        lambda x: min(x, 100) + 100,
        lambda x: np.array([min(x, 100), x]) * 2,
        lambda x: np.multiply(min(x, 100), 100),
        lambda x: -min(np.uint8(x), 100),
    ],
)
def test_a_python_int_never_wraps_as_a_narrow_one(program):
    compiled = wg.jit(program)
    with np.errstate(over="ignore"):
        assert np.array_equal(compiled(np.int8(90)), program(np.int8(90)))
    with pytest.raises(wg.CompileError, match="wraps around sooner"):
        compiled(np.int8(120))
