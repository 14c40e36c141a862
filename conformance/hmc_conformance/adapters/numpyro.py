"""NumPyro: the kernels of `numpyro.infer.hmc.hmc`, which its HMC and NUTS classes wrap."""

from functools import partial
from types import SimpleNamespace
from typing import Any

from hmc_conformance.adapters._library import importing, installed

with importing("numpyro"):
    import jax
    from numpyro.infer import hmc, hmc_util

    from hmc_conformance.bridges.jax import Step, Traceable, compiled, sampler


def kernel(nuts: bool, problem: Traceable, start: Any) -> tuple[Any, Step]:
    initialize, transition = hmc.hmc(problem.potential, algo="NUTS" if nuts else "HMC")
    first = initialize(
        start,
        num_warmup=0,
        step_size=problem.step_size,
        num_steps=problem.num_steps,
        trajectory_length=None,  # or the step size silently becomes 2π/L
        inverse_mass_matrix=problem.inverse_mass,
        dense_mass=True,  # or the matrix is cut to its diagonal
        adapt_step_size=False,
        adapt_mass_matrix=False,
    )

    def step(state: Any, key: Any) -> tuple[Any, Any]:
        state = transition(state._replace(rng_key=key))
        return state, state.z

    return first, step


def integrate(problem: Traceable, q: Any, p: Any) -> tuple[Any, Any]:
    begin, step = hmc_util.velocity_verlet(problem.potential, hmc_util.euclidean_kinetic_energy)
    step = partial(step, problem.step_size, problem.inverse_mass)
    end = jax.lax.fori_loop(0, problem.num_steps, lambda _, state: step(state), begin(q, p))
    return end.z, end.r


def accept_probability(problem: Traceable, q: Any, p: Any) -> Any:
    first, step = kernel(False, problem, q)
    state, _ = step(first._replace(r=p), first.rng_key)  # `r` replaces the momentum draw
    return state.accept_prob


def adapter_for(claim: str | None, dtype: str | None) -> SimpleNamespace:
    nuts = claim == "nuts"
    sample = sampler(partial(kernel, nuts), dtype)
    return SimpleNamespace(
        versions=installed("numpyro", "jax"),
        sample=sample,
        sample_batch=sample,
        integrate=compiled(integrate, dtype),
        accept_probability=None if nuts else compiled(accept_probability, dtype),
    )
