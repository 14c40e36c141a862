import mpmath
import numpy as np
import pytest

from hmc_conformance import check
from hmc_reference import (
    HMC,
    Banana,
    DelayedRejectionHMC,
    Functions,
    Gaussian,
    HalfGaussian,
    delayed_rejection,
)

MASS = [[2, "0.5"], ["0.5", 1]]
POINTS = np.random.default_rng(0).standard_normal((40, 2, 2))


@pytest.fixture
def no_ghost(monkeypatch):
    monkeypatch.setattr(
        delayed_rejection, "log_rejection_density", delayed_rejection.log_momentum_density
    )


def imbalances(reduction):
    """The relative gap between each second stage's flux and that of its way back."""
    sampler = DelayedRejectionHMC(Banana(2, "0.5"), "0.9", 2, MASS, 60, reduction=reduction)
    finer = HMC(sampler.target, sampler.step_size / reduction, 2 * reduction, MASS, 60)

    def flux(q, p):
        first, second = sampler.stages(q, p)
        chance = (1 - first.accept_probability) * second.accept_probability
        return mpmath.exp(-sampler.energy(q, p)) * chance

    with mpmath.workdps(60):
        for q, p in POINTS:
            y, momentum = finer.propose(q, p)
            assert mpmath.norm(sampler.stages(q, p)[1].position - y) < 1e-55
            there = flux(q, p)
            back = flux(y, momentum)
            if there or back:
                yield abs(there - back) / max(there, back)


@pytest.mark.parametrize("reduction", [2, 3])
def test_the_second_stage_is_balanced_to_fifty_digits(reduction):
    gaps = list(imbalances(reduction))
    assert len(gaps) >= 5
    assert max(gaps) < 1e-50


def test_it_is_not_balanced_without_the_ghost_point(no_ghost):
    assert min(imbalances(2)) > 1e-6


@pytest.mark.parametrize("digits", [None, 30])
def test_the_first_stage_is_hmc_and_each_uniform_decides_one_stage(digits):
    settings = (Banana(2, "0.5"), "0.9", 2, MASS, digits)
    sampler = DelayedRejectionHMC(*settings)
    q, p = next(z for z in POINTS if all(0 < alpha < 1 for _, alpha in sampler.stages(*z)))
    first, second = sampler.stages(q, p)
    assert abs(first.accept_probability - HMC(*settings).accept_probability(q, p)) < 1e-14
    for uniforms, expected in [
        ((0, 0), first.position),
        ((first.accept_probability, 0), second.position),
        ((first.accept_probability, second.accept_probability), q),
    ]:
        assert list(sampler.transition(q, p, *uniforms)) == list(expected)


@pytest.mark.parametrize("digits", [None, 30])
def test_a_chain_stays_inside_a_wall_and_may_not_start_behind_it(digits):
    sampler = DelayedRejectionHMC(HalfGaussian([0], [[1]]), "0.7", 2, digits=digits)
    draws = sampler.chain([-1], 50, np.random.default_rng(0))
    assert draws.max() < 0
    assert len(set(draws.flat)) > 10
    with pytest.raises(ValueError, match="start is not finite"):
        sampler.stages([1], [0])


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="reduction"):
        DelayedRejectionHMC(Gaussian([0]), 1, 1, reduction=1)
    sampler = DelayedRejectionHMC(Gaussian([0]), 1, 1, digits=None)
    with pytest.raises(ValueError, match="not a batch"):
        sampler.transition([[0], [1]], [[0], [1]], 0, 0)
    with pytest.raises(ValueError, match="between 0 and 1"):
        sampler.transition([0], [1], 0, 2)


def by_stages(sampler, q, num_draws, rng):
    """Unlike `chain`, this leaves the uniforms as the suite made them, so it reads more moves."""
    draws = []
    for _ in range(num_draws):
        p = sampler.momentum(rng.standard_normal(len(q)))
        q = next((y for y, alpha in sampler.stages(q, p) if rng.random() < alpha), q)
        draws.append(q)
    return np.array(draws)


def status_of_single_moves(chain):
    def sample(problem, start, num_draws, rng):
        target = Functions(len(start), problem.potential, problem.gradient)
        settings = (problem.step_size, problem.num_steps, problem.mass)
        return chain(DelayedRejectionHMC(target, *settings, digits=None), start, num_draws, rng)

    report = check(sample, claim="reversible", only="detailed-balance", budget=2000, fail_fast=True)
    (finding,) = (one for one in report["detailed-balance"].findings if one.method == "scripted")
    return finding.status


@pytest.mark.parametrize("chain", [DelayedRejectionHMC.chain, by_stages])
def test_the_suite_finds_its_single_moves_balanced(chain):
    assert status_of_single_moves(chain) == "pass"


def test_the_suite_finds_an_imbalance_without_the_ghost_point(no_ghost):
    assert status_of_single_moves(by_stages) == "fail"
