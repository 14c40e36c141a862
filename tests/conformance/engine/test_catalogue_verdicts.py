"""The suite against every sampler whose truth is known. tools/score_catalogue.py goes further."""

import pytest

from hmc_conformance import check
from hmc_conformance.catalogue import DRIVERS, ENTRIES
from hmc_spec.obligations import OBLIGATIONS


def named(condition):
    return [name for name, entry in ENTRIES.items() if condition(entry)]


def claim_for(entry, claim):
    """A relative is audited, where it would otherwise be judged by its draws alone."""
    return "hmc-family" if entry.relative and claim not in ("hmc", "nuts") else claim


@pytest.mark.parametrize("name", named(lambda entry: entry.kind != "exact"))
def test_every_departure_is_caught_and_no_wrong_cause_is_given(name):
    entry = ENTRIES[name]
    report = check(entry.adapter, claim=claim_for(entry, entry.family), fail_fast=True)
    assert report.exit_code == 1
    assert entry.kind == "biased" or entry.kind == "slip" or report.verdict == "differs"
    assert {cause.id for cause in report.causes} <= set(entry.causes)


@pytest.mark.parametrize("name", named(lambda entry: entry.true_claim))
def test_a_sampler_conforms_to_its_true_claim(name):
    entry = ENTRIES[name]
    claim = claim_for(entry, entry.true_claim)
    report = check(entry.adapter, claim=claim, budget=600 if claim == "hmc-family" else 3000)
    assert report.verdict == "conforms"
    assert claim != "hmc-family" or "Its gradient calls show" in report.summary


@pytest.mark.parametrize(
    "name", ["Plain", "Float32", "Whitened", "Batched", "RejectsAtWall", "NutsPlain"]
)
def test_an_exact_sampler_conforms_without_the_trace(name):
    report = check(ENTRIES[name].adapter, trace=False, budget=3000)
    assert report.verdict == "conforms"
    assert report["momentum"].status == "skip"


@pytest.mark.parametrize(
    "name", ["HotMomentum", "TransposedFactor", "StaleGradient", "NoAcceptStep", "HalfDrift"]
)
def test_replicates_catch_faults_without_the_trace(name):
    assert check(ENTRIES[name].adapter, trace=False, fail_fast=True).exit_code == 1


@pytest.mark.parametrize("claim", ["hmc", "nuts", "hmc-family"])
def test_most_faults_get_the_right_cause_and_none_a_wrong_one(claim):
    faults = named(
        lambda e: claim_for(e, e.family) == claim and e.kind in ("biased", "slip") and e.causes
    )[::4]
    found = {name: check(ENTRIES[name].adapter, claim=claim, budget=8000).causes for name in faults}
    for name, causes in found.items():
        assert {cause.id for cause in causes} <= set(ENTRIES[name].causes), name
    assert sum(map(bool, found.values())) >= 0.8 * len(faults)


@pytest.mark.parametrize(
    ("name", "claim"),
    [
        ("DriftKickDrift", "hmc-family"),
        ("JitteredStep", "hmc-family"),
        ("Barker", "hmc-family"),
        ("RandomWalk", None),  # no kernel was fitted to it
        ("Thinned", "reversible"),
        ("NutsAliasedSum", None),
        ("HotMomentum", None),
    ],
)
def test_a_different_sampler_is_told_the_claim_that_it_would_meet(name, claim):
    assert check(ENTRIES[name].adapter, budget=6000).would_meet == claim


def test_a_scan_is_invalid_only_if_it_claims_balance():
    scan = ENTRIES["SystematicScan"].adapter
    assert check(scan, claim="reversible", fail_fast=True).verdict == "invalid"
    report = check(scan, budget=60_000, only="detailed-balance")
    assert (report.verdict, report["detailed-balance"].status) == ("differs", "fail")


BREAKERS = {
    "leapfrog": ENTRIES["HalfDrift"].adapter,
    "splitting": ENTRIES["LopsidedDrifts"].adapter,
    "refresh": ENTRIES["PersistsWithoutFlip"].adapter,
    "tuning": ENTRIES["JitterTiedToMomentum"].adapter,
    "window": ENTRIES["ForwardWindow"].adapter,
    "unit-jacobian": ENTRIES["Damped"].hooked,
    "symplectic": ENTRIES["Damped"].hooked,
    "involution": ENTRIES["KickThenDrift"].hooked,
    "momentum": ENTRIES["HotMomentum"].adapter,
    "acceptance": ENTRIES["GenerousAccept"].adapter,
    "tree": ENTRIES["NutsAliasedSum"].adapter,
    "selection": ENTRIES["NutsBooleanCounts"].adapter,
    "transition": ENTRIES["RejectionsUnrecorded"].adapter,
    "detailed-balance": ENTRIES["KineticAtPosition"].adapter,
    "stationarity": ENTRIES["NoAcceptStep"].adapter,
    "progress": ENTRIES["Frozen"].adapter,
    "independence": ENTRIES["SharedUniform"].adapter,
    "fixed-kernel": DRIVERS["RetunesEveryHundred"].adapter,
    "warm-up": DRIVERS["StepResetToOne"].adapter,
    "statistics": DRIVERS["ReportsPotential"].adapter,
}


# These are of a problem and not of a sampler, and each has its own tests.
OF_A_PROBLEM = ("gradient", "density", "convergence")


@pytest.mark.parametrize("obligation", [name for name in OBLIGATIONS if name not in OF_A_PROBLEM])
def test_each_obligation_alone_rejects_a_broken_sampler(obligation):
    claim = "hmc-family" if obligation in ("splitting", "refresh", "tuning", "window") else None
    report = check(BREAKERS[obligation], claim=claim, only=obligation, fail_fast=True)
    assert [(each.obligation, each.status) for each in report.checks] == [(obligation, "fail")]


@pytest.mark.parametrize(
    ("name", "claim", "obligation", "words"),
    [
        ("NutsDirectionDrawReused", "nuts", "selection", "directions in which the tree grew"),
        ("KineticNotHalved", "reversible", "detailed-balance", "Moves outwards differ"),
    ],
)
def test_a_failure_says_which_alternative_fits(name, claim, obligation, words):
    # Without the trace no single move is computed, so it is the chains that fail.
    trace = claim != "reversible"
    report = check(ENTRIES[name].adapter, claim=claim, only=obligation, budget=8000, trace=trace)
    assert words in report[obligation].summary


@pytest.mark.parametrize(
    ("name", "obligation", "words"),
    [
        ("NutsCrossChecks", "tree", "It stops by the momentum sum, with cross checks."),
        ("NutsHalvedEnds", "tree", "It stops by the momentum sum less half of its ends."),
        ("NutsDepthFive", "tree", "The depth limit is 5,"),
        ("NutsPlain", "tree", "The depth limit is 10, and the divergence threshold is above"),
        (
            "NutsPlain",
            "selection",
            "It is consistent with multinomial weights, favouring the new half.",
        ),
        ("NutsNaive", "selection", "It is consistent with slice weights, drawn uniformly."),
    ],
)
def test_the_variant_of_nuts_is_named(name, obligation, words):
    assert words in check(ENTRIES[name].adapter, budget=8000)[obligation].summary
