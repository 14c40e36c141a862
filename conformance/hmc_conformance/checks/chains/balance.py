"""Under balance a chain is as likely as its reverse.

So the sum along it of any flow, which is a feature of a move that changes sign with its direction,
is symmetric about 0. Any odd function of that sum has mean 0.
"""

from dataclasses import dataclass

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
)
from hmc_conformance.evalues.bounded_mean import above_zero, sign_symmetry
from hmc_conformance.evalues.learner import Learner
from hmc_conformance.numerics import norm, total
from hmc_conformance.trace.observation import Observation
from hmc_reference.arithmetic import Floats

# Circulation is sought in the planes of this many leading coordinates.
_LEADING = 12
# A flow is built from this many functions of the cosine basis.
_BASIS_SIZE = 4


@dataclass(frozen=True)
class Flows(SufficientStatistics, Learner):
    pass


@dataclass(frozen=True)
class Circulations(SufficientStatistics, Learner):
    pass


@dataclass(frozen=True)
class Jumps(SufficientStatistics):
    """The moves, and the sums of their log lengths and of the squares: all the same in reverse."""

    count: int = 0
    sums: float = 0
    squares: float = 0

    def standard(self, lengths: Floats) -> Floats:
        mean, square = np.divide((self.sums, self.squares), max(self.count, 1))
        return np.asarray((lengths - mean) / np.sqrt(abs(square - mean**2) + 1e-30))


def _standardised(flows: Floats, earlier: Learner, these: Learner) -> tuple[Floats, Floats]:
    """Each flow at about unit size, and the e-values of the learned mixture of them.

    A flow's square is the same in reverse, so those of `these` chains may set the scale too.
    """
    scales = np.sqrt((earlier.squares + these.squares + 1e-30) / (earlier.count + these.count))
    standard = flows / scales[:, None]
    weights = earlier.weights(len(flows)) * scales
    mixture = weights[None] @ standard / max(norm(weights), 1e-300)
    return standard, above_zero(np.tanh(mixture))


def _crossed(features: Floats) -> Floats:
    """For each pair f and g of features (k, chains, states), Σ f[t] g[t+1] - g[t] f[t+1]."""
    products = features[..., :-1].swapaxes(0, 1) @ features[..., 1:].transpose(1, 2, 0)
    index = np.arange(len(features))
    return np.asarray((products - products.mT)[:, index[:, None] < index].T)


@chainwise("detailed-balance", needs="exact starts", transient=True)
def one_way_moves(observation: Observation, history: History) -> Events:
    z = observation.scores
    moved = observation.moved.reshape(observation.shape)
    x = np.vstack([normal.rough_radius(z), normal.three(z)])
    step = np.diff(x)
    jump = np.log(total(np.diff(z, axis=1) ** 2) + 1e-300) * moved
    jumps = Jumps(int(moved.sum()), jump.sum(), np.square(jump).sum())
    yield jumps
    by_size = np.array([np.sign(step), np.tanh(step), np.tanh(step**3)])
    by_jump = np.sign(step) * cosine_basis((jumps + history.of(Jumps)).standard(jump), 2)[:, None]
    of_radius, *of_others = total(np.vstack([by_size, by_jump])).swapaxes(0, 1)
    by_place = [
        _crossed(np.vstack([np.ones_like(x[:1]), cosines]))
        for cosines in cosine_basis(x[:2], _BASIS_SIZE).swapaxes(0, 1)
    ]
    flows = np.vstack([of_radius, *of_others, *by_place]) / observation.shape[1] ** 0.5
    these = Flows.of(flows)
    yield these
    standard, learned = _standardised(flows, history.of(Flows), these)
    radial = len(of_radius)
    yield EValues(
        {
            "Moves outwards differ from moves inwards.": sign_symmetry(standard[:radial]),
            "Some moves are made more often than their reverses.": sign_symmetry(standard[radial:]),
            "The chains look different when they are read backwards.": learned,
        }
    )
    yield Passed(moved.size)


@chainwise("detailed-balance", needs="exact starts")
def circulation(observation: Observation, history: History) -> Events:
    """A turn in a plane leaves every marginal law as it was, so no start-up error explains it."""
    z = np.moveaxis(observation.scores[..., :_LEADING], -1, 0)
    x = normal.three(observation.scores)
    # The flows are the way that each move turns, and how far each coordinate moves by where another
    # is. For a slow coordinate that is far less noisy than the area that is swept.
    step = np.diff(x)
    middle = x[..., 1:] + x[..., :-1]
    along, back = (step * np.roll(middle, shift, 0) for shift in (1, -1))
    turn = np.sign(along - np.roll(step, 1, 0) * middle)
    flows = np.vstack([total(turn), total(along), total(back), _crossed(z)])
    flows /= observation.shape[1] ** 0.5
    these = Circulations.of(flows)
    yield these
    standard, learned = _standardised(flows, history.of(Circulations), these)
    fixed = sign_symmetry(standard[: 3 * len(x)])
    summary = "The chains circulate: they turn one way more often than the other."
    # The learned row is repeated so that it has half of the label's share.
    yield EValues({summary: np.vstack([fixed, learned.repeat(len(fixed), axis=0)])})
