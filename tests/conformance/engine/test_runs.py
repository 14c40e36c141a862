"""What a run promises, whatever the sampler."""

import numpy as np
import pytest
import sympy

from hmc_conformance import Problem, check
from hmc_conformance.catalogue import ENTRIES
from hmc_conformance.checks.registry import CHAINWISE, POINTWISE
from hmc_conformance.errors import InputError
from hmc_conformance.run.follow_ups import SEED_CALLS, SEED_DRAWS
from hmc_reference import Expression, Functions, Gaussian
from hmc_spec.obligations import OBLIGATIONS

Plain, Hot, Batched = (ENTRIES[name].adapter for name in ("Plain", "HotMomentum", "Batched"))


def test_the_checks_cover_exactly_the_specs_obligations():
    assert check(Plain, budget=1).transitions == 1  # and everything is now registered
    assert {each.obligation for each in [*CHAINWISE.values(), *POINTWISE]} == set(OBLIGATIONS) - {
        "density",
        "convergence",
    }


@pytest.mark.parametrize("claim", ["hmc", "reversible"])
@pytest.mark.parametrize("budget", [1, 7, 150, 700, 4001])
def test_the_budget_is_kept_and_the_report_counts_every_transition(claim, budget):
    asked = []

    class Counting(Batched):
        def sample(self, problem, start, num_draws, rng):
            asked.append(num_draws)
            return Plain().sample(problem, start, num_draws, rng)

        def sample_batch(self, problem, starts, num_draws, rng):
            asked.append(num_draws * len(starts))
            return super().sample_batch(problem, starts, num_draws, rng)

    report = check(Counting, claim=claim, budget=budget)
    assert report.transitions == sum(asked) <= budget
    # The test of seeds is kept back to the end, and may not fit what is left.
    assert report.transitions >= budget - SEED_CALLS * max(SEED_DRAWS)
    assert report.verdict == ("conforms" if budget > 500 else "inconclusive")


def test_a_seed_fixes_the_report():
    timings = {"seconds", "sampler_seconds"}
    first, again, other = (
        check(Hot, seed=seed, budget=1500).model_dump(exclude=timings) for seed in (1, 1, 2)
    )
    assert first == again
    assert first["checks"] != other["checks"]


@pytest.mark.parametrize("seed", range(3))
def test_a_gross_fault_soon_ends_a_fail_fast_run(seed):
    assert check(ENTRIES["TransposedFactor"].adapter, seed=seed, fail_fast=True).transitions < 200


def test_geometry_is_inferred_from_the_trace_and_measured_by_integrate():
    assert check(Plain, budget=1000)["involution"].basis == "inferred"
    assert check(ENTRIES["Plain"].hooked, budget=1000)["involution"].basis == "measured"
    skipped = check(Plain, budget=1000, trace=False)["involution"]
    assert skipped.status == "skip"
    assert "integrate" in skipped.summary


def test_an_obligation_that_cannot_be_checked_is_no_pass():
    assert check(Plain, only="momentum", trace=False, budget=1000).verdict == "inconclusive"


def test_bounds_hold_the_truth():
    for adapter, error in [(Plain, 0), (Hot, 0.05)]:
        bounds = check(adapter, budget=20_000, only="momentum", false_alarm=1e-300).bounds
        assert bounds
        assert all(bound.low < error < bound.high for bound in bounds)
        assert bounds[0].high - bounds[0].low < 0.1


class Raises(Plain):
    everywhere = False

    def potential(self, q):
        value = super().potential(q)
        if self.everywhere or not np.isfinite(value):
            raise FloatingPointError("not finite")
        return value


def test_raising_only_at_a_wall_is_a_note_and_elsewhere_an_error():
    report = check(Raises, budget=2000)
    assert report.verdict == "conforms"
    assert "does not support walls" in report.notes[0]
    assert check(type("Always", (Raises,), {"everywhere": True})).verdict == "error"


def test_nan_draws_are_never_a_pass():
    def sample(problem, start, num_draws, rng):
        return np.full((num_draws, problem.dimension), np.nan)

    assert check(sample).verdict == "invalid"


def test_a_fault_that_starts_late_in_a_chain_is_caught():
    class Adapts(Plain):
        def sample(self, problem, start, num_draws, rng):
            early = super().sample(problem, start, min(num_draws, 100), rng)
            return np.vstack([early, *Hot().sample(problem, early[-1], num_draws - 100, rng)])

    assert check(Adapts, fail_fast=True).exit_code == 1


def test_a_rare_jump_is_caught():
    class Restarts(Plain):
        def transition(self, last):
            point = super().transition(last)
            return self.first(last.q * 0.99) if self.rng.random() < 0.002 else point

    report = check(Restarts, fail_fast=True, only="acceptance")
    assert "neither the state nor a point" in report["acceptance"].summary


@pytest.mark.parametrize("seed", [0, 3, 4])
def test_a_trial_path_is_not_taken_for_a_jump(seed):
    report = check(ENTRIES["ChecksReversibility"].adapter, seed=seed, budget=4000)
    assert report.verdict == "conforms"


