"""Pyro: the kernels `HMC` and `NUTS`."""

from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from hmc_conformance.adapters._library import importing, installed

with importing("pyro", "pyro-ppl"):
    import torch
    from pyro.infer import HMC, NUTS
    from pyro.ops.integrator import velocity_verlet

    from hmc_conformance.bridges.torch import potential, seeded


def kernel_at(nuts: bool, dtype: Any, problem: Any, start: Any) -> Any:
    # L is floored, even when given as `num_steps`, so the path has half a step to spare.
    length = (problem.num_steps + 0.5) * problem.step_size
    energy = potential(problem)
    kernel = (NUTS if nuts else partial(HMC, trajectory_length=length))(
        potential_fn=lambda sites: energy(sites["q"]),
        step_size=problem.step_size,
        full_mass=True,
        adapt_step_size=False,
        adapt_mass_matrix=False,
    )
    kernel.initial_params = {"q": torch.tensor(start, dtype=dtype)}
    kernel.setup(warmup_steps=0)  # this resets the mass, so it goes first
    inverse_mass = torch.tensor(problem.inverse_mass, dtype=dtype)
    kernel.mass_matrix_adapter.inverse_mass_matrix = {("q",): inverse_mass}
    return kernel


def sample(
    nuts: bool, dtype: Any, problem: Any, start: Any, num_draws: int, rng: np.random.Generator
) -> Any:
    kernel = kernel_at(nuts, dtype, problem, start)
    sites, draws = kernel.initial_params, []
    with seeded(rng):
        for _ in range(num_draws):
            sites = kernel.sample(sites)
            draws.append(sites["q"])
    return torch.stack(draws).numpy()


def integrate(dtype: Any, problem: Any, q: Any, p: Any) -> tuple[Any, Any]:
    kernel = kernel_at(False, dtype, problem, q)
    position, momentum, _, _ = velocity_verlet(
        kernel.initial_params,
        {"q": torch.tensor(p, dtype=dtype)},
        kernel.potential_fn,
        kernel.mass_matrix_adapter.kinetic_grad,
        kernel.step_size,
        kernel.num_steps,
    )
    return position["q"].numpy(), momentum["q"].numpy()


def accept_probability(dtype: Any, problem: Any, q: Any, p: Any) -> Any:
    """The kernel's mean α, after one transition whose momentum draw is replaced by p."""
    kernel, momentum = kernel_at(False, dtype, problem, q), {"q": torch.tensor(p, dtype=dtype)}
    kernel._sample_r = lambda name: (momentum, kernel.mass_matrix_adapter.unscale(momentum))
    with seeded(np.random.default_rng(0)):
        kernel.sample(kernel.initial_params)
    return torch.tensor(kernel._mean_accept_prob, dtype=dtype).numpy()


def adapter_for(claim: str | None, dtype: str | None) -> SimpleNamespace:
    nuts, precision = claim == "nuts", getattr(torch, dtype or "float64")
    return SimpleNamespace(
        versions=installed("pyro-ppl", "torch"),
        budget=12_000 if nuts else 40_000,
        sample=partial(sample, nuts, precision),
        integrate=partial(integrate, precision),
        accept_probability=None if nuts else partial(accept_probability, precision),
    )
