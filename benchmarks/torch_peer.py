"""PyTorch's side of each race on a GPU, by `torch.func` and without `torch.compile`. Nothing else imports PyTorch."""

import torch

from benchmarks import models

has_gpu = torch.cuda.is_available


def bind(function, arguments):
    """A call that waits for its results, with its inputs already on the device."""
    device, wait = ("cuda", torch.cuda.synchronize) if has_gpu() else ("cpu", torch.cpu.synchronize)
    placed = [torch.as_tensor(argument, device=device) for argument in arguments]

    def call():
        results = function(*placed)
        wait()
        return results

    return call


def leaves(results):
    return [result.cpu() for result in (results if isinstance(results, tuple) else [results])]


def beamline_jacobians(axis):
    track = models.beamline(torch)

    def both(z):
        jacobian, y = torch.func.jacfwd(lambda v: (track(v),) * 2, has_aux=True)(z)
        return y, jacobian

    return torch.vmap(both, axis, axis)


def beamline_starts():
    """`vmap` takes no loop of unknown length, so the whole batch steps until its slowest sample has converged."""
    both = beamline_jacobians(0)

    def solve(goals):
        z = torch.zeros_like(goals)
        for _ in range(50):
            y, jacobian = both(z)
            if (y - goals).abs().max() <= 1e-12:
                break
            z = z - torch.linalg.solve(jacobian, y - goals)
        return z

    return solve