def test_accepting_a_divergence_is_caught():
    class AcceptsDivergences(Plain):
        def probability(self, start, end):
            diverged = -np.inf < self.log_ratio(start, end) < -60
            return 1.0 if diverged else super().probability(start, end)

    report = check(AcceptsDivergences, fail_fast=True, only="acceptance")
    assert "no chance of acceptance" in report["acceptance"].summary


def test_a_chain_that_only_trembles_is_no_pass():
    def sample(problem, start, num_draws, rng):
        return start + 1e-12 * rng.standard_normal((num_draws, len(start)))

    assert check(sample, claim="invariant", budget=3000).verdict == "inconclusive"


x, y = sympy.symbols("x y")
OWN_TARGETS = [
    Expression((x**2 - 1) ** 2 + (y - x) ** 2 / 2, [x, y]),
    Functions(2, lambda q: np.cosh(q).sum(), np.sinh),
]


@pytest.mark.parametrize("trace", [True, False])
@pytest.mark.parametrize("target", OWN_TARGETS)
def test_a_users_own_target_needs_no_exact_draws(target, trace):
    problems = [Problem(target, 0.3, 3, [[2, 0.9], [0.9, 1]], start=[1, 1])]
    report = check(Plain, problems=problems, trace=trace, budget=1500)
    assert (report.verdict, report["stationarity"].status) == ("conforms", "skip")
    faulty = ENTRIES["UpperFactor"].adapter
    assert check(faulty, problems=problems, trace=trace, fail_fast=True).verdict == "differs"


def test_a_badly_scaled_problem_raises_no_false_alarm():
    scales = np.array([1e-4, 1, 1e4])
    covariance = (0.9999 + 0.0001 * np.eye(3)) * np.outer(scales, scales)
    problem = Problem(Gaussian(1e4 * scales, covariance), 0.7, 3, np.linalg.inv(covariance))
    for name in ("Plain", "Whitened", "CholeskySolves"):
        report = check(ENTRIES[name].adapter, problems=[problem, problem], budget=2000)
        assert (report.verdict, report["momentum"].status) == ("conforms", "pass")


SPHERE, NARROW = Gaussian([0, 0, 0]), 0.5 + np.eye(3) * 1e-13


@pytest.mark.parametrize("name", ["Plain", "Float32", "NutsPlain"])
@pytest.mark.parametrize(
    "problem",
    [
        Problem(SPHERE, 1, 10, name="a path with period 6"),
        Problem(SPHERE, 2**0.5, 5, name="a path with period 4"),
        Problem(Gaussian([0, 0], [1e-8, 1e6]), 0.9, 2, [1e8, 1e-6], name="far apart scales"),
    ],
    ids=lambda problem: problem.name,
)
def test_an_awkward_problem_raises_no_false_alarm(problem, name):
    budget = 1500 if "Nuts" in name else 12_000
    assert check(ENTRIES[name].adapter, problems=[problem], budget=budget).verdict == "conforms"


def test_a_trace_is_not_read_where_rounding_is_as_large_as_a_step():
    problem = Problem(Gaussian([1, 1, 1], NARROW), 0.7, 3, np.linalg.inv(NARROW))
    report = check(Plain, problems=[problem], budget=1500)
    assert (report.verdict, report["leapfrog"].status) == ("conforms", "skip")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"only": "tree"}, "no obligation tree"),
        ({"budget": 0}, "budget"),
        ({"claim": "HMC"}, "claim: .* not 'HMC'"),
        ({"budjet": 5}, "budjet is not one of .*budget"),
        ({"mass": "identity", "problems": [Problem(Gaussian([0]), 1, 1, [2])]}, "diagonal mass"),
        ({"problems": [Problem(Expression(-sympy.log(x), [x]), 1, 1)]}, "from its start"),
    ],
)
def test_bad_input_names_its_cause(settings, words):
    with pytest.raises(InputError, match=words):
        check(Plain, **settings)


def test_a_wrong_signature_is_named_and_a_modules_own_names_are_left_alone():
    with pytest.raises(InputError, match=r"sample\(problem, start, num_draws, rng\)"):
        check(lambda start, num_draws: None)
    names = {"versions": ["a"], "close": staticmethod(np.allclose), "dtype": np.float64}
    assert check(type("Crowded", (Plain,), names), budget=600).verdict == "conforms"


def test_an_annotation_may_name_what_only_a_type_checker_imports():
    def sample(problem: Unimported, start, num_draws, rng):  # noqa: F821
        return Plain().sample(problem, start, num_draws, rng)

    assert check(sample, budget=600).verdict == "conforms"


def test_a_wrong_momentum_is_not_blamed_on_the_path():
    report = check(ENTRIES["MomentumFromInverse"].adapter, budget=2000)
    assert [cause.id for cause in report.causes] == ["mass-inverted"]
    assert (report["leapfrog"].status, report.would_meet) == ("pass", None)
