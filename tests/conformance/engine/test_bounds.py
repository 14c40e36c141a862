"""A user's own support: bounds, and functions that raise where the sampler never goes."""

import numpy as np
import pytest

from hmc_conformance import Problem, check
from hmc_conformance.catalogue import Plain
from hmc_conformance.errors import InputError
from hmc_reference import Functions, Gaussian

NO_WALL = Functions(2, lambda q: q @ q / 2, lambda q: q)


def positive(count, rng):
    return np.abs(rng.standard_normal((count, 2)))


class IgnoresBounds(Plain):
    def potential(self, q):
        return q @ q / 2


@pytest.mark.parametrize("target", [NO_WALL, Gaussian([0, 0])])
@pytest.mark.parametrize("draw", [None, positive])
def test_the_potential_is_infinite_outside_the_bounds(target, draw):
    problem = Problem(target, 0.4, 2, start=[1, 1], draw=draw, bounds=(0, None))
    assert problem.handout.potential([1.0, -0.1]) == np.inf
    assert problem.potential([[1, 1], [-1, 1]]).tolist() == [1, np.inf]
    assert check(Plain, problems=[problem], budget=1500).verdict == "conforms"
    assert check(IgnoresBounds, problems=[problem], budget=1500).verdict == "invalid"


def test_the_potential_is_not_called_outside_the_bounds():
    def potential(q):
        assert q[0] >= 3
        return q[0]

    problem = Problem(Functions(1, potential, np.ones_like), 0.8, 2, bounds=([3], [None]))
    assert check(Plain, problems=[problem], budget=1000).verdict == "conforms"


@pytest.mark.parametrize("bounds", [(None, None), ([0, None], [None, None]), (None, [5, np.inf])])
def test_none_is_no_bound_and_leaves_the_gradient_checked(bounds):
    wrong = Functions(2, lambda q: q @ q / 2, lambda q: 1.2 * q)
    report = check(Plain, problems=[Problem(wrong, 0.4, 2, bounds=bounds)], only="gradient")
    assert report["gradient"].status == "fail"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"bounds": ([0, 2], [1, 1])}, r"lower bound of q\[1\], 2, is not below"),
        ({"bounds": [(0, 1), (0, 1)]}, "all the lower ends"),
        ({"bounds": ([0, np.nan], None)}, "NaN"),
        ({"bounds": ([0, "low"], None)}, "must hold numbers"),
        ({"bounds": ([0, 0, 0], None)}, "dimension is 2"),
        ({"bounds": 0}, "a pair"),
        ({"bounds": (0, 1), "start": [2, 0]}, "start is not within"),
        ({"bounds": (0, 1), "draw": positive}, "draw gave a point that is not within"),
    ],
)
def test_bad_bounds_are_refused(options, words):
    with pytest.raises(InputError, match=words):
        check(Plain, problems=[Problem(NO_WALL, 0.4, 2, **options)])


@pytest.mark.parametrize("step_size", [None, 3])
@pytest.mark.parametrize(("tilt", "exit_code"), [(0, 0), (0.6, 1)])
def test_a_potential_may_index_by_a_discrete_entry(step_size, tilt, exit_code):
    means = np.array([-0.5, 0.5])

    def draw(count, rng):
        labels = rng.integers(2, size=count)
        return np.column_stack([means[labels] + rng.standard_normal(count), labels])

    def sample(problem, start, num_draws, rng):
        state, draws = start, []
        for _ in range(num_draws):
            proposal = np.array([state[0] + 3 * rng.standard_normal(), rng.integers(2)])
            rise = problem.potential(proposal) - problem.potential(state)
            if rise - tilt * (proposal[1] - state[1]) < rng.exponential():
                state = proposal
            draws.append(state)
        return np.array(draws)

    target = Functions(
        2,
        lambda q: (q[0] - means[int(q[1])]) ** 2 / 2,
        lambda q: np.array([q[0] - means[int(q[1])], 0]),
    )
    problems = [Problem(target, step_size, draw=draw)]
    assert (
        check(sample, problems=problems, claim="reversible", budget=20_000).exit_code == exit_code
    )
