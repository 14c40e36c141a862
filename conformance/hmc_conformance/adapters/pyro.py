"""Pyro: the kernels `HMC` and `NUTS`, and the driver `MCMC`."""

from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from hmc_conformance.adapters._driver import random_start
from hmc_conformance.adapters._library import importing, installed
from hmc_conformance.adapters._table import Choice, Kernel
from hmc_conformance.bridges.mass import compact

with importing("pyro", "pyro-ppl"):
    import torch
    from pyro.infer import HMC, MCMC, NUTS
    from pyro.ops.integrator import velocity_verlet

    from hmc_conformance.bridges.torch import potential, seeded


def hmc(problem: Any, **settings: Any) -> Any:
    # L is floored, even when given as `num_steps`, so the path has half a step to spare.
    return HMC(trajectory_length=(problem.num_steps + 0.5) * problem.step_size, **settings)


KERNELS = {
    "hmc": Kernel(hmc, "hmc", budget=40_000),
    "nuts": Kernel(lambda problem, **settings: NUTS(**settings), "nuts", budget=12_000),
}


def site_potential(problem: Any) -> Any:
    energy = potential(problem)
    return lambda sites: energy(sites["q"])


def kernel_at(name: str, dtype: Any, problem: Any, start: Any) -> Any:
    inverse_mass = torch.tensor(compact(problem.inverse_mass), dtype=dtype)
    kernel = KERNELS[name].build(
        problem,
        potential_fn=site_potential(problem),
        step_size=problem.step_size,
        full_mass=inverse_mass.ndim == 2,
        adapt_step_size=False,
        adapt_mass_matrix=False,
    )
    kernel.initial_params = {"q": torch.tensor(start, dtype=dtype)}
    # This resets the mass, so it goes first.
    kernel.setup(warmup_steps=0)
    kernel.mass_matrix_adapter.inverse_mass_matrix = {("q",): inverse_mass}
    return kernel


def sample(
    name: str, dtype: Any, problem: Any, start: Any, num_draws: int, rng: np.random.Generator
) -> Any:
    kernel = kernel_at(name, dtype, problem, start)
    sites = kernel.initial_params
    draws = []
    with seeded(rng):
        for _ in range(num_draws):
            sites = kernel.sample(sites)
            draws.append(sites["q"])
    return torch.stack(draws).numpy()


def integrate(dtype: Any, problem: Any, q: Any, p: Any) -> tuple[Any, Any]:
    kernel = kernel_at("hmc", dtype, problem, q)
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
    kernel = kernel_at("hmc", dtype, problem, q)
    momentum = {"q": torch.tensor(p, dtype=dtype)}
    kernel._sample_r = lambda name: (momentum, kernel.mass_matrix_adapter.unscale(momentum))
    with seeded(np.random.default_rng(0)):
        kernel.sample(kernel.initial_params)
    return torch.tensor(kernel._mean_accept_prob, dtype=dtype).numpy()


def sample_adapted(
    nuts: bool,
    dtype: Any,
    problem: Any,
    num_warmup: int,
    num_draws: int,
    rng: np.random.Generator,
    **options: Any,
) -> tuple[Any, dict[str, Any]]:
    """One chain, since Pyro runs several only in other processes."""
    kernel = (NUTS if nuts else HMC)(potential_fn=site_potential(problem), **options)
    start = {"q": torch.tensor(random_start(problem, rng), dtype=dtype)}
    mcmc = MCMC(kernel, num_draws, num_warmup, initial_params=start, disable_progbar=True)
    with seeded(rng):
        mcmc.run()
    diverging = np.isin(np.arange(num_draws), mcmc.diagnostics()["divergences"]["chain 0"])
    return mcmc.get_samples(group_by_chain=True)["q"].numpy(), {"diverging": diverging[None]}


def adapter_for(claim: str | None, dtype: str | None, name: str | None = None) -> SimpleNamespace:
    choice = Choice(KERNELS, name, claim)
    precision = getattr(torch, dtype or "float64")
    return choice.adapter(
        versions=installed("pyro-ppl", "torch"),
        sample=partial(sample, choice.name, precision),
        sample_adapted=partial(sample_adapted, choice.driven == "nuts", precision),
        # The budget is small, because each gradient takes Pyro over half a millisecond.
        driver_budget=3300,
        integrate=partial(integrate, precision),
        accept_probability=partial(accept_probability, precision),
    )
