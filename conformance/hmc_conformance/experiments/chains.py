"""Chains from independent starts, which are exact draws where the target has any."""

from typing import NamedTuple

import numpy as np

from hmc_conformance.errors import SamplerRaisedError
from hmc_conformance.experiments.calls import distinct_calls
from hmc_conformance.experiments.record import Kind, Precision, Record, Refusal
from hmc_conformance.experiments.session import Session
from hmc_conformance.numerics import UNIT_ROUNDOFF
from hmc_conformance.problem_file import build_problem
from hmc_conformance.problems.problem import Problem
from hmc_conformance.problems.starts import starts
from hmc_conformance.samplers.sampler import Sampler
from hmc_reference.arithmetic import Floats

# A round's record holds about this many numbers at most, of which the checks make ten copies.
MOST_NUMBERS = 3_000_000


class RunChains(NamedTuple):
    """One call for each chain or, for a batch, two calls in all.

    An exception ends the round, and so does a trace that has outgrown the memory.
    """

    kind: Kind
    problem: int
    scale: float
    chains: int
    draws: int
    trace: bool = False

    def run(self, session: Session, rng: np.random.Generator) -> Record:
        problem = session.problem(self.problem, self.scale)
        sampler = session.sampler
        first = starts(session.problem(self.problem, 1), self.chains, rng)
        first = first[[0] * self.chains] if self.kind == "one start" else first
        calls = first.reshape(2, -1, problem.dimension) if self.kind == "batch" else first
        traces: list[list[bytes]] = []
        draws = []
        roundoff = 0.0
        traced_numbers = 0
        refusal = None
        evaluations = 0
        asked = sampler.transitions
        seeds = rng.integers(2**63, size=len(calls)).tolist()
        # It is far quicker to make the generators all together.
        generators = list(map(np.random.default_rng, seeds))
        for start, seed, own_rng in zip(calls, seeds, generators, strict=True):
            trace: list[bytes] = []
            try:
                chain = sampler.sample(
                    problem, start, self.draws, own_rng, trace if self.trace else None
                )
            except SamplerRaisedError as error:
                at_wall = self._wall_explains(sampler, problem, start, seed)
                refusal = Refusal(error, self.chains if start.ndim > 1 else 1, self.draws, at_wall)
                break
            draws.append(chain)
            traces.append(trace)
            evaluations += problem.handout.evaluations * (start.size // problem.dimension)
            dtype = sampler.dtypes["sample_batch" if self.kind == "batch" else "sample"]
            roundoff = max(roundoff, UNIT_ROUNDOFF[dtype])
            traced_numbers += len(trace) * start.size
            if traced_numbers > MOST_NUMBERS and self.kind != "batch":
                break
        done = 0 if refusal and self.kind == "batch" else len(draws) * len(first) // len(calls)
        chains = np.reshape(draws if done else [], (done, self.draws, problem.dimension))
        return Record(
            self.kind,
            self.problem,
            self.scale,
            np.concatenate([first[:done, None], chains], axis=1),
            Precision(roundoff),
            distinct_calls(traces, first[:done]) if self.trace and done else None,
            evaluations,
            refusal,
            "bounds" in vars(problem.handout),
            sampler.transitions - asked,
        )

    def _wall_explains(self, sampler: Sampler, problem: Problem, start: Floats, seed: int) -> bool:
        """Whether the very same call succeeds once the wall is taken away."""
        if not problem.wall:
            return False
        if not (description := problem.description):
            return True
        kept = ("mean", "covariance", "constant")
        target = {key: part for key, part in description["target"].items() if key in kept}
        whole = description | {"target": target | {"name": "gaussian"}}
        try:
            sampler.sample(
                build_problem(whole, problem.name), start, self.draws, np.random.default_rng(seed)
            )
        except SamplerRaisedError:
            return False
        return True
