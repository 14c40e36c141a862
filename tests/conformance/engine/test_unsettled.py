"""Chains that start far from equilibrium: a fault glares there, and a valid oddity must not."""

import math
import pickle

import pytest

from hmc_conformance import check
from hmc_conformance.catalogue import ENTRIES
from hmc_conformance.catalogue.persistence import GHMC, DriftingUniform
from hmc_conformance.catalogue.plain import HMC
from hmc_conformance.catalogue.variants import PersistentMomentum
from hmc_conformance.experiments.session import built
from hmc_conformance.problems.standard_problems import standard_problems
from hmc_spec.claims import CLAIMS

UNSETTLED = ("hot and cold starts", "long fall")


class RedrawsAfterRejection(GHMC):
    def reject(self, start, end):
        return start._replace(p=self.momentum())


class NeverClimbsFar(HMC):
    def probability(self, start, end):
        return super().probability(start, end) * (self.log_ratio(start, end) > -1.5)


class LimitsEitherWay(HMC):
    """A limit on |ΔH| treats a path and its reverse alike."""

    def probability(self, start, end):
        return super().probability(start, end) * (abs(self.log_ratio(start, end)) < 10)


class UniformOnlyRescaled(DriftingUniform):
    """After a deep fall its uniform is tiny, and lets it climb as far."""

    def accepts(self, start, end):
        ratio = math.exp(min(self.log_ratio(start, end), 700))
        if accepted := abs(self.level) < ratio:
            self.level /= ratio
        return accepted


def keeping(share):
    class Keeps(PersistentMomentum):
        def refresh(self, last):
            self.kept = share(self.rng)
            self.fresh = math.sqrt(1 - self.kept**2)
            return super().refresh(last)

    return Keeps


def unsettled_transitions(report):
    return sum(it.transitions for it in report.exercised if it.problem.startswith(UNSETTLED))


@pytest.mark.parametrize(
    ("sampler", "budget", "obligation"),
    [
        ("HastingsTermTooSmall", 300, "acceptance"),
        ("LastKickNotJittered", 300, "acceptance"),
        ("NoFlipAtWall", 300, "refresh"),
        ("RefreshTooLarge", 2500, "refresh"),
        (RedrawsAfterRejection, 1500, "refresh"),
    ],
)
def test_a_fault_that_hides_at_equilibrium_soon_shows(sampler, budget, obligation):
    adapter = ENTRIES[sampler].adapter if isinstance(sampler, str) else sampler
    report = check(adapter, claim="hmc-family", budget=budget, fail_fast=True)
    assert report[obligation].status == "fail"
    assert unsettled_transitions(report)


@pytest.mark.parametrize("fail_fast", [False, True])
@pytest.mark.parametrize(
    "sampler",
    [
        LimitsEitherWay,
        UniformOnlyRescaled,
        keeping(lambda rng: rng.uniform(0.85, 0.95)),
        keeping(lambda rng: 0.9 * (rng.random() > 0.05)),
    ],
)
def test_what_is_valid_at_equilibrium_is_not_blamed_far_from_it(sampler, fail_fast):
    report = check(sampler, claim="hmc-family", budget=2000, fail_fast=fail_fast)
    assert report.verdict == "conforms"
    assert unsettled_transitions(report)


def test_a_limit_on_climbs_alone_is_found():
    report = check(NeverClimbsFar, claim="hmc-family", budget=10_000, fail_fast=True)
    assert report["acceptance"].status == "fail"


def test_a_sampler_that_tries_until_it_moves_gets_no_start_that_it_cannot_leave():
    adapter = ENTRIES["RejectionsUnrecorded"].adapter
    assert not unsettled_transitions(check(adapter, claim="hmc-family", budget=300, fail_fast=True))


def test_a_problem_with_scattered_starts_can_be_pickled():
    rows = [it for it in standard_problems(CLAIMS["hmc-family"], "dense") if it.plan.unsettled]
    handouts = [pickle.loads(pickle.dumps(built(row).handout)) for row in rows]
    assert [it.name.partition(",")[0] for it in handouts] == [*UNSETTLED]
