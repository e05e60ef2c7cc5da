"""Compiled code draws NumPy's numbers, bit for bit, and leaves its generators as NumPy would."""

import copy
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import define, table, thorough
from scipy import stats

import wengert as wg
from wengert.compiler import trees

default_rng = np.random.default_rng
V = np.array([0.5, 1.5, 2.5])
M = np.array([[2, 0.3, 0], [0.3, 1, 0.1], [0, 0.1, 3]])

COMMON = table("""
    r.random(), r.normal(v, x, (2, 3)), r.uniform(-x, v), r.standard_normal(1300), r.lognormal(v, x), r.exponential(x)
    r.gamma(v, x), r.laplace(v, x), r.logistic(x), r.gumbel(v), r.rayleigh(v), r.standard_normal(()), r.normal(x, 0)
    r.standard_exponential(2), r.standard_gamma(x, 3), r.standard_cauchy(), r.standard_t(3, 2), r.beta(v, 2)
    r.chisquare(3), r.f(v, 3), r.pareto(v), r.power(v), r.weibull(v), r.vonmises(v, 2), r.wald(v, 2)
    r.poisson(v * 30), r.poisson(), r.binomial(n, 0.3), r.binomial([10, 1000, 0], v / 4), r.geometric(v / 4)
    r.noncentral_chisquare(v, 2), r.noncentral_f(2, 3, v), r.negative_binomial(3, 0.4), r.hypergeometric(5, 6, n, 2)
    r.logseries(0.5), r.zipf(v + 1), r.triangular(0, v, 9), r.dirichlet(v, (2, 2)), r.multinomial(n, v / v.sum(), 2)
    r.choice(n), r.choice(v), r.choice(v, 5, p=v / v.sum()), r.choice(9, 4, False), r.choice([1, 2, 3], (2, 2))
    r.permutation(n), r.permutation(m), r.permutation(0), r.shuffle(a := v.copy()), a, r.shuffle(b := [1.0, x, 3.0]), b
    r.normal(size=r.poisson(4)), r.permutation(r.poisson(9)), r.random((0, 3)), r.choice(0, 0)
    r.choice(v, 2, False, v / v.sum())
    stats.norm.rvs(v, x, random_state=r), stats.gamma(v, scale=x).rvs((2, 3), r), stats.poisson.rvs(x, random_state=r)
    stats.t.rvs(3, 0, 1, 2, random_state=r), stats.uniform.rvs(x, 0, random_state=r), stats.expon.rvs(random_state=r)
    [each.rvs(random_state=r) for each in (stats.halfnorm(), stats.logistic(), stats.laplace(), stats.chi2(v))]
    [each.rvs(4, r) for each in (stats.beta(x, 2), stats.bernoulli(x), stats.binom(n, x), stats.nbinom(n, x))]
""")
MODERN = table("""
    r.integers(n), r.integers(-3, n, 3), r.integers(2**63), r.integers(0, [1, 5, 2**40], endpoint=True), r.random()
    r.integers(9, dtype=np.int32), r.integers(0, 256, 5, np.uint8), r.integers(2, size=3, dtype=bool)
    r.random(3, np.float32), r.standard_normal(dtype="f"), r.standard_gamma(2, 3, np.float32), r.random(out=v.copy())
    r.standard_exponential(3, method="inv"), r.multivariate_hypergeometric([3, 4, 5], n), r.multinomial([3, 4], v / 4.5)
    r.permuted(m), r.permuted(m, axis=0), r.permutation(m, 1), r.choice(m, 2, axis=1), r.choice(m)
    copy.copy(r).random(2), copy.deepcopy(r).random(), r.random(), r.integers(0, size=0)
    (s := r.bit_generator.state) and r.random(), setattr(r.bit_generator, "state", s), r.random()
    np.random.default_rng(n).random(), np.random.default_rng([n, 2**100]).normal(), np.random.default_rng(r).random()
    np.random.Generator(np.random.MT19937(n)).random(), [c.random() for c in np.random.default_rng(n).spawn(2)]
    np.random.default_rng(np.random.SeedSequence(n).spawn(2)[1]).random(), isinstance(r, np.random.Generator)
""")
LEGACY = table("""
    r.rand(), r.rand(2, 3), r.randn(), r.randn(2), r.randint(n), r.randint(1, 2), r.randint(-5, 2**40, 3)
    r.standard_gamma([[0], [0.01], [0.7], [1], [1.01], [30]], (6, 2000)), r.randint(0, 1000, 2000)
    r.randint(0, 9, 3, np.int8), r.random_sample(2), r.seed(n), r.randn(), copy.deepcopy(r).randn()
    np.random.RandomState([n, 1]).randn(), np.random.RandomState(n).rand()
    np.random.seed(n), np.random.randn(3), np.random.normal(x), np.random.ranf(), stats.norm.rvs(), np.random.randint(9)
""")
GENERATORS = {
    "legacy": np.random.RandomState,
    "legacy_pcg": lambda seed: np.random.RandomState(np.random.PCG64(seed)),
    **{
        kind: lambda seed, kind=kind: np.random.Generator(getattr(np.random, kind)(seed))
        for kind in ("PCG64", "MT19937", "PCG64DXSM", "Philox", "SFC64")
    },
}


