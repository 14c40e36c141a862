"""Where the transitions go: among the problems, and among the step sizes."""

from collections import Counter

import numpy as np
import pytest

from hmc_conformance import Problem, catalogue, check
from hmc_conformance.run.allocation import MINIMUM_ALLOCATION, allocate
from hmc_conformance.run.step_search import TARGET_ACCEPTANCE, StepSearch, scale_of
from hmc_conformance.trace.chain_stats import ChainStats
from hmc_reference import Gaussian


def test_weights_follow_the_evidence_and_starve_no_problem():
    priors = 1 / np.arange(1, 11)
    np.testing.assert_allclose(allocate(priors, np.full(10, -5.0)), priors / priors.sum())
    weights = allocate(priors, np.eye(10)[-1] * 50)
    assert weights.sum() == pytest.approx(1)
    assert weights[-1] > 0.75
    assert (weights >= MINIMUM_ALLOCATION * priors / priors.sum()).all()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("highest_rate", [1, 0.5])
@pytest.mark.parametrize("best", [1e-3, 0.3, 1, 40])
def test_the_search_finds_the_target_acceptance_at_any_scale(best, highest_rate, seed):
    def rate(step):
        return highest_rate * TARGET_ACCEPTANCE ** ((scale_of(step) / best) ** 2)

    rng = np.random.default_rng(seed)
    search = StepSearch()
    for turn in range(40):
        step = search.spread(turn) if turn % 4 == 3 else search.tuned()
        count = 30 + 10 * turn
        moves = rng.binomial(count, rate(step))
        search.add(step, ChainStats(count, count - moves, moves))
    assert rate(search.tuned()) / highest_rate == pytest.approx(TARGET_ACCEPTANCE, abs=0.25)


@pytest.mark.parametrize("given", [0.02, 1, 50])
def test_a_fixed_part_is_at_the_given_step_and_the_rest_is_on_both_sides(given):
    spent = Counter()

    def sample(problem, start, num_draws, rng):
        spent[problem.step_size] += num_draws
        return catalogue.MALA().sample(problem, start, num_draws, rng)

    check(sample, problems=[Problem(Gaussian([0, 0]), given)], claim="reversible", budget=6000)
    assert spent[given] > spent.total() / 6
    assert min(spent) < given < max(spent)


def test_a_fault_at_the_given_step_alone_is_found():
    def sample(problem, start, num_draws, rng):
        scale = 1.1 if problem.step_size == 0.3 else 1
        return scale * rng.standard_normal((num_draws, len(start)))

    problems = [Problem(Gaussian([0, 0]), 0.3)]
    report = check(sample, problems=problems, claim="invariant", budget=30_000)
    assert report.verdict == "invalid"
    assert report["stationarity"].findings[0].witness["step size"] == 0.3


def test_fail_fast_only_stops_the_same_run():
    whole, stopped = (
        check(catalogue.HotMomentum, budget=3000, fail_fast=fail_fast)["momentum"].findings
        for fail_fast in (False, True)
    )
    assert whole == stopped


@pytest.mark.parametrize(("period", "status"), [(100, "pass"), (10**9, "fail")])
def test_a_coordinate_is_frozen_only_if_it_stays_put_in_a_long_chain(period, status):
    def sample(problem, start, num_draws, rng):
        draws = rng.standard_normal((num_draws, 3))
        updates = np.append(start[-1], draws[:, -1])
        draws[:, -1] = updates[np.arange(1, num_draws + 1) // period]
        return draws

    problems = [Problem(Gaussian([0, 0, 0]), 1)]
    report = check(sample, problems=problems, claim="invariant", budget=30_000)
    assert report["progress"].status == status


@pytest.mark.parametrize("matrix", ["mass", "inverse_mass"])
def test_a_shortcut_for_a_mass_that_looks_diagonal_is_found(matrix):
    class Shortcut(catalogue.Plain):
        def prepare(self, problem):
            super().prepare(problem)
            entries = getattr(problem, matrix)
            if np.allclose(entries, np.diag(np.diag(entries))):
                self.root = np.diag(np.diag(problem.mass) ** 0.5)
                self.inverse_mass = np.diag(1 / np.diag(problem.mass))

    assert check(Shortcut, budget=20_000, fail_fast=True).exit_code == 1
