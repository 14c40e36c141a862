"""The reference moves from each state too, and the sampler's move is ranked among those replicates.

Under the claim the moves are exchangeable. That needs no trace, no exact start and no mixing.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hmc_conformance.checks.chains import normal
from hmc_conformance.checks.registry import (
    Errors,
    EValues,
    Events,
    History,
    Passed,
    SufficientStatistics,
    chainwise,
)
from hmc_conformance.evalues.learner import Learner
from hmc_conformance.evalues.rank import among_replicates, either_way
from hmc_conformance.experiments.record import Precision
from hmc_conformance.numerics import norm, total
from hmc_conformance.problems.problem import Problem
from hmc_conformance.trace.observation import Observation
from hmc_reference import HMC, Gaussian
from hmc_reference.arithmetic import Floats
from hmc_reference.kernel import transition
from hmc_reference.leapfrog import steps
from hmc_reference.targets import ExactTarget

# Up to each number of transitions, there are that many replicates. An e-value is at most the size
# of its group, so the first rounds, which meet the gross faults, have larger ones.
_REPLICATES = ((150, 31), (1500, 7), (np.inf, 3))
# A path that meets a wall may be finished or given up, and a sampler may treat U = +inf and NaN
# differently. Each way is listed with whether it gives up at each of the two.
WAYS = {
    "finishing a path that meets a wall": (False, False),
    "giving it up": (True, True),
    "giving it up only at +inf": (True, False),
    "giving it up only at NaN": (False, True),
}
# Beyond this many dimensions, inverting the leapfrog costs more than it shows.
_WIDEST_LINEAR = 200
# Features are clipped here, so that their weights cannot overflow.
_LARGEST_FEATURE = 6
# The logarithms of learned weights are clipped here, for the same reason.
_LARGEST_LOG = 30


@dataclass(frozen=True)
class Excesses(SufficientStatistics, Learner):
    """Of the features of the sampler's moves, over their means among the replicates."""


def dither(problem: Problem, precision: Precision, q: Floats) -> Floats:
    """The size of the noise that is added to all the moves, to hide which one was rounded."""
    size = np.abs(q) + np.sqrt(np.diag(problem.inverse_mass)) * problem.step_size
    return np.asarray(precision.dither * (precision.roundoff * size + precision.resolution))


@chainwise("transition", needs="no paths")
def replicates(observation: Observation, history: History) -> Events:
    """Each way of treating a support boundary has its own e-values."""
    earlier = history.of(Excesses)
    so_far = earlier.count + len(observation.moved)
    count = next(count for most, count in _REPLICATES if so_far <= most)
    q = observation.states[:, :-1].reshape(len(observation.moved), -1)
    moves, touched = _moves(observation, q, count)
    alike: dict[tuple[bool, ...], list[str]] = defaultdict(list)
    for way, gives_up in WAYS.items():
        alike[tuple(np.logical_and(touched.any(axis=(1, 2)), gives_up))].append(way)
    for kinds, ways in reversed(alike.items()):  # The last way finishes every path.
        given_up = np.logical_or.reduce(touched[list(kinds)])[..., None]
        e_values, centred, stayed = _ranks(observation, q, np.where(given_up, q, moves), earlier)
        yield EValues(e_values, tuple(ways))
    yield Excesses.of(centred[:, 0].astype(float))
    if not observation.problem.wall:
        yield Errors("error in the acceptance rate", stayed[1:].mean(axis=0) - stayed[0], 1)
    yield Passed(len(q))


def _moves(observation: Observation, q: Floats, count: int) -> tuple[Floats, NDArray[Any]]:
    """The moves from each state, the observed one first, and which replicates met +inf, and NaN."""
    problem = observation.problem
    system = problem.reference.system
    starts = np.tile(q, (count, 1))
    p = problem.reference.momentum(observation.rng.standard_normal(starts.shape))
    made = transition(system, starts, p, observation.rng.random(len(starts)))
    touched = np.zeros((2, len(q) + len(starts)), dtype=bool)
    if problem.wall or not isinstance(problem.target, ExactTarget):
        for position, _ in steps(system, starts, p):
            potential = problem.potential(position)
            touched[:, len(q) :] |= made.accepted & [np.isinf(potential), np.isnan(potential)]
    moves = np.vstack([observation.states[:, 1:].reshape(q.shape), made.position])
    return moves.reshape(-1, *q.shape), touched.reshape(2, -1, len(q))


def _ranks(
    observation: Observation, q: Floats, moves: Floats, earlier: Excesses
) -> tuple[dict[str, Floats], Floats, Floats]:
    """The e-values, the features less their means over the moves, and which moves stayed."""
    noise = dither(observation.problem, observation.precision, q)
    moves = moves + noise * (2 * observation.rng.random(moves.shape, np.float32) - 1)
    stayed = 1.0 * (total(1.0 * (np.abs(moves - q) > 2 * noise)) == 0)
    groups = _features(observation, q, moves, stayed)
    features = np.concatenate(list(groups.values()))
    centred = features - features.mean(axis=1, keepdims=True)
    fixed = {label: _tilted(part) for label, part in groups.items()}
    learned = {
        "The moves differ from those that the reference makes from the same states.": (
            _learned(earlier, centred)
        )
    }
    return fixed | learned, centred, stayed


