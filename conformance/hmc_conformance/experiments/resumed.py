"""Whether the sampler keeps anything between draws but its position and its generator.

If it does not, each draw is made as a call's first is. There is then no hidden state that could
begin out of equilibrium, so an error in chains from exact starts is the kernel's own.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from hmc_conformance.errors import SamplerRaisedError
from hmc_conformance.experiments.record import Precision, Record
from hmc_conformance.experiments.session import Session
from hmc_conformance.problems.starts import starts

_FEWEST_MOVES = 8  # after a chain's first draw. Chains that stay put agree whatever is kept.


class Resume(NamedTuple):
    """Chains are run in one call each, and again in a call for each draw, with the same seeds."""

    problem: int
    scale: float
    chains: int
    draws: int

    def run(self, session: Session, rng: np.random.Generator) -> Record:
        asked, memoryless = session.sampler.transitions, False
        with suppress(SamplerRaisedError):
            memoryless = self._agree(session, rng)
        nothing = Record("single", self.problem, self.scale, np.empty((0, 0, 0)), Precision())
        return nothing._replace(
            transitions=session.sampler.transitions - asked, memoryless=memoryless
        )

    def _agree(self, session: Session, rng: np.random.Generator) -> bool:
        problem, sample = session.problem(self.problem, self.scale), session.sampler.sample
        first, seeds = starts(problem, self.chains, rng), rng.integers(2**63, size=self.chains)
        chains = [
            np.vstack([start, sample(problem, start, self.draws, np.random.default_rng(seed))])
            for start, seed in zip(first, seeds, strict=True)
        ]
        generators = list(map(np.random.default_rng, seeds))
        # The chains take turns, in case a sampler goes on from where its last call ended.
        return np.diff(chains, axis=1)[:, 1:].any(axis=2).sum() >= _FEWEST_MOVES and all(
            np.array_equal(sample(problem, chain[draw], 1, own_rng)[0], chain[draw + 1])
            for draw in range(self.draws)
            for chain, own_rng in zip(chains, generators, strict=True)
        )
