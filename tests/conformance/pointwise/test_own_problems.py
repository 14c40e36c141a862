"""The deterministic checks on a user's problem, and on no other."""

import math

import numpy as np
import pytest

from hmc_conformance import Problem, check
from hmc_conformance.catalogue import hooked
from hmc_reference import Functions
from hmc_reference.targets import BoxedGaussian

ACCUSING = ("involution", "unit-jacobian", "detailed-balance")


def logistic(dimension, step_size=0.8, num_steps=3, scales=1.0, dtype=float):
    """NumPy's logaddexp does not take mpmath's numbers."""
    scales = scales * np.ones(dimension)

    def potential(q):
        z = (q / scales).astype(dtype)
        return float(np.sum(np.logaddexp(z, -z)))

    target = Functions(dimension, potential, lambda q: np.tanh((q / scales).astype(dtype)) / scales)
    return Problem(target, step_size / dimension**0.25, num_steps, scales**-2.0)


def gamma():
    """It raises beyond its wall."""
    target = Functions(1, lambda q: q[0] - 4 * math.log(q[0]), lambda q: 1 - 4 / q)
    return Problem(target, 1.0, 3, draw=lambda count, rng: rng.gamma(5, size=(count, 1)))


PROBLEMS = {
    "small": logistic(2),
    "wide": logistic(300),
    "badly scaled": logistic(5, scales=np.logspace(-6, 6, 5)),
    "long": logistic(3, 0.3, 40),
    "float32 inside": logistic(3, dtype=np.float32),
    "raises": gamma(),
}


def statuses(findings):
    return {finding.status for finding in findings.values()}


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_correct_sampler_passes_and_a_broken_one_fails(findings, name):
    problems = [PROBLEMS[name]]
    found = findings("FusedKicks", problems=problems)
    if name == "long":  # α is always about 1
        assert found.pop("detailed-balance").status != "fail"
    assert statuses(found) == {"pass"}
    for fault, obligations in [
        ("KickThenDrift", ["leapfrog", "involution"]),
        ("HalvedLogRatio", ["acceptance", "detailed-balance"]),
        ("Damped", ["symplectic"]),
    ]:
        assert statuses(findings(fault, *obligations, problems=problems)) == {"fail"}, fault


@pytest.mark.parametrize("step_size", [0.001, 3])
def test_another_integrator_is_judged_at_a_step_that_suits_it(findings, step_size):
    given = {"problems": [logistic(3, step_size)], "claim": "reversible"}
    assert statuses(findings("ThreeStage", *ACCUSING, **given)) == {"pass"}
    assert statuses(findings("AccurateButInverted", "detailed-balance", **given)) == {"fail"}


@pytest.mark.parametrize("dimension", [2, 12])
def test_a_jacobian(findings, dimension):
    given = {"problems": [logistic(dimension)], "claim": "reversible"}
    assert statuses(findings("CorrectsForVolume", "unit-jacobian", **given)) == {"pass"}
    assert statuses(findings("IgnoresVolume", "unit-jacobian", **given)) == {"fail"}


@pytest.mark.parametrize(
    "name", ["HeavierAccept", "HessianMetric", "UnitVelocity", "LooseMidpoint"]
)
def test_unusual_samplers_are_not_accused(tool, findings, name):
    for problem in (logistic(2, 0.8, 1), logistic(7, 0.01, 1)):
        found = findings(getattr(tool, name), *ACCUSING, problems=[problem], claim="reversible")
        assert "fail" not in statuses(found)


@pytest.mark.parametrize("name", ["Bounces", "Folds"])
def test_a_sampler_that_reflects_is_not_accused(findings, name):
    problem = Problem(BoxedGaussian([0, 0], lower=[-1, -2], upper=[1.5, 1]), 0.5, 2)
    found = findings(name, *ACCUSING, problems=[problem], claim="reversible")
    assert found["involution"].status == "pass"
    assert "fail" not in statuses(found)


def test_an_adapter_with_its_own_model_meets_no_other_problem():
    problem = logistic(2)

    class OwnModel(hooked.Plain):
        def potential(self, q):
            assert self.problem is problem.handout
            return float(np.log(2 * np.cosh(q)).sum())

        def gradient(self, q):
            return np.tanh(q)

    report = check(OwnModel, problems=[problem], budget=1000)
    assert report.verdict == "conforms"
    for name in ("leapfrog", "acceptance", *ACCUSING):
        assert report[name].status == "pass"
        assert "oracle" in [finding.method for finding in report[name].findings]


def test_what_cannot_be_checked_says_why(findings):
    def draw(count, rng):
        return np.c_[rng.normal(size=count), rng.integers(2, size=count)]

    mixed = Problem(Functions(2, lambda q: q[0] ** 2 / 2, lambda q: q * [1, 0]), 1, draw=draw)
    for problem, reason in [(mixed, "discrete"), (logistic(1, 0.1, 1001), "1,000 steps")]:
        (finding,) = findings("Plain", "involution", problems=[problem]).values()
        assert finding.status == "skip"
        assert reason in finding.summary
