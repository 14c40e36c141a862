"""Cases on problems that are given and not drawn, such as the user's own.

The points are exact draws if there are any, and otherwise points that the reference reaches from
the start. The rounding in the user's functions is measured, and 30 times it is allowed. The
conditioning is estimated from eight random tangent vectors, at a cost that does not depend on d. A
path that meets a wall is used only by `acceptance`, and a function that raises there counts as NaN.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from hmc_conformance.checks.pointwise.cases import Case, Reach, Setup
from hmc_conformance.checks.pointwise.points import TypicalPoints, typical_points
from hmc_conformance.problem_file import build_problem
from hmc_conformance.problems.problem import Problem

# A check runs several hundred paths, so it skips a problem with more steps than this.
MOST_STEPS = 1000
# Each problem gives this many cases.
_CASES = 12
# The search for a step that other integrators can manage has this many trials.
_HALVINGS = 10


class GivenSearch:
    """The same points serve every check, and nothing is shrunk."""

    def __init__(self, problems: Sequence[Problem], seed: int) -> None:
        self._seed = seed
        self._groups: list[list[Case]] = []
        self._points: dict[object, TypicalPoints] = {}
        self.obstacle = "No problem was given."
        for problem in problems:
            if problem.num_steps > MOST_STEPS:
                self.obstacle = (
                    f"Paths of over {MOST_STEPS:,} steps are not checked point by point."
                )
                continue
            points = typical_points(problem, np.random.default_rng([seed, 1]))
            if points.discrete.any():
                self.obstacle = "The state has a discrete entry, so only the draws can show this."
            else:
                self._points[problem.target] = points
                self._groups.append(self.others(_setup(problem, points), _CASES))

    def groups(self, reach: Reach = "smooth") -> list[list[Case]]:
        return self._groups

    def to_stress(self) -> list[list[Case]]:
        return self.gentle_groups

    @cached_property
    def gentle_groups(self) -> list[list[Case]]:
        """Each group, at the longest step size that another integrator than leapfrog can manage."""
        return [_made_gentle(group) for group in self._groups]

    def others(self, setup: Setup, count: int) -> list[Case]:
        rng = np.random.default_rng([self._seed, count])
        q = self._points[setup.problem.target].q
        p = setup.problem.reference.momentum(rng.standard_normal((count, q.shape[1])))
        starts = np.hstack([np.resize(rng.permutation(q), p.shape), p])
        return [Case(setup, (), z) for z in starts]

    def shrink(self, index: int, case: Case, fails: Callable[[Case], bool]) -> Case:
        return case


def _setup(problem: Problem, points: TypicalPoints) -> Setup:
    scale = np.append(points.spread, np.sqrt(problem.mass.diagonal()))
    return Setup(problem, scale, generated=False)


def _made_gentle(group: list[Case]) -> list[Case]:
    setup = group[0].setup
    for halvings in range(1, _HALVINGS):
        if 2 * sum(case.gentle for case in group) > len(group):
            break
        shorter = setup.at_step(setup.problem.step_size / 2**halvings, keep_guide=False)
        group = [case.on(shorter) for case in group]
    return group


def wide_problems(dimension: int, with_mass: bool) -> list[Problem]:
    """For a sampler that needs more dimensions than Hypothesis can draw."""
    mass = np.linspace(0.7, 1.4, dimension) if with_mass else np.ones(dimension)
    settings = {"step_size": 0.5, "num_steps": 3, "mass": mass.tolist()}
    return [
        build_problem(
            {"target": {"name": name, "mean": [0.3] * dimension}, **settings},
            f"generated {name}, d={dimension}",
        )
        for name in ("gaussian", "logistic")
    ]
