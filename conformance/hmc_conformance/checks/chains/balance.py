"""Under balance a chain is as likely as its reverse.

So the sum along it of any flow, which is a feature of a move that changes sign with its direction,
is symmetric about 0. Any odd function of that sum has mean 0.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from hmc_conformance.checks.chains import normal
from hmc_conformance.checks.chains.cosine_basis import cosine_basis
from hmc_conformance.checks.registry import (
    EValues,
    Events,
    History,
    Passed,
    SufficientStatistics,
    chainwise,
    either_sign,
)
from hmc_conformance.numerics import norm, total
from hmc_conformance.trace.observation import Observation
from hmc_reference.arithmetic import Floats

_LEARNED_AXES = 12
_BASIS_SIZE = 4


@dataclass(frozen=True)
class Flows(SufficientStatistics):
    """The transitions, and by flow, the sum of the chains' totals and of their squares."""

    count: int = 0
    sums: Any = 0
    squares: Any = 0

    @classmethod
    def of(cls, totals: Floats, transitions: int) -> Self:
        return cls(transitions, total(totals), norm(totals) ** 2)

    def payoffs(self, totals: Floats, these: Self) -> tuple[Floats, Floats]:
        """Each flow within ±1, and payoffs on the mixture that would have done best so far.

        A total's square is the same in reverse, so those of `these` chains may set the scale too.
        """
        variances = (self.squares + these.squares + 1e-30) / (self.count + these.count)
        standard = totals / np.sqrt(variances * these.count / totals.shape[1])[:, None]
        weights = normal.shrunk(
            self.sums / np.sqrt(variances * max(self.count, 1)), np.ones(len(totals))
        )
        mixture = weights @ standard / max(norm(weights), 1e-300)
        return np.tanh(standard), 1 + np.tanh(mixture)[None]


@dataclass(frozen=True)
class Jumps(SufficientStatistics):
    """The moves, and the sums of their log lengths and of the squares: all the same in reverse."""

    count: int = 0
    sums: float = 0
    squares: float = 0

    def standard(self, lengths: Floats) -> Floats:
        mean, square = np.divide((self.sums, self.squares), max(self.count, 1))
        return np.asarray((lengths - mean) / np.sqrt(abs(square - mean**2) + 1e-30))


class Turns(Flows):
    pass


def _crossed(features: Floats) -> Floats:
    """For each pair f and g of features (k, chains, states), Σ f[t] g[t+1] - g[t] f[t+1]."""
    products = features[..., :-1].swapaxes(0, 1) @ features[..., 1:].transpose(1, 2, 0)
    one, another = np.triu_indices(len(features), 1)
    return np.asarray((products[:, one, another] - products[:, another, one]).T)


@chainwise("detailed-balance", needs="exact starts", transient=True)
def one_way_moves(observation: Observation, history: History) -> Events:
    z, moved = observation.scores, observation.moved.reshape(observation.shape)
    x = np.vstack([normal.rough_radius(z), normal.three(z)])
    step, jump = np.diff(x), np.log(total(np.diff(z, axis=1) ** 2) + 1e-300) * moved
    yield (jumps := Jumps(moved.sum(), jump.sum(), np.square(jump).sum()))
    by_size = np.array([np.sign(step), np.tanh(step), np.tanh(step**3)])
    by_jump = np.sign(step) * cosine_basis((jumps + history.of(Jumps)).standard(jump), 2)[:, None]
    of_radius, *of_others = total(np.vstack([by_size, by_jump])).swapaxes(0, 1)
    by_place = [
        _crossed(np.vstack([np.ones_like(x[:1]), it]))
        for it in cosine_basis(x[:2], _BASIS_SIZE).swapaxes(0, 1)
    ]
    totals = np.vstack([of_radius, *of_others, *by_place])
    yield (flows := Flows.of(totals, moved.size))
    each, mixture = history.of(Flows).payoffs(totals, flows)
    yield EValues(
        {
            "Moves outwards differ from moves inwards.": either_sign(each[: len(of_radius)]),
            "Some moves are made more often than their reverses.": either_sign(
                each[len(of_radius) :]
            ),
            "The chains look different when they are read backwards.": mixture,
        }
    )
    yield Passed(moved.size)


@chainwise("detailed-balance", needs="exact starts")
def circulation(observation: Observation, history: History) -> Events:
    """A turn in a plane leaves every marginal law as it was, so no start-up error explains it."""
    z, x = (
        np.moveaxis(observation.scores[..., :_LEARNED_AXES], -1, 0),
        normal.three(observation.scores),
    )
    # The way that each move turns, and how far each coordinate moves by where another is. For a
    # slow coordinate that is far less noisy than the area that is swept.
    step, middle = np.diff(x), x[..., 1:] + x[..., :-1]
    along, back = (step * np.roll(middle, shift, 0) for shift in (1, -1))
    turn = np.sign(along - np.roll(step, 1, 0) * middle)
    totals = np.vstack([total(turn), total(along), total(back), _crossed(z)])
    yield (turns := Turns.of(totals, observation.moved.size))
    each, mixture = history.of(Turns).payoffs(totals, turns)
    fixed = either_sign(each[: 3 * len(x)])
    summary = "The chains circulate: they turn one way more often than the other."
    yield EValues({summary: np.vstack([fixed, mixture.repeat(len(fixed), axis=0)])})
