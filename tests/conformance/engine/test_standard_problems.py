from functools import cache

import numpy as np
import pytest

from hmc_conformance.experiments.session import built
from hmc_conformance.problems.standard_problems import KINDS, standard_problems
from hmc_spec.claims import CLAIMS


@cache
def problems(kind="dense"):
    rows = standard_problems(CLAIMS["hmc"], kind)
    return {row.plan.name.partition(",")[0]: built(row) for row in rows if not row.plan.reserve}


def phase_points(problem):
    rng = np.random.default_rng(0)
    q = problem.target.draw(20_000 // problem.dimension, rng)
    return q, problem.reference.momentum(rng.standard_normal(q.shape))


@pytest.mark.parametrize("kind", KINDS)
def test_acceptance_rates_span_the_range_whatever_the_mass(kind):
    wanted = {"correlated Gaussian": 0.6, "small Gaussian": 0.8, "small-step Gaussian": 0.99}
    for name, rate in wanted.items():
        problem = problems(kind)[name]
        assert problem.reference.accept_probability(*phase_points(problem)).mean() == (
            pytest.approx(rate, abs=0.05)
        )


@pytest.mark.parametrize("kind", ["identity", "diagonal"])
def test_no_mass_is_richer_than_the_sampler_supports(kind):
    for problem in problems(kind).values():
        diagonal = np.diag(problem.mass) if kind == "diagonal" else np.ones(problem.dimension)
        assert np.array_equal(problem.mass, np.diag(diagonal))


def test_no_gaussian_is_near_a_resonance():
    for name, problem in problems().items():
        if "Gaussian" in name and problem.dimension <= 200:
            covariance = getattr(problem.target, "target", problem.target).covariance.matrix
            frequencies = np.linalg.eigvals(np.linalg.inv(covariance @ problem.mass)).real ** 0.5
            phases = 2 * np.arcsin(problem.step_size * frequencies / 2) * problem.num_steps
            assert np.abs(np.sin(phases)).min() > 0.25, name


def test_the_dense_mass_does_not_commute_with_the_covariance():
    problem = problems()["correlated Gaussian"]
    product = problem.mass @ problem.target.covariance.matrix
    assert np.abs(product - product.T).max() > 0.1 * np.abs(product).max()


def test_paths_come_back_through_walls_and_overflow_nowhere_else():
    for name, problem in problems().items():
        path = problem.reference.path(*phase_points(problem))
        outside = ~np.isfinite([problem.potential(q) for q, _ in path])
        if problem.wall in ("inf", "nan") and name != "box":
            assert (outside.any(axis=0) & ~outside[-1]).mean() > 0.05, name
        elif not problem.wall:
            assert np.isfinite(path).all(), name
