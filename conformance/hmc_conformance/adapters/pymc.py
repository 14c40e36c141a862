"""PyMC: the step methods `HamiltonianMC` and `NUTS`, and the driver `pymc.sample`."""

from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from hmc_conformance.adapters._driver import from_arviz, num_chains, seed
from hmc_conformance.adapters._library import importing, installed
from hmc_conformance.adapters._table import Choice, Kernel
from hmc_conformance.bridges.mass import compact

with importing("pymc"):
    import pymc
    import pytensor
    from pymc.blocking import DictToArrayBijection
    from pytensor.graph import Apply, Op

# The target is Python, so C or Numba would only add a compile.
MODE = "FAST_COMPILE"
# PyMC uses ArviZ's name for this statistic only under NUTS.
RENAMED = {"accept": "acceptance_rate"}


class LogDensity(Op):  # type: ignore[misc]
    """-U and -∇U of whichever problem is set, so that one compile serves many."""

    problem: Any

    def make_node(self, q: Any) -> Any:
        return Apply(self, [q], [pytensor.tensor.scalar(dtype=q.dtype), q.type()])

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = np.asarray(-self.problem.potential(*inputs))
        outputs[1][0] = -self.problem.gradient(*inputs)

    def pullback(self, inputs: Any, outputs: Any, weights: Any) -> list[Any]:
        return [weights[0] * outputs[1]]

    # This was the method's name before PyTensor 3.
    L_op = pullback


class Target:
    """A PyMC model of every problem of one dimension."""

    def __init__(self, dimension: int, dtype: str) -> None:
        self.density = LogDensity()
        self.origin = {"q": np.zeros(dimension, dtype)}
        with pytensor.config.change_flags(floatX=dtype, mode=MODE), pymc.Model() as self.model:
            pymc.Potential("target", self.density(pymc.Flat("q", shape=dimension))[0])
            self.compiled = self.model.logp_dlogp_function(
                ravel_inputs=True, initial_point=self.origin
            )
        self.compiled.trust_input = True


_targets = cache(Target)


def target_of(problem: Any, dtype: str) -> Target:
    target = _targets(problem.dimension, dtype)
    target.density.problem = problem
    return target


def jittered_hmc(problem: Any, **settings: Any) -> Any:
    # L is floored, so the path is given half a step to spare.
    length = (problem.num_steps + 0.5) * problem.step_size
    return pymc.HamiltonianMC(path_length=length, max_steps=2**31, **settings)


KERNELS = {
    "hmc": Kernel(partial(jittered_hmc, step_rand=None), "hmc", budget=160_000),
    "nuts": Kernel(lambda problem, **settings: pymc.NUTS(**settings), "nuts"),
    "jittered_hmc": Kernel(jittered_hmc, "hmc-family", budget=160_000),
}


def stepper(kernel: Kernel, dtype: str, problem: Any) -> Any:
    target = target_of(problem, dtype)
    with pytensor.config.change_flags(floatX=dtype), target.model:
        step = kernel.build(
            problem,
            scaling=compact(problem.inverse_mass),
            is_cov=True,
            step_scale=problem.step_size * problem.dimension**0.25,
            adapt_step_size=False,
            logp_dlogp_func=target.compiled,
            initial_point=target.origin,
            rng=0,
        )
    step.stop_tuning()
    return step


def sample(
    kernel: Kernel, dtype: str, problem: Any, start: Any, num_draws: int, rng: np.random.Generator
) -> Any:
    step = stepper(kernel, dtype, problem)
    # The constructor would copy the generator, and a copy cannot be scripted.
    step.rng = step.potential.rng = rng
    point = {"q": start.astype(dtype)}
    draws = np.empty((num_draws, len(start)), dtype)
    with pytensor.config.change_flags(floatX=dtype):
        for draw in draws:
            point, _ = step.step(point)
            draw[:] = point["q"]
    return draws


def phase_point(step: Any, dtype: str, q: Any, p: Any) -> Any:
    position = DictToArrayBijection.map({"q": q.astype(dtype)})
    return step.integrator.compute_state(position, p.astype(dtype))


def integrate(kernel: Kernel, dtype: str, problem: Any, q: Any, p: Any) -> tuple[Any, Any]:
    step = stepper(kernel, dtype, problem)
    state = phase_point(step, dtype, q, p)
    for _ in range(problem.num_steps):
        state = step.integrator.step(step.step_size, state)
    return state.q.data, state.p


def accept_probability(dtype: str, problem: Any, q: Any, p: Any) -> Any:
    step = stepper(KERNELS["hmc"], dtype, problem)
    start = phase_point(step, dtype, q, p)
    result = step._hamiltonian_step(start, start.p, step.step_size)
    # A divergence is rejected whatever `accept_stat` says.
    return np.asarray(0 if result.divergence_info else result.accept_stat, dtype)


def sample_adapted(
    nuts: bool,
    dtype: str,
    problem: Any,
    num_warmup: int,
    num_draws: int,
    rng: np.random.Generator,
    **options: Any,
) -> tuple[Any, dict[str, Any]]:
    own = problem.initial_point
    with pytensor.config.change_flags(floatX=dtype, mode=MODE), target_of(problem, dtype).model:
        data = pymc.sample(
            num_draws,
            tune=num_warmup,
            chains=num_chains(problem),
            cores=1,
            random_seed=seed(rng),
            initvals=None if own is None else {"q": own.astype(dtype)},
            # Otherwise PyMC 6 would use nutpie if that is installed.
            nuts_sampler="pymc",
            progressbar=False,
            compute_convergence_checks=False,
            **(options if nuts else {"step": pymc.HamiltonianMC(**options)}),
        )
    draws, statistics = from_arviz(data)
    if problem.description is None:
        # PyMC's `step_size` is stale on every target, so it says nothing of a user's own model.
        del statistics["step_size"]
    return draws, {RENAMED.get(name, name): values for name, values in statistics.items()}


def adapter_for(claim: str | None, dtype: str | None, name: str | None = None) -> SimpleNamespace:
    choice = Choice(KERNELS, name, claim)
    dtype = dtype or "float64"
    return choice.adapter(
        versions=installed("pymc", "pytensor"),
        sample=partial(sample, choice.kernel, dtype),
        sample_adapted=partial(sample_adapted, choice.driven == "nuts", dtype),
        integrate=partial(integrate, choice.kernel, dtype),
        accept_probability=partial(accept_probability, dtype),
    )
