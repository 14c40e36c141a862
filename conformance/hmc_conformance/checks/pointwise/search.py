"""Cases from Hypothesis, and the shrinking of one that fails.

An adapter may take long to set up a problem, so a run has few, with several points on each. One
problem is drawn for each shape, so that no seed leaves a kind of problem out.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from random import Random
from typing import Any, TypeVar

import numpy as np
from hypothesis import HealthCheck, Phase, Verbosity, find, settings
from hypothesis.errors import NoSuchExample
from hypothesis.strategies import SearchStrategy

from hmc_conformance import strategies
from hmc_conformance.checks.pointwise.cases import Case, Setup
from hmc_conformance.problem_file import build_problem
from hmc_conformance.settings import MassKind

T = TypeVar("T")

POINTS = 6
PROBLEM_SHRINKS, POINT_SHRINKS = 8, 16


def _shape(dimension: int, targets: str, num_steps: Any, **options: Any) -> dict[str, Any]:
    return {"dimension": dimension, "targets": targets.split(), "num_steps": num_steps, **options}


# From the simplest, so that the first failure is already a small one. The very first is not drawn:
# it is the standard normal with unit mass and one step.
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
# Where accept steps go wrong: exp(-H) underflows, ΔH is large, the path overflows or meets a wall.
HARSH = [
    _shape(1, "gaussian", [1, 2], constant=1000),
    _shape(1, "gaussian", [1, 2], stiffness=[2.3, 2.6]),
    _shape(1, "quartic", [9], stiffness=[9]),
    _shape(1, "half-gaussian", [3], stiffness=[0.7, 0.9], wall="nan"),
    _shape(1, "half-gaussian", [3], stiffness=[0.7, 0.9], wall="nan-gradient"),
    _shape(3, "half-gaussian", [7, 8], stiffness=[0.9], wall="inf"),
]
_SHAPES = SMOOTH + HARSH


class Search:
    """The cases for one seed. It keeps every problem alive, because adapters cache by identity."""

    def __init__(self, seed: int, mass: MassKind) -> None:
        self._seed, self._mass = seed, mass
        self._setups: dict[str, Setup] = {}
        self._groups: dict[int, list[Case]] = {}

    def groups(self, harsh: bool = False) -> list[list[Case]]:
        """The cases of each shape."""
        return [self._group(index) for index in range(len(_SHAPES if harsh else SMOOTH))]

    def shrink(self, index: int, case: Case, fails: Callable[[Case], bool]) -> Case:
        """A simpler case that fails too, from the group of that index: the point, then the problem.

        With the same seeds Hypothesis meets the failing example again, and goes on from there.
        """
        scores = _smallest(
            strategies.scores(case.problem.dimension),
            lambda scores: fails(self.case(case.setup, scores)),
            self._random(index, "points"),
            (POINTS, POINT_SHRINKS),
        )
        point = scores or case.scores
        description = _smallest(
            self._descriptions(index),
            lambda description: fails(self.case(self._setup(description), point)),
            self._random(index, "problem"),
            (2 if index else 1, PROBLEM_SHRINKS),
        )
        return self.case(self._setup(description) if description else case.setup, point)

    @staticmethod
    def case(setup: Setup, scores: Any) -> Case:
        return Case(setup, scores, np.concatenate(strategies.phase_point(setup.problem, scores)))

    def _group(self, index: int) -> list[Case]:
        if index not in self._groups:
            random, count = self._random(index, "problem"), 2 if index else 1
            setup = self._setup(_examples(self._descriptions(index), random, count)[-1])
            points = strategies.scores(setup.problem.dimension)
            scores = _examples(points, self._random(index, "points"), POINTS)
            self._groups[index] = [self.case(setup, point) for point in scores]
        return self._groups[index]

    def _descriptions(self, index: int) -> SearchStrategy[dict[str, Any]]:
        shape = _SHAPES[index]
        mass = shape.get("mass", "dense") if self._mass == "dense" else self._mass
        return strategies.descriptions(**shape | {"mass": mass})

    def _setup(self, description: dict[str, Any]) -> Setup:
        key = json.dumps(description)
        if key not in self._setups:
            name = f"generated {description['target']['name']}, d={len(description['mass'])}"
            problem = build_problem(description, name)
            self._setups[key] = Setup(problem, strategies.spreads(problem))
        return self._setups[key]

    def _random(self, index: int, part: str) -> Random:
        return Random(f"{self._seed} {index} {part}")


class _Stop(BaseException):
    """Leaves Hypothesis at once. It would take an ordinary exception for a failure to shrink."""


def _examples(strategy: SearchStrategy[T], random: Random, count: int) -> list[T]:
    """The simplest example, and then random ones."""
    examples: list[T] = []
    _find(strategy, lambda example: examples.append(example) is not None, random, count)
    return examples


def _smallest(
    strategy: SearchStrategy[T], fails: Callable[[T], bool], random: Random, limits: tuple[int, int]
) -> T | None:
    """The smallest failure within the limits on examples to generate and to try after those."""
    verdicts: dict[str, bool] = {}
    failures: list[T] = []

    def condition(example: T) -> bool:
        key = repr(example)
        if key not in verdicts:
            if len(verdicts) == sum(limits):
                raise _Stop
            try:
                verdicts[key] = fails(example)
            except Exception as error:
                raise _Stop from error
            failures.extend([example] * verdicts[key])
        return verdicts[key]

    try:
        _find(strategy, condition, random, limits[0])
    except _Stop as stop:
        if stop.__cause__:
            raise stop.__cause__ from None
    return failures[-1] if failures else None


def _find(
    strategy: SearchStrategy[T], condition: Callable[[T], bool], random: Random, count: int
) -> None:
    # Everything is spelled out, so that nothing comes from the user's profile.
    fixed = settings(
        settings.get_profile("default"),
        max_examples=count,
        database=None,
        derandomize=False,
        deadline=None,
        phases=[Phase.generate, Phase.shrink],
        verbosity=Verbosity.quiet,
        print_blob=False,
        backend="hypothesis",
        suppress_health_check=list(HealthCheck),
    )
    with suppress(NoSuchExample):
        find(strategy, condition, settings=fixed, random=random)