def cases():
    yield from (("PCG64", COMMON[0]), ("PCG64", MODERN[0]), ("legacy", COMMON[0]), ("legacy", LEGACY[-1]))
    yield from (("Philox", COMMON[0]), ("PCG64", COMMON[7]), ("PCG64", COMMON[8]), ("PCG64", COMMON[4]))
    yield from (thorough(kind, row) for kind in ("PCG64", "MT19937", "Philox") for row in COMMON + MODERN)
    yield from (thorough("legacy", row) for row in COMMON + LEGACY)
    yield from (thorough(kind, COMMON[0]) for kind in GENERATORS)


def assert_identical(got, expected):
    for ours, theirs in zip(trees.flatten(got)[0], trees.flatten(expected)[0], strict=True):
        assert type(ours) is type(theirs)
        assert_array_equal(ours, theirs, strict=True)


def function_of(row):
    function = define(f"def program(r, x, v, m, n):\n    return {row}\n")
    function.__globals__.update(copy=copy, stats=stats)
    return function


@pytest.mark.parametrize(("kind", "row"), list(cases()))
def test_streams(kind, row, hurried):
    plain = function_of(row)
    compiled = wg.jit(plain)
    for seed in (1, 2):
        ours, theirs = GENERATORS[kind](seed), GENERATORS[kind](seed)
        for _ in range(2):
            assert_identical(compiled(ours, 0.7, V, M, 6), plain(theirs, 0.7, V, M, 6))
            assert ours.standard_normal() == theirs.standard_normal()
    assert compiled.cache_info().compiles == 1


PATHWISE = table("""
    r.normal(v, x * v), r.uniform(-x, x * v), r.lognormal(x, x * v), r.gamma(v, x), r.choice(x * v, 3, p=v / 4.5)
    r.laplace(x, x * v), r.logistic(x, x * v), r.gumbel(x, x * v), r.rayleigh(x * v), r.exponential(x * v)
    r.multivariate_normal(x * v, m + x * np.outer(v, v)), r.permutation(x * v), r.normal(0, (x - 0.7) ** 2, 3)
    stats.lognorm.rvs(x * v, x, x, random_state=r), stats.weibull_min.rvs(x * v, random_state=r)
    stats.invgamma.rvs(x * v, random_state=r), stats.cauchy.rvs(v, x, random_state=r)
    stats.multivariate_normal(x * v, x * m).rvs(random_state=r), stats.norm.rvs(v, x, random_state=r)
""")


