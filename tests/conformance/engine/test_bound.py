"""The false-alarm bound is one for the whole run, however many checks bet."""

import numpy as np
import pytest

from hmc_conformance import check
from hmc_conformance.catalogue import Plain, WindowedHMC
from hmc_conformance.checks.registry import CHAINWISE, Chainwise, EValues
from hmc_conformance.evidence.of_check import CheckEvidence
from hmc_conformance.evidence.of_run import RunEvidence
from hmc_conformance.evidence.results import LogFactors
from hmc_conformance.problems.plan import Plan
from hmc_conformance.settings import Settings
from hmc_spec.claims import CLAIMS


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("claim", CLAIMS)
def test_the_checks_chances_of_a_false_alarm_add_up_to_the_bound(claim, batched):
    settings = Settings(claim=claim, false_alarm=0.01)
    evidence = RunEvidence([Plan("one"), Plan("another", normal=False)], settings, batched)
    betting = [each for each in evidence.checks.values() if each.check.is_statistical]
    assert len(betting) > 1
    assert sum(np.exp(-each.threshold) for each in betting) == pytest.approx(0.01)


@pytest.mark.parametrize(
    ("adapter", "settings"),
    [
        (Plain, {}),
        (Plain, {"trace": False}),
        (Plain, {"claim": "hmc-family"}),
        (Plain, {"claim": "hmc-family", "trace": False}),
        (Plain, {"claim": "invariant"}),
        (WindowedHMC, {}),
    ],
)
def test_every_check_that_offers_e_values_has_a_share(monkeypatch, adapter, settings):
    """One with no share could never fail."""
    thresholds = []
    add = CheckEvidence.add

    def recording(self, problem, step_size, event, *more, **options):
        if isinstance(event, LogFactors):
            thresholds.append(self.threshold)
        add(self, problem, step_size, event, *more, **options)

    monkeypatch.setattr(CheckEvidence, "add", recording)
    check(adapter, budget=700, **settings)
    assert np.isfinite(max(thresholds))


@pytest.mark.parametrize(
    ("settings", "needs"),
    [({}, "driver"), ({"trace": False}, "paths"), ({"adapted": True}, "one start")],
)
def test_a_check_that_cannot_apply_has_no_share(settings, needs):
    evidence = RunEvidence([Plan("one")], Settings(claim="hmc", **settings), batched=False)
    idle = [each for each in evidence.checks.values() if each.check.needs == needs]
    assert {each.threshold for each in idle} == {np.inf}


def winning(times):
    """One bet reaches e¹², which is short of the bound. Two multiplied would pass it."""

    def run(observation, history):
        e_value = np.exp(12 * len(observation.moved) / 1000)
        yield from [EValues({"A lucky bet.": np.array([[e_value]])})] * times

    return Chainwise("progress", "draws", run)


def test_two_checks_of_one_obligation_do_not_multiply_their_evidence(monkeypatch):
    for name in ("progress: one", "progress: another"):
        monkeypatch.setitem(CHAINWISE, name, winning(1))
    assert check(Plain, budget=1000).verdict == "conforms"
    assert check(Plain, budget=2500)["progress"].summary == "A lucky bet."


@pytest.mark.parametrize("broken", [winning(2), winning(1)._replace(is_statistical=False)])
def test_a_check_cannot_spend_beyond_its_share(monkeypatch, broken):
    monkeypatch.setitem(CHAINWISE, "progress: greedy", broken)
    with pytest.raises(ValueError, match="more than its share"):
        check(Plain, budget=1000)
