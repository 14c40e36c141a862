"""Each kind of e-value has mean 1 under its null, and a larger one where the null is false.

The means are exact: by enumeration, or by quadrature.
"""

import itertools

import numpy as np
import pytest
from scipy import special, stats

from hmc_conformance.checks.chains.seeds import near_ties, repeats
from hmc_conformance.evalues import bounded_mean, likelihood_ratio, normality, rank
from hmc_conformance.evalues.gaussian_fit import GaussianFit
from hmc_conformance.evalues.learner import Learner

EDGES = np.linspace(-8, 8, 641)  # Every cut is at one of these.
GRID = (EDGES[1:] + EDGES[:-1]) / 2
PLANE = np.stack(np.meshgrid(GRID[::4], GRID[::4]), axis=-1).reshape(-1, 2)
BOTH = np.array([True, False])


def masses(law):
    return law.pdf(GRID) / law.pdf(GRID).sum()


@pytest.mark.parametrize(
    ("e_values", "broken"),
    [
        (lambda z: normality.shifted(z.T, normality.MILD_AND_GROSS_SHIFTS), stats.norm(0.3)),
        (lambda z: normality.stretched(z.T), stats.norm(0, 1.2)),
        (lambda z: normality.truncated(z.T), stats.truncnorm(-1.5, 1.5)),
        (lambda z: np.hstack([normality.clipped(x[None]) for x in z]), stats.truncnorm(-1.7, 1.7)),
        (normality.misshapen, stats.laplace(0, 0.5**0.5)),
    ],
)
def test_alternatives_to_the_normal(e_values, broken):
    rows = e_values(GRID[:, None])
    means = rows @ masses(stats.norm)
    assert 0.99 < means.min() <= means.max() < 1 + 1e-4  # Clipping the scores loses a little.
    assert (rows @ masses(broken)).max() > 1.05


def test_light_tails():
    quantiles = stats.norm.ppf(np.linspace(0, 1, 2001)[1::2])
    z = np.stack(np.meshgrid(quantiles, quantiles), axis=-1).reshape(-1, 2)
    assert normality.light_tails(z).mean(axis=1) == pytest.approx(1, abs=0.01)
    assert normality.light_tails(z.clip(-1, 1)).mean(axis=1).max() > 1.5


@pytest.mark.parametrize("distance", [0, 0.7])
def test_a_fitted_gaussian(distance):
    earlier = np.random.default_rng(0).standard_normal((500, 2)) @ [[1.1, 0.3], [0, 0.8]] + 0.2
    fit = GaussianFit.of(earlier)
    chances = special.softmax(-(PLANE**2).sum(axis=1) / 2)
    assert np.exp(fit.log_ratio(PLANE, distance=distance)) @ chances == pytest.approx(1, abs=1e-4)
    assert fit.log_ratio(earlier, distance=distance).mean() > 0


def test_a_bernoulli_ratio_is_valid_throughout_its_interval_and_not_beyond():
    alternatives = likelihood_ratio.tilted_chance(0.3, np.array([[-2], [0], [2]]))
    exact = likelihood_ratio.bernoulli(BOTH, alternatives, 0.3, 0.3)
    assert exact @ [0.3, 0.7] == pytest.approx(1)
    rounded = likelihood_ratio.bernoulli(BOTH, alternatives, 0.29, 0.31)
    assert (rounded @ [[0.29, 0.31], [0.71, 0.69]]).max() <= 1
    assert (rounded @ [0.4, 0.6]).max() > 1.1


@pytest.mark.parametrize("most", [2.0**-20, 0.4])
def test_a_rare_event(most):
    rows = likelihood_ratio.rare_event(BOTH, most)
    assert rows @ [most, 1 - most] == pytest.approx(1)
    assert (rows @ [most / 2, 1 - most / 2]).max() < 1
    assert (rows @ [2 * most, 1 - 2 * most]).min() > 1


def test_a_categorical_ratio():
    null = np.array([0.5, 0.3, 0.2])
    rows = likelihood_ratio.categorical(np.arange(3), np.tile([1.0, 2, 7], (1, 3, 1)), null)
    assert rows @ null == pytest.approx(1)
    assert rows @ null[::-1] > 1.5


@pytest.mark.parametrize("chance", [0.02, 0.5, 0.9])
def test_long_runs_at_any_chance(chance):
    sequences = np.array(list(itertools.product(BOTH, repeat=9)))
    chances = np.where(sequences, chance, 1 - chance).prod(axis=1)
    assert chances @ [likelihood_ratio.long_runs(each) for each in sequences] <= 1
    assert likelihood_ratio.long_runs(np.arange(60) < 30) > 1e12


@pytest.mark.parametrize("eligible", [None, [True] * 4, [True, False, True, True], [False] * 4])
def test_a_rank_over_every_order_of_its_group(eligible):
    orders = np.array(list(itertools.permutations(range(4)))).T
    weights = np.array([0.1, 1, 3, 20])[orders][None]
    flags = eligible and np.array(eligible)[orders]
    assert rank.either_way(weights, flags).mean(axis=1) == pytest.approx(1)


def test_a_rank_that_is_always_the_highest():
    assert rank.among_replicates(np.array([[20], [1], [3], [0.1]])) > 3


def test_a_bounded_mean_and_sign_symmetry():
    values = np.array([[-1, 0.25]])
    assert bounded_mean.either_sign(values) @ [0.2, 0.8] == pytest.approx(1)
    assert (bounded_mean.either_sign(values) @ [0.1, 0.9]).max() > 1.1
    assert bounded_mean.sign_symmetry(GRID[None]) @ masses(stats.cauchy) == pytest.approx(1)
    assert (bounded_mean.sign_symmetry(GRID[None]) @ masses(stats.norm(0.3))).max() > 1.1


def test_the_learner_finds_the_biased_feature_and_its_mixture_is_bounded_with_mean_zero():
    signs = np.array(list(itertools.product([-1.0, 1], repeat=6))).T
    biased = np.hstack([np.tile(signs, 4), signs[:, signs[2] < 0].repeat(4, axis=1)])
    learner = Learner() + Learner.of(biased)
    assert np.sign(learner.weights(6)).tolist() == [0, 0, -1, 0, 0, 0]
    assert np.abs(learner.bounded_mixture(signs)).max() == 1
    assert learner.bounded_mixture(signs).mean() == 0
    assert learner.bounded_mixture(biased).mean() > 0.3
    assert not Learner().bounded_mixture(signs).any()


def test_near_ties_over_every_way_to_deal_the_values():
    values = np.array([1, 1, 2, 2, 3, 3, 5, 8.0])
    rng = np.random.default_rng(0)
    means = []
    for first in itertools.combinations(range(8), 4):
        dealt = np.array([values[list(first)], np.delete(values, first)])
        with np.errstate(all="ignore"):
            means.append(near_ties(dealt, np.array([0.1]), rng))
    assert 0.99 < np.mean(means) <= 1
    with np.errstate(all="ignore"):
        assert near_ties(np.tile(np.arange(100.0), (2, 1)), np.array([0.1]), rng) > 1e15


def test_repeats_count_only_what_another_source_gave():
    assert repeats([[b"a", b"a"], [b"b", b"b"]]).max() < 1
    assert repeats([[b"a"], [b"a"]]).max() == pytest.approx(0.9 * 2**20, rel=1e-3)