@pytest.mark.parametrize(
    ("kind", "row"),
    [("PCG64", PATHWISE[0]), *(thorough(kind, row) for kind in ("PCG64", "legacy") for row in PATHWISE)],
)
def test_pathwise_derivatives(kind, row):
    plain, make = function_of(row), GENERATORS[kind]
    up, down = (np.array(plain(make(0), 0.7 + step, V, M, 6)) for step in (1e-6, -1e-6))
    slopes = wg.jacobian(lambda x, r: np.array(plain(r, x, V, M, 6)))(0.7, make(0))
    assert_allclose(slopes, (up - down) / 2e-6, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize(
    "row", ["r.poisson(x)", "r.gamma(x)", thorough("r.binomial(n, x)"), thorough("r.dirichlet(x * v)")]
)
def test_other_derivatives_are_refused(row):
    plain = function_of(row)
    with pytest.raises(wg.CompileError, match=r"(?s)have no derivative by `\w+`.*stop_gradient"):
        wg.grad(lambda x, r: x * np.sum(plain(r, x, V, M, 6)))(0.7, default_rng(0))
    held = wg.grad(lambda x, r: x * np.sum(plain(r, wg.stop_gradient(x), V, M, 6)))(0.7, default_rng(0))
    assert held == np.sum(plain(default_rng(0), 0.7, V, M, 6))


@pytest.mark.parametrize(
    "row",
    [
        "r.random(), r.normal(0, -x)",
        *map(thorough, ("r.integers(n, n)", "r.random(-n)", "r.normal(v, 1, 2)", "r.poisson(-x)", "r.uniform(v, 0)")),
        *map(thorough, ("r.choice(3, p=v)", "r.zipf(x)", "np.random.default_rng(-n).random()")),
    ],
)
def test_bad_parameters_raise_after_the_earlier_draws(row):
    ours, theirs = default_rng(0), default_rng(0)
    for function, generator in ((function_of(row), theirs), (wg.jit(function_of(row)), ours)):
        with pytest.raises(ValueError):
            function(generator, 0.7, V, M, 6)
    assert ours.random() == theirs.random()


def walk(x, rng):
    for _ in range(rng.integers(3, 9)):
        x = np.sin(x) + rng.normal(0, 0.1, 3) if rng.random() < 0.7 else x * rng.uniform(0.5, 1.5)
    return x


def length(x, rng):
    return np.sum(walk(x, rng) ** 2)


def checkpointed(x, rng):
    return np.sum(wg.checkpoint(walk)(x, rng) ** 2)


def singular(x, rng):
    r = np.linalg.norm(x - V)
    return length(x, rng) * (np.sin(r) / r if r > 0 else 1.0)


def differences(f, x):
    steps = 1e-5 * np.eye(3)
    return np.stack([(f(x + h, default_rng(5)) - f(x - h, default_rng(5))) / 2e-5 for h in steps], -1)


@pytest.mark.parametrize(
    ("transform", "f"),
    [
        (wg.grad, checkpointed),
        (lambda f: lambda x, rng: wg.batched_jacobian(f, in_axes=(None,), chunk=2)(x[None], rng)[0], walk),
        thorough(wg.grad, singular),
        thorough(wg.jacrev, walk),
        thorough(wg.jacfwd, walk),
        thorough(lambda f: lambda x, rng: wg.sparse_jacobian(f)(x, rng).toarray(), walk),
        thorough(lambda f: lambda x, rng: wg.vjp(lambda y: f(y, rng), x)[1](1.0)[0], length),
    ],
)
def test_a_derivative_sees_one_set_of_numbers_and_advances_the_generator_once(transform, f):
    ours, theirs = default_rng(5), default_rng(5)
    assert_allclose(transform(f)(V, ours), differences(f, V), atol=1e-7)
    f(V, theirs)
    assert ours.bit_generator.state == theirs.bit_generator.state


@pytest.mark.thorough
def test_gradients_in_a_loop_get_new_numbers():
    def descend(x, seed, grad=wg.grad):
        rng = default_rng(seed)
        for _ in range(50):
            x = x - 0.1 * grad(length)(x, rng) + wg.hessian(length)(x, rng)[0] / 100
        return x, rng.random()

    assert_allclose(*(np.append(*each(V, 3)) for each in (wg.jit(descend), descend)))


def test_samples_that_share_a_generator_draw_in_turn():
    ours, theirs, xs = default_rng(0), default_rng(0), np.arange(12.0).reshape(2, 2, 3)
    found = wg.vmap(wg.vmap(walk, in_axes=(0, None)), in_axes=(0, None))(xs, ours)
    assert_allclose(found, [[walk(x, theirs) for x in rows] for rows in xs])
    assert ours.random() == theirs.random()


@pytest.mark.thorough
def test_samples_seed_their_own_generators():
    slopes = wg.vmap(wg.grad(lambda x, seed: length(x, default_rng(seed))), in_axes=(None, 0))(V, np.array([4, 5]))
    assert_allclose(slopes[1], differences(length, V), atol=1e-7)


def test_what_would_repeat_numbers_is_refused():
    rng = default_rng(0)
    with pytest.raises(wg.CompileError, match="draws from a random generator"):
        wg.batched_jacobian(lambda x: x * rng.random(x.shape), vectorized=True)(M)

    def meddle(x):
        thread = threading.Thread(target=rng.random)
        thread.start(), thread.join()
        return x

    with pytest.raises(RuntimeError, match="another thread"):
        wg.jit(lambda x: wg.callback(meddle)(x) + rng.random())(1.0)


@pytest.mark.thorough
def test_dask_refuses_a_shared_generator():
    chunked, rng = pytest.importorskip("dask.array").ones(4, chunks=2), default_rng(0)
    with pytest.raises(ValueError, match="array of seeds"):
        wg.vmap(lambda x: x * rng.random())(chunked)


def test_generators_that_share_their_state_stay_one():
    class Model:
        def __init__(self, rng):
            self.draw = rng.normal

    def pair(model, rng):
        return model.draw(), rng.normal(), model.draw()

    def arguments(share):
        first = default_rng(0)
        return Model(first), share(first)

    compiled = wg.jit(pair)
    for share in (lambda r: default_rng(1), lambda r: r, lambda r: np.random.Generator(r.bit_generator)):
        assert compiled(*arguments(share)) == pair(*arguments(share))


@pytest.mark.thorough
def test_a_choice_among_strings():
    def steps(rng):
        return np.array([rng.choice(["up", "down"], p=[0.3, 0.7]) == "up" for _ in range(50)])

    assert_array_equal(wg.jit(steps)(default_rng(0)), steps(default_rng(0)))


def test_a_generator_that_is_made_inside_goes_on_outside():
    class Environment:
        def reset(self, seed):
            self.rng, legacy = default_rng(seed), np.random.RandomState(seed)
            return self.rng, legacy, self.rng.integers(9) + legacy.randn()

    def afterwards(compile):
        environment = Environment()
        rng, legacy, first = compile(environment.reset)(3)
        return first, rng is environment.rng, rng.integers(9), rng.spawn(1)[0].random(), legacy.randn()

    assert afterwards(wg.jit) == afterwards(lambda f: f)


def test_a_generator_with_no_seed_is_new_each_time():
    compiled = wg.jit(lambda n: np.array([default_rng().random() for _ in range(n)]))
    assert len({*compiled(3), *compiled(3)}) == 6


def test_a_seed_is_specialised_on_only_if_a_draw_is_needed_at_compile_time():
    def chosen(x, seed):
        return {0: np.floor, 1: np.ceil}[default_rng(seed).integers(2)](x)

    assert [wg.jit(chosen)(0.5, seed) for seed in (0, 1)] == [chosen(0.5, seed) for seed in (0, 1)] == [1, 0]


def test_numpy_source_draws_the_same_numbers():
    def seeded(x, seed):
        return length(x, default_rng(seed))

    module = {}
    exec(wg.grad(seeded).source(V, 0), module)
    assert_allclose(module["grad_seeded"](V, 5), differences(length, V), atol=1e-7)
    with pytest.raises(wg.CompileError, match="a seed in place of a random generator"):
        wg.jit(length).source(V, default_rng(0))
