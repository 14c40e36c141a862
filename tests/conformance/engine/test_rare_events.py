"""Events that chance almost never gives: a repeated chain, and a hopeless proposal's acceptance."""

import numpy as np
import pytest

from hmc_conformance import Problem, check
from hmc_conformance.catalogue import ENTRIES, Plain
from hmc_conformance.evidence.of_run import RunEvidence, Source
from hmc_conformance.evidence.results import run_checks
from hmc_conformance.experiments.chains import RunChains
from hmc_conformance.experiments.session import Session
from hmc_conformance.problems.plan import Plan
from hmc_conformance.samplers.sampler import Sampler
from hmc_conformance.settings import Settings
from hmc_conformance.trace.observation import Observation
from hmc_reference import Gaussian

MASS = [[3, 0.8, 0], [0.8, 1, 0.3], [0, 0.3, 0.4]]
PROBLEM = Problem(Gaussian([1, 2, 3]), 0.3, 3, mass=MASS)


def with_seeds(count):
    class Seeded(Plain):
        def begin(self, problem, rng):
            super().begin(problem, np.random.default_rng(rng.integers(count)))

    return Seeded


class StuckAndRounded(Plain):
    """It never moves, and each transition rewrites the last bits of its state."""

    def sample(self, problem, start, num_draws, rng):
        return start * (1 + 2.0**-52 * np.arange(1, num_draws + 1))[:, None]


def failures_from_one_start(adapter, calls):
    """Among many problems and with batches, where the check's share of the bound is least."""
    sampler = Sampler(adapter, Settings(claim="hmc"))
    session = Session(sampler.settings, [PROBLEM], sampler)
    rng = np.random.default_rng(0)
    record = RunChains("one start", 0, 1, calls, 4).run(session, rng)
    evidence = RunEvidence([Plan(str(index)) for index in range(40)], sampler.settings, True)
    source = Source("0")
    observation = Observation.of(record, session, rng)
    results = run_checks(
        observation, evidence.history(source), {"one start"}, evidence.open_checks()
    )
    evidence.add(source, results, record.transitions, given_step=True)
    return [(finding.hint, finding.is_statistical) for finding in evidence.refutations()]


@pytest.mark.parametrize(("seeds", "calls"), [(1, 4), (20, 30), (1000, 200)])
def test_few_seeds_are_refuted(seeds, calls):
    assert failures_from_one_start(with_seeds(seeds), calls) == [("fixed-seed", True)]


@pytest.mark.parametrize("adapter", [with_seeds(2**20), StuckAndRounded])
def test_many_seeds_are_not_and_nor_is_a_chain_that_only_rounds(adapter):
    assert failures_from_one_start(adapter, 500) == []


@pytest.mark.parametrize(("most", "status"), [(1, "pass"), (np.inf, "fail")])
def test_a_float32_sampler_may_accept_a_hopeless_proposal_only_very_rarely(most, status):
    class Accepts(ENTRIES["Plain"].adapter):
        dtype = "float32"
        accepted = 0

        def probability(self, start, end):
            if self.accepted < most and -np.inf < self.log_ratio(start, end) < -60:
                self.accepted += 1
                return 1.0
            return super().probability(start, end)

    unstable = Problem(Gaussian([0, 0]), 2.1, 4)
    report = check(Accepts(), problems=[unstable], budget=600, only="acceptance")
    assert report["acceptance"].status == status
    assert ("no chance of acceptance" in report["acceptance"].summary) == (status == "fail")
