"""mici's samplers, with each of its integrators and kinds of system."""

from functools import lru_cache, partial
from typing import Any

import numpy as np
from mici import integrators, samplers, systems
from mici.integrators import LeapfrogIntegrator
from mici.transitions import CorrelatedMomentumTransition

from hmc_conformance.adapters._table import Kernel
from hmc_conformance.bridges.mass import compact, is_identity

# This is the coefficient of the noise in a partial refresh.
FRESH_MOMENTUM = 0.6


@lru_cache
def euclidean(problem: Any) -> Any:
    mass = compact(problem.mass.copy())
    metric = None if is_identity(mass) else mass
    return systems.EuclideanMetricSystem(
        problem.potential, grad_neg_log_dens=problem.gradient, metric=metric
    )


def gaussian_split(problem: Any) -> Any:
    """The target as a density with respect to N(0, I), whose flow mici follows exactly."""
    return systems.GaussianEuclideanMetricSystem(
        lambda q: problem.potential(q) - q @ q / 2,
        grad_neg_log_dens=lambda q: problem.gradient(q) - q,
        metric=np.ones(problem.dimension),
    )


def sech2(x: Any) -> Any:
    return 1 - np.tanh(x) ** 2


def riemannian(problem: Any) -> Any:
    """The mass, times a factor that varies along each coordinate."""
    mass = compact(problem.mass)
    root = np.sqrt(mass)
    return systems.DiagonalRiemannianMetricSystem(
        problem.potential,
        lambda q: mass * (1 + np.tanh(root * q) / 2),
        vjp_metric_diagonal_func=lambda q: lambda v: v * mass * root * sech2(root * q) / 2,
        grad_neg_log_dens=problem.gradient,
    )


def surface(problem: Any) -> Any:
    """The points (q, tanh q₀). Conditioning on that leaves q with the target's law."""
    first, last = (np.eye(1, problem.dimension + 1, i) for i in (0, problem.dimension))
    return systems.DenseConstrainedEuclideanMetricSystem(
        lambda x: problem.potential(x[:-1]),
        constr=lambda x: x[-1:] - np.tanh(x[:1]),
        dens_wrt_hausdorff=False,
        grad_neg_log_dens=lambda x: np.append(problem.gradient(x[:-1]), 0),
        jacob_constr=lambda x: last - sech2(x[0]) * first,
        mhp_constr=lambda x: lambda m: 2 * np.tanh(x[0]) * sech2(x[0]) * m[0, 0] * first[0],
    )


def position(system: Any, q: Any) -> Any:
    """Where q is in the system's space."""
    on_surface = isinstance(system, systems.DenseConstrainedEuclideanMetricSystem)
    return np.append(q, np.tanh(q[0])) if on_surface else q


def parts(
    problem: Any, rng: Any, integrator: Any = LeapfrogIntegrator, system: Any = euclidean
) -> tuple[Any, Any, Any]:
    """The first arguments of every sampler."""
    built = system(problem)
    return built, integrator(built, problem.step_size), rng


def static(problem: Any, rng: Any, **choices: Any) -> Any:
    return samplers.StaticMetropolisHMC(*parts(problem, rng, **choices), problem.num_steps)


def random_length(problem: Any, rng: Any) -> Any:
    return samplers.RandomMetropolisHMC(*parts(problem, rng), (1, 2 * problem.num_steps + 1))


def partial_refresh(problem: Any, rng: Any) -> Any:
    refresh = CorrelatedMomentumTransition(euclidean(problem), FRESH_MOMENTUM)
    return samplers.StaticMetropolisHMC(*parts(problem, rng), problem.num_steps, refresh)


def multistage(integrator: Any) -> Kernel:
    return Kernel(partial(static, integrator=integrator), "hmc-family", budget=100_000)


def implicit(integrator: Any, system: Any = riemannian, mass: str = "diagonal") -> Kernel:
    build = partial(static, integrator=integrator, system=system)
    # The budget is small, because each step solves equations in Python.
    return Kernel(build, "reversible", mass, budget=5000)


KERNELS = {
    "hmc": Kernel(static, "hmc"),
    "nuts": Kernel(lambda *given: samplers.DynamicMultinomialHMC(*parts(*given)), "nuts"),
    "slice_nuts": Kernel(lambda *given: samplers.DynamicSliceHMC(*parts(*given)), "nuts"),
    "random_length": Kernel(random_length, "hmc-family"),
    "partial_refresh": Kernel(partial_refresh, "hmc-family"),
    "two_stage": multistage(integrators.BCSSTwoStageIntegrator),
    "three_stage": multistage(integrators.BCSSThreeStageIntegrator),
    "four_stage": multistage(integrators.BCSSFourStageIntegrator),
    "gaussian_split": Kernel(partial(static, system=gaussian_split), "reversible", "identity"),
    "implicit_leapfrog": implicit(integrators.ImplicitLeapfrogIntegrator),
    "implicit_midpoint": implicit(integrators.ImplicitMidpointIntegrator),
    "constrained": implicit(integrators.ConstrainedLeapfrogIntegrator, surface, "identity"),
}
