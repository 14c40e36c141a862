"""Whether the traced path is the leapfrog's.

A trace that merely fails to fit refutes nothing, for it may hold probes. So each refutation here
shows that the points are the path, and that the path is another one.
"""

from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from hmc_conformance.checks.chains import normal
from hmc_conformance.checks.registry import (
    EValues,
    Events,
    History,
    Passed,
    SufficientStatistics,
    chainwise,
)
from hmc_conformance.evalues.bounded_mean import either_sign
from hmc_conformance.findings import Finding
from hmc_conformance.numerics import norm
from hmc_conformance.trace.integrator_fit import (
    beside_oracle,
    counted_paths,
    exact_steps,
    last_triples,
    near_misses,
)
from hmc_conformance.trace.model import MODELS
from hmc_conformance.trace.observation import Observation

# Paths of this many steps or more are all counted as having one length.
_MANY_STEPS = 64
# The count of points is trusted once it has held through this many rejections.
_MANY_REJECTIONS = 8
# This many first half-kicks of a round are tested.
_TESTED_KICKS = 512


@dataclass(frozen=True)
class Counting(SufficientStatistics):
    """The rounds with more points than steps; and by L, those with exactly as many."""

    shared = True
    probed: int = 0
    lengths: Any = 0


@dataclass(frozen=True)
class CountedRejections(SufficientStatistics):
    count: int = 0


@chainwise("leapfrog", needs="trace", is_statistical=False)
def leapfrog(observation: Observation, history: History) -> Events:
    if observation.readable:
        yield Passed(int((observation.transitions.length > 1).sum()))
    # With so few digits and dimensions, two points could fit by chance.
    if observation.problem.dimension < 3 and observation.precision.coarse:
        return
    if observation.trajectory == "fixed":
        yield from _another_length(observation)
        yield from _another_path(observation, history)
    if not observation.readable:
        yield from _another_step(observation)
        yield from _nearly_the_leapfrog(observation)


@chainwise("leapfrog", needs="paths")
def first_kick(observation: Observation, history: History) -> Events:
    """A wrong first half-kick leaves no mark on the points. It is read as part of the momentum.

    That is then correlated with the change in the gradient. A momentum of the wrong size, mean or
    covariance is not, and nor is one that keeps some of the last, once that is projected out.
    """
    table = observation.transitions
    previous = observation.previous
    moved = observation.moved[:, None]
    kept = previous(np.where(moved, table.end_momentum, table.start_momentum))[:_TESTED_KICKS]
    change = np.where(moved, observation.ends.gradient, table.end.gradient)
    change = previous(change - observation.starts.gradient)[:_TESTED_KICKS]
    kept = kept / norm(kept)[:, None]
    change -= kept * normal.along(change, kept).T
    along_change = normal.along(table.start_momentum[:_TESTED_KICKS], change)
    correlation = np.nan_to_num(np.tanh(along_change))
    correlation *= observation.problem.dimension > 1
    after_move = previous(observation.moved)[:_TESTED_KICKS]
    summary = "The first half-kick is missing, has the wrong size, or uses an old gradient."
    by_outcome = np.vstack([correlation * after_move, correlation * ~after_move])
    yield EValues({summary: either_sign(by_outcome)})


def _another_length(observation: Observation) -> Events:
    """A draw lies on a true leapfrog path, but not L steps along it."""
    paths = observation.paths
    steps = observation.problem.num_steps
    if paths is None or (observation.moved & (paths.selected == 0)).any():
        return
    for i in np.flatnonzero(observation.moved & (paths.selected != steps) & (paths.length > 1))[:1]:
        summary = f"A draw is at leapfrog step {paths.selected[i]} of its path, and L is {steps}."
        yield Finding(summary, observation.witness(i), paths.selected[i], steps, "steps")


def _another_step(observation: Observation) -> Events:
    """A draw is, to rounding error, one step of some other integrator from the points before it."""
    for fit in exact_steps(observation.problem, list(last_triples(observation))):
        if not fit.is_reference:
            summary = f"A draw is the end of a path that {fit.description}."
            yield Finding(summary, observation.witness(fit.transition))
            return


def _nearly_the_leapfrog(observation: Observation) -> Events:
    """A draw is so near to a leapfrog step from two calls that they must be its path."""
    if not MODELS[observation.trajectory or "any"].has_step_size:
        return
    for miss in islice(near_misses(observation), 1):
        yield Finding(
            "A draw is near the leapfrog step from the two points before it, but is not that step.",
            observation.witness(miss.transition),
            miss.gap,
            miss.tolerance,
            "distance, weighted by the mass",
        )


def _another_path(observation: Observation, history: History) -> Events:
    """There are exactly L new points for each draw, the last is the draw, and they do not fit.

    They are taken for the path once their number has followed L from one problem to another, or
    has held through rejections, and only if the sampler has never been seen to probe.
    """
    steps = observation.problem.num_steps
    moved = observation.moved
    readable = observation.readable
    counted = None if readable else counted_paths(observation)
    on_paths = observation.transitions.length.sum() if readable else np.inf
    if len(observation.visited[0]) > min(on_paths, steps * len(moved)):
        yield Counting(probed=1)
        return
    if history.of(Counting).probed or not (counted or readable):
        return
    has_this_length = np.arange(_MANY_STEPS + 1) == min(steps, _MANY_STEPS)
    counting = Counting(0, 1 * has_this_length)
    yield counting
    yield CountedRejections(int((~moved[counted.transition] if counted else ~moved).sum()))
    follows = np.count_nonzero((counting + history.of(Counting)).lengths) > 1
    if counted and (follows or history.of(CountedRejections).count >= _MANY_REJECTIONS):
        departs = (counted.gap > counted.tolerance) & moved[counted.transition, None]
        for i, step in np.argwhere(departs)[:1]:
            position = counted.points.position[i]
            gradient = counted.points.gradient[i, 0]
            yield Finding(
                f"The path leaves the leapfrog's at step {step + 2}.",
                observation.witness(
                    counted.transition[i], **beside_oracle(observation, position, gradient)
                ),
                counted.gap[i, step],
                counted.tolerance[i, step],
                "distance, weighted by the mass",
            )
