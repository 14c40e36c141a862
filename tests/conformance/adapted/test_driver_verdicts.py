"""`--adapted` against the catalogue's drivers, and against its kernels behind a correct warm-up."""

import numpy as np
import pytest

from hmc_conformance import catalogue, check
from hmc_conformance.catalogue import DRIVERS, WindowedHMC, WindowedNuts
from hmc_conformance.causes import CAUSES

OBLIGATION = {
    "endless-adaptation": "fixed-kernel",
    "mass-keeps-adapting": "fixed-kernel",
    "warm-up-lost": "warm-up",
    "mass-not-installed": "warm-up",
    "mass-inverted": "warm-up",
    "mass-misestimated": "warm-up",
    "stale-mass": "momentum",
    "false-statistic": "statistics",
    "coupled-chains": "independence",
    "fixed-seed": "independence",
}
FALSE_STATISTIC = {
    "ReportsPotential": "lp",
    "ReportsStartingEnergy": "energy",
    "ReportsWholeTrees": "n_steps",
    "ReportsDepthLow": "tree_depth",
    "HidesDivergences": "diverging",
    "ReportsLastAcceptance": "acceptance_rate",
    "ReportsLastIterate": "step_size",
    "ReportsAnotherJitter": "step_size",
}


def failed(report):
    return [it.obligation for it in report.checks if it.status == "fail"]


@pytest.mark.parametrize("name", [name for name, it in DRIVERS.items() if it.causes])
def test_a_faulty_driver_fails_one_obligation_with_the_right_cause(name):
    entry = DRIVERS[name]
    report = check(entry.adapter, fail_fast=True)
    assert entry.adapter.__doc__
    assert set(entry.causes) <= set(CAUSES)
    assert report.verdict == "differs"
    assert [cause.id for cause in report.causes] == [entry.causes[0]]
    assert failed(report) == [OBLIGATION[entry.causes[0]]]
    if entry.causes[0] == "false-statistic":
        assert report["statistics"].summary.count(" is not ") == 1
        assert report["statistics"].summary.startswith(f"`{FALSE_STATISTIC[name]}` is not")


@pytest.mark.parametrize("name", [name for name, it in DRIVERS.items() if it.kind == "exact"])
def test_a_correct_driver_conforms(name):
    adapter = DRIVERS[name].adapter
    report = check(adapter, budget=2700 if adapter.claim == "nuts" else None)
    assert report.verdict == "conforms", report
    skipped = {it.obligation for it in report.checks if it.status != "pass"}
    assert skipped == {"gradient", "density", "convergence"} | (
        {"statistics"} if name == "StagedFloat32" else set()
    )
    assert {chain.mass for chain in report.warmed if chain.warmup == 1000} - {None} == {
        adapter.mass
    }


@pytest.mark.parametrize("name", ["OneWindowHalton", "GradientMassJittered"])
def test_a_driver_may_claim_only_the_family(name):
    report = check(DRIVERS[name].adapter, claim="hmc-family", budget=1000)
    assert report.verdict == "conforms", report
    assert report["tuning"].status == report["statistics"].status == "pass"


@pytest.mark.parametrize(
    ("driver", "fault", "obligation"),
    [
        (WindowedHMC, "HotMomentum", "momentum"),
        (WindowedHMC, "KineticNotHalved", "acceptance"),
        (WindowedHMC, "LengthFromState", "fixed-kernel"),
        (WindowedNuts, "NutsForwardOnly", "tree"),
        (WindowedNuts, "NutsOneEndTested", "tree"),
        (WindowedNuts, "NutsCoinInSubtrees", "selection"),
    ],
)
def test_the_audit_finds_a_fault_of_the_kernel(driver, fault, obligation):
    class Faulty(driver, getattr(catalogue, fault)):
        def report(self, point):
            return {}

    report = check(Faulty, fail_fast=True)
    assert obligation in failed(report)
    assert {cause.id for cause in report.causes} <= set(catalogue.ENTRIES[fault].causes)


@pytest.mark.parametrize(
    ("name", "obligation"),
    [
        ("AimsTooLow", "warm-up"),
        ("TwoSidedDivergence", "warm-up"),
        ("SoftplusDraws", "stationarity"),
    ],
)
def test_a_failure_whose_cause_is_not_shown_is_only_described(name, obligation):
    report = check(DRIVERS[name].adapter, fail_fast=True)
    assert (report.verdict, failed(report), report.causes) == ("differs", [obligation], [])


def random_walk_driver(bias):
    def sample_adapted(problem, num_warmup, num_draws, rng):
        q = rng.uniform(-2, 2, (16, problem.dimension))
        step = 1
        draws = []
        for count in range(num_warmup + num_draws):
            y = q + step * rng.standard_normal(q.shape)
            log_ratio = bias * (problem.potential(q) - problem.potential(y))
            accepted = np.log(rng.random(len(q))) < log_ratio
            step *= np.exp((accepted.mean() - 0.3) / 4) if count < num_warmup else 1
            q = np.where(accepted[:, None], y, q)
            draws.append(q)
        return np.swapaxes(draws[num_warmup:], 0, 1)

    return sample_adapted


@pytest.mark.parametrize("claim", ["invariant", "reversible", "nuts"])
@pytest.mark.parametrize(("bias", "verdict"), [(1, "conforms"), (0.6, "differs")])
def test_a_driver_with_no_audit_is_judged_by_its_draws(claim, bias, verdict):
    report = check(
        random_walk_driver(bias), adapted=True, claim=claim, mass="identity", budget=5000
    )
    assert report.verdict == verdict, report


class Retunes(catalogue.RetunesEveryHundred):
    def report(self, point):
        return super().report(point) | {"lp": point.potential}


def test_the_run_goes_on_after_a_failure_and_infers_no_stationarity_from_it():
    report = check(Retunes, budget=2700)
    assert failed(report) == ["fixed-kernel", "statistics"]
    assert (report["warm-up"].status, report["stationarity"].basis) == ("pass", "measured")


class Overflows(WindowedHMC):
    def draw(self, point):
        return super().draw(point)._replace(q=point.q * float("inf"))


def test_draws_that_are_not_finite_are_invalid():
    report = check(Overflows, budget=700)
    assert (report.verdict, report["stationarity"].status) == ("invalid", "fail")


def test_a_true_report_of_a_wrong_kernel_is_not_called_a_false_statistic():
    class Generous(catalogue.GenerousAccept, WindowedHMC):
        sample, mass = None, "diagonal"

    assert [cause.id for cause in check(Generous, budget=5000).causes] == ["tilted-accept"]
