"""The balance of single moves, on kernels from the literature."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import special

from hmc_conformance import Problem, Report, check, replay
from hmc_conformance.catalogue import ENTRIES
from hmc_conformance.errors import InputError
from hmc_conformance.render import html
from hmc_reference import Functions

KERNELS = runpy.run_path(str(Path(__file__).parents[3] / "tools" / "research_kernels.py"))
VALID = KERNELS["VALID"]
FAULTS = KERNELS["FAULTS"]
UNREAD = {
    "HMC, hidden",
    "HMC, wrapped",
    "HMC, gumbel",
    "HMC, two uniforms",
    "Student momentum",
    "multiple try",
    "shuffled scan",
    "second try on a line",
    "elliptical slice",
}
MISSED = {"Barker, wrong sign", "multiple try, wrong reference"}


def run(adapter, **settings):
    return check(adapter, **{"only": "detailed-balance", "budget": 1200} | settings)


def scripted(report):
    findings = report["detailed-balance"].findings
    return next((finding for finding in findings if finding.method == "scripted"), None)


@pytest.mark.parametrize("name", VALID)
def test_a_valid_kernel_shows_no_imbalance(name):
    report = run(VALID[name])
    assert report["detailed-balance"].status == "pass"
    assert all(abs(imbalance) <= allowed for imbalance, allowed in report.plots.imbalances)
    assert name in UNREAD or "single moves balance" in scripted(report).summary


@pytest.mark.parametrize("name", sorted(FAULTS.keys() - MISSED))
def test_a_fault_fails_and_is_given_no_wrong_cause(name):
    adapter, causes = FAULTS[name]
    report = run(adapter, budget=20_000, fail_fast=True)
    assert report["detailed-balance"].status == "fail"
    assert report.transitions < 5000
    assert {cause.id for cause in report.causes} <= causes


@pytest.mark.parametrize("name", [name for name in FAULTS if "1e-4" in name or "0.1%" in name])
def test_a_tiny_error_is_invalid_and_is_named(name):
    adapter, causes = FAULTS[name]
    report = check(adapter, fail_fast=True)
    assert (report.verdict, {cause.id for cause in report.causes}) == ("invalid", causes)
    assert report.transitions < 3000


def test_the_trace_option_turns_it_off():
    report = run(FAULTS["α too large by 1e-4"][0], trace=False)
    assert (report["detailed-balance"].status, scripted(report)) == ("pass", None)


def test_a_stored_witness_names_the_line_and_can_be_replayed():
    adapter, _ = FAULTS["local MALA, no determinant"]
    report = Report.model_validate_json(run(adapter, fail_fast=True).model_dump_json())
    witness = scripted(report).witness
    assert "research_kernels.py:" in witness["choices of the move"]
    np.testing.assert_allclose(replay(adapter, report), [witness["to"], witness["from"]], atol=1e-5)
    assert "The imbalance of single moves" in html.render(report)
    with pytest.raises(InputError, match="no move"):
        replay(adapter, run(VALID["local MALA"], budget=200))


@pytest.mark.parametrize(("name", "status"), [("GIST", "pass"), ("GIST, no correction", "fail")])
def test_it_needs_no_exact_draws(name, status):
    target = Functions(2, lambda q: np.sum(np.cosh(q)), np.sinh)
    adapter = VALID.get(name) or FAULTS[name][0]
    report = check(adapter, problems=[Problem(target, 0.6, 2)], budget=9000, fail_fast=True)
    assert scripted(report).status == status
    assert report.verdict == {"pass": "conforms", "fail": "invalid"}[status]


def test_a_few_balanced_moves_are_no_pass_without_exact_draws():
    target = Functions(2, lambda q: np.sum(np.cosh(q)), np.sinh)
    report = check(VALID["GIST"], problems=[Problem(target, 0.6, 2)], budget=900)
    assert (scripted(report).status, report.verdict) == ("pass", "inconclusive")


@pytest.mark.parametrize("claim", ["hmc", "hmc-family"])
def test_it_finds_what_is_too_small_for_the_audit_beside_it(claim):
    report = check(FAULTS["α too large by 1e-4"][0], claim=claim, fail_fast=True)
    assert (report.verdict, scripted(report).status) == ("differs", "fail")
    assert [cause.id for cause in report.causes] == ["accept-factor"]
    assert report.transitions < 1000


def test_a_kept_momentum_is_no_failure_in_the_family():
    report = check(ENTRIES["PersistentThreeStage"].adapter, claim="hmc-family", budget=3000)
    assert (report.verdict, report["detailed-balance"].status) == ("conforms", "skip")


def test_two_decisions_on_plain_floats_are_read():
    adapter = KERNELS["Kernel"](KERNELS["delayed_rejection"], ghost=False, decision="math.log")
    assert scripted(run(adapter, budget=20_000, fail_fast=True)).status == "fail"


def test_normals_that_are_drawn_and_not_used_hide_nothing():
    def drifting(kernel, x):
        y = x + kernel.step * (kernel.rng.standard_normal(50)[: len(x)] + 0.1)
        return kernel.accept(x, y, kernel.potential(x) - kernel.potential(y))

    assert scripted(run(KERNELS["Kernel"](drifting), fail_fast=True)).status == "fail"


def test_children_of_the_generator_are_scripted():
    def sample(problem, start, num_draws, rng):
        return FAULTS["random walk with a drift"][0].sample(
            problem, start, num_draws, *rng.spawn(1)
        )

    assert scripted(run(sample, claim="reversible", fail_fast=True)).status == "fail"


@pytest.mark.parametrize(
    ("name", "status"), [("local MALA", "pass"), ("GIST, no correction", "fail")]
)
def test_float32(name, status):
    kernel = VALID.get(name) or FAULTS[name][0]

    def sample(problem, start, num_draws, rng):
        return kernel.sample(problem, start, num_draws, rng).astype(np.float32)

    report = run(sample, claim="reversible", budget=3000)
    assert scripted(report).status == status


def test_a_step_that_barely_follows_the_state_shows_no_imbalance():
    """Its way back is within rounding of the leapfrog's, which does not return."""
    report = run(KERNELS["Kernel"](KERNELS["local_mala"], power=1e-5))
    assert scripted(report).status == "pass"


