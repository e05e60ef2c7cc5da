"""JAX's side of each race, in the fastest form found for the job. Nothing else imports JAX."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from benchmarks import models

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_cpu_enable_async_dispatch", False)  # the faster setting for calls that block

leaves = jax.tree.leaves


def bind(function, arguments):
    """A call of the jitted function, with its inputs already on the device."""
    compiled, placed = jax.jit(function), jax.device_put(arguments)
    if isinstance(compiled(*placed), jax.Array):
        return lambda: compiled(*placed).block_until_ready()
    return lambda: jax.block_until_ready(compiled(*placed))


def gradient(model):
    return jax.grad(model(jnp))


def hessian(model):
    return jax.hessian(model(jnp))


def _by_columns(f):
    """Value and Jacobian, one column at a time. For the beamline this is several times as fast as `jax.jacfwd`."""

    def both(x):
        y, push = jax.linearize(f, x)
        return y, jnp.stack([push(column) for column in np.eye(x.size)], axis=1)

    return both


def _by_jacfwd(f):
    def both(x):
        jacobian, y = jax.jacfwd(lambda v: (f(v),) * 2, has_aux=True)(x)
        return y, jacobian

    return both


def beamline_jacobians(axis):
    return jax.vmap(_by_columns(models.beamline(jnp)), axis, axis)


def beamline_starts():
    """Newton's method, with no line search."""
    both = _by_columns(models.beamline(jnp))

    def solve(goal):
        def unfinished(state):
            return (jnp.max(jnp.abs(state[1] - goal)) > 1e-12) & (state[3] < 50)

        def step(state):
            z, y, jacobian, count = state
            z = z - jnp.linalg.solve(jacobian, y - goal)
            return z, *both(z), count + 1

        return lax.while_loop(unfinished, step, (jnp.zeros(6), *both(jnp.zeros(6)), 0))[0]

    return jax.vmap(solve)


def has_gpu():
    return jax.default_backend() == "gpu"


def penalised_gradient(by_columns):
    form = _by_columns if by_columns else _by_jacfwd

    def loss(params, x, y):
        fit, jacobian = jax.vmap(form(partial(models.mlp(jnp), params=params)))(x)
        return jnp.sum((fit - y) ** 2) + jnp.sum((0.01 * jacobian) ** 2)

    return jax.grad(loss)


def ode_gradient(h):
    """Scalar state and rematerialisation make this far faster in JAX than a direct port."""

    def add(u, scale, k):
        return u[0] + scale * k[0], u[1] + scale * k[1]

    def misfit(p, seen):
        slopes = partial(models.predator_prey, p=tuple(p))

        def step(u, row):
            k1 = slopes(u)
            k2 = slopes(add(u, h / 2, k1))
            k3 = slopes(add(u, h / 2, k2))
            k4 = slopes(add(u, h, k3))
            u = add(u, h / 6, add(add(k1, 1, k4), 2, add(k2, 1, k3)))
            return u, (u[0] - row[0]) ** 2 + (u[1] - row[1]) ** 2

        return jnp.sum(lax.scan(jax.checkpoint(step, prevent_cse=False), (1.0, 1.0), seen)[1])

    return jax.grad(misfit)


def decay_rates():
    import optimistix

    solver = optimistix.LevenbergMarquardt(rtol=1e-8, atol=1e-8)

    def rate(y):
        return optimistix.least_squares(models.decay(jnp), solver, models.DECAY_START, y, throw=False).value[1]

    return jax.vmap(jax.value_and_grad(rate))


def stencil_gradient(steps):
    def energy(kappa, u):
        def step(u, _):
            laplacian = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
            return u + jnp.pad(kappa * laplacian, 1), None

        return jnp.sum(lax.scan(step, u, length=steps)[0] ** 2)

    return jax.grad(energy)


def lstm_gradient():
    def loss(params, xs):
        def step(state, x):
            h, c = models.lstm_step(jnp)(params, *state, x)
            return (h, c), jnp.sum(h**2)

        start = jnp.zeros((xs.shape[1], len(params[1])))
        return jnp.sum(lax.scan(step, (start, start), xs)[1])

    return jax.grad(loss)


def volatility_gradient():
    def likelihood(p, returns):
        p = tuple(p)

        def step(variance, r):
            cost = jnp.log(variance) + r * r / variance
            return p[0] + jnp.where(r < 0, p[1], p[2]) * r * r + p[3] * variance, cost

        return jnp.sum(lax.scan(jax.checkpoint(step, prevent_cse=False), 1.0, returns)[1])

    return jax.grad(likelihood)


def diffrax_gradient(problem, tolerances, is_batched):
    import diffrax

    def loss(x):
        term = diffrax.ODETerm(lambda t, y, k: problem.rate(jnp, y, k))
        solver = diffrax.Kvaerno5() if problem.is_stiff else diffrax.Tsit5()
        span, start = (0.0, problem.times[-1], None), jnp.asarray(problem.start)
        saved, control = diffrax.SaveAt(ts=problem.times), diffrax.PIDController(**tolerances)
        solution = diffrax.diffeqsolve(
            term, solver, *span, start, jnp.exp(x), saveat=saved, stepsize_controller=control
        )
        return jnp.sum(solution.ys**2)

    return jax.vmap(jax.grad(loss)) if is_batched else jax.grad(loss)
