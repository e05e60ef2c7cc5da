"""The values and gradients of `kernels`, against the fastest of NumPy, Numba and JAX that can run each."""

import types
import warnings
from functools import partial

import numpy as np

import wengert as wg
from benchmarks import kernels
from benchmarks.loops import LEVEL
from benchmarks.measure import best_times, in_fresh_process
from benchmarks.report import conclude, duration, print_header, print_row


def _rewritten():
    """The kernels that JAX needs in another form, or runs faster in one."""
    import jax
    import jax.numpy as jnp
    from jax import lax

    def repeat(count, step, state):
        return lax.fori_loop(0, count, lambda _, state: step(state), state)

    def binned_charge(charges, positions):
        cells = jnp.floor(positions).astype(jnp.int64)
        share = positions - cells
        return jnp.zeros(1025).at[cells].add(charges * (1 - share)).at[cells + 1].add(charges * share)

    def seismic_waves(speed, u):
        def step(state):
            before, u = state
            around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
            return u, 2 * u - before + jnp.pad(speed * (around - 4 * u[1:-1, 1:-1]), 1)

        return repeat(40, step, (u, u))[1]

    def traffic(density):
        def step(density):
            left, right = jnp.roll(density, 1), jnp.roll(density, -1)
            return 0.5 * (left + right) - 0.2 * (right * (1 - right) - left * (1 - left))

        return repeat(200, step, density)

    def epidemic(contacts, infected):
        def step(state):
            susceptible, infected = state
            new = 0.01 * susceptible * (contacts @ infected)
            return susceptible - new, infected + new - 0.01 * infected

        return repeat(2000, step, (1 - infected, infected))[0]

    def hidden_markov(transitions, emissions):
        def step(alpha, emission):
            alpha = (alpha @ transitions) * emission
            return alpha / jnp.sum(alpha), jnp.sum(alpha)

        return jnp.sum(jnp.log(lax.scan(step, jnp.ones(len(transitions)), emissions)[1]))

    def renewal(weights, cases):
        def step(recent, case):
            births = case + weights @ recent
            return jnp.concatenate([births[None], recent[:-1]]), births

        return lax.scan(step, jnp.zeros(len(cases)), cases)[1]

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    return {f.__name__: f for f in (binned_charge, seismic_waves, traffic, epidemic, hidden_markov, renewal)}


def _by_jax(f, args):
    import jax

    compiled, placed = jax.jit(f), jax.device_put(args)
    return lambda: compiled(*placed).block_until_ready()


def _by_numba(f, args):
    import numba

    call = partial(numba.njit(f), *args)
    try:
        with warnings.catch_warnings(action="ignore"):
            call()
    except numba.TypingError:
        return {}
    return {"Numba": call}


def _race(ours, rivals):
    """Our time, the best rival's name, and the speed-up over it."""
    for call in rivals.values():
        np.testing.assert_allclose(ours(), expected := call(), rtol=1e-7, atol=1e-9 * np.max(np.abs(expected)))
    mine, *others = best_times(ours, *rivals.values(), rounds=3)
    best, name = min(zip(others, rivals, strict=True))
    return mine, name, best / mine


def race_kernel(f, args):
    import jax
    import jax.numpy as jnp

    theirs = _rewritten().get(f.__name__) or types.FunctionType(f.__code__, {"np": jnp})
    rivals = {"NumPy": partial(f, *args), "JAX": _by_jax(theirs, args), **_by_numba(f, args)}
    time, best, ratio = _race(partial(wg.jit(f), *args), rivals)
    slopes = {"JAX": _by_jax(jax.grad(lambda *args: jnp.sum(theirs(*args) ** 2)), args)}
    slope_time, _, slope_ratio = _race(partial(wg.grad(lambda *args: np.sum(f(*args) ** 2)), *args), slopes)
    print_row(f"`{f.__name__}`", duration(time), best, f"{ratio:.2f}x", duration(slope_time), f"{slope_ratio:.2f}x")
    return ratio, slope_ratio


def kernel_races():
    """Each has a process of its own. One loss that met all their shapes would be compiled with its lengths open."""
    print_header("Kernels", ["kernel", "value", "best rival", "speed-up", "gradient", "speed-up over JAX"])
    ratios = [in_fresh_process(race_kernel, f, args) for f, args in kernels.arguments().items()]
    return conclude(f"none below {LEVEL}x", np.min(ratios) >= LEVEL)
