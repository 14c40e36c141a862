"""Gradient calls that lie on no path never cost a sampler its audit, and never hide a fault."""

import numpy as np
import pytest

from hmc_conformance import catalogue, check
from hmc_conformance.catalogue.nuts import NUTS
from hmc_conformance.catalogue.plain import HMC


class InConstructor:
    def first(self, q):
        self.gradient(np.ones_like(q))
        return super().first(q)


class AfterEachDraw:
    def refresh(self, last):
        self.gradient(np.tanh(last.q) / 10)
        return super().refresh(last)


class WithinPaths:
    """A finite difference of the gradient, at some of the steps."""

    def step(self, q, p, gradient, size):
        if self.rng.random() < 0.3:
            offset = 1e-4 * size * self.velocity(self.momentum())
            self.gradient(q + offset)
            self.gradient(q - offset)
        return super().step(q, p, gradient, size)


class LongDrift:
    def drift(self, q, p, size):
        return q + size * self.velocity(p) * np.append(1.001, np.ones(len(q) - 1))


def mixed(*parts):
    return type("Mixed", parts, {})


STRAYS = [InConstructor, AfterEachDraw, WithinPaths]


@pytest.mark.parametrize("strays", STRAYS)
@pytest.mark.parametrize(
    ("kernel", "claim", "audited"),
    [
        (HMC, "hmc", ["leapfrog", "momentum", "acceptance"]),
        (NUTS, "nuts", ["leapfrog", "momentum", "tree", "selection"]),
        (NUTS, "hmc-family", ["splitting", "momentum", "tree", "selection"]),
        (catalogue.TwoStageJittered, "hmc-family", ["splitting", "momentum", "acceptance"]),
    ],
)
def test_a_correct_sampler_is_still_audited(strays, kernel, claim, audited):
    report = check(mixed(strays, kernel), claim=claim, budget=700)
    assert report.verdict == "conforms"
    assert [report[name].status for name in audited] == ["pass"] * len(audited)


def test_paths_of_one_step_are_audited_after_a_constructors_call():
    report = check(mixed(InConstructor, catalogue.MALA), claim="hmc-family", budget=1500)
    assert (report.verdict, report["acceptance"].status) == ("conforms", "pass")


@pytest.mark.parametrize("strays", STRAYS)
@pytest.mark.parametrize(
    ("fault", "claim", "obligation"),
    [
        ((LongDrift, HMC), "hmc", "leapfrog"),
        ((LongDrift, NUTS), "nuts", "leapfrog"),
        ((catalogue.NutsAliasedSum,), "nuts", "tree"),
        ((catalogue.NutsCoinInSubtrees,), "nuts", "selection"),
        ((catalogue.JitteredColdMomentum,), "hmc-family", "momentum"),
    ],
)
def test_a_fault_is_still_found(strays, fault, claim, obligation):
    report = check(mixed(strays, *fault), claim=claim, only=obligation, fail_fast=True)
    assert report[obligation].status == "fail"


@pytest.mark.parametrize("strays", STRAYS[1:])
@pytest.mark.parametrize("driver", [catalogue.WindowedHMC, catalogue.WindowedNuts])
def test_a_driver_is_still_audited(strays, driver):
    assert check(mixed(strays, driver), budget=1000).verdict == "conforms"


def test_paths_under_another_mass_are_not_taken_for_stray_calls():
    class SometimesHeavier(NUTS):
        def transition(self, last):
            weights = self.rng.uniform(0.5, 1, len(last.q)) if self.rng.random() < 0.2 else 1
            self.inverse_mass = self.problem.inverse_mass * np.outer(weights, weights)
            return super().transition(last)

    report = check(SometimesHeavier, budget=1500)
    assert report["tree"].status != "pass"
