"""The fresh part of each path's momentum, whitened, must be N(0, I) whatever came before."""

from dataclasses import dataclass

import numpy as np

from hmc_conformance.checks.chains import normal
from hmc_conformance.checks.chains.innovations import Censored, Kept, innovations
from hmc_conformance.checks.registry import (
    Errors,
    EValues,
    Events,
    History,
    Passed,
    SufficientStatistics,
    chainwise,
)
from hmc_conformance.evalues import normality
from hmc_conformance.evalues.gaussian_fit import MOST_FROM_ONE_CHAIN, GaussianFit
from hmc_conformance.numerics import norm, total
from hmc_conformance.trace.observation import Observation
from hmc_reference.arithmetic import Floats

# Testing the coordinates' shape is expensive, so a large round tests only this many numbers.
_MOST_NUMBERS_FOR_SHAPE = 12_000
# However large a round is, it tests the shape of this many leading coordinates.
_FEWEST_COORDINATES_FOR_SHAPE = 12


@dataclass(frozen=True)
class MomentumMoments(SufficientStatistics, GaussianFit):
    pass


class HiddenMomenta(Censored):
    pass


@dataclass(frozen=True)
class Steepness(SufficientStatistics):
    count: int = 0
    squared_gradients: float = 0


def memories(observation: Observation) -> dict[str, Floats]:
    """Vectors that were known before each draw, and that a faulty draw may be correlated with."""
    table = observation.transitions
    stayed = ~observation.moved[:, None]
    previous = observation.previous
    gradient = observation.starts.gradient
    return {
        "gradient": gradient,
        "rejected gradient": previous(np.nan_to_num(table.end.gradient - gradient) * stayed),
        "last draw": previous(table.start_momentum),
        "rejected draw": previous(table.start_momentum * stayed),
        "last momentum": previous(np.nan_to_num(table.end_momentum) * ~stayed),
    }


@chainwise("momentum", needs="paths")
def momentum(observation: Observation, history: History) -> Events:
    censored = observation.transitions.censored
    all_z, judged, penalty = innovations(observation, history)
    yield HiddenMomenta.of(observation, censored)
    if history.of(HiddenMomenta).is_frequent(observation) or not judged.any():
        return
    rows = slice(None) if judged.all() else judged
    z = all_z[rows]
    all_sizes = normal.radius(all_z)
    size = all_sizes[:, rows]
    axes = normal.axes(z)
    leading = z[:, : max(_FEWEST_COORDINATES_FOR_SHAPE, _MOST_NUMBERS_FOR_SHAPE // len(all_z))]
    along_memories = normal.along(z, np.array([*memories(observation).values()])[:, rows])[0]
    # A sign that was fixed before the draw leaves a N(0, 1) score N(0, 1).
    steepness = norm(observation.starts.gradient) ** 2
    usual = history.of(Steepness)
    high = np.sign(steepness - usual.squared_gradients / max(usual.count, 1))
    rejected = np.where(observation.previous(~observation.moved), 1, np.nan)
    signs = np.array([high, rejected, np.sign(observation.previous(all_sizes[0]))])[:, rows]
    learned = _fitted(observation, all_z, history)
    e_values = {
        "The momenta are too large or too small.": np.vstack(
            [normality.shifted(size, normality.MILD_AND_GROSS_SHIFTS), normality.stretched(size)]
        ),
        "The momenta do not have mean 0 and covariance M.": np.vstack(
            [normality.shifted(axes), normality.stretched(axes)]
        ),
        "The momenta do not have the distribution N(0, M).": learned[:, rows],
        "The momenta are not Gaussian.": np.vstack(
            [normality.misshapen(leading), normality.truncated(size)]
        ),
        "The momentum depends on the state or on the past.": np.vstack(
            [
                normality.shifted(along_memories, normality.MILD_AND_GROSS_SHIFTS),
                normality.stretched(along_memories),
                normality.shifted(size * np.where(signs == 0, np.nan, signs)),
            ]
        ),
        "The momenta are cut off: the largest values never occur.": normality.clipped(z),
    }
    yield EValues(
        e_values, forfeits=int(censored.sum()), penalties=dict.fromkeys(e_values, penalty)
    )
    yield MomentumMoments.of(z)
    yield Steepness(len(steepness), float(steepness.sum()))
    if not (censored.any() or history.of(Kept).persists):
        excess = total(normal.excess_variance(z)) / z.shape[1]
        yield Errors(
            "relative error in the momentum's scale", excess / 2, normal.LARGEST_EXCESS / 2
        )
    yield Passed(len(z))


def _fitted(observation: Observation, z: Floats, history: History) -> Floats:
    """A chain's e-values are 1 once their product is as large as one chain's may be."""
    most = np.log(MOST_FROM_ONE_CHAIN)
    logs = np.minimum(history.of(MomentumMoments).log_ratio(z), most)
    logs = np.where(np.isnan(logs), 0, logs).reshape(observation.shape)
    reached = np.maximum.accumulate(np.cumsum(logs, axis=1) - logs, axis=1)
    return np.exp(np.where(reached < most, logs, 0)).reshape(1, -1)
