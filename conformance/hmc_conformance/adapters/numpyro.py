"""NumPyro: its kernels, and the driver `MCMC`."""

from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from hmc_conformance.adapters._driver import num_chains, random_start
from hmc_conformance.adapters._library import importing, installed
from hmc_conformance.adapters._table import Choice, Kernel

with importing("numpyro"):
    import jax
    import jax.numpy as jnp
    import numpyro
    from numpyro import distributions, infer
    from numpyro.infer import hmc_util

    from hmc_conformance.bridges.jax import Step, Traceable, compiled, driver, sampler

# A model's sites are a dict, and so is its mass. JAX sorts a dict, and these names are not sorted.
SITES = ("x", "a")
FIXED = {"adapt_step_size": False, "adapt_mass_matrix": False}
STATISTICS = {
    "energy": "energy",
    "num_steps": "n_steps",
    "diverging": "diverging",
    "accept_prob": "acceptance_rate",
    "adapt_state.step_size": "step_size",
}


def split(q: Any) -> dict[str, Any]:
    """A vector's halves, as sites. In one dimension there is only the first."""
    halves = zip(SITES, jnp.array_split(q, len(SITES)), strict=True)
    return {site: half for site, half in halves if half.size}


def joined(sites: dict[str, Any]) -> Any:
    return jnp.concatenate([sites[site] for site in SITES if site in sites], axis=-1)


def potential(problem: Traceable, sites: dict[str, Any]) -> Any:
    return problem.potential(joined(sites))


def model(problem: Traceable) -> None:
    flat = partial(distributions.ImproperUniform, distributions.constraints.real_vector, ())
    halves = split(jnp.zeros(problem.dimension)).items()
    sites = {site: numpyro.sample(site, flat(half.shape)) for site, half in halves}
    numpyro.factor("target", -potential(problem, sites))


def inverse_mass(problem: Traceable) -> dict[tuple[str, ...], Any]:
    """A diagonal block for each site, or one dense block for both."""
    if problem.compact_inverse_mass.ndim == 2:
        return {SITES: problem.inverse_mass}
    return {(site,): block for site, block in split(problem.compact_inverse_mass).items()}


def settings(problem: Traceable) -> dict[str, Any]:
    blocks = inverse_mass(problem)
    return FIXED | {
        "potential_fn": partial(potential, problem),
        "step_size": problem.step_size,
        "inverse_mass_matrix": blocks,
        # Without this, a matrix is cut to its diagonal.
        "dense_mass": [SITES] if SITES in blocks else [],
    }


def length(problem: Traceable) -> dict[str, Any]:
    # With a trajectory_length, the step size silently becomes 2π/L.
    return {"num_steps": problem.num_steps, "trajectory_length": None}


def hmc(problem: Traceable) -> Any:
    return infer.HMC(**settings(problem), **length(problem))


def barker(problem: Traceable) -> Any:
    energy = partial(potential, problem)
    return infer.BarkerMH(potential_fn=energy, step_size=problem.step_size, **FIXED)


def gibbs(problem: Traceable) -> Any:
    """HMC on each site in turn. `HMCGibbs` is this class, with the user's update for one block."""
    block = partial(infer.HMC, partial(model, problem), step_size=problem.step_size, **FIXED)
    return infer.Gibbs([(block(**length(problem)), [site]) for site in SITES])


KERNELS = {
    "hmc": Kernel(hmc, "hmc"),
    "nuts": Kernel(lambda problem: infer.NUTS(**settings(problem)), "nuts"),
    "barker": Kernel(barker, "reversible", "identity"),
    "gibbs": Kernel(gibbs, "invariant", "identity", min_dimension=2),
}


def chain(kernel: Kernel, problem: Traceable, start: Any, key: Any) -> tuple[Any, Step]:
    method = kernel.build(problem)

    def step(state: Any, _key: Any) -> tuple[Any, Any]:
        # The state carries its own key.
        state = method.sample(state, (), {})
        return state, joined(state.z)

    return method.init(key, 0, split(start), (), {}), step


def integrate(problem: Traceable, q: Any, p: Any) -> tuple[Any, Any]:
    energies = partial(potential, problem), hmc_util.euclidean_kinetic_energy
    begin, step = hmc_util.velocity_verlet(*energies)
    step = partial(step, problem.step_size, inverse_mass(problem))
    start = begin(split(q), split(p))
    end = jax.lax.fori_loop(0, problem.num_steps, lambda _, state: step(state), start)
    return joined(end.z), joined(end.r)


def accept_probability(problem: Traceable, q: Any, p: Any) -> Any:
    first, step = chain(KERNELS["hmc"], problem, q, jax.random.key(0))
    # Setting `r` replaces the momentum draw.
    state, _ = step(first._replace(r=split(p)), None)
    return state.accept_prob


def adapt_and_sample(
    nuts: bool,
    problem: Traceable,
    num_warmup: int,
    num_draws: int,
    key: Any,
    starts: Any,
    *,
    num_chains: int,
    **options: Any,
) -> tuple[Any, dict[str, Any]]:
    mcmc = infer.MCMC(
        (infer.NUTS if nuts else infer.HMC)(partial(model, problem), **options),
        num_warmup=num_warmup,
        num_samples=num_draws,
        num_chains=num_chains,
        # This does what "sequential" does, in one compile.
        chain_method=lambda chain: partial(jax.lax.map, chain),
        progress_bar=False,
    )
    initial = None if starts is None else jax.vmap(split)(starts)
    mcmc.run(key, init_params=initial, extra_fields=("potential_energy", *STATISTICS))
    fields = mcmc.get_extra_fields(group_by_chain=True)
    statistics = {name: fields[field] for field, name in STATISTICS.items()}
    draws = joined(mcmc.get_samples(group_by_chain=True))
    return draws, statistics | {"lp": -fields["potential_energy"]}


def adapter_for(claim: str | None, dtype: str | None, name: str | None = None) -> SimpleNamespace:
    choice = Choice(KERNELS, name, claim)
    sample = sampler(partial(chain, choice.kernel), dtype)
    drive = driver(partial(adapt_and_sample, choice.driven == "nuts"), dtype)

    def sample_adapted(
        problem: Any, num_warmup: int, num_draws: int, rng: np.random.Generator, **options: Any
    ) -> Any:
        count = num_chains(problem)
        starts = None
        if problem.initial_point is not None:
            starts = np.array([random_start(problem, rng) for _ in range(count)])
        return drive(problem, num_warmup, num_draws, rng, starts, num_chains=count, **options)

    return choice.adapter(
        versions=installed("numpyro", "jax"),
        sample=sample,
        sample_batch=sample,
        sample_adapted=sample_adapted,
        integrate=compiled(integrate, dtype),
        accept_probability=compiled(accept_probability, dtype),
    )
