"""Cases from Hypothesis, and the shrinking of one that fails.

An adapter may take long to set up a problem, so a run has few, with several points on each. One
problem is drawn for each shape, so that no seed leaves a kind of problem out.

Eight problems are smooth, and serve every check. One has a step near or past the stability limit.
Five serve only `acceptance`: a constant of 1000 in U, a path that overflows, and three kinds of
wall. The first failure is shrunk, first its point and then its problem.
"""

import json
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from hmc_conformance import strategies
from hmc_conformance.checks.pointwise.cases import Case, Reach, Setup
from hmc_conformance.checks.pointwise.stream import Stream
from hmc_conformance.problem_file import build_problem
from hmc_conformance.settings import MassKind

# Each problem has this many points.
POINTS = 6
# There are this many attempts to shrink a failing problem.
PROBLEM_SHRINKS = 8
# There are this many attempts to shrink a failing point.
POINT_SHRINKS = 16


def _shape(dimension: int, targets: str, num_steps: Any, **options: Any) -> dict[str, Any]:
    return {"dimension": dimension, "targets": targets.split(), "num_steps": num_steps, **options}


# The shapes begin with the simplest, so that the first failure is already a small one. The very
# first is not drawn: it is the standard normal with unit mass and one step.
SMOOTH = [
    _shape(1, "gaussian", [1]),
    _shape(1, "quartic", [2, 3, 4, 5]),
    _shape(3, "gaussian", [2, 3]),
    _shape(3, "logistic student huber", [1, 4, 5, 6], mass="diagonal"),
    _shape(3, "quartic", [1, 2]),
    _shape(3, "banana funnel", [2, 3, 4, 7]),
    _shape(1, "gaussian student", [3, 4, 6, 8], scale=0.01, mass_scale=100),
    _shape(3, "gaussian", [11, 12, 17, 20], scale=100, mass_scale=0.01),
]
# Accept steps go wrong on these shapes: ΔH is large, exp(-H) underflows, or the path overflows or
# leaves the support.
STEEP = [_shape(1, "gaussian", [1], stiffness=[2.3, 1.9])]
HARSH = [
    _shape(1, "gaussian", [1, 2], constant=1000),
    _shape(1, "quartic", [9], stiffness=[9]),
    _shape(1, "half-gaussian", [3], stiffness=[0.7, 0.9], wall="nan"),
    _shape(1, "half-gaussian", [3], stiffness=[0.7, 0.9], wall="nan-gradient"),
    _shape(3, "half-gaussian", [7, 8], stiffness=[0.9], wall="inf"),
]
# The step is lengthened on these shapes of `SMOOTH`: a Gaussian, and a quartic for a method that is
# exact on Gaussians.
_TO_STRESS = 2, 4
_SHAPES = SMOOTH + STEEP + HARSH
_COUNTS = {"smooth": len(SMOOTH), "steep": len(SMOOTH + STEEP), "harsh": len(_SHAPES)}


class ExampleSource(NamedTuple):
    """Where the examples of one shape come from. Problems are JSON, so that they can be keys."""

    seed: int
    mass: MassKind
    shape: int
    min_dimension: int

    @property
    def dimension(self) -> int:
        return max(int(_SHAPES[self.shape]["dimension"]), self.min_dimension)

    def problems(self) -> Stream[str]:
        shape = _SHAPES[self.shape]
        mass = shape.get("mass", "dense") if self.mass == "dense" else self.mass
        options: dict[str, Any] = {**shape, "mass": mass, "dimension": self.dimension}
        strategy = strategies.descriptions(**options).map(json.dumps)
        return Stream(strategy, f"{self.seed} {self.shape} problems", 2 if self.shape else 1)

    def points(self) -> Stream[tuple[float, ...]]:
        strategy = strategies.scores(self.dimension)
        return Stream(strategy, f"{self.seed} {self.shape} points", POINTS)


@lru_cache
def _drawn(source: ExampleSource) -> tuple[str, list[tuple[float, ...]]]:
    return source.problems().examples()[-1], source.points().examples()


class Search:
    """The cases for one seed. It keeps every problem alive, because adapters cache by identity."""

    # There are always cases, so there is never a reason to skip a check.
    obstacle = ""

    def __init__(self, seed: int, mass: MassKind, min_dimension: int = 1) -> None:
        self._sources = [
            ExampleSource(seed, mass, shape, min_dimension) for shape in range(len(_SHAPES))
        ]
        self._setups: dict[str, Setup] = {}
        self._groups: list[list[Case]] = []

    def groups(self, reach: Reach = "smooth") -> list[list[Case]]:
        """The cases of each shape, up to the last of that kind."""
        for source in self._sources[len(self._groups) : _COUNTS[reach]]:
            problem, points = _drawn(source)
            self._groups.append([self.case(self._setup(problem), point) for point in points])
        return self._groups[: _COUNTS[reach]]

    def to_stress(self) -> list[list[Case]]:
        return [self.groups()[shape] for shape in _TO_STRESS]

    def others(self, setup: Setup, count: int) -> list[Case]:
        """More cases on a problem."""
        scores = np.random.default_rng(0).standard_normal((count, len(setup.scale)))
        return [self.case(setup, row) for row in scores]

    def shrink(self, index: int, case: Case, fails: Callable[[Case], bool]) -> Case:
        """A simpler case that fails too, from the group of that index: point, then problem."""
        points = self._sources[index].points()
        problems = self._sources[index].problems()
        point = points.smallest(lambda z: fails(self.case(case.setup, z)), POINT_SHRINKS)
        scores = point or case.scores
        problem = problems.smallest(
            lambda text: fails(self.case(self._setup(text), scores)), PROBLEM_SHRINKS
        )
        return self.case(self._setup(problem) if problem else case.setup, scores)

    @staticmethod
    def case(setup: Setup, scores: Any) -> Case:
        return Case(setup, scores, np.concatenate(strategies.phase_point(setup.problem, scores)))

    def _setup(self, text: str) -> Setup:
        if text not in self._setups:
            description = json.loads(text)
            name = f"generated {description['target']['name']}, d={len(description['mass'])}"
            problem = build_problem(description, name)
            scale = np.repeat(strategies.spreads(problem), problem.dimension)
            self._setups[text] = Setup(problem, scale, generated=True)
        return self._setups[text]