@pytest.mark.parametrize("name", ["delayed rejection", "adaptive step"])
def test_paths_that_meet_under_a_constant_force_show_no_imbalance(name):
    huber = Functions(2, lambda q: special.huber(0.5, q).sum(), lambda q: q.clip(-0.5, 0.5))
    report = run(VALID[name], problems=[Problem(huber, 2, 1)], budget=3000)
    assert scripted(report).status == "pass"


def test_a_proposal_that_is_folded_at_a_wall_shows_no_imbalance():
    def sample(problem, q, num_draws, rng):
        def mean(q):
            return q - problem.step_size**2 / 2 * problem.gradient(q)

        def log_density(q, y):
            return np.logaddexp(
                *(-((y * [[1], [-1]] - mean(q)) ** 2) / problem.step_size**2 / 2)
            ).sum()

        draws = []
        for _ in range(num_draws):
            y = np.abs(rng.normal(mean(q), problem.step_size))
            ratio = (
                problem.potential(q) - problem.potential(y) + log_density(y, q) - log_density(q, y)
            )
            q = y if np.log(rng.random()) < ratio else q
            draws.append(q)
        return np.array(draws)

    target = Functions(2, lambda q: np.sum((q - 0.5) ** 2) / 2, lambda q: q - 0.5)
    problem = Problem(target, 1, 1, start=[1, 1], bounds=([0, 0], [np.inf, np.inf]))
    assert run(sample, claim="reversible", mass="identity", problems=[problem]).exit_code != 1


def test_a_sampler_with_its_own_generator_is_told_what_to_change():
    def sample(problem, start, num_draws, rng):
        own = np.random.default_rng(rng.integers(2**63))
        return VALID["random walk"].sample(problem, start, num_draws, own)

    report = run(sample, claim="reversible")
    assert scripted(report) is None
    assert "Take every variate from `rng`" in " ".join(report.notes)


def test_an_imbalance_in_first_transitions_alone_is_not_invalid():
    def sample(problem, start, num_draws, rng):
        first = FAULTS["random walk with a drift"][0].sample(problem, start, 1, rng)
        rest = VALID["random walk"].sample(problem, first[0], num_draws - 1, rng)
        return np.vstack([first, *rest])

    report = run(sample, claim="reversible", fail_fast=True)
    assert (report.verdict, scripted(report).status) == ("differs", "fail")


def test_it_is_no_part_of_a_claim_without_balance():
    report = check(ENTRIES["SystematicScan"].adapter, claim="invariant", budget=600)
    assert (report.verdict, report.plots.imbalances) == ("conforms", [])
