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
from hmc_conformance.numerics import norm, total
from hmc_conformance.trace.observation import Observation
from hmc_reference.arithmetic import Floats

# A shape is dear to bet on, so a large round offers this many numbers, or that many coordinates.
_MOST_SHAPED, _FEWEST_SHAPED = 12_000, 12


class Momenta(normal.Moments):
    pass


class HiddenMomenta(Censored):
    pass


@dataclass(frozen=True)
class Steepness(SufficientStatistics):
    count: int = 0
    squared_gradients: float = 0


def memories(observation: Observation) -> dict[str, Floats]:
    """Vectors that were known before each draw, and that a faulty draw tends to lean on."""
    table, stayed = observation.transitions, ~observation.moved[:, None]
    previous, gradient = observation.previous, observation.starts.gradient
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
    yield HiddenMomenta.of(censored)
    if history.of(HiddenMomenta).often or not judged.any():
        return
    rows = slice(None) if judged.all() else judged
    z, all_sizes = all_z[rows], normal.radius(all_z)
    size, axes = all_sizes[:, rows], normal.axes(z)
    leading = z[:, : max(_FEWEST_SHAPED, _MOST_SHAPED // len(all_z))]
    leanings = np.vstack([normal.along(z, it[rows]) for it in memories(observation).values()])
    # A sign that was fixed before the draw leaves a N(0, 1) score N(0, 1).
    steepness, usual = norm(observation.starts.gradient) ** 2, history.of(Steepness)
    high = np.sign(steepness - usual.squared_gradients / max(usual.count, 1))
    rejected = np.where(observation.previous(~observation.moved), 1, np.nan)
    signs = np.array([high, rejected, np.sign(observation.previous(all_sizes[0]))])[:, rows]
    learned = _learned(observation, all_z, history)
    yield EValues(
        {
            "The momenta are too large or too small.": np.vstack(
                [normal.shifted(size), normal.stretched(size)]
            ),
            "The momenta do not have mean 0 and covariance M.": np.vstack(
                [normal.shifted(axes, 1), normal.stretched(axes)]
            ),
            "The momenta do not have the distribution N(0, M).": learned[:, rows],
            "The momenta are not Gaussian.": np.vstack(
                [normal.misshapen(leading), normal.cut(size)]
            ),
            "The momenta are cut off: the largest values never occur.": normal.clipped(z),
            "The momentum depends on the state or on the past.": np.vstack(
                [
                    normal.shifted(leanings),
                    normal.stretched(leanings),
                    normal.shifted(size * np.where(signs == 0, np.nan, signs), 1),
                ]
            ),
        },
        forfeits=int(censored.sum()),
        penalty=penalty,
    )
    yield Momenta.of(z)
    yield Steepness(len(steepness), steepness.sum())
    if not (censored.any() or history.of(Kept).persists):
        excess = total(normal.excess_variance(z)) / z.shape[1]
        yield Errors(
            "relative error in the momentum's scale", excess / 2, normal.LARGEST_EXCESS / 2
        )
    yield Passed(len(z))


def _learned(observation: Observation, z: Floats, history: History) -> Floats:
    """A chain's bets stop once they have won as much as one chain may."""
    most = np.log(normal.MOST_FROM_ONE_CHAIN)
    logs = np.minimum(history.of(Momenta).log_ratio(z), most)
    logs = np.where(np.isnan(logs), 0, logs).reshape(observation.shape)
    won = np.maximum.accumulate(np.cumsum(logs, axis=1) - logs, axis=1)
    return np.exp(np.where(won < most, logs, 0)).reshape(1, -1)
