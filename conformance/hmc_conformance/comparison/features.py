"""Bounded functions of a chain. Two samplers that are one kernel give each the same mean."""

import numpy as np

from hmc_conformance.numerics import norm, total
from hmc_conformance.trace.observation import Observation
from hmc_reference.arithmetic import Floats

# A quantity of unknown scale is shown by the sines and cosines of these multiples of its logarithm.
_FREQUENCIES = (1, 2, 4, 8)
# This many coordinates of each move are shown.
_COORDINATES = 3


def features(observation: Observation) -> dict[str, Floats]:
    """By what a difference would mean, arrays (features, chains) of values within ±1/2.

    Each is there for the first transition of a chain, which two samplers that use their generator
    alike make with the same numbers, and as a mean over the chain.
    """
    groups = {}
    for label, rows in _by_transition(observation).items():
        values = np.nan_to_num(np.array(rows, np.float32)).reshape(len(rows), *observation.shape)
        groups[label] = np.vstack([values[..., 0], values.mean(axis=-1)]).clip(-1, 1) / 2
    return groups


def _by_transition(observation: Observation) -> dict[str, list[Floats]]:
    starts = observation.starts
    moved = observation.moved
    stayed = 1.0 * ~moved
    jump = (observation.ends.position - starts.position) * moved[:, None]
    length = norm(jump)
    heading = np.nan_to_num(jump / length[:, None])
    climb = (observation.ends.potential - starts.potential) * moved
    downhill = -total(heading * starts.gradient) / norm(starts.gradient)
    steepness = np.log(norm(starts.gradient))
    last_heading = observation.previous(heading)
    was_rejected = observation.previous(stayed)
    axes = heading.T[np.arange(_COORDINATES) % heading.shape[1]]
    stays = 2 * stayed - 1
    return {
        "One rejects more often than the other.": [
            stays,
            stays * was_rejected,
            *stays * _waves(steepness)[:4],
        ],
        "Their moves have different lengths.": [*_waves(np.log(length))],
        "Their moves change the log density by different amounts.": [
            np.sign(climb),
            *_waves(np.arcsinh(climb)) * moved,
            ~np.isfinite(climb),
        ],
        "Their moves go in different directions.": [
            downhill,
            2 * downhill**2 - moved,
            downhill * was_rejected,
            *axes,
            *2 * axes**2 - moved,
        ],
        "Their moves depend differently on the moves before them.": [
            np.sign(total(heading * last_heading)),
            np.sign(total(heading * observation.previous(last_heading))) * was_rejected,
        ],
    }


def _waves(values: Floats) -> Floats:
    angles = np.outer(_FREQUENCIES, values).astype(np.float32)
    return np.stack([np.sin(angles), np.cos(angles)], axis=1).reshape(-1, len(values))
