"""Causes that need no kernel to be fitted: they show in the draws, or in what a check found."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from hmc_conformance.causes import named
from hmc_conformance.checks.chains.transition import implied
from hmc_conformance.diagnosis.likelihood import DECISIVE, SURE
from hmc_conformance.findings import Finding
from hmc_conformance.schema import Cause
from hmc_conformance.trace.observation import Observation
from hmc_reference import Gaussian
from hmc_reference.arithmetic import Floats

_SAME = 1e-5  # two whitened momenta, within float32's rounding
_BEST_RATE = 0.7  # of moves, that the first draws are held to
_FEWEST_STAYS = 200  # a sampler that is merely poor may reject some tens in a row
_MOVES, _TRIES = 200, 32  # of a round that are weighed, and the momenta tried from each state
# The error in the variance of the implied momenta: that leaving out rejections can give, and that
# must be measurable before no accept step is named.
_SELECTED, _MEASURABLE = 0.25, 0.1


def shared_randomness(traced: list[Observation], failures: dict[str, Finding]) -> Iterator[Cause]:
    failure = failures.get("independence")
    firsts = [it.paths.start_momentum[:: it.shape[1], 0] for it in traced if it.paths]
    in_batches = [
        it.paths.start_momentum[:: it.shape[1]] for it in traced if it.paths and it.kind == "batch"
    ]
    is_broadcast = any(
        len(z) > SURE and np.ptp(z[: len(z) // 2], axis=0).max() < _SAME for z in in_batches
    )
    if is_broadcast or (failure and "different chains" not in failure.witness):
        yield named("coupled-chains")
    elif failure or (len(firsts) > 2 and np.ptp(np.abs(np.concatenate(firsts))) < _SAME):
        yield named("fixed-seed")


def transposed(rounds: list[Observation]) -> Iterator[Cause]:
    """In another order, the numbers hold repeated states, or are as typical of π as the starts."""
    for observation in (it for it in rounds if it.kind != "saved" and it.problem.dimension > 1):
        draws, potential = observation.states[:, 1:], observation.points.potential
        # U is a sum of d squares over 2, or near it, and so a change in it has variance d.
        usual = potential[:, 0].max() + SURE * np.sqrt(observation.problem.dimension)
        astray = np.sum(~(potential[:, 1:] < usual)) >= DECISIVE
        for other in _reorderings(draws, 2 if observation.kind == "batch" else len(draws)):
            repeats = _repeats(other) > 2 * _repeats(draws) + DECISIVE
            if repeats or (astray and (observation.problem.potential(other) < usual).all()):
                yield named("transposed-draws")
                return


def _reorderings(draws: Floats, calls: int) -> Iterator[Floats]:
    """Each call's array, as if it had been written with its axes in another order."""
    block = draws.reshape(calls, -1, *draws.shape[1:])
    for axes in ([0, *order] for order in permutations([1, 2, 3])):
        written = block.reshape(np.take(block.shape, axes))
        yield written.transpose(np.argsort(axes)).reshape(draws.shape)
        yield block.transpose(axes).reshape(draws.shape)


def _repeats(draws: Floats) -> int:
    return int((draws[:, 1:] == draws[:, :-1]).all(axis=-1).sum())


def slips(rounds: list[Observation], failures: dict[str, Finding]) -> Iterator[Cause]:
    moved = [it.moved.reshape(it.shape) for it in rounds]
    first, later = (
        np.concatenate([[], *(it[:, draws] for it in moved)], axis=None)
        for draws in (0, slice(1, None))
    )
    if "progress" in failures and "coordinate" in failures["progress"].witness:
        yield named("frozen", failures["progress"].summary)
    elif later.any() and not first.any():
        surprise = -len(first) * np.log1p(-min(later.mean(), _BEST_RATE))
        yield from [named("start-returned")] if surprise > DECISIVE else []
    elif first.any() and all(map(_holds_float32, rounds)):
        yield named("float32", "The float64 draws hold float32 values.")


def _holds_float32(observation: Observation) -> bool:
    """Whole numbers do not count, for they are the same in either."""
    draws, precision = observation.states[:, 1:], observation.precision
    draws = draws[observation.moved.reshape(observation.shape)]
    declared = precision.coarse or np.any(precision.resolution)
    whole = (draws == draws.round()).sum() > draws.size / 2
    return not (declared or whole) and bool(np.all(np.float32(draws) == draws))


def never_moves(rounds: list[Observation]) -> Iterator[Cause]:
    if sum(len(it.moved) for it in rounds) >= _FEWEST_STAYS and not any(
        it.moved.any() or it.outside.any() for it in rounds
    ):
        yield named("frozen")


def strays(rounds: list[Observation]) -> Iterator[Cause]:
    """Draws that are not finite where there is no wall would point to something else."""
    lost = [it for it in rounds if it.outside.any()]
    if lost and all(it.problem.wall for it in lost):
        infinite = any(np.isinf(it.points.potential).any() for it in lost)
        yield named("non-finite-accepted", "" if infinite else "In Python, min(0, nan) is 0.")


def never_rejects(rounds: list[Observation]) -> Iterator[Cause]:
    """On a Gaussian each move reveals its ΔH, which tells a retry from a missing accept step."""
    rounds = [
        it for it in rounds if isinstance(it.problem.target, Gaussian) and not it.problem.wall
    ]
    if not rounds or not all(it.moved.all() for it in rounds):
        return
    no_rejection, retried, squares = 0.0, 0.0, []
    for it in rounds:
        reference, q = it.problem.reference, it.states[:, :-1].reshape(len(it.moved), -1)[:_MOVES]
        p = reference.momentum(it.rng.standard_normal((_TRIES, *q.shape)))
        rate = reference.accept_probability(np.broadcast_to(q, p.shape), p).mean(axis=0)
        rate = np.maximum(rate, 1 / _TRIES)  # below that, so few tries say nothing
        jump, climb = it.ends.position - it.starts.position, it.ends.potential - it.starts.potential
        z, energy_error = implied(it.problem, it.starts.gradient, jump, climb)
        no_rejection -= np.log(rate).sum()
        retried += (np.minimum(-energy_error[:_MOVES], 0) - np.log(rate)).sum()
        squares.append(z**2)
    # Either way the moves must be the leapfrog's, and not another sampler's that seldom rejects.
    excess = np.concatenate(squares, axis=None) - 1
    if no_rejection < DECISIVE or abs(excess.mean()) > _SELECTED:
        return
    usual = abs(excess.mean()) < SURE * np.sqrt(2 / len(excess)) < _MEASURABLE
    if retried > DECISIVE / 2:
        yield named("dropped-rejections", "The moves passed an accept step, but no state repeats.")
    elif retried < -DECISIVE / 2 and usual:
        yield named("no-accept-step")
