"""Kernels that have no audit: `conforms` must be earned, and `invalid` too."""

import numpy as np
import pytest

from hmc_conformance import Problem, check
from hmc_conformance.catalogue import ENTRIES
from hmc_conformance.errors import InputError
from hmc_reference import Functions, Gaussian

VARIANCE = "relative error in the variance"


def adapter(name):
    return ENTRIES[name].adapter


@pytest.mark.parametrize("name", ["ColdLangevin", "AccurateButInverted"])
def test_a_fault_that_the_problems_own_step_hides_is_invalid(name):
    report = check(adapter(name), budget=8000)
    assert report.verdict == "invalid"
    assert max(each.step_size_factor for each in report.exercised) > 2


@pytest.mark.parametrize(
    "name", ["FoldsUnderDenseMass", "RiemannianThreeSweeps", "GibbsKeepsCache"]
)
def test_faults_of_other_kernels_fail_at_the_default_budget(name):
    assert check(adapter(name), fail_fast=True).exit_code == 1


def test_a_step_with_rejections_is_found_for_an_accurate_integrator():
    first = check(adapter("ThreeStage"), budget=8000).exercised[0]
    assert 0.15 < first.rejections / first.transitions < 0.45


def test_a_difference_that_an_audit_found_is_shown_to_be_a_bias():
    assert check(adapter("CautiousWhereSteep"), budget=80_000).verdict == "invalid"


@pytest.mark.parametrize("budget", [5000, 20_000])
def test_an_error_that_fades_is_named_and_is_not_invalid(budget):
    report = check(adapter("StartsAtRest"), budget=budget)
    assert (report.verdict, [cause.id for cause in report.causes]) == ("differs", ["start-up"])


def test_hidden_state_is_never_invalid_and_the_report_says_whether_the_error_fades():
    def warming(after):
        def sample(problem, start, num_draws, rng):
            early = adapter("HotMomentum")().sample(problem, start, min(num_draws, 40), rng)
            return np.vstack(
                [early, *adapter(after)().sample(problem, early[-1], num_draws - 40, rng)]
            )

        return check(sample, claim="invariant", budget=40_000)

    fading = warming("Plain")
    lasting = warming("JitteredColdMomentum")
    assert fading.verdict == lasting.verdict == "differs"
    assert "The error fades" in fading.summary
    assert "The error does not fade" in lasting.summary


def test_a_correlated_pseudo_marginal_sampler_is_not_invalid():
    """It is exact in the long run, but its estimator's noise starts fresh and moves very slowly."""

    def sample(problem, start, num_draws, rng):
        def log_estimate(q, noise):
            spread = 1 + np.tanh(q[0])
            return -problem.potential(q) + spread * noise - spread**2 / 2

        q, noise, draws = start, rng.standard_normal(), []
        for _ in range(num_draws):
            new_q = q + problem.step_size * rng.standard_normal(1)
            new_noise = 0.9999 * noise + np.sqrt(1 - 0.9999**2) * rng.standard_normal()
            if log_estimate(q, noise) - log_estimate(new_q, new_noise) < rng.exponential():
                q, noise = new_q, new_noise
            draws.append(q)
        return np.array(draws)

    report = check(sample, problems=[Problem(Gaussian([0]), 2)], claim="invariant", budget=40_000)
    assert (report.verdict, report["stationarity"].status) == ("differs", "fail")


def test_a_bias_in_batches_alone_is_invalid_if_they_keep_no_state():
    class HotBatches(adapter("Plain")):
        def sample_batch(self, problem, starts, num_draws, rng):
            hot = adapter("NoAcceptStep")()
            return np.array([hot.sample(problem, start, num_draws, rng) for start in starts])

    problems = [Problem(Gaussian([0, 0, 0]), 1.5, 2)]
    assert check(HotBatches, problems=problems, claim="invariant", budget=9000).verdict == "invalid"


def test_the_error_of_a_sampler_that_keeps_no_state_needs_no_long_chains():
    report = check(adapter("UpperFactor"), budget=1200)
    assert report.verdict == "invalid"


def test_state_that_is_carried_into_a_call_which_goes_on_from_the_last_is_still_state():
    class GoesOn(adapter("StartsAtRest")):
        last = None

        def first(self, q):
            return self.last if self.last and np.array_equal(self.last.q, q) else super().first(q)

        def transition(self, last):
            self.last = super().transition(last)
            return self.last

    assert check(GoesOn, budget=5000).verdict == "differs"


