"""The direction and size of a bias, for the report of a failure. It decides nothing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hmc_reference.arithmetic import Floats

# A few chains give a poor standard error, so each quantity is given this prior variance for a draw.
_PRIOR_VARIANCE = 1.0


class Effect(NamedTuple):
    """The estimated error in one quantity, on one problem at one step size."""

    problem: str
    step_size: float
    quantity: str
    error: float
    standard_error: float
    score: float

    def sentence(self) -> str:
        direction = "large" if self.error > 0 else "small"
        return (
            f"The clearest error is at step size {self.step_size:.3g}: {self.quantity} is too "
            f"{direction} by {abs(self.error):.1%} (standard error {self.standard_error:.1%})."
        )


class EffectSums(NamedTuple):
    """Of `Deviations`. By quantity, the weighted sums that give its mean and that mean's error."""

    quantities: Sequence[str]
    peers: Floats
    sums: Floats

    @classmethod
    def of(cls, quantities: Sequence[str], peers: Floats, values: Floats, draws: int) -> EffectSums:
        ones = np.ones_like(values)
        parts = [ones, draws * ones, draws * values, draws**2 * ones, draws**2 * values]
        return cls(quantities, peers, np.sum([*parts, (draws * values) ** 2], axis=-1))


class Effects:
    def __init__(self) -> None:
        self._sums: dict[tuple[str, float], EffectSums] = {}

    def add(self, problem: str, step_size: float, new: EffectSums) -> None:
        earlier = self._sums.get((problem, step_size))
        self._sums[problem, step_size] = new._replace(
            sums=new.sums + earlier.sums if earlier else new.sums
        )

    def clearest(self, problem: str | None) -> Effect | None:
        """On that problem, or on any."""
        effects = [
            _clearest(*place, sums)
            for place, sums in self._sums.items()
            if problem in (None, place[0])
        ]
        return max(effects, key=lambda effect: effect.score, default=None)


def _clearest(problem: str, step_size: float, effects: EffectSums) -> Effect:
    chains, weight, total, squared_weight, cross, squares = effects.sums
    mean = total / weight
    residual_squares = np.abs(squares - 2 * mean * cross + mean**2 * squared_weight)
    # A quantity that is the only one of its kind is a mean over all the coordinates.
    prior = _PRIOR_VARIANCE * effects.peers / effects.peers.max()
    noise = np.sqrt(residual_squares / weight**2 + prior / (chains * weight))
    # This is the likelihood ratio statistic. The largest of n is about 2 log n by chance alone.
    statistic = chains * np.log1p((mean / noise) ** 2 / chains)
    scores = np.nan_to_num(statistic - 2 * np.log(effects.peers), nan=-np.inf)
    best = int(scores.argmax())
    estimate = float(mean[best]), float(noise[best]), float(scores[best])
    return Effect(problem, step_size, effects.quantities[best], *estimate)
