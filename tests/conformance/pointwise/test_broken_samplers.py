"""Each deterministic check rejects a broken sampler, and names only causes that are true."""

import json

import numpy as np
import pytest

from hmc_conformance.catalogue.hooks import Accepts
from hmc_conformance.causes import CAUSES
from hmc_conformance.errors import SamplerError, SamplerRaisedError
from hmc_conformance.problem_file import build_problem


def causes(finding):
    assert finding.status == "fail"
    assert all(cause.id in CAUSES for cause in finding.causes)
    return [cause.id for cause in finding.causes]


@pytest.mark.parametrize(
    ("name", "obligation"),
    [
        ("KickThenDrift", "involution"),
        ("LengthFromState", "involution"),
        ("Damped", "unit-jacobian"),
        ("ClippedForce", "symplectic"),
        ("HalfDrift", "leapfrog"),
        ("NoAcceptStep", "detailed-balance"),
        ("HalvedLogRatio", "detailed-balance"),
        ("AcceptsWhenBelow", "detailed-balance"),
        ("KineticAtPosition", "detailed-balance"),
        ("DensityUnderflow", "acceptance"),
    ],
)
def test_each_check_rejects_a_fault(findings, name, obligation):
    finding = findings(name, obligation)[obligation]
    assert finding.status == "fail"
    assert finding.measured > finding.allowed > 0
    assert finding.unit
    assert json.loads(json.dumps(finding.witness, allow_nan=False)) == finding.witness


def test_a_half_kick_off_by_1e_11_is_caught(tool, findings):
    found = findings(tool.half_kick(1e-11), "leapfrog", "involution", explain=True)
    assert found["involution"].status == "fail"
    assert causes(found["leapfrog"]) == ["half-kick"]
    assert "first is scaled by 1 + 1e-11" in found["leapfrog"].causes[0].text


def test_a_damping_of_1e_11_is_caught(tool, findings):
    found = findings(tool.damping(1e-11), "leapfrog", "involution", "unit-jacobian", explain=True)
    assert {finding.status for finding in found.values()} == {"fail"}
    assert causes(found["leapfrog"]) == ["damping"]


def test_a_small_damping_is_caught_in_float32_and_in_another_integrator(tool, findings):
    for base in (tool.in_float32(tool.HMC), tool.TripleJump):
        found = findings(tool.damping(1e-3, base), "involution", "unit-jacobian")
        assert {finding.status for finding in found.values()} == {"fail"}


class SingleGradient(Accepts):
    def gradient(self, q):
        return super().gradient(q).astype(np.float32).astype(float)


class SingleStepSize(Accepts):
    def propose(self, start):
        return self.leapfrog(start, float(np.float32(self.step_size)), self.num_steps)


@pytest.mark.parametrize("adapter", [SingleGradient, SingleStepSize])
def test_a_float32_cast_differs_but_is_valid(findings, adapter):
    found = findings(adapter, "leapfrog", "involution", "unit-jacobian", explain=True)
    assert causes(found.pop("leapfrog")) == ["float32"]
    assert {finding.status for finding in found.values()} == {"pass"}


class FixedStep(Accepts):
    def propose(self, start):
        return self.leapfrog(start, 0.05, self.num_steps)


class InvertedAndLonger(Accepts):
    def velocity(self, p):
        return self.problem.mass @ p

    def propose(self, start):
        return self.leapfrog(start, self.step_size, self.num_steps + 1)


class Nudged(Accepts):
    """Off by less than float32's rounding, and for no reason that has a name."""

    def drift(self, q, p, size):
        return super().drift(q, p, size) + 1e-9


