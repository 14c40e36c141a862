"""BlackJAX's gradient-based, Metropolis-adjusted kernels, under its own names where it has them."""

from functools import partial
from typing import Any

import blackjax
import jax.numpy as jnp
from blackjax.mcmc import dynamic_hmc, integrators

from hmc_conformance.adapters._table import Kernel
from hmc_conformance.bridges.jax import Traceable

# GHMC refreshes this fraction of the momentum.
REFRESHMENT = 0.3
# Its uniform drifts by this much. MEADS sets that to half of the refreshment.
DRIFT = 0.15
# A U-turn is sought within this many steps. The default, 1,024, is slow, and seldom tests the
# limit.
LONGEST_SEARCH = 64


def settings(problem: Traceable) -> tuple[Any, Any, Any]:
    return problem.log_density, problem.step_size, problem.compact_inverse_mass


def hmc(splitting: str, problem: Traceable) -> Any:
    # The integrator is looked up late, because older releases lack some.
    integrator = getattr(integrators, splitting)
    return blackjax.hmc(*settings(problem), problem.num_steps, integrator=integrator)


def multinomial_hmc(problem: Traceable) -> Any:
    return blackjax.multinomial_hmc(*settings(problem), problem.num_steps)


def halton_hmc(problem: Traceable) -> Any:
    """The lengths as ChEES takes them."""
    algorithm = blackjax.dynamic_hmc(
        *settings(problem),
        next_random_arg_fn=lambda i: i + 1,
        integration_steps_fn=lambda i: dynamic_hmc.halton_trajectory_length(i, problem.num_steps),
    )
    return algorithm._replace(init=lambda start, key: algorithm.init(start, jnp.array(0)))


def ghmc(problem: Traceable) -> Any:
    scale = jnp.sqrt(problem.compact_inverse_mass)
    algorithm = blackjax.ghmc(problem.log_density, problem.step_size, scale, REFRESHMENT, DRIFT)

    def init(start: Any, key: Any) -> Any:
        # This state's momentum is N(0, I), whatever the mass.
        state = algorithm.init(start, key)
        return state._replace(momentum=state.momentum / scale)

    return algorithm._replace(init=init)


def mala(problem: Traceable) -> Any:
    return blackjax.mala(problem.log_density, problem.step_size**2 / 2)


def barker(problem: Traceable) -> Any:
    # Its moves have the covariance of the inverse of `inverse_mass_matrix`, so that is given M.
    inverse = problem.compact_inverse_mass
    mass = 1 / inverse if inverse.ndim == 1 else problem.mass
    return blackjax.barker_proposal(problem.log_density, problem.step_size, mass)


def mgrad_gaussian(problem: Traceable) -> Any:
    """The target as a likelihood times the prior N(0, I)."""
    return blackjax.mgrad_gaussian(
        lambda q: problem.log_density(q) + q @ q / 2,
        covariance=jnp.eye(problem.dimension),
        step_size=problem.step_size**2,
    )


def rmhmc(problem: Traceable) -> Any:
    """The mass, times a factor that varies along each coordinate."""
    mass = 1 / problem.compact_inverse_mass

    def metric(q: Any) -> Any:
        return mass * (1 + jnp.tanh(jnp.sqrt(mass) * q) / 2)

    return blackjax.rmhmc(problem.log_density, problem.step_size, metric, problem.num_steps)


def adjusted_mclmc(problem: Traceable) -> Any:
    return blackjax.adjusted_mclmc(
        problem.log_density,
        problem.step_size,
        inverse_mass_matrix=problem.compact_inverse_mass,
        num_integration_steps=problem.num_steps,
    )


def adjusted_mclmc_dynamic(problem: Traceable) -> Any:
    return blackjax.adjusted_mclmc_dynamic(
        problem.log_density, problem.step_size, inverse_mass_matrix=problem.compact_inverse_mass
    )


def gist_step_size(problem: Traceable) -> Any:
    return blackjax.gist_step_size(
        problem.log_density, problem.compact_inverse_mass, problem.step_size, problem.num_steps
    )


def gist_trajectory_length(problem: Traceable) -> Any:
    return blackjax.gist_trajectory_length(
        problem.log_density,
        problem.compact_inverse_mass,
        problem.step_size,
        max_num_steps=LONGEST_SEARCH,
    )


KERNELS = {
    "hmc": Kernel(partial(hmc, "velocity_verlet"), "hmc"),
    "nuts": Kernel(lambda problem: blackjax.nuts(*settings(problem)), "nuts"),
    "mclachlan": Kernel(partial(hmc, "mclachlan"), "hmc-family"),
    "yoshida": Kernel(partial(hmc, "yoshida"), "hmc-family"),
    "omelyan": Kernel(partial(hmc, "omelyan"), "hmc-family"),
    "dynamic_hmc": Kernel(lambda problem: blackjax.dynamic_hmc(*settings(problem)), "hmc-family"),
    "halton_hmc": Kernel(halton_hmc, "hmc-family"),
    "multinomial_hmc": Kernel(multinomial_hmc, "hmc-family"),
    "dmhmc": Kernel(lambda problem: blackjax.dmhmc(*settings(problem)), "hmc-family"),
    "ghmc": Kernel(ghmc, "hmc-family", "diagonal"),
    "mala": Kernel(mala, "hmc-family", "identity"),
    "barker": Kernel(barker, "reversible"),
    "mgrad_gaussian": Kernel(mgrad_gaussian, "reversible", "identity"),
    "rmhmc": Kernel(rmhmc, "reversible", "diagonal", budget=40_000),
    "adjusted_mclmc": Kernel(adjusted_mclmc, "reversible", "diagonal", min_dimension=2),
    "adjusted_mclmc_dynamic": Kernel(
        adjusted_mclmc_dynamic, "reversible", "diagonal", min_dimension=2
    ),
    "gist_step_size": Kernel(gist_step_size, "reversible", budget=100_000),
    "gist_trajectory_length": Kernel(gist_trajectory_length, "reversible", budget=40_000),
}
