"""What the draws show with no trace: their order, their precision, and which of them repeat."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from hmc_conformance.checks.chains.transition import implied
from hmc_conformance.diagnosis.exact import categorical, fit_exactly
from hmc_conformance.diagnosis.kernel import HypotheticalKernel
from hmc_conformance.diagnosis.likelihood import (
    DECISIVE,
    PATTERN_ERRORS,
    Likelihood,
    coin_tosses,
    fit_likeliest,
    log_probability,
)
from hmc_conformance.diagnosis.rounds import without_walls
from hmc_conformance.schema import Cause
from hmc_conformance.trace.observation import Observation
from hmc_reference import Gaussian
from hmc_reference.arithmetic import FLOAT64, Floats

# A first draw may be accepted less often than the later ones, so it is held to at most this rate.
_HIGHEST_FIRST_RATE = 0.7
# This many moves of a round are weighed.
_MOST_MOVES = 200
# The acceptance rate at the start of each is estimated from this many momenta.
_MOMENTA_TRIED = 32
# Leaving out the rejections can change the variance of the momenta that remain by this much.
_SELECTION_EFFECT = 0.25
# With no selection, that variance must be measured to within this before a cause is named.
_VARIANCE_PRECISION = 0.1


def order(rounds: list[Observation]) -> list[Cause]:
    """Another order shows only in some rounds, and no round can rule it out."""
    transposed = any(
        _is_transposed(observed)
        for observed in rounds
        if observed.kind != "saved" and observed.problem.dimension > 1
    )
    return fit_exactly(categorical("is_transposed", [[transposed]]), fewest_rows=1)


def _is_transposed(observed: Observation) -> bool:
    """In another order, the numbers hold repeated states, or are as typical of π as the starts."""
    draws = observed.states[:, 1:]
    potential = observed.points.potential
    # U is a sum of d squares over 2, or near it, and so a change in it has variance d.
    highest = potential[:, 0].max() + PATTERN_ERRORS * np.sqrt(observed.problem.dimension)
    are_astray = np.sum(~(potential[:, 1:] < highest)) >= DECISIVE
    return any(
        _repeats(other) > 2 * _repeats(draws) + DECISIVE
        or (are_astray and (observed.problem.potential(other) < highest).all())
        for other in _reorderings(draws, 2 if observed.kind == "batch" else len(draws))
    )


def _reorderings(draws: Floats, calls: int) -> Iterator[Floats]:
    """Each call's array, as if it had been written with its axes in another order."""
    block = draws.reshape(calls, -1, *draws.shape[1:])
    for axes in ([0, *inner] for inner in permutations([1, 2, 3])):
        written = block.reshape(np.take(block.shape, axes))
        yield written.transpose(np.argsort(axes)).reshape(draws.shape)
        yield block.transpose(axes).reshape(draws.shape)


def _repeats(draws: Floats) -> int:
    return int((draws[:, 1:] == draws[:, :-1]).all(axis=-1).sum())


def first_draws(rounds: list[Observation]) -> list[Cause]:
    moved = [observed.moved.reshape(observed.shape) for observed in rounds]
    first = np.concatenate([[], *(chains[:, 0] for chains in moved)])
    later = np.concatenate([[], *(chains[:, 1:] for chains in moved)], axis=None)
    if first.any() or not later.any():
        return []
    rate = min(later.mean(), _HIGHEST_FIRST_RATE)
    view = coin_tosses("returns_start", first, lambda kernel: 0 if kernel.returns_start else rate)
    return fit_likeliest(view).causes


def storage(rounds: list[Observation]) -> list[Cause]:
    return fit_exactly(categorical("storage", list(map(_storages, rounds))), fewest_rows=1)


def _storages(observed: Observation) -> list[str]:
    """Whole numbers are the same in either precision, and a declared one is no departure."""
    draws = observed.states[:, 1:][observed.moved.reshape(observed.shape)]
    if not np.all(np.float32(draws) == draws):
        return ["float64"]
    is_declared = observed.precision.coarse or np.any(observed.precision.resolution)
    are_whole = (draws == draws.round()).sum() >= draws.size / 2
    return ["float32", "float64"] if is_declared or are_whole else ["float32"]


def missing_rejections(rounds: list[Observation]) -> list[Cause]:
    """On a Gaussian each move reveals its ΔH, which tells a retry from a missing accept step."""
    rounds = [
        observed
        for observed in without_walls(rounds)
        if isinstance(observed.problem.target, Gaussian)
    ]
    if not rounds or not all(observed.moved.all() for observed in rounds):
        return []
    squares, energy_error, rate = map(np.concatenate, zip(*map(_moves, rounds), strict=True))
    excess = abs(squares.mean() - 1)
    precision = PATTERN_ERRORS * np.sqrt(2 / len(squares))

    def log_likelihood(kernel: HypotheticalKernel) -> float:
        retries = log_probability(rate) if kernel.recording == "moves" else 0
        return log_probability(kernel.rule(energy_error, FLOAT64)) - retries

    def leaves_pattern(kernel: HypotheticalKernel) -> bool:
        """The moves must be the leapfrog's, and not another sampler's that seldom rejects."""
        if kernel.recording == "moves":
            return bool(excess > _SELECTION_EFFECT)
        rejects = (kernel.rule(energy_error, FLOAT64) < 1).any()
        return bool(rejects or not excess < precision < _VARIANCE_PRECISION)

    return fit_likeliest(Likelihood(["recording", "rule"], log_likelihood, leaves_pattern)).causes


def _moves(observed: Observation) -> tuple[Floats, Floats, Floats]:
    """The squares of the implied momenta. And for the first moves, ΔH and the acceptance rate."""
    reference = observed.problem.reference
    q = observed.states[:, :-1].reshape(len(observed.moved), -1)[:_MOST_MOVES]
    p = reference.momentum(observed.rng.standard_normal((_MOMENTA_TRIED, *q.shape)))
    rate = reference.accept_probability(np.broadcast_to(q, p.shape), p).mean(axis=0)
    jump = observed.ends.position - observed.starts.position
    climb = observed.ends.potential - observed.starts.potential
    z, energy_error = implied(observed.problem, observed.starts.gradient, jump, climb)
    return np.ravel(z**2), energy_error[:_MOST_MOVES], np.maximum(rate, 1 / _MOMENTA_TRIED)