def test_tails_that_are_cut_off_show_in_the_draws_alone():
    report = check(adapter("NoiseClipped"), claim="reversible", trace=False, fail_fast=True)
    assert report["stationarity"].summary.startswith("The draws have the wrong shape.")


@pytest.mark.parametrize(
    ("moving", "dimension", "budget", "verdict"),
    [(2, 3, 600, "inconclusive"), (2, 3, 20_000, "differs"), (30, 40, 30_000, "differs")],
)
def test_a_coordinate_that_never_moves_is_never_a_pass(moving, dimension, budget, verdict):
    def redraws(problem, start, num_draws, rng):
        draws = np.tile(start, (num_draws, 1))
        draws[:, :moving] = rng.standard_normal((num_draws, moving))
        return draws

    problems = [Problem(Gaussian(np.zeros(dimension)), 1)]
    report = check(redraws, problems=problems, claim="invariant", budget=budget)
    assert (report.verdict, report["progress"].status != "pass") == (verdict, True)


def test_a_coordinate_that_the_target_holds_fixed_need_not_move():
    def draw(count, rng):
        return rng.standard_normal((count, 3)) * [1, 1, 0]

    problems = [Problem(Functions(3, lambda q: q @ q / 2, lambda q: q), 1, draw=draw)]
    report = check(
        lambda problem, start, num_draws, rng: draw(num_draws, rng),
        problems=problems,
        claim="invariant",
        budget=10_000,
    )
    assert report.verdict == "conforms"


def test_a_problem_on_which_each_transition_is_dear_gets_fewer():
    class Dawdles(adapter("Plain")):
        def transition(self, last):
            for _ in range(200 * self.problem.name.startswith("broad quartic")):
                self.problem.potential(last.q)
            return super().transition(last)

    dear, usual = (
        next(it for it in report.exercised if it.problem.startswith("broad quartic")).transitions
        for report in (
            check(it, claim="reversible", budget=6000) for it in (Dawdles, adapter("Plain"))
        )
    )
    assert dear < usual / 3


def test_fail_fast_does_not_call_a_start_up_error_invalid():
    report = check(adapter("StartsAtRest"), fail_fast=True)
    assert report.verdict == "differs"
    assert "without --fail-fast" in report.summary


def crawls(problem, start, num_draws, rng):
    """Its long-run variance is far too small, but it never gets there."""
    noise = (
        1e-5
        * rng.standard_normal((num_draws, len(start)))
        @ np.linalg.cholesky(problem.inverse_mass).T
    )
    draws = start + np.cumsum(noise, axis=0) * min(problem.step_size, 1e-2)
    return np.where(np.isfinite(problem.potential(draws))[:, None], draws, start)


def mirrors(problem, start, num_draws, rng):
    """It keeps the target and moves far, but stays at the radius where it began."""
    return start * rng.choice([-1, 1], (num_draws, len(start)))


@pytest.mark.parametrize(
    ("sample", "problems"), [(crawls, None), (mirrors, [Problem(Gaussian([0, 0, 0]), 1)])]
)
def test_chains_that_keep_their_start_are_inconclusive_and_give_no_bounds(sample, problems):
    report = check(sample, problems=problems, claim="invariant", budget=3000)
    assert (report.verdict, report.bounds) == ("inconclusive", [])


@pytest.mark.parametrize(("kept", "bias"), [(0, 0), (0, 0.08), (0.9, 0.08), (0.9, -0.1)])
def test_the_bounds_hold_the_long_run_error_of_quick_and_slow_chains(kept, bias):
    def autoregression(problem, start, num_draws, rng):
        draws = np.sqrt((1 + bias) * (1 - kept**2)) * rng.standard_normal((num_draws, len(start)))
        for draw in draws:
            start = draw[:] = draw + kept * start
        return draws

    problems = [Problem(Gaussian(np.zeros(12)), 1)]
    report = check(
        autoregression, problems=problems, claim="invariant", budget=100_000, false_alarm=1e-300
    )
    (bound,) = [each for each in report.bounds if each.quantity == VARIANCE]
    assert bound.low < bias < bound.high < bound.low + 0.5


