"""mici: its kernels, and the driver `sample_chains`."""

from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from hmc_conformance.adapters._driver import STATIC_STEPS, num_chains, random_start
from hmc_conformance.adapters._library import importing, installed, require_float64
from hmc_conformance.adapters._table import Choice, Kernel

with importing("mici"):
    from mici import samplers, systems
    from mici.integrators import LeapfrogIntegrator
    from mici.states import ChainState

    from hmc_conformance.adapters._mici_kernels import KERNELS, parts, position, static

STATISTICS = {
    "n_step": "n_steps",
    "tree_depth": "tree_depth",
    "diverging": "diverging",
    "accept_stat": "acceptance_rate",
    "step_size": "step_size",
}


def sample(kernel: Kernel, problem: Any, start: Any, num_draws: int, rng: Any) -> Any:
    method = kernel.build(problem, rng)
    draws = np.empty((num_draws, len(start)))
    state = ChainState(pos=position(method.system, start), mom=None, dir=1)
    for draw in draws:
        # The first transition draws the momentum, and the second makes the trajectory.
        for transition in method.transitions.values():
            state, _ = transition.sample(state, rng)
        draw[:] = state.pos[: len(start)]
    return draws


def integrate(problem: Any, q: Any, p: Any) -> tuple[Any, Any]:
    state = ChainState(pos=q, mom=p, dir=1)
    _, leapfrog, _ = parts(problem, None)
    for _ in range(problem.num_steps):
        state = leapfrog.step(state)
    return state.pos, state.mom


def accept_probability(problem: Any, q: Any, p: Any) -> Any:
    # The chance of accepting does not depend on this generator.
    rng = np.random.default_rng(0)
    trajectory = static(problem, rng).transitions["integration_transition"]
    _, statistics = trajectory.sample(ChainState(pos=q, mom=p, dir=1), rng)
    return statistics["accept_stat"]


def sample_adapted(
    nuts: bool,
    problem: Any,
    num_warmup: int,
    num_draws: int,
    rng: np.random.Generator,
    **options: Any,
) -> tuple[Any, dict[str, Any]]:
    # mici deep-copies the system. Methods would take a copy of the problem along, and its trace.
    system = systems.EuclideanMetricSystem(
        lambda q: problem.potential(q), grad_neg_log_dens=lambda q: problem.gradient(q)
    )
    # Its warm-up starts from this step size.
    common = system, LeapfrogIntegrator(system, step_size=1), rng
    if nuts:
        method = samplers.DynamicMultinomialHMC(*common, **options)
    else:
        method = samplers.StaticMetropolisHMC(*common, **{"n_step": STATIC_STEPS} | options)
    starts = [random_start(problem, rng) for _ in range(num_chains(problem))]
    _, traces, reported = method.sample_chains(
        num_warmup, num_draws, starts, display_progress=False
    )
    statistics = {
        STATISTICS[name]: np.array(reported[name]) for name in reported if name in STATISTICS
    }
    # In mici this is the index of the last doubling, from 0. ArviZ means their number.
    if nuts:
        statistics["tree_depth"] += 1
    return np.array(traces["pos"]), statistics | {"energy": np.array(traces["hamiltonian"])}


def adapter_for(claim: str | None, dtype: str | None, name: str | None = None) -> SimpleNamespace:
    require_float64("mici", dtype)
    choice = Choice(KERNELS, name, claim)
    return choice.adapter(
        versions=installed("mici"),
        sample=partial(sample, choice.kernel),
        sample_adapted=partial(sample_adapted, choice.driven == "nuts"),
        adapts="identity",
        # This is enough to run each problem once.
        driver_budget=9300,
        integrate=integrate,
        accept_probability=accept_probability,
    )