@pytest.mark.parametrize(
    ("adapter", "obligation", "expected", "text"),
    [
        ("SmallerStep", "leapfrog", ["step-size"], "0.99 times"),
        (FixedStep, "leapfrog", ["step-size"], "where ε ="),
        ("HalfInteriorKicks", "leapfrog", ["step-size"], "kicks between drifts are 0.5"),
        ("OneStepMore", "leapfrog", ["num-steps"], "where L ="),
        ("DriftIgnoresMass", "leapfrog", ["drift-mass"], "the identity"),
        ("MassInverted", "leapfrog", ["mass-inverted"], "M in the place of M⁻¹"),
        ("DriftKickDrift", "leapfrog", ["drift-kick-drift"], "half drift"),
        ("NoLastHalfKick", "leapfrog", ["half-kick"], "last is scaled by 0."),
        ("PotentialAsLogDensity", "leapfrog", ["log-density"], "log density"),
        (InvertedAndLonger, "leapfrog", ["mass-inverted", "num-steps"], "steps"),
        ("TwoStage", "leapfrog", [], ""),
        (Nudged, "leapfrog", [], ""),
        ("Barker", "acceptance", ["barker"], "Barker"),
        ("GenerousAccept", "acceptance", ["tilted-accept"], "shifted by 0.1"),
        ("ReversedLogRatio", "acceptance", ["tilted-accept"], "exp(+ΔH)"),
        ("NoAcceptStep", "acceptance", ["no-accept-step"], "Every proposal"),
        ("KineticNotHalved", "acceptance", ["wrong-energy"], "U + 2 K"),
        ("NanAccepted", "acceptance", ["non-finite-accepted"], "not finite"),
        ("Damped", "acceptance", ["damping"], "0.98"),
        ("KineticAtPosition", "acceptance", ["wrong-energy"], "q in the place of p"),
    ],
)
def test_causes(findings, adapter, obligation, expected, text):
    finding = findings(adapter, obligation, explain=True)[obligation]
    assert causes(finding) == expected
    assert text in " ".join(cause.text for cause in finding.causes)


def test_the_witness_is_small_and_reproduces_the_failure(findings):
    class WrongInThreeDimensions(Accepts):
        def velocity(self, p):
            return super().velocity(p) * np.where(np.arange(len(p)) == 2, 1.5, 1)

    witness = findings(WrongInThreeDimensions, "leapfrog")["leapfrog"].witness
    assert witness["problem"]["mass"] == np.eye(3).tolist()
    assert witness["q"] == witness["p"] == [1, 1, 1]
    problem = build_problem(witness["problem"], "witness")
    q, p = np.array(witness["q"]), np.array(witness["p"])
    assert WrongInThreeDimensions().integrate(problem, q, p)[0].tolist() == witness["sampler_q"]
    assert problem.reference.integrate(q, p)[0] == pytest.approx(witness["oracle_q"])
    assert witness["sampler_q"] != pytest.approx(witness["oracle_q"])


def test_an_alpha_above_one_is_out_of_balance(findings):
    class Unclipped(Accepts):
        def probability(self, start, end):
            return np.exp(self.log_ratio(start, end))

    (finding,) = findings(Unclipped, "detailed-balance").values()
    assert finding.status == "fail"
    assert "[0, 1]" in finding.summary


def test_a_floor_on_alpha_shows_on_steep_paths(findings):
    class Floored(Accepts):
        def probability(self, start, end):
            return max(0.2, super().probability(start, end))

    assert findings(Floored, "detailed-balance")["detailed-balance"].status == "fail"


def test_nan_on_a_tame_path_fails_every_check(findings):
    class NanInThreeDimensions(Accepts):
        def gradient(self, q):
            return super().gradient(q) * (np.nan if len(q) == 3 else 1)

    for finding in findings(NanInThreeDimensions).values():
        assert finding.status == "fail"
        json.dumps(finding.record().model_dump(), allow_nan=False)


def test_too_little_to_measure_is_a_skip(findings):
    class RunsAway(Accepts):
        def drift(self, q, p, size):
            return super().drift(q, p, 1e6 * size)

    class NanAtWall(Accepts):
        def probability(self, start, end):
            return np.minimum(1, np.exp(self.log_ratio(start, end)))

    found = findings(RunsAway, "involution", "unit-jacobian", "symplectic", "detailed-balance")
    for finding in [*found.values(), *findings("Frozen", "detailed-balance").values()]:
        assert finding.status == "skip"
        assert "conclusive" in finding.summary
    assert findings(NanAtWall, "acceptance")["acceptance"].status == "skip"


@pytest.mark.parametrize("obligation", ["involution", "unit-jacobian", "leapfrog", "acceptance"])
def test_an_adapter_that_raises_is_an_error(findings, obligation):
    class Raises(Accepts):
        def gradient(self, q):
            raise RuntimeError("no gradient")

    with pytest.raises(SamplerRaisedError, match="no gradient"):
        findings(Raises, obligation)


def test_an_error_while_shrinking_is_not_retried(findings):
    lost = []

    class Dies(Accepts):
        def integrate(self, problem, q, p):
            if len(q) == 3 and (problem.mass == np.eye(3)).all():
                lost.append(problem)
                raise SamplerError("the process is gone")
            return np.multiply(super().integrate(problem, q, p), len(q))

    with pytest.raises(SamplerError, match="the process is gone"):
        findings(Dies, "leapfrog")
    assert len(lost) == 1