def test_the_report_says_what_was_exercised():
    met = {it.problem.split(",")[0]: it for it in check(adapter("Plain"), budget=30_000).exercised}
    diverging = met["diverging quartic"]
    assert 0.1 < diverging.divergences / diverging.transitions < 0.35
    assert met["box"].walls > 0 == met["small Gaussian"].walls
    assert met["small Gaussian"].rejections > 0 < met["small Gaussian"].forgets_start_in < 5


def test_the_search_backs_off_where_the_sampler_raises():
    class Delicate(adapter("ThreeStage")):
        def sample(self, problem, start, num_draws, rng):
            if problem.step_size > 1.5 * self.first_steps.setdefault(
                problem.name, problem.step_size
            ):
                raise ArithmeticError("no convergence")
            return super().sample(problem, start, num_draws, rng)

    Delicate.first_steps = {}
    assert check(Delicate, budget=3000).verdict == "conforms"


def test_an_exception_is_blamed_on_a_wall_only_if_the_wall_explains_it():
    class NoFiveSteps(adapter("Plain")):
        def sample(self, problem, start, num_draws, rng):
            assert problem.num_steps != 5  # only a problem with a wall has that many
            return super().sample(problem, start, num_draws, rng)

    assert check(NoFiveSteps, budget=2000).verdict == "error"


def test_problems_below_the_least_dimension_are_not_run():
    class Wide(adapter("Plain")):
        min_dimension = 2

        def sample(self, problem, start, num_draws, rng):
            assert len(start) > 1
            return super().sample(problem, start, num_draws, rng)

    assert check(Wide, budget=1500).verdict == "conforms"
    with pytest.raises(InputError, match="the sampler needs 2"):
        check(Wide, problems=[Problem(Gaussian([0]), 1)])


def test_a_sampler_with_few_seeds_is_told_so_and_is_never_invalid():
    class FewerSeeds(adapter("Plain")):
        def begin(self, problem, rng):
            super().begin(problem, np.random.default_rng(rng.integers(20)))

    report = check(FewerSeeds, budget=30_000)
    assert (report.verdict, [cause.id for cause in report.causes]) == ("differs", ["fixed-seed"])


def on_sphere(count, rng):
    points = rng.standard_normal((count, 3))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


@pytest.mark.parametrize(("pull", "verdict"), [(0, "conforms"), (0.1, "invalid")])
def test_exact_draws_alone_serve_on_a_sphere(pull, verdict):
    def wanders(problem, start, num_draws, rng):
        draws = rng.standard_normal((num_draws, 3)) + pull * np.eye(3)[0]
        for draw in draws:
            start = draw[:] = (start + draw) / np.linalg.norm(start + draw)
        return draws

    problems = [Problem(Functions(3, lambda q: 0.0, np.zeros_like), 1, draw=on_sphere)]
    assert check(wanders, problems=problems, claim="reversible", budget=60_000).verdict == verdict


@pytest.mark.parametrize(("log_odds", "exit_code"), [(0, 0), (0.4, 1)])
def test_exact_draws_alone_serve_on_a_state_with_a_discrete_entry(log_odds, exit_code):
    """A fair coin k, and x ~ N(k, 1)."""

    def draw(count, rng):
        k = rng.integers(2, size=count)
        return np.column_stack([k + rng.standard_normal(count), k])

    def gibbs(problem, start, num_draws, rng):
        x, draws = start[0], []
        for _ in range(num_draws):
            k = float(rng.logistic() < x - 1 / 2 + log_odds)
            draws.append((x := k + rng.standard_normal(), k))
        return np.array(draws)

    target = Functions(
        2, lambda q: (q[0] - q[1]) ** 2 / 2, lambda q: (q[0] - q[1]) * np.array([1, -1])
    )
    problems = [Problem(target, 1, draw=draw)]
    assert check(gibbs, problems=problems, claim="invariant", budget=8000).exit_code == exit_code


def test_draws_of_the_wrong_shape_are_named():
    problem = Problem(Functions(3, lambda q: 0.0, np.zeros_like), 1, draw=lambda n, rng: np.ones(n))
    with pytest.raises(InputError, match="draw returned shape"):
        check(adapter("Plain"), problems=[problem], claim="invariant")
