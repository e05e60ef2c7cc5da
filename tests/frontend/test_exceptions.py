"""`try`, `except`, `else` and `finally`, held against Python."""

import math

import numpy as np
import pytest
from differential import LONG, MATRIX, SIGNS, X, agrees, agrees_in_every_mode, refused
from numpy.linalg import LinAlgError

import wengert as wg

INDICES = ((X, 0), (X, 4), (X, -9), (X, 6))


class DivergedError(ArithmeticError):
    def __init__(self, step, state):
        super().__init__(f"diverged at step {step}")
        self.step, self.state = step, state


def cholesky(a):
    low = np.zeros_like(a)
    for j in range(len(a)):
        pivot = a[j, j] - low[j, :j] @ low[j, :j]
        if not pivot > 0:
            raise LinAlgError("Matrix is not positive definite")
        low[j, j] = np.sqrt(pivot)
        low[j + 1 :, j] = (a[j + 1 :, j] - low[j + 1 :, :j] @ low[j, :j]) / low[j, j]
    return low


def positive(x):
    if x <= 0:
        raise ValueError(f"{x:.2f} is not positive")
    return x


@agrees_in_every_mode(*SIGNS)
def test_a_failed_factorisation_gives_a_penalty(x):
    try:
        low = cholesky(np.outer(x, x) + x[0] * np.eye(6))
    except LinAlgError:
        return 100.0 + x[1]
    return np.sum(np.log(np.diag(low)))


@agrees_in_every_mode(*SIGNS)
def test_retrying_with_more_jitter(x):
    jitter = 0.01
    for _ in range(20):
        try:
            low = cholesky(np.diag(x[:3]) + jitter * np.eye(3))
            break
        except LinAlgError:
            jitter *= 3
    else:
        raise RuntimeError("no jitter is enough")
    return low * jitter


@agrees_in_every_mode(*SIGNS)
def test_the_errors_of_linear_algebra(x):
    a = np.outer(x[:3], x[:3]) + x[0] * np.eye(3)
    try:
        return np.linalg.cholesky(a).sum()
    except Exception:
        try:
            return np.linalg.solve(a * (x[1] < 0), x[3:]).sum()
        except LinAlgError:
            return x[2] ** 2


@agrees(*SIGNS)
def test_retrying_without_end(x):
    tries = 0
    while True:
        try:
            return positive(x[1] + 0.5 * tries), tries
        except ValueError:
            tries += 1


@agrees_in_every_mode((LONG,), (-LONG,))
def test_each_element_on_its_own(x):
    out = np.zeros(len(x))
    for i in range(len(x)):
        try:
            out[i] = math.log(x[i])
        except ValueError:
            out[i] = x[i] ** 2
            continue
        out[i] += x[0]
    return out


@pytest.mark.filterwarnings("ignore:invalid value")
@agrees_in_every_mode(*SIGNS)
def test_nan_on_the_abandoned_path(x):
    try:
        root = np.sqrt(x[0] - 0.01)
        assert root > 0
    except AssertionError:
        root = x[1] ** 2
    return root


def fill(out, x, log):
    for i in range(len(x)):
        out[i] = 2 * x[i]
        log.append(x[i])
        positive(x[i] + 0.9)
        out[i] += 1


@agrees_in_every_mode((LONG,), (np.abs(LONG),))
def test_the_handler_sees_the_moment_of_the_raise(x):
    out, log, stage = np.zeros(len(x)), [], 0
    try:
        stage = 1
        fill(out, x, log)
        stage = 2
    except ValueError:
        out *= len(log)
    return out * stage + sum(log)


@agrees((X, 0, 1), (X, 9, 1), (X, 0, 0), (X, 1, 1), (X, 2, 3), (X, 3, 1), may_raise=True)
def test_matching(x, i, n):
    try:
        y = math.sqrt(x[i]) + 1 / n
        if n == 3:
            raise DivergedError(n, x)
        if i == 3:
            raise NotImplementedError("nothing catches this")
    except (TypeError, LookupError):
        return 1.0
    except ZeroDivisionError:
        return 2.0
    except ArithmeticError:
        return 3.0
    except ValueError:
        return 4.0
    return y


@agrees(*INDICES)
def test_showing_the_exception(x, i):
    try:
        y = positive(x[i])
    except Exception as error:
        print(error, repr(error), f"{type(error).__name__}: {error}", isinstance(error, IndexError))
        y = 0.0
    return y


@agrees(*SIGNS)
def test_attributes_and_arguments(x):
    try:
        for step in range(50):
            x = x * 1.3
            if x[0] > 5:
                raise DivergedError(step, x)
            if x[0] < -5:
                raise ValueError("low", x[1], step)
    except DivergedError as error:
        print(error, error.args)
        return error.state[2] + error.step
    except ValueError as error:
        return error.args[1] * error.args[2] * len(error.args[0])
    return 0.0


@agrees((X,))
def test_exceptions_at_compile_time(x):
    options, items = {"scale": 2.0}, iter([1])
    try:
        shift = options["shift"]
    except KeyError as error:
        print(error, error.args)
        shift = 0.5
    try:
        from math import no_such_function as f
    except ImportError:
        f = np.sin
    try:
        x = x + np.ones(4)
    except ValueError:
        x = x + 1
    try:
        next(items), next(items)
    except StopIteration:
        shift += 1
    return f(x) + shift


@agrees(*INDICES)
def test_a_compile_time_exception_on_a_run_time_path(x, i):
    try:
        return x[i] if i < 1 else {}["missing"]
    except KeyError:
        return 1.0
    except:  # noqa: E722
        return 2.0


