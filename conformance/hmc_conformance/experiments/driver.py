"""The sampler as its users call it: its own starts, warm-up, step size and mass."""

from collections import deque
from typing import NamedTuple

import numpy as np

from hmc_conformance.errors import SamplerRaisedError
from hmc_conformance.experiments.calls import distinct_calls
from hmc_conformance.experiments.record import Driven, Precision, Record, Refusal
from hmc_conformance.experiments.session import Session
from hmc_conformance.numerics import UNIT_ROUNDOFF

# If a trace outgrows this many bytes, only its end is kept.
_TRACE_BYTES = 100_000_000
# Each recorded call takes about this many bytes beside its two vectors.
_BYTES_OF_A_CALL = 100


class RunDriver(NamedTuple):
    """The record holds the chains of all the calls, and its states are their draws."""

    problem: int
    warmup: int
    draws: int
    calls: int = 1

    def run(self, session: Session, rng: np.random.Generator) -> Record:
        problem = session.problem(self.problem, 1)
        sampler = session.sampler
        most = _TRACE_BYTES // (16 * problem.dimension + _BYTES_OF_A_CALL)
        trace: deque[bytes] = deque(maxlen=2 * most if session.is_traced else 0)
        asked = self.calls * (self.warmup + self.draws)
        no_states = np.empty((0, 0, 0))
        record = Record("adapted", self.problem, 1, no_states, Precision(), transitions=asked)
        try:
            results = [
                sampler.sample_adapted(problem, self.warmup, self.draws, own_rng, trace)
                for own_rng in map(np.random.default_rng, rng.integers(2**63, size=self.calls))
            ]
        except SamplerRaisedError as error:
            return record._replace(refusal=Refusal(error, self.calls, self.draws, False))
        draws, reported = zip(*results, strict=True)
        statistics = {
            name: np.concatenate([each[name] for each in reported])
            for name in reported[0]
            if all(name in each for each in reported)
        }
        call = np.repeat(np.arange(self.calls), list(map(len, draws)))
        no_start = np.full((1, problem.dimension), np.nan)
        return record._replace(
            states=np.concatenate(draws),
            precision=Precision(UNIT_ROUNDOFF[sampler.dtypes["sample_adapted"]]),
            calls=distinct_calls([trace], no_start) if trace else None,
            driven=Driven(self.warmup, call, statistics, whole_trace=len(trace) < 2 * most),
        )
