"""How well chains mix, and at what cost in gradients."""

from typing import Any, NamedTuple

import numpy as np

from hmc_conformance.numerics import norm
from hmc_conformance.problems.plan import Plan
from hmc_conformance.schema import Efficiency
from hmc_conformance.trace.observation import Observation
from hmc_reference.arithmetic import Floats

# Efficiency is measured on up to this many chains, of this many draws each.
_MOST_CHAINS = 30
DRAWS = 100
# They take at most this fraction of the budget.
BUDGET_FRACTION = 1 / 8
# With fewer chains than this, their means have no variance to speak of.
_FEWEST_CHAINS = 4
# Each chain's mean squared distance is taken between draws that are so far apart.
_LAGS = (1, 4)


class ChainSummary(NamedTuple):
    """Of one chain: the mean and variance of each coordinate, and other figures by name."""

    draws: int
    means: Floats
    variances: Floats
    gradients_per_draw: float
    figures: dict[str, float]

    @classmethod
    def of(cls, draws: Floats, gradients_per_draw: float, root: Floats) -> ChainSummary:
        """Distances are in the metric of the mass, whose factor is `root`."""
        figures: dict[str, Any] = {
            f"squared distance at lag {lag}": np.mean(
                norm((draws[lag:] - draws[:-lag]) @ root) ** 2
            )
            for lag in _LAGS
        }
        return cls(len(draws), draws.mean(axis=0), draws.var(axis=0), gradients_per_draw, figures)


def affordable_chains(transitions: float) -> int:
    chains = min(_MOST_CHAINS, int(transitions / DRAWS))
    return chains if chains >= _FEWEST_CHAINS else 0


def chosen_problem(plans: list[Plan]) -> int:
    """The last that is meant for it, since those for trees come later."""
    return max((index for index, plan in enumerate(plans) if plan.for_efficiency), default=0)


def chain_summaries(observation: Observation) -> list[ChainSummary]:
    """A gradient counts once at each point, so a sampler is not charged for repeating one."""
    chains, draws = observation.shape
    owners = observation.calls.chain if observation.calls else np.empty(0, dtype=int)
    gradients = np.bincount(owners, minlength=chains) / draws
    return [
        ChainSummary.of(states[1:], cost, observation.problem.root)
        for states, cost in zip(observation.states, gradients, strict=True)
    ]


def efficiency(problem: str, chains: list[ChainSummary]) -> Efficiency | None:
    """A chain is worth n draws if its mean varies as that of n independent draws would.

    The reciprocal of n is averaged over the coordinates, so the slowest count for the most.
    """
    if len(chains) < _FEWEST_CHAINS:
        return None
    means = np.array([chain.means for chain in chains])
    variances = means.var(axis=0) + np.mean([chain.variances for chain in chains], axis=0)
    reciprocals = ((means - means.mean(axis=0)) ** 2 / variances).mean(axis=1)
    reciprocal = reciprocals.sum() / (len(chains) - 1)
    gradients = np.array([chain.gradients_per_draw for chain in chains])
    if not 0 < reciprocal < np.inf:
        return None
    # A driver's chain that could not be read has no count, and is given the others' mean.
    has_gradients = bool(gradients.any())
    influences = reciprocals / reciprocals.mean()
    if has_gradients:
        gradients[gradients == 0] = gradients[gradients > 0].mean()
        influences += gradients / gradients.mean()
    return Efficiency(
        problem=problem,
        draws=chains[0].draws,
        effective_draws=1 / reciprocal,
        gradients_per_draw=gradients.mean() if has_gradients else None,
        relative_error=influences.std(ddof=1) / np.sqrt(len(chains)),
        by_chain={
            name: [chain.figures[name] for chain in chains if name in chain.figures]
            for name in dict.fromkeys(name for chain in chains for name in chain.figures)
        },
    )
