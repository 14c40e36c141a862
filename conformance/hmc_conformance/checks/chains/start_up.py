"""Whether an error lasts.

A sampler may begin each call with hidden state that is out of equilibrium, such as a momentum of 0.
Its first draws are then wrong, and its long-run law is right. So a bet that wins on whole chains
is made again on the second halves of long ones, if they have forgotten their start by then and the
error has stopped shrinking.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from hmc_conformance.checks.chains import normal
from hmc_conformance.checks.chains.cosine_basis import cosine_basis
from hmc_conformance.checks.registry import Events, History, SufficientStatistics, chainwise
from hmc_conformance.numerics import total
from hmc_conformance.problems.scores import LARGEST_SCORE
from hmc_conformance.trace.observation import Observation
from hmc_reference.arithmetic import Floats

SHORTEST_LATE, _FIRST_DRAWS = 32, 4
EIGHTHS = 8  # of a long chain: it must mix within one, and each of the last four is an observation
_MOST_FROM_ONE_EIGHTH = 3  # so that one chain that sticks far out cannot win
_FEWEST_CHAINS = 6
_MIXED = 0.4  # of the mean square distance between two chains, which one covers in an eighth
_STILL = 0.1  # of the chains, which may not move at all in it
_STEADY = 0.85  # of its size before the middle of a chain, an error that lasts has kept after it
_GROWN = 2  # times its first size
_SURE = 4  # standard errors


class Estimate(NamedTuple):
    """By feature, in its own standard deviations: the size of its mean, and a standard error."""

    size: Floats
    noise: Floats
    margin: Floats  # the true size is surely within this


@dataclass(frozen=True)
class BiasProfile(SufficientStatistics):
    """The chains' mean errors in three stretches: the first draws, the middle and the second half.

    For each, and for the change between the last two: by feature, the sums of the means and of
    their squares. Then the chains that ended further out than any exact draw, those that stood
    still for an eighth of their length, and the squared distances moved in it, and between chains.
    """

    long_chains: int = 0
    sums: Any = 0
    squares: Any = 0
    escaped: int = 0
    still: int = 0
    moved: float = 0
    apart: float = 0

    def _stretches(self) -> list[Estimate]:
        count = self.long_chains
        means = self.sums / count
        noise = np.sqrt(np.abs(self.squares / count - means**2) / (count - 1))
        margins = special.stdtrit(count - 1, special.ndtr(_SURE)) * noise
        return list(map(Estimate, np.abs(means), noise, margins))

    @property
    def is_stuck(self) -> bool:
        """Stuck chains keep any error that they began with. One that they ran into is their own."""
        mixes = self.moved >= _MIXED * self.apart and self.still <= _STILL * self.long_chains
        if self.long_chains < _FEWEST_CHAINS or mixes:
            return False
        first, _, last, _ = self._stretches()
        ran_into = last.size[0] - last.noise[0] > _GROWN * (first.size[0] + first.noise[0])
        return not (ran_into or 2 * self.escaped >= self.long_chains)

    @property
    def has_settled(self) -> bool:
        """Whether long chains mix, and their largest error is no smaller after the middle."""
        if self.long_chains < _FEWEST_CHAINS or self.is_stuck:
            return False
        _, middle, last, change = self._stretches()
        largest = np.argmax(middle.size + last.size - 2 * (middle.noise + last.noise))
        return bool((last.size + change.noise >= _STEADY * middle.size)[largest])

    @property
    def ends_wrong(self) -> bool:
        if self.long_chains < _FEWEST_CHAINS:
            return False
        _, _, last, _ = self._stretches()
        return bool((last.size > last.margin).any())

    @property
    def lasts(self) -> bool:
        return self.has_settled and self.ends_wrong

    @property
    def fades(self) -> bool:
        """Whether a clear error is surely smaller by the end, and none is left that has settled."""
        if self.long_chains < _FEWEST_CHAINS or self.lasts:
            return False
        *earlier, last, _ = self._stretches()
        return any((it.size - it.margin > last.size + last.noise).any() for it in earlier)


def _errors(z: Floats) -> Floats:
    """(features, chains), from those draws of each. The radius is first, and tells gross apart."""
    radius = normal.radius(z)
    radius = np.where(np.abs(radius) < normal.FAR, radius, normal.rough_radius(z))
    others = np.vstack([normal.three(z), total(z)[None] / z.shape[-1] ** 0.5])
    shapes = 2**0.5 * cosine_basis(np.vstack([radius, others]), 3)[1:]
    return np.asarray(np.vstack([radius, others, (others**2 - 1) / 2**0.5, *shapes]).mean(axis=-1))


@chainwise("stationarity", needs="exact starts", bets=False)
def course(observation: Observation, history: History) -> Events:
    if not observation.late:
        return
    z = observation.scores[:, 1:]
    eighth, half = z.shape[1] // EIGHTHS, z.shape[1] // 2
    first, middle, last = map(_errors, [z[:, :_FIRST_DRAWS], z[:, eighth:half], z[:, half:]])
    errors = np.array([first, middle, last, last - middle])
    steps = z[:, half] - z[:, half - eighth]
    yield BiasProfile(
        long_chains=len(z),
        sums=total(errors),
        squares=total(errors**2),
        escaped=(np.abs(z[:, -1]) >= LARGEST_SCORE).any(axis=1).sum(),
        still=(steps == 0).all(axis=1).sum(),
        moved=np.square(steps).sum(),
        apart=np.square(z[:, half] - np.roll(z[:, half], 1, axis=0)).sum(),
    )
