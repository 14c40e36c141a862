"""PyMC: the step methods `HamiltonianMC` and `NUTS`."""

from functools import lru_cache, partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from hmc_conformance.adapters._library import importing, installed

with importing("pymc"):
    import pymc
    import pytensor
    from pymc.blocking import DictToArrayBijection
    from pytensor.graph import Apply, Op


class LogDensity(Op):  # type: ignore[misc]
    """-U and -∇U."""

    def __init__(self, problem: Any) -> None:
        self.problem = problem

    def make_node(self, q: Any) -> Any:
        return Apply(self, [q], [pytensor.tensor.scalar(dtype=q.dtype), q.type()])

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = np.asarray(-self.problem.potential(*inputs))
        outputs[1][0] = -self.problem.gradient(*inputs)

    def L_op(self, inputs: Any, outputs: Any, weights: Any) -> list[Any]:
        return [weights[0] * outputs[1]]


@lru_cache
def stepper(nuts: bool, dtype: str, problem: Any) -> Any:
    with pytensor.config.change_flags(floatX=dtype), pymc.Model():
        q = pymc.Flat("q", shape=problem.dimension)
        pymc.Potential("target", LogDensity(problem)(q)[0])
        # L is floored, so the path is given half a step to spare.
        path = {"path_length": (problem.num_steps + 0.5) * problem.step_size}
        method = pymc.NUTS if nuts else partial(pymc.HamiltonianMC, max_steps=2**31, **path)
        step = method(
            scaling=problem.inverse_mass,
            is_cov=True,
            step_scale=problem.step_size * problem.dimension**0.25,
            adapt_step_size=False,
            step_rand=None,  # the default jitters the step size
            initial_point={"q": np.zeros(problem.dimension, dtype)},
        )
    step.stop_tuning()
    return step


def sample(
    nuts: bool, dtype: str, problem: Any, start: Any, num_draws: int, rng: np.random.Generator
) -> Any:
    step, point = stepper(nuts, dtype, problem), {"q": start.astype(dtype)}
    step.set_rng(np.random.default_rng(rng.integers(2**63)))
    draws = np.empty((num_draws, len(start)), dtype)
    for draw in draws:
        point, _ = step.step(point)
        draw[:] = point["q"]
    return draws


def phase_point(step: Any, dtype: str, q: Any, p: Any) -> Any:
    position = DictToArrayBijection.map({"q": q.astype(dtype)})
    return step.integrator.compute_state(position, p.astype(dtype))


def integrate(nuts: bool, dtype: str, problem: Any, q: Any, p: Any) -> tuple[Any, Any]:
    step = stepper(nuts, dtype, problem)
    state = phase_point(step, dtype, q, p)
    for _ in range(problem.num_steps):
        state = step.integrator.step(step.step_size, state)
    return state.q.data, state.p


def accept_probability(dtype: str, problem: Any, q: Any, p: Any) -> Any:
    step = stepper(False, dtype, problem)
    start = phase_point(step, dtype, q, p)
    result = step._hamiltonian_step(start, start.p, step.step_size)
    # A divergence is rejected whatever `accept_stat` says.
    return np.asarray(0 if result.divergence_info else result.accept_stat, dtype)


def adapter_for(claim: str | None, dtype: str | None) -> SimpleNamespace:
    nuts, dtype = claim == "nuts", dtype or "float64"
    return SimpleNamespace(
        versions=installed("pymc", "pytensor"),
        budget=None if nuts else 160_000,
        sample=partial(sample, nuts, dtype),
        integrate=partial(integrate, nuts, dtype),
        accept_probability=None if nuts else partial(accept_probability, dtype),
    )