@agrees(*INDICES, may_raise=True)
def test_nesting_and_raising_again(x, i):
    try:
        try:
            y = positive(x[i])
        except IndexError:
            print("inner")
            if i < 0:
                raise
            y = x[i]
        else:
            print("else")
            y = positive(y - 1)
    except ValueError as error:
        print("outer", error)
        y = -1.0
    return y


def test_what_is_raised_again_keeps_its_line_and_its_cause():
    @wg.jit
    def f(x, wraps):
        try:
            return positive(x)
        except ValueError as error:
            if wraps > 0:
                raise RuntimeError(f"failed: {error}") from error
            raise

    with pytest.raises(ValueError, match=r"(?s)-1.00 is not positive.*in positive\n    raise ValueError"):
        f(-1.0, 0)
    with pytest.raises(RuntimeError, match=r"failed: -2\.00 is not positive") as raised:
        f(-2.0, 1)
    assert repr(raised.value.__cause__) == "ValueError('-2.00 is not positive')"


@agrees(*((X, k) for k in range(7)), may_raise=True)
def test_finally_on_every_way_out(x, k):
    total, out = 0.0, np.zeros(2)
    for i in range(12):
        try:
            total += 1
            if i == k == 1:
                continue
            if i == k == 2:
                break
            if i == k == 3:
                return total, out
            if i == k and k > 3:
                total += x[2 * k - 3]
        finally:
            out[0] += total
            print(i, total)
            if i == k == 5:
                break  # noqa: B012
    return total, out


@agrees(*INDICES)
def test_finally_overrides_a_return(x, i):
    try:
        return x[i]
    finally:
        if i != 0:
            return -1.0  # noqa: B012


@agrees(*INDICES, may_raise=True)
def test_a_variable_that_the_raise_left_unbound(x, i):
    try:
        first = x[i]
        second = positive(first)
    except (IndexError, ValueError):
        second = first
    return second


def table(x, i):
    entries = {"a": x[i]}
    entries["b"] = x[i + 1]
    pieces = [x[:2]]
    pieces.append(np.ones((2, 2)) * x[i + 2])
    return entries["a"] + entries["b"] + sum(piece.sum() for piece in pieces)


@agrees(*INDICES)
def test_each_side_keeps_what_it_knows(x, i):
    found, mode, y = {}, "none", None
    try:
        found["y"] = table(x, i)
        mode, y = "table", x * 2
    except IndexError:
        found["y"] = 0.0
        return found, len(mode), x
    return found, len(mode), y


@agrees(*INDICES)
def test_inside_expressions(x, i):
    try:
        return (
            sum([x[i + k] if k % 2 else 1.0 for k in range(3)]) + (i > 0 and x[i + 2] > 0) + max(x[j] for j in (0, i))
        )
    except IndexError:
        return -1.0


class Counter:
    def __init__(self):
        self.calls = 0

    def __call__(self, x):
        self.calls += 1
        return positive(x)


@agrees(*SIGNS, (np.abs(X),))
def test_objects_and_closures(x):
    counter, last = Counter(), 0.0

    def visit(v):
        nonlocal last
        last = v
        return counter(v)

    try:
        for v in x:
            visit(v)
    except ValueError:
        return counter.calls, last
    return -counter.calls, last


recomputed = wg.checkpoint(lambda x: np.sin(positive(x[0]) * x))


@agrees_in_every_mode(*SIGNS)
def test_through_a_checkpoint(x):
    try:
        return recomputed(x)
    except ValueError:
        return x * x


def test_second_derivatives():
    def f(x):
        try:
            return math.log(x[0]) * x[1] ** 2
        except ValueError:
            return x[0] ** 3

    hessians = wg.vmap(wg.hessian(f))(np.array([[2.0, 3.0], [-2.0, 3.0]]))
    np.testing.assert_allclose(hessians, [[[-2.25, 3], [3, 2 * np.log(2)]], [[-12, 0], [0, 0]]])


def test_a_limit_of_compiled_code_is_not_caught():
    @wg.jit
    def f(n):
        try:
            return n * n * n
        except Exception:
            return 0

    with pytest.raises(OverflowError):
        f(2**30)


@refused("is not supported in compiled code", X)
def test_a_refusal_is_not_caught(x):
    try:
        return float(input()) * x
    except Exception:
        return x


def test_a_fault_of_the_compiler_is_neither_caught_nor_put_off(monkeypatch):
    @wg.jit
    def f(x):
        try:
            return x[1] if x.sum() > 0 else 0.0
        except Exception:
            return 0.0

    monkeypatch.setattr("wengert.dialects.indexing.Slice.fold", None)
    with pytest.raises(TypeError, match="not callable"):
        f(-X)


@refused("outside the transform", np.abs(MATRIX))
def test_out_of_a_transform(m):
    try:
        return wg.vmap(lambda row: positive(row[0]))(m)
    except ValueError:
        return m[:, 0]


@refused("text with run-time values", X, 9)
def test_searching_a_message_made_at_run_time(x, i):
    try:
        return x[i]
    except IndexError as error:
        return float("bounds" in str(error))


@refused("cannot catch a MemoryError", 3)
def test_memory_error(n):
    try:
        return np.zeros(n)
    except MemoryError:
        return None


def test_a_try_that_catches_nothing_here_costs_nothing():
    def plain(x, i):
        return x[i]

    def guarded(x, i):
        try:
            return x[i]
        except LinAlgError:
            return 0.0

    assert wg.jit(guarded).ir(X, 1).count("\n") == wg.jit(plain).ir(X, 1).count("\n")
