"""`custom_jvp`, `custom_vjp`, `checkpoint` and `check_grads`.

The rules here are wrong on purpose, with twice the true derivative, so that a result shows whether they were used.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import wengert as wg

X = np.array([0.3, -1.2, 0.8])


@wg.custom_jvp
def exp_forwards(x):
    return np.exp(x)


@exp_forwards.defjvp
def _(primals, tangents):
    y = exp_forwards(*primals)
    return y, 2 * y * tangents[0]


@wg.custom_vjp
def exp_backwards(x):
    return np.exp(x)


exp_backwards.defvjp(lambda x: (exp_backwards(x),) * 2, lambda y, dy: (2 * y * dy,))

each_rule = pytest.mark.parametrize("exp", [exp_forwards, exp_backwards], ids=["jvp", "vjp"])
each_mode = pytest.mark.parametrize("mode", [wg.jacfwd, wg.jacrev])


@each_rule
def test_without_a_derivative_it_is_the_function(exp):
    assert_array_equal(exp(X), np.exp(X))
    assert_allclose(wg.vmap(exp)(X), np.exp(X))


@each_rule
@each_mode
def test_the_rule_serves_every_order(exp, mode):
    assert_allclose(mode(exp)(X), np.diag(2 * np.exp(X)))
    assert_allclose(mode(wg.jacfwd(exp))(0.3), 4 * np.exp(0.3))
    assert_allclose(mode(wg.grad(wg.grad(exp)))(0.3), 8 * np.exp(0.3))
    assert_allclose(mode(lambda x: wg.value_and_grad(exp)(x)[0])(0.3), 2 * np.exp(0.3))


@each_rule
@each_mode
def test_inside_loops_branches_and_vmap(exp, mode):
    def f(x):
        total, iterations = 0.0, 0
        while iterations < 12:
            iterations += 1
            if x * iterations < 1:
                total += exp(x)
        return total

    counts = np.array([3, 12, 1])
    assert_allclose(wg.vmap(mode(f))(X), 2 * counts * np.exp(X))
    assert_allclose(mode(wg.vmap(f))(X), np.diag(2 * counts * np.exp(X)))
    assert_allclose(wg.vmap(mode(wg.grad(f)))(X), 4 * counts * np.exp(X))


@each_rule
@each_mode
def test_zero_tangents_and_run_time_lengths(exp, mode):
    assert_allclose(mode(lambda x: exp(0.0 * x) * x + exp(1.0))(X), np.eye(3))
    assert_allclose(mode(lambda x: exp(x[x > 0]).sum())(X), 2 * np.exp(X) * (X > 0))
    assert_allclose(mode(lambda x: exp(0.0 * x[x > 0]).sum() + x[0])(X), [1, 0, 0])


@each_rule
def test_linear_maps_that_leave_compiled_code(exp):
    assert_allclose(wg.vjp(exp, X)[1](X)[0], 2 * np.exp(X) * X)
    assert_allclose(wg.linearize(exp, X)[1](X), 2 * np.exp(X) * X)


@each_rule
@each_mode
def test_a_large_helper_used_with_and_without_a_derivative(exp, mode):
    assert_allclose(wg.jit(lambda x: 0 * (long(exp, x) + long(exp, 2 * x)) + mode(long, 1)(exp, x))(0.0), 60)


def long(exp, x):
    return sum([exp(x + k) / np.exp(k) for k in tuple(range(30))])


@each_mode
def test_pytrees_keywords_and_nondiff_argnums(mode):
    @wg.custom_vjp(nondiff_argnums=(0,))
    def backwards(g, p, count=2):
        return {"y": g(p["a"]) * p["b"] * count}

    backwards.defvjp(
        lambda g, p, count: (backwards(g, p, count), count),
        lambda g, count, dy: ({"a": g(dy["y"]) * count, "b": None}, None),
    )

    @wg.custom_jvp(nondiff_argnums=(1,))
    def forwards(x, factor, shift=1.0):
        return x + shift

    forwards.defjvp(lambda factor, primals, tangents: (sum(primals), factor * tangents[0] + tangents[1]))
    assert mode(lambda p: backwards(np.negative, p, count=3)["y"])({"a": 1.0, "b": 2.0}) == {"a": -3, "b": 0}
    assert mode(lambda x: forwards(x, 5.0) + forwards(1.0, 5.0, shift=x))(1.0) == 6


def test_a_backward_rule_need_not_be_linear():
    clipped = wg.custom_vjp(lambda x: x)
    clipped.defvjp(lambda x: (x, None), lambda _, dy: (np.clip(dy, -1, 1),))
    gradient = wg.grad(lambda x: np.sum(clipped(x) ** 2))
    assert_allclose(gradient(X), np.clip(2 * X, -1, 1))
    assert_allclose(wg.jacfwd(gradient)(X), np.diag([2, 0, 0]))
    with pytest.raises(wg.CompileError, match="linear"):
        wg.jvp(clipped, (X,), (X,))


def test_a_new_rule_replaces_the_old():
    f = wg.custom_jvp(lambda x: x)
    gradient = wg.grad(f)
    f.defjvp(lambda primals, tangents: (primals[0], 2 * tangents[0]))
    assert gradient(1.0) == 2
    f.defjvp(lambda primals, tangents: (primals[0], 3 * tangents[0]))
    assert gradient(1.0) == 3


def with_jvp(rule, function=np.sin):
    f = wg.custom_jvp(function)
    f.defjvp(rule)
    return f


def with_vjp(backward):
    f = wg.custom_vjp(np.sin)
    f.defvjp(lambda x: (np.sin(x), x), backward)
    return f


def captures(x):
    f = wg.custom_jvp(lambda y: x * y)
    f.defjvp(lambda p, t: (x * p[0], x * t[0]))
    return f(x)


@pytest.mark.parametrize(
    ("f", "error", "text"),
    [
        (wg.custom_jvp(np.sin), wg.CompileError, "no custom rule yet"),
        (with_jvp(lambda p, t: t[0]), TypeError, "must return a pair"),
        (with_jvp(lambda p, t: (p[0], t[0][:2])), ValueError, r"tangent should have shape \(3,\)"),
        (with_jvp(lambda p, t: (p[0], t[0] * t[0])), wg.CompileError, "linear in its tangents"),
        (with_jvp(lambda p, t: (p[0], np.sin(t[0]))), wg.CompileError, "linear in its tangents"),
        (with_jvp(lambda p, t: (p[0], t[0] + 1)), wg.CompileError, "linear in its tangents"),
        (with_jvp(lambda p, t: (p[0], t[0] if t[0][0] > 0 else -t[0])), wg.CompileError, "linear in its tangents"),
        (with_jvp(lambda p, t: (p[0], t[0] * (t[0] > 0))), wg.CompileError, "linear in its tangents"),
        (with_jvp(lambda p, t: (p[0], np.where(t[0] > 0, t[0], 0))), wg.CompileError, "linear in its tangents"),
        (with_vjp(lambda x, dy: dy), TypeError, "a tuple of 1 cotangents"),
        (with_vjp(lambda x, dy: (dy.sum(),)), ValueError, r"should have shape \(3,\), but has shape \(\)"),
        (captures, wg.CompileError, "captures a value that is being differentiated"),
    ],
)
def test_mistakes_are_explained(f, error, text):
    with pytest.raises(error, match=text):
        wg.jacrev(f)(X)


def test_a_forward_rule_may_use_any_linear_code():
    def rule(primals, tangents):
        (x,), (dx,) = primals, tangents
        dy, total = np.zeros(len(x)), 0.0
        for i in range(len(x)):
            total = total + dx[i] / 2 if x[i] > 0 else total - dx[i]
            dy[i] = total
        return np.sin(x), dy - np.mean(dx)

    f, x = with_jvp(rule), np.sin(np.arange(20.0))
    assert_allclose(wg.jacrev(f)(x), np.tri(20) * np.where(x > 0, 0.5, -1) - 1 / 20)


def step(x, w):
    for _ in range(10):
        x = np.sin(x * w) + 0.1 * x[::-1]
    return x if x[0] > 0 else -x


@pytest.mark.parametrize("size", [3, 100])
def test_checkpoint_changes_no_derivative(size):
    def simulate(x, w, advance):
        for _ in range(9):
            x = advance(x, w)
        return x @ x

    x, w, saved = np.linspace(0.1, 1, size), np.linspace(1, 1.2, size), wg.checkpoint(step)
    assert_array_equal(saved(x, w), step(x, w))
    assert_allclose(wg.grad(simulate, (0, 1))(x, w, saved), wg.grad(simulate, (0, 1))(x, w, step), atol=1e-12)
    assert_allclose(wg.hessian(simulate, 1)(x, w, saved), wg.hessian(simulate, 1)(x, w, step), atol=1e-10)


def test_checkpoint_computes_again_but_prints_once(capsys):
    @wg.checkpoint
    def f(x):
        print("ran")
        return np.sum(np.sin(np.exp(x)))

    x, both = np.linspace(0, 1, 100), wg.value_and_grad(f)
    assert both.ir(x).count("wg.exp(") == 2
    assert_allclose(both(x)[1], np.cos(np.exp(x)) * np.exp(x))
    assert_allclose(wg.vjp(f, x)[1](1.0)[0], np.cos(np.exp(x)) * np.exp(x))
    assert capsys.readouterr().out == "ran\n" * 2


@each_rule
def test_checkpoint_around_a_rule_under_vmap(exp):
    f = wg.vmap(wg.checkpoint(lambda x: wg.checkpoint(exp)(x) * x))
    assert_allclose(wg.grad(lambda x: f(x).sum())(X), np.exp(X) * (1 + 2 * X))


def test_check_grads_accepts_right_derivatives():
    wg.check_grads(lambda p, n: (np.sin(p["x"]) * p["c"] ** n, n), ({"x": X, "c": 1.5}, 2), order=2)
    wg.check_grads(np.tanh, (X.astype(np.float32),))


@each_rule
@pytest.mark.parametrize(("mode", "name"), [("fwd", "forward"), ("rev", "reverse")])
def test_check_grads_names_the_mode_that_is_wrong(exp, mode, name):
    with pytest.raises(AssertionError, match=f"{name} mode disagrees"):
        wg.check_grads(exp, (X,), modes=[mode])


def test_check_grads_finds_a_wrong_second_derivative():
    f = with_jvp(lambda p, t: (np.sin(p[0]), wg.stop_gradient(np.cos(p[0])) * t[0]))
    wg.check_grads(f, (X,))
    with pytest.raises(AssertionError, match="forward over forward mode disagrees"):
        wg.check_grads(f, (X,), order=2)


def test_a_write_through_a_result_that_is_the_argument_is_refused():
    same = with_jvp(lambda p, t: (p[0], t[0]), lambda x: x)

    def f(x):
        same(x)[0] = 3
        return x.sum()

    with pytest.raises(wg.CompileError, match="share memory"):
        wg.grad(f)(X)


def test_a_zero_tangent_stays_zero_through_a_rule_in_both_modes():
    @wg.custom_jvp
    def roots(x):
        return np.sqrt(x)

    @roots.defjvp
    def _(primals, tangents):
        (x,), (dx,) = primals, tangents
        slope = 0.5 / np.sqrt(x)
        return roots(x), (dx * slope + dx / (2 * np.sqrt(x)) + np.diag(slope) @ dx) / 3

    for mode in (wg.jacfwd, wg.jacrev):
        np.testing.assert_allclose(mode(roots)(np.array([0.0, 4.0])), [[np.inf, 0], [0, 0.25]])


def _cut_in_a_branch(x, dx):
    head = dx[:-1] if x[0] > 1 else dx[:1]
    return np.concatenate([head, dx[len(head) :]])


def _grown_in_a_loop(x, dx):
    return np.array([1.0 * slope for slope in dx])


def _shortened_in_a_loop(x, dx):
    both = np.concatenate([dx, dx])
    while len(both) > len(x):
        both = both[:-1]
    return both


@pytest.mark.parametrize("unchanged", [_cut_in_a_branch, _grown_in_a_loop, _shortened_in_a_loop])
def test_a_rule_may_ask_for_the_length_of_a_tangent_that_it_has_resized(unchanged):
    same = with_jvp(lambda p, t: (p[0] + 0, 2 * unchanged(p[0], t[0])), lambda x: x + 0)
    gradient = wg.grad(lambda x: np.sum(np.sin(same(x[x > 0]))))
    for x in (X, 5 * X):
        assert_allclose(gradient(x), np.where(x > 0, 2 * np.cos(x), 0))
