"""BlackJAX: its kernels, and `window_adaptation`."""

from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from hmc_conformance.adapters._driver import STATIC_STEPS, num_chains, random_start
from hmc_conformance.adapters._library import importing, installed
from hmc_conformance.adapters._table import Choice, Kernel

with importing("blackjax"):
    import blackjax
    import jax
    from blackjax.mcmc import hmc, integrators, metrics

    from hmc_conformance.adapters._blackjax_kernels import KERNELS
    from hmc_conformance.bridges.jax import Step, Traceable, compiled, driver, sampler


def chain(kernel: Kernel, problem: Traceable, start: Any, key: Any) -> tuple[Any, Step]:
    algorithm = kernel.build(problem)

    def step(state: Any, key: Any) -> tuple[Any, Any]:
        state, _ = algorithm.step(key, state)
        return state, state.position

    return algorithm.init(start, key), step


def propose(problem: Traceable, q: Any, p: Any) -> tuple[tuple[Any, Any], Any]:
    """Φ(q, p) and α, from the part of the kernel that follows the momentum draw."""
    kinetic = metrics.default_metric(problem.compact_inverse_mass).kinetic_energy
    integrator = integrators.velocity_verlet(problem.log_density, kinetic)
    generate = hmc.hmc_proposal(integrator, kinetic, problem.step_size, problem.num_steps)
    start = integrators.new_integrator_state(problem.log_density, q, p)
    # Neither the proposal nor α depends on the key.
    _, info, _ = generate(jax.random.key(0), start)
    return (info.proposal.position, -info.proposal.momentum), info.acceptance_rate


def adapt_and_sample(
    nuts: bool,
    problem: Traceable,
    num_warmup: int,
    num_draws: int,
    key: Any,
    start: Any,
    **options: Any,
) -> tuple[Any, dict[str, Any]]:
    """One chain, since BlackJAX leaves the seeding of several to its users."""
    method = blackjax.nuts if nuts else blackjax.hmc
    length = {} if nuts else {"num_integration_steps": STATIC_STEPS}
    warmup_key, key = jax.random.split(key)
    if num_warmup:
        warmup = blackjax.window_adaptation(method, problem.log_density, **length | options)
        (state, tuned), _ = warmup.run(warmup_key, start, num_warmup)
    else:
        # A warm-up of no steps raises, so these are the values that it would start from.
        state = method.init(start, problem.log_density)
        tuned = {"step_size": 1.0, "inverse_mass_matrix": jax.numpy.ones_like(start), **length}
    algorithm = method(problem.log_density, **tuned)

    def step(state: Any, key: Any) -> tuple[Any, Any]:
        state, info = algorithm.step(key, state)
        return state, (state, info)

    _, (states, info) = jax.lax.scan(step, state, jax.random.split(key, num_draws))
    statistics = {
        "lp": states.logdensity,
        "energy": info.energy,
        "n_steps": info.num_integration_steps,
        "diverging": info.is_divergent,
        "acceptance_rate": info.acceptance_rate,
        "step_size": jax.numpy.full(num_draws, tuned["step_size"]),
    } | ({"tree_depth": info.num_trajectory_expansions} if nuts else {})
    return states.position[None], {name: values[None] for name, values in statistics.items()}


def adapter_for(claim: str | None, dtype: str | None, name: str | None = None) -> SimpleNamespace:
    choice = Choice(KERNELS, name, claim)
    sample = sampler(partial(chain, choice.kernel), dtype)
    proposal = compiled(propose, dtype)
    drive = driver(partial(adapt_and_sample, choice.driven == "nuts"), dtype)

    def sample_adapted(
        problem: Any, num_warmup: int, num_draws: int, rng: np.random.Generator, **options: Any
    ) -> Any:
        chains = [
            drive(problem, num_warmup, num_draws, rng, random_start(problem, rng), **options)
            for _ in range(num_chains(problem, usually=1))
        ]
        return jax.tree.map(lambda *parts: np.concatenate(parts), *chains)

    return choice.adapter(
        versions=installed("blackjax", "jax"),
        sample=sample,
        sample_batch=sample,
        sample_adapted=sample_adapted,
        integrate=lambda *point: proposal(*point)[0],
        accept_probability=lambda *point: proposal(*point)[1],
    )
