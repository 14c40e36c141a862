"""The work that two drivers are both given: many independent calls, each with its warm-up."""

import numpy as np

from hmc_conformance.comparison.figures import ACCEPTANCE, MASS_SPREAD, STEP_SIZE
from hmc_conformance.comparison.kernels import Compared
from hmc_conformance.comparison.sides import Side
from hmc_conformance.experiments.driver import RunDriver
from hmc_conformance.problems.adapted_problems import FULL_WARMUP
from hmc_conformance.run.efficiency import ChainSummary, efficiency
from hmc_conformance.run.runner import Progress
from hmc_conformance.run.warmed import warmed
from hmc_conformance.schema import Efficiency
from hmc_conformance.trace.driver import DriverRun

# Each driver is called this often on each problem, two calls at a time to test their seeds.
_CALLS = 32
_CALLS_IN_A_ROUND = 2
# A call makes this many draws, after a warm-up that is as long as the budget allows.
_DRAWS = 150
_SHORTEST_WARMUP = 150
# This is the default budget for each problem.
DEFAULT_BUDGET = _CALLS * (300 + _DRAWS)


def _first_chains(run: DriverRun) -> list[ChainSummary]:
    """One from each call, since the chains of a call may share their warm-up."""
    chains = warmed(run)
    summaries = []
    for number in np.unique(run.driven.call, return_index=True)[1]:
        chain = chains[number]
        root = np.eye(run.problem.dimension)
        summary = ChainSummary.of(run.draws[number], chain.steps_per_draw or 0, root)
        if chain.step_size and chain.acceptance is not None:
            summary.figures[STEP_SIZE] = chain.step_size
            summary.figures[ACCEPTANCE] = chain.acceptance
            summary.figures[MASS_SPREAD] = max(chain.inverse_mass) / min(chain.inverse_mass)
        summaries.append(summary)
    return summaries


class DriverComparison:
    def __init__(self, sides: tuple[Side, Side], budget: int, progress: Progress) -> None:
        self.spent = 0
        self._sides = sides
        self._budget = budget
        self._progress = progress
        self._efficiencies: list[tuple[Efficiency, Efficiency]] = []

    def compared(self) -> Compared:
        return Compared([], self._efficiencies)

    def run(self, fail_fast: bool) -> None:
        """The test needs all the calls, so it cannot stop early."""
        profile = self._sides[0].profile
        share = self._budget // len(profile.plans)
        warmup = int(np.clip(share // _CALLS - _DRAWS, _SHORTEST_WARMUP, FULL_WARMUP))
        rounds = min(_CALLS, share // (warmup + _DRAWS)) // _CALLS_IN_A_ROUND
        for problem, plan in enumerate(profile.plans):
            experiment = RunDriver(problem, warmup, _DRAWS, _CALLS_IN_A_ROUND)
            chains: tuple[list[ChainSummary], ...] = [], []
            for _ in range(rounds):
                for number, side in enumerate(self._sides):
                    outcome = side.play(
                        problem, experiment, _first_chains, audit=True, stream=number
                    )
                    if outcome.refusal:
                        raise outcome.refusal.error
                    chains[number].extend(outcome.summary)
                self.spent += outcome.transitions
                self._progress(self.spent, self._budget)
            name = plan.name.replace(f"warm-up {plan.warmup}", f"warm-up {warmup}")
            old, new = (efficiency(name, each) for each in chains)
            self._efficiencies += [(old, new)] if old and new else []
