"""BlackJAX: `blackjax.hmc` and `blackjax.nuts`."""

from functools import partial
from types import SimpleNamespace
from typing import Any

from hmc_conformance.adapters._library import importing, installed

with importing("blackjax"):
    import blackjax
    import jax
    from blackjax.mcmc import hmc, integrators, metrics

    from hmc_conformance.bridges.jax import Step, Traceable, compiled, sampler


def kernel(nuts: bool, problem: Traceable, start: Any) -> tuple[Any, Step]:
    common = problem.log_density, problem.step_size, problem.inverse_mass
    algorithm = blackjax.nuts(*common) if nuts else blackjax.hmc(*common, problem.num_steps)

    def step(state: Any, key: Any) -> tuple[Any, Any]:
        state, _ = algorithm.step(key, state)
        return state, state.position

    return algorithm.init(start), step


def propose(problem: Traceable, q: Any, p: Any) -> tuple[tuple[Any, Any], Any]:
    """Φ(q, p) and α, from the part of the kernel that follows the momentum draw."""
    kinetic = metrics.default_metric(problem.inverse_mass).kinetic_energy
    integrator = integrators.velocity_verlet(problem.log_density, kinetic)
    generate = hmc.hmc_proposal(integrator, kinetic, problem.step_size, problem.num_steps)
    start = integrators.new_integrator_state(problem.log_density, q, p)
    _, info, _ = generate(jax.random.key(0), start)  # neither depends on the key
    return (info.proposal.position, -info.proposal.momentum), info.acceptance_rate


def adapter_for(claim: str | None, dtype: str | None) -> SimpleNamespace:
    nuts = claim == "nuts"
    sample, proposal = sampler(partial(kernel, nuts), dtype), compiled(propose, dtype)
    return SimpleNamespace(
        versions=installed("blackjax", "jax"),
        sample=sample,
        sample_batch=sample,
        integrate=lambda *point: proposal(*point)[0],
        accept_probability=None if nuts else lambda *point: proposal(*point)[1],
    )
