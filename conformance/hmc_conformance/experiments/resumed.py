"""Whether the sampler keeps anything between draws but its position and its generator.

If it does not, each draw is made as a call's first is. There is then no hidden state that could
begin out of equilibrium, so an error in chains from exact starts is the kernel's own.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from hmc_conformance.errors import SamplerRaisedError
from hmc_conformance.experiments.record import Precision, Record
from hmc_conformance.experiments.session import Session
from hmc_conformance.problems.starts import starts

# Chains that stay put agree whatever is kept, so they must make this many moves after their first.
_FEWEST_MOVES = 8


class Resume(NamedTuple):
    """Chains are run in one call each, and again in a call for each draw, with the same seeds.

    For a `batch`, each chain is a batch of one.
    """

    problem: int
    scale: float
    chains: int
    draws: int
    batch: bool
    generator: Callable[[int], np.random.Generator] = np.random.default_rng

    def run(self, session: Session, rng: np.random.Generator) -> Record:
        before = session.sampler.transitions
        stateless = False
        with suppress(SamplerRaisedError):
            stateless = self._agree(session, rng)
        nothing = Record("single", self.problem, self.scale, np.empty((0, 0, 0)), Precision())
        return nothing._replace(
            transitions=session.sampler.transitions - before, stateless=stateless
        )

    def _agree(self, session: Session, rng: np.random.Generator) -> bool:
        problem = session.problem(self.problem, self.scale)
        sample = session.sampler.sample
        first = starts(problem, self.chains, rng)
        calls = first[:, None] if self.batch else first
        seeds = rng.integers(2**63, size=len(calls))
        wholes = []
        for start, seed in zip(calls, seeds, strict=True):
            draws = sample(problem, start, self.draws, self.generator(seed))
            wholes.append(np.concatenate([start[None], np.moveaxis(draws, -2, 0)]))
        if np.diff(wholes, axis=1)[:, 1:].any(axis=-1).sum() < _FEWEST_MOVES:
            return False
        generators = list(map(self.generator, seeds))
        # The calls take turns, in case a sampler goes on from where its last call ended.
        return all(
            np.array_equal(sample(problem, whole[draw], 1, own_rng)[..., 0, :], whole[draw + 1])
            for draw in range(self.draws)
            for whole, own_rng in zip(wholes, generators, strict=True)
        )