def _features(
    observation: Observation, q: Floats, moves: Floats, stayed: Floats
) -> dict[str, Floats]:
    """Arrays of shape (features, moves, transitions), of about unit size and 0 where it stayed."""
    problem = observation.problem
    gradient = observation.starts.gradient
    jump = observation.whitening.position(moves - q)
    climb = problem.potential(moves) - observation.starts.potential
    standard_climb = _standard(climb, stayed)
    if isinstance(problem.target, Gaussian) and problem.dimension <= _WIDEST_LINEAR:
        z, excess = implied(problem, gradient, jump, climb)
    else:
        z = _standard(jump, stayed[..., None])
        excess = standard_climb
    # Any function of the moves is valid, however it rounds, so the cheaper precision will do.
    z, stayed, gradient = (each.astype(np.float32) for each in (z, stayed, gradient))
    size = normal.rough_radius(z)[0]
    squares = z * z
    # The sampler's past is known before the move, so it can weigh all the moves alike.
    rejected = observation.previous(stayed[0])
    last_jump = observation.previous(jump[0].astype(z.dtype))
    downhill = normal.along(z, gradient)[0]
    onward = np.nan_to_num(normal.along(z, last_jump)[0])
    axes = normal.axes(z)
    by_move = {
        "The moves are too long or too short.": [size, size * rejected],
        "The moves change the energy too much or too little.": [
            excess,
            np.maximum(excess, 0),
            standard_climb,
        ],
        "The moves follow the gradient, or the last move, too much or too little.": [
            downhill,
            downhill * rejected,
            onward,
            (downhill**2 - 1) / 2,
        ],
        "The moves have the wrong mean, spread or shape.": [
            *axes[[0, 1, 2, -1]],
            *(axes**2 - 1) / 2,
            total((1 - 3 * squares) * np.exp(-squares)) * (2.3 / problem.dimension) ** 0.5,
        ],
    }
    return {
        "Proposals are rejected too often or too seldom.": 2
        * np.array([stayed, stayed * rejected]),
        **{
            label: _clipped(np.array(parts, np.float32)) * (1 - stayed)
            for label, parts in by_move.items()
        },
    }


def _clipped(features: Floats) -> Floats:
    """Unlike `np.clip`, it leaves no NaN."""
    return np.asarray(np.fmax(np.fmin(features, _LARGEST_FEATURE), -_LARGEST_FEATURE))


def _standard(values: Floats, stayed: Floats) -> Floats:
    """Centred and scaled among the moves from one state that did not stay."""
    weights = (1 - stayed) / np.maximum((1 - stayed).sum(axis=0), 1)
    centred = values - (values * weights).sum(axis=0)
    return np.asarray(centred / np.sqrt((centred**2 * weights).sum(axis=0) + 1e-4))


def implied(
    problem: Problem, gradient: Floats, jump: Floats, climb: Floats
) -> tuple[Floats, Floats]:
    """On a Gaussian the leapfrog is linear, so a move gives away its whitened momentum and ΔH."""
    maps = _linear_maps(problem)
    z = np.tensordot(jump - gradient @ maps.jump_by_gradient, maps.momentum_by_jump, 1)
    end = gradient @ maps.end_by_gradient + np.tensordot(z, maps.end_by_momentum, 1)
    return z, climb + (norm(end) ** 2 - norm(z) ** 2) / 2


class _Maps(NamedTuple):
    jump_by_gradient: Floats
    jump_by_momentum: Floats
    end_by_gradient: Floats
    end_by_momentum: Floats
    momentum_by_jump: Floats


@lru_cache(16)
def _linear_maps(problem: Problem) -> _Maps:
    """By running the reference from unit gradients and from unit momenta."""
    assert isinstance(problem.target, Gaussian)
    centred = Gaussian(np.zeros(problem.dimension), problem.target.covariance.matrix)
    reference = HMC(centred, problem.step_size, problem.num_steps, problem.mass, digits=None)
    root = problem.root
    zero = np.zeros_like(root)
    starts = np.vstack([root.T @ centred.covariance.matrix, zero])
    q, p = reference.integrate(starts, np.vstack([zero, root.T]))
    jumps = np.split(np.nan_to_num((q - starts) @ root).clip(-1e100, 1e100), 2)
    ends = np.split(p @ problem.inverse_root.T, 2)
    # At a resonance the move hides the momentum. A pseudo-inverse leaves that part out.
    return _Maps(jumps[0], jumps[1], ends[0], ends[1], np.linalg.pinv(jumps[1], rcond=1e-6))


def least_spread(problem: Problem) -> float:
    """How far the momentum can move the chain where it can do least, which at a resonance is 0."""
    if not isinstance(problem.target, Gaussian):
        return np.inf
    return float(np.linalg.norm(_linear_maps(problem).jump_by_momentum, -2))


def _tilted(features: Floats) -> Floats:
    """With the weights exp(±0.6 f) and exp(±2.4 f)."""
    mild = np.exp(0.6 * features)
    return np.vstack([either_way(mild), either_way(np.square(np.square(mild)))], dtype=float)


def _learned(earlier: Excesses, centred: Floats) -> Floats:
    """With the weight exp(θ·f), where θ is learned from earlier rounds."""
    logs = np.tensordot(earlier.weights(len(centred))[None].astype(centred.dtype), centred, 1)
    return among_replicates(np.exp(np.clip(logs, -_LARGEST_LOG, _LARGEST_LOG), dtype=float))
